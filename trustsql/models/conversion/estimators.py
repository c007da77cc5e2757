"""Lists the supported estimators, and converts those that wrap other estimators."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import Pipeline

from trustsql.models.conversion import committees, forests, linear, regressions, support_vectors
from trustsql.models.conversion.binning import SCORECARD, add_scorecard_bins
from trustsql.models.conversion.boosting import BoostingClassifier, BoostingRegressor
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.by_skl2onnx import add_foreign_estimator, is_known_to_skl2onnx
from trustsql.models.conversion.catboost_trees import add_catboost
from trustsql.models.conversion.curves import Calibrated, Curve, add_calibration, add_curve
from trustsql.models.conversion.dispatch import Converter, UnlistedError, class_path, dispatch
from trustsql.models.conversion.fields import EstimatorOutput, Field
from trustsql.models.conversion.lightgbm_trees import add_boosting, add_lightgbm
from trustsql.models.conversion.links import both_classes, logistic, normalised
from trustsql.models.conversion.neighbours import add_neighbours
from trustsql.models.conversion.pipelines import SAMPLING_PIPELINE, without_samplers
from trustsql.models.conversion.smooth import add_inverse
from trustsql.models.conversion.transformers import add_steps
from trustsql.models.conversion.xgboost_trees import add_xgboost

_ROUNDING_NOISE = 1e-10
_SELECTION = "sklearn.model_selection"
# Each of these predicts with the estimator that the named attribute holds.
WRAPPERS = {
    "sklearn.frozen._frozen.FrozenEstimator": "estimator",
    f"{_SELECTION}._search.GridSearchCV": "best_estimator_",
    f"{_SELECTION}._search.RandomizedSearchCV": "best_estimator_",
    f"{_SELECTION}._search_successive_halving.HalvingGridSearchCV": "best_estimator_",
    f"{_SELECTION}._search_successive_halving.HalvingRandomSearchCV": "best_estimator_",
    f"{_SELECTION}._classification_threshold.FixedThresholdClassifier": "estimator_",
    f"{_SELECTION}._classification_threshold.TunedThresholdClassifierCV": "estimator_",
}


def add_estimator(
    graph: GraphBuilder, estimator: Any, columns: list[Field], name: str | None = None
) -> EstimatorOutput:
    return dispatch(ESTIMATORS, graph, estimator, columns, name, _unlisted)


def _unlisted(graph: GraphBuilder, estimator: Any, columns: list[Field]) -> EstimatorOutput:
    if regressions.is_statsmodels(estimator):
        return regressions.add_regression(graph, estimator, columns)
    if not is_known_to_skl2onnx(estimator):
        raise UnlistedError
    return add_foreign_estimator(graph, estimator, columns)


def _output(graph: GraphBuilder, estimator: Any, columns: list[Field]) -> str:
    output = add_estimator(graph, estimator, columns).output
    if output is None:
        raise UnsupportedError(f"holds a {type(estimator).__name__} that gives no probabilities")
    return output


def _wrapper(graph: GraphBuilder, wrapper: Any, columns: list[Field]) -> EstimatorOutput:
    return add_estimator(graph, getattr(wrapper, WRAPPERS[class_path(type(wrapper))]), columns)


def _pipeline(graph: GraphBuilder, pipeline: Any, columns: list[Field]) -> EstimatorOutput:
    *steps, (name, last) = without_samplers(pipeline).steps
    return add_estimator(graph, last, add_steps(graph, steps, columns), name)


def _scorecard(graph: GraphBuilder, card: Any, columns: list[Field]) -> EstimatorOutput:
    return add_estimator(graph, card.estimator_, add_scorecard_bins(graph, card, columns))


def _with_curves(graph: GraphBuilder, model: Calibrated, columns: list[Field]) -> EstimatorOutput:
    return EstimatorOutput(
        add_calibration(graph, _output(graph, model.estimator, columns), model.curves)
    )


def _calibrated(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    folds = [_calibrated_fold(graph, fold, columns) for fold in model.calibrated_classifiers_]
    return EstimatorOutput(committees.add_mean(graph, folds))


def _calibrated_fold(graph: GraphBuilder, fold: Any, columns: list[Field]) -> str:
    classes = len(fold.classes)
    if len(fold.estimator.classes_) != classes:
        raise UnsupportedError("has a fold that lacks one of the classes")
    answer = add_estimator(graph, fold.estimator, columns)
    has_margins = hasattr(fold.estimator, "decision_function")
    scores = answer.margins if has_margins else answer.output
    if scores is None:
        raise UnsupportedError(f"cannot read the scores of {type(fold.estimator).__name__}")
    if fold.method == "temperature":
        if not has_margins:
            each = both_classes(graph, scores) if classes == 2 else scores
            scores = graph.add("Log", graph.by("Add", each, 1e-12))
            scores = graph.times(scores, [[-0.5], [0.5]]) if classes == 2 else scores
        sharpness = float(fold.calibrators[0].beta_) * (2 if classes == 2 else 1)
        return logistic(graph, graph.by("Mul", scores, sharpness), classes)
    if classes == 2:
        return _calibrate(graph, scores, fold.calibrators[0])
    shares = graph.side_by_side(
        _calibrate(graph, graph.pick(scores, at), each) for at, each in enumerate(fold.calibrators)
    )
    # A calibration row lies exactly on a knot, where rounding can leave a trace in place of 0.
    return normalised(graph, shares, classes, _ROUNDING_NOISE if fold.method == "isotonic" else 0)


def _calibrate(graph: GraphBuilder, scores: str, calibrator: Any) -> str:
    if hasattr(calibrator, "X_thresholds_"):
        points = (calibrator.X_thresholds_, calibrator.y_thresholds_)
        return add_curve(graph, scores, Curve(*np.array(points, np.float64)))
    return graph.add(
        "Sigmoid", graph.by("Sub", graph.by("Mul", scores, -calibrator.a_), calibrator.b_)
    )


def _voting(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    if getattr(model, "voting", "soft") != "soft":
        raise UnsupportedError("has voting='hard'")
    members = [_output(graph, member, columns) for member in model.estimators_]
    return EstimatorOutput(committees.add_mean(graph, members, model._weights_not_none))


def _one_against_rest(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    if model.multilabel_:
        linear.require_one_target(len(model.classes_))
    answers = [add_estimator(graph, member, columns) for member in model.estimators_]
    shares, margins = (
        None if None in each else graph.side_by_side(map(str, each))
        for each in ([one.output for one in answers], [one.margins for one in answers])
    )
    return EstimatorOutput(shares and normalised(graph, shares, len(model.classes_)), margins)


def _transformed_target(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    inner = _output(graph, model.regressor_, columns)
    return EstimatorOutput(add_inverse(graph, model.transformer_, inner))


def _each(
    module: Any, names: str, converter: Converter[EstimatorOutput]
) -> dict[Any, Converter[EstimatorOutput]]:
    """Map these classes to one converter. An optional library's module is given by name."""
    return {
        f"{module}.{name}" if isinstance(module, str) else getattr(module, name): converter
        for name in names.split()
    }


_bagging = partial(committees.add_bagging, add_estimator)
_boosted_votes = partial(committees.add_boosted_votes, add_estimator)

ESTIMATORS: dict[Any, Converter[EstimatorOutput]] = {
    Calibrated: _with_curves,
    CalibratedClassifierCV: _calibrated,
    LinearDiscriminantAnalysis: linear.add_logistic,
    OneVsRestClassifier: _one_against_rest,
    Pipeline: _pipeline,
    SCORECARD: _scorecard,
    SAMPLING_PIPELINE: _pipeline,
    CategoricalNB: linear.add_categorical_bayes,
    TransformedTargetRegressor: _transformed_target,
    **dict.fromkeys(WRAPPERS, _wrapper),
    ensemble.AdaBoostClassifier: _boosted_votes,
    ensemble.AdaBoostRegressor: partial(committees.add_boosted_median, add_estimator),
    **_each(ensemble, "BaggingClassifier BaggingRegressor", _bagging),
    **_each(
        ensemble,
        "StackingClassifier StackingRegressor",
        partial(committees.add_stacking, add_estimator),
    ),
    "imblearn.ensemble._bagging.BalancedBaggingClassifier": _bagging,
    "imblearn.ensemble._easy_ensemble.EasyEnsembleClassifier": _bagging,
    "imblearn.ensemble._forest.BalancedRandomForestClassifier": forests.add_forest,
    "imblearn.ensemble._weight_boosting.RUSBoostClassifier": _boosted_votes,
    **_each(ensemble, "VotingClassifier VotingRegressor", _voting),
    **_each(
        linear_model,
        "ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso"
        " LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression OrthogonalMatchingPursuit"
        " QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor",
        linear.add_regression,
    ),
    **_each(
        linear_model, "GammaRegressor PoissonRegressor TweedieRegressor", linear.add_generalised
    ),
    **_each(linear_model, "LogisticRegression LogisticRegressionCV", linear.add_logistic),
    **_each(
        linear_model,
        "Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier",
        linear.add_linear_classifier,
    ),
    **_each(neural_network, "MLPClassifier MLPRegressor", linear.add_perceptron),
    **_each(
        tree,
        "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
        forests.add_forest,
    ),
    **_each(
        ensemble,
        "ExtraTreesClassifier ExtraTreesRegressor RandomForestClassifier RandomForestRegressor",
        forests.add_forest,
    ),
    **_each(ensemble, "GradientBoostingClassifier GradientBoostingRegressor", forests.add_boosted),
    **_each(
        ensemble,
        "HistGradientBoostingClassifier HistGradientBoostingRegressor",
        forests.add_histogram_boosted,
    ),
    BoostingClassifier: add_boosting,
    BoostingRegressor: add_boosting,
    svm.LinearSVC: linear.add_linear_classifier,
    svm.LinearSVR: linear.add_regression,
    **_each(svm, "NuSVC SVC", support_vectors.add_vector_classifier),
    **_each(svm, "NuSVR SVR", support_vectors.add_vector_regression),
    **_each(neighbors, "KNeighborsClassifier KNeighborsRegressor", add_neighbours),
    **_each("catboost.core", "CatBoostClassifier CatBoostRegressor", add_catboost),
    **_each("lightgbm", "basic.Booster sklearn.LGBMClassifier sklearn.LGBMRegressor", add_lightgbm),
    **_each(
        "xgboost",
        "core.Booster sklearn.XGBClassifier sklearn.XGBRegressor sklearn.XGBRFClassifier"
        " sklearn.XGBRFRegressor",
        add_xgboost,
    ),
}
