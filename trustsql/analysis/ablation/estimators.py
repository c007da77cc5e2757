"""Makes an unfitted copy of the user's estimator that trains as the original did."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from trustsql.analysis.ablation.learners import package_of, parts
from trustsql.catalog.version import Target
from trustsql.errors import TrustError, UsageError


def unfitted_copy(
    original: Any, parameters: Mapping[str, Any], target: Target, notes: list[str]
) -> Any:
    try:
        estimator = clone(original)
        _keep_best_iteration(final_step(original), final_step(estimator), notes)
        estimator.set_params(**parameters)
        is_wrong = is_regressor(estimator) if target.labels else is_classifier(estimator)
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"`estimator` must be a scikit-learn estimator: {error}") from error
    if is_wrong:
        raise TrustError(
            f"The task is {target.task}, which {type(estimator).__name__} does not do. Change"
            " `estimator` or `task`.",
            code="unsupported",
        )
    for part in parts(estimator):
        if isinstance(weights := getattr(part, "class_weight", None), dict) and target.labels:
            part.class_weight = _by_position(weights, target.labels)
        if package_of(part) == "lightgbm" and not {"verbose", "verbosity"} & {*part.get_params()}:
            part.set_params(verbose=-1)  # it logs to standard output, where results go
    return estimator


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def takes_weights(estimator: Any) -> bool:
    """Whether its `fit` has `sample_weight`, or passes other arguments on as a search does."""
    parameters = inspect.signature(final_step(estimator).fit).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


def is_booster(part: Any) -> bool:
    """Whether it is a boosted model of a library that can split on categories itself."""
    return any(
        base.__name__ in {"LGBMModel", "XGBModel", "BaseHistGradientBoosting"}
        for base in type(part).__mro__
    )


def fitted_names(original: Any) -> list[str]:
    """The columns that an estimator was fitted on, if it was fitted on a data frame."""
    names = [str(name) for name in getattr(original, "feature_names_in_", ())]
    return [] if names == [f"Column_{at}" for at in range(len(names))] else names


def fitted_categories(original: Any) -> list[int] | None:
    """The positions of the columns that a fitted booster took as categories, else None.

    These come from the data's types or from an argument of `fit`, so a clone does not have them.
    """
    if not is_booster(original) or not hasattr(original, "n_features_in_"):
        return None
    if hasattr(original, "booster_"):
        dump = original.booster_.dump_model(num_iteration=1)
        columns = [dump["feature_infos"].get(name, {}) for name in dump["feature_names"]]
        flags = [bool(each.get("values")) for each in columns]
    elif hasattr(original, "get_booster"):
        flags = [kind == "c" for kind in original.get_booster().feature_types or ()]
    else:
        flags = [] if original.is_categorical_ is None else list(original.is_categorical_)
    return [at for at, is_category in enumerate(flags) if is_category]


def fit_arguments(original: Any, estimator: Any, width: int) -> dict[str, Any]:
    """LightGBM takes its list of categorical columns in `fit`, so it is passed there again."""
    is_in_parameters = any(
        name.startswith(("categorical_", "cat_feature", "cat_column"))
        for name in estimator.get_params()
    )
    final = final_step(original)
    if not hasattr(final, "booster_") or is_in_parameters:
        return {}
    if final is original and original.n_features_in_ != width:
        return {}
    positions = fitted_categories(final)
    if final is original:
        return {"categorical_feature": positions}
    return {final_argument(estimator, "categorical_feature"): positions} if positions else {}


def final_argument(estimator: Any, name: str) -> str:
    """The keyword under which a pipeline's `fit` passes an argument on to its last step."""
    if not isinstance(estimator, Pipeline):
        return name
    step, inner = estimator.steps[-1]
    return f"{step}__{final_argument(inner, name)}"


def _keep_best_iteration(fitted: Any, copy: Any, notes: list[str]) -> None:
    """Early stopping used a validation set that is not at hand, so its outcome is kept."""
    if not is_booster(fitted):
        return
    if hasattr(fitted, "best_iteration"):  # XGBoost's, which counts from 0
        rounds, stopping = fitted.best_iteration + 1, ["early_stopping_rounds", "callbacks"]
    elif rounds := getattr(fitted, "best_iteration_", 0):
        names = ("early_stopping", "n_iter_no_change")
        stopping = [name for name in copy.get_params() if name.startswith(names)]
    else:
        return
    copy.set_params(n_estimators=rounds, **dict.fromkeys(stopping))
    notes.append(f"The estimator stopped early, so it is retrained for its best {rounds} rounds.")


def _by_position(weights: Mapping[Any, float], labels: Sequence[str]) -> Mapping[Any, float]:
    """Classes reach the estimator as 0, 1, 2, so weights that name their labels are renumbered."""

    def key(label: object) -> str:
        return str(label).removesuffix(".0").replace("True", "true").replace("False", "false")

    positions = {key(label): at for at, label in enumerate(labels)}
    if not all(key(label) in positions for label in weights):
        return weights
    return {positions[key(label)]: weight for label, weight in weights.items()}
