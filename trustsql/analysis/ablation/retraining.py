"""The built-in evaluator: retrain a recipe or an estimator, and score the holdout."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import joblib
import numpy as np
import sklearn

from trustsql.analysis.ablation.code_digest import code_digest
from trustsql.analysis.ablation.dataset import Dataset, Workspace
from trustsql.analysis.ablation.estimator_inputs import EstimatorModel
from trustsql.analysis.ablation.estimators import fit_arguments, takes_weights, unfitted_copy
from trustsql.analysis.ablation.features import (
    chosen_features,
    frame_columns,
    read_examples,
    spelled_like,
)
from trustsql.analysis.ablation.holdout import Holdout, jackknife_groups
from trustsql.analysis.ablation.learners import Examples, Learner, RecipeModel, ignores_seed
from trustsql.analysis.ablation.options import Options
from trustsql.analysis.ablation.plan import Evaluation, Plan
from trustsql.catalog.ablations import Measurement
from trustsql.catalog.version import Target
from trustsql.coded_rows import Floats
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.models.training.recipes import LIGHTGBM, Recipe
from trustsql.models.training.target import read_target, require_known_labels
from trustsql.results import Row
from trustsql.sources.features.binding import bind
from trustsql.sources.features.weights import check_weights
from trustsql.sources.relation import Relation

_ALGORITHMS = ("linear", "boosted", "forest")


class Retrainer:
    is_own_code = False

    def __init__(self, space: Workspace, dataset: Dataset, options: Options) -> None:
        if dataset.target is None or dataset.holdout is None:
            raise UsageError("`ablate` needs `target`, the column to predict, or `evaluate`.")
        self._weight = _checked_weight(space, dataset.rows, dataset.holdout, dataset.weight)
        self._space, self._reads_raw = space, options.estimator is not None
        self._target = target = _target_of(space, dataset)
        features = chosen_features(space, dataset, options)
        self._features = list(features.values())
        require_known_labels(space.engine, dataset.holdout, target, "The holdout")
        self._train = self._examples(dataset.rows)
        self._held, self._holdout = self._read_holdout(dataset.holdout, dataset.keys)
        self.numeric_outcomes = None if target.labels else _weighted_deviations(self._train)

        self._model: RecipeModel | EstimatorModel
        parameters = dict(options.parameters or {})
        if options.estimator is None:
            recipe = _recipe(space, dataset, options, parameters)
            inputs = [each.input for each in self._features]
            self._model = RecipeModel(recipe, inputs, len(target.labels))
            try:
                estimator = self._model.unfitted()
            except (ValueError, TypeError) as error:
                raise UsageError(f"scikit-learn could not make the model: {error}") from error
            library = {LIGHTGBM: True} if recipe.library == LIGHTGBM else {}
            self.name, described = recipe.algorithm, code_digest(recipe.parameters | library)
        else:
            estimator = unfitted_copy(options.estimator, parameters, target, space.messages.notes)
            if self._weight and not takes_weights(estimator):
                space.messages.notes.append(
                    "The estimator takes no weights, so only the holdout's rows are weighted."
                )
            columns = frame_columns(space, dataset.rows, features, self._train)
            arguments = fit_arguments(options.estimator, estimator, len(columns))
            self._model = EstimatorModel(estimator, columns, arguments)
            self.name, described = type(estimator).__name__, code_digest((estimator, arguments))
        self.ignores_seed = (
            ignores_seed(estimator, dataset.row_count)
            if options.deterministic is None
            else options.deterministic
        )
        held = self._held
        self.identity: Row = {
            "model": [self.name, described, sklearn.__version__],
            "features": [
                (name, each.name, each.kind, each.trimmed)
                + ((each.derivation.expression,) if each.derivation else ())
                for name, each in features.items()
            ],
            "target": [target.column.name, target.column.kind, target.positive_label],
            "holdout": joblib.hash([held.coded, held.outcomes, held.weights, self._holdout.groups]),
            "weight": self._weight,
        }
        if dataset.version and target.labels and options.estimator is None:
            space.messages.notes.append(
                "Retrained models are not calibrated, and give the most probable class."
            )

    @cached_property
    def work(self) -> Callable[..., Measurement]:
        """Made when first needed, since it may take a trial fit, and `plan` trains nothing."""
        model = self._model
        if isinstance(model, EstimatorModel):
            model = model.with_form(self._train, self._space.messages.notes)
            if model.form != "numbers" and find_spec("pandas") is None:
                raise TrustError(
                    "This estimator takes a data frame, which needs pandas. In a clone:"
                    " pip install '.[models]'",
                    code="missing_dependency",
                )
        return Learner(model, self._train, self._held, self._holdout)

    def _examples(self, rows: Relation) -> Examples:
        target = self._target.column
        return read_examples(
            self._space, rows, self._features, target, self._weight, raw=self._reads_raw
        )

    def _read_holdout(self, rows: Relation, keys: list[str]) -> tuple[Examples, Holdout]:
        """Its rows are put in the order of a hash, so that their order changes no result."""
        space, target = self._space, self._target
        bounds = bind([*self._features, target.column], rows, "the holdout")
        weight = rows.among([self._weight]) if self._weight else []
        table = space.temporary(
            "rows.numbered_cases",
            source=rows.table,
            columns=[
                *dict.fromkeys([*(name for each in bounds for name in each.columns), *weight])
            ],
            keys=[rows.column(key) for key in keys] if all(map(rows.find, keys)) else [],
        )
        held = spelled_like(self._train, self._examples(replace(rows, table=table)))
        query = space.sql("versions.columns_of", rows=table, columns=["_trust_case_number"])
        groups = jackknife_groups(space.engine.arrow(query).column(0).to_numpy())
        weights = np.ones(len(groups)) if held.weights is None else held.weights
        return held, Holdout(held.outcomes, weights, groups, len(target.labels), target.positive)

    def prepare(self, plan: Plan, evaluation: Evaluation, *, in_parallel: bool) -> tuple[Any, ...]:
        engine, table = self._space.engine, evaluation.table
        if table.packed is not None:
            return table.kept(plan.dataset.row_count), evaluation.seed
        with engine.temporary(plan.query(table)) as held:
            rows = Relation(held, engine.columns(held), evaluation.variant)
            require_known_labels(engine, rows, self._target, "The changed table")
            check_weights(engine, rows, self._weight, "the changed table")
            return self._examples(rows), evaluation.seed

    def measurement(self, returned: Measurement) -> Measurement:
        return returned


def _checked_weight(
    space: Workspace, rows: Relation, holdout: Relation, weight: str | None
) -> str | None:
    if weight is not None:
        rows.require([weight], "retraining with the model's weights")
        check_weights(space.engine, rows, weight, "the source")
        space.messages.notes += check_weights(space.engine, holdout, weight, "the holdout")
    return weight


def _weighted_deviations(train: Examples) -> Floats:
    """How far each outcome is from the mean, times its weight: a measure of a row's influence."""
    deviations = train.outcomes - np.average(train.outcomes, weights=train.weights)
    return np.asarray(deviations if train.weights is None else deviations * train.weights)


def _target_of(space: Workspace, dataset: Dataset) -> Target:
    assert dataset.target is not None
    target = read_target(space.engine, dataset.rows, dataset.target, None)
    known = dataset.version and dataset.version.target
    if known and known.positive is not None and known.column.match_keys == target.column.match_keys:
        return replace(target, positive=known.positive)
    return target


def _recipe(space: Workspace, dataset: Dataset, options: Options, parameters: Row) -> Recipe:
    version = dataset.version
    if options.algorithm is not None:
        if (name := options.algorithm.lower()) not in _ALGORITHMS:
            raise UsageError(
                f"There is no algorithm named '{name}'. {suggestion(name, _ALGORITHMS)}"
            )
        return Recipe(name, parameters)
    if version is None:
        space.messages.notes.append(
            "No model has this name yet, so gradient boosting is retrained. `algorithm` changes it."
        )
        return Recipe("boosted", parameters)
    if version.recipe.get("algorithm") not in _ALGORITHMS or "seed" not in version.recipe:
        raise TrustError(
            f"{version} was registered, so it has no recipe to retrain. Pass the model as"
            " `estimator`, or give `algorithm` or `evaluate`.",
            code="unsupported",
        )
    parameters = version.recipe["parameters"] | parameters
    return Recipe(version.recipe["algorithm"], parameters, 0, LIGHTGBM in version.recipe)
