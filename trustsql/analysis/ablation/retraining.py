"""The built-in evaluator: retrain a recipe or an estimator, and score the holdout."""

from dataclasses import replace
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pyarrow
import sklearn
from sklearn.base import clone, is_classifier, is_regressor

from trustsql.analysis.ablation.effects import Scores
from trustsql.analysis.ablation.learners import GivenRecipe, Learner, with_rows
from trustsql.analysis.ablation.options import Options
from trustsql.analysis.ablation.plan import Evaluation, Plan
from trustsql.analysis.ablation.subject import Subject, Workspace
from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.coded_rows import Floats
from trustsql.column_names import name_key
from trustsql.engines.quoting import identifier
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.metrics.performance.quality import measure
from trustsql.models.training.columns import choose_features
from trustsql.models.training.recipes import Recipe
from trustsql.models.training.search import Problem
from trustsql.models.training.target import read_target, require_known_labels
from trustsql.results import Row
from trustsql.sources.features.binding import bind, fetch_coded, require_numbers
from trustsql.sources.features.profiling import read_categories, with_categories
from trustsql.sources.relation import Relation

_ALGORITHMS = ("linear", "boosted", "forest")


class Retrainer:
    is_own_code = False

    def __init__(self, space: Workspace, subject: Subject, options: Options) -> None:
        if subject.target is None or subject.holdout is None:
            raise UsageError("`ablate` needs `target`, the column to predict, or `evaluate`.")
        self._space, engine = space, space.engine
        self._target = target = _target_of(space, subject, options)
        self._features = chosen_features(space, subject, options)
        require_known_labels(engine, subject.holdout, target, "The holdout")
        recipe = _recipe(space, subject, options, target)
        held = self._coded(subject.holdout, "the holdout")
        held = held[np.lexsort(held.T)]  # so that its order is no part of a result
        inputs, nothing = [each.input for each in self._features], np.empty(0)
        problem = Problem(inputs, nothing, nothing, len(target.labels), nothing, None)
        problem = with_rows(problem, self._coded(subject.rows, "the ablation"))
        self._actual = held[:, -1]
        self.work = Learner(problem, recipe, np.ascontiguousarray(held[:, :-1]))
        self.name = recipe.algorithm
        try:
            ignores_seed = self.work.ignores_seed
        except (ValueError, TypeError) as error:
            raise TrustError(f"scikit-learn could not make the model: {error}") from error
        self.ignores_seed = ignores_seed if options.deterministic is None else options.deterministic
        self.identity: Row = {
            "recipe": [recipe.algorithm, recipe.parameters, sklearn.__version__],
            "estimator": isinstance(recipe, GivenRecipe) and _digest_of(recipe.estimator),
            "columns": [(each.name, each.kind) for each in (*self._features, target.column)],
            "positive": target.positive_label,
            "holdout": joblib.hash(held),
        }
        if subject.version and target.labels:
            space.remarks.notes.append(
                "Retrained models are not calibrated, and give the most probable class."
            )

    def _coded(self, rows: Relation, needed_by: str) -> Floats:
        bounds = bind([*self._features, self._target.column], rows, needed_by)
        require_numbers(self._space.engine, rows.table, bounds)
        return fetch_coded(self._space.engine, rows.table, bounds)

    def prepare(self, plan: Plan, evaluation: Evaluation, *, travels: bool) -> tuple[Any, ...]:
        engine, table = self._space.engine, evaluation.table
        if table.packed is not None:
            return table.kept(plan.subject.row_count), evaluation.seed
        with engine.temporary(plan.query(table)) as held:
            rows = Relation(held, engine.columns(held), evaluation.variant)
            require_known_labels(engine, rows, self._target, "The changed table")
            coded = self._coded(rows, "the ablation")
        labels = self._target.labels
        has_label = coded[:, -1] < len(labels) if labels else ~np.isnan(coded[:, -1])
        return coded[has_label], evaluation.seed

    def scores(self, returned: Floats) -> Scores:
        engine, target = self._space.engine, self._target
        if not np.isfinite(returned).all():
            raise TrustError("The model predicted something that is not a finite number.")
        columns = {"actual": self._actual, "predicted": returned[:, 0]}
        if target.labels:
            labels = pyarrow.array(target.labels)
            columns["actual"] = labels.take(self._actual.astype(np.int64))
            columns["predicted"] = labels.take(returned.argmax(axis=1))
            if target.has_probabilities and target.positive is not None:
                columns["score"] = np.ascontiguousarray(returned[:, target.positive])
            elif target.has_probabilities:
                columns["scores"] = pyarrow.array(returned.tolist())
        name = engine.temporary_name().name
        engine.connection.register(name, pyarrow.table(columns))
        try:
            metrics = measure(engine, identifier(name), target)
        finally:
            engine.connection.unregister(name)
        found = {name: value for name, value in metrics.items() if value is not None}
        return {name: float(value) for name, value in found.items() if np.isfinite(value)}


def chosen_features(space: Workspace, subject: Subject, options: Options) -> list[Feature]:
    """The model's own if it predicts this target, with the categories that these rows have."""
    assert subject.target is not None
    engine, rows, version = space.engine, subject.rows, subject.version
    is_own = version and name_key(version.target.column.name) == name_key(subject.target.name)
    if version and is_own and options.features is None:
        excluded = {rows.column(name) for name in options.exclude}
        features = [
            replace(bound.feature, name=bound.column)
            for bound in bind(version.features, rows, version)
            if bound.column not in excluded
        ]
    else:
        time_column = rows.find(version.time_column or "") if version else None
        chosen = choose_features(
            engine,
            rows,
            subject.target.name,
            subject.keys,
            time_column,
            options.features,
            options.exclude,
        )
        features = chosen.features
        space.remarks.notes += chosen.notes
    return [
        with_categories(each, read_categories(engine, rows.table, each.name))
        if each.kind == "category"
        else each
        for each in features
    ]


def _target_of(space: Workspace, subject: Subject, options: Options) -> Target:
    assert subject.target is not None
    target = read_target(space.engine, subject.rows, subject.target, None)
    known = subject.version and subject.version.target
    if known and known.positive is not None and known.column.match_keys == target.column.match_keys:
        target = replace(target, positive=known.positive)
    is_blunt = options.estimator is not None and not hasattr(options.estimator, "predict_proba")
    return replace(target, has_probabilities=not is_blunt)


def _recipe(space: Workspace, subject: Subject, options: Options, target: Target) -> Recipe:
    parameters, version = dict(options.parameters or {}), subject.version
    if options.estimator is not None:
        return _given_recipe(options.estimator, parameters, target)
    if options.algorithm is not None:
        if (name := options.algorithm.lower()) not in _ALGORITHMS:
            raise UsageError(
                f"There is no algorithm named '{name}'. {suggestion(name, _ALGORITHMS)}"
            )
        return Recipe(name, parameters)
    if version is None:
        space.remarks.notes.append(
            "No model has this name yet, so gradient boosting is retrained. `algorithm` changes it."
        )
        return Recipe("boosted", parameters)
    if version.recipe.get("algorithm") not in _ALGORITHMS or "seed" not in version.recipe:
        raise TrustError(
            f"{version} was registered, so it has no recipe to retrain. Pass `estimator`,"
            " `algorithm` or `evaluate`."
        )
    return Recipe(version.recipe["algorithm"], version.recipe["parameters"] | parameters)


def _given_recipe(estimator: Any, parameters: Row, target: Target) -> Recipe:
    try:
        estimator = clone(estimator).set_params(**parameters)
        is_wrong = is_regressor(estimator) if target.labels else is_classifier(estimator)
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"`estimator` must be a scikit-learn estimator: {error}") from error
    name = type(estimator).__name__
    if is_wrong:
        raise TrustError(
            f"The task is {target.task}, which {name} does not do. Change `estimator` or `task`."
        )
    return GivenRecipe(name, estimator=estimator)


def _digest_of(estimator: Any) -> str:
    """Unlike its `repr`, this covers every parameter. Only cloudpickle can read a lambda."""
    try:
        return str(joblib.hash(estimator))
    except Exception:
        return str(joblib.hash(cloudpickle.dumps(estimator)))
