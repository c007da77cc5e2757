"""The `train` operation."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from trustsql.catalog.feature import Feature
from trustsql.catalog.numbers import newest_version
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version, hash_of
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, listed, suggestion
from trustsql.metrics.metric_choice import require_metric
from trustsql.models.comparison import read_promotion_metric
from trustsql.models.creation import (
    VersionResult,
    measured,
    require_model_name,
    require_weight,
    store,
    summarise,
)
from trustsql.models.scored_columns import is_added_column
from trustsql.models.training.columns import choose_features
from trustsql.models.training.labelled_source import open_labelled
from trustsql.models.training.leaks import leak_warnings
from trustsql.models.training.monotone import monotone_algorithm, read_monotone
from trustsql.models.training.spellings import list_categories, read_matching, require_categories
from trustsql.models.training.splitting import Splitter, require_enough_rows
from trustsql.models.training.target import (
    class_warnings,
    read_target,
    require_known_labels,
    target_feature,
)
from trustsql.results import Row
from trustsql.session import Session
from trustsql.sources.features.binding import (
    Label,
    bind,
    label_columns,
    require_numbers,
    text_columns,
)
from trustsql.sources.features.derived import read_derived, with_derived
from trustsql.sources.features.profiling import profile
from trustsql.sources.features.weights import check_weights, weight_of
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation

_ALGORITHMS = {
    "linear": "linear",
    "boosted": "boosted",
    "gradient_boosting": "boosted",
    "forest": "forest",
    "random_forest": "forest",
    "auto": None,
}


@dataclass(kw_only=True)
class TrainResult(VersionResult):
    """`pipeline` is the fitted scikit-learn model, which takes coded rows. It is not stored."""

    pipeline: Any = field(repr=False, compare=False)


def train(
    session: Session,
    model: str,
    source: Source,
    target: str,
    *,
    keys: Sequence[str] = (),
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    derived: Mapping[str, str] | None = None,
    monotone: Mapping[str, int | str] | None = None,
    exact: Sequence[str] = (),
    ignore_case: Sequence[str] = (),
    weight: str | None = None,
    task: str | None = None,
    positive: Label | None = None,
    time_column: str | None = None,
    algorithm: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    seed: int = 0,
    promote: bool | str | None = None,
    metric: str | None = None,
    holdout: float | Source = 0.2,
    calibrate: bool = True,
    allow_threshold_drop: bool = False,
    if_changed: bool = False,
) -> TrainResult:
    """Search for the best model of a target, and store it as a new version.

    Args:
        features: The columns to learn from. By default, all but keys, ids and dates.
        exclude: Columns not to learn from.
        derived: New features, each with its SQL expression of one row: {"ltv": "loan / value"}.
        monotone: Features with which the positive class's probability, or the prediction, may only
            rise (1) or only fall (-1): {"income": -1}. The algorithm is then boosted.
        exact: Columns whose values are categories as they are written, so that 'a' is not 'A'.
        ignore_case: Columns in which letter case never counts. By default, it counts in a feature
            if the target differs between the spellings.
        task: classification or regression. By default, judged from the target.
        time_column: For a forecast: the holdout is then the latest rows by this column.
        algorithm: linear, boosted or forest. By default, the best of them.
        parameters: scikit-learn parameters for the algorithm, in place of the search.
        seed: The same seed and rows give the same model.
        holdout: The share of rows to measure on, or a source of them.
        calibrate: Calibrate a classifier's probabilities, where that helps on the holdout.
        if_changed: Do nothing if the newest version had the same rows and options.
    """
    engine, task = session.engine, task and task.lower()
    require_model_name(model)
    metric = read_promotion_metric(metric, promote)
    algorithm = _read_algorithm(algorithm, parameters)
    algorithm = monotone_algorithm(monotone, algorithm, parameters)
    if task == "forecast" and time_column is None:
        raise UsageError("A forecast needs `time_column`, so that its holdout is the latest rows.")
    if not 0 <= seed < 2**32:
        raise UsageError(f"`seed` must be from 0 to {2**32 - 1}, not {seed}.")
    # Stored with the version, so that a schedule can train the same way again.
    request = {
        "features": features,
        "exclude": exclude,
        "algorithm": algorithm,
        "parameters": parameters,
        "calibrate": calibrate,
    }
    # Only when given, so that `if_changed` still recognises a version that was stored without them.
    named = {
        "exact": exact,
        "ignore_case": ignore_case,
        "weight": weight,
        "derived": derived,
        "monotone": monotone,
    }
    request |= {option: columns for option, columns in named.items() if columns}
    with ExitStack() as stack:
        rows = stack.enter_context(open_labelled(engine, source, target, exact))
        fingerprint = _fingerprint(engine, rows)
        options = [request, list(rows.columns), target, keys, task, positive, time_column, seed]
        inputs = _digest(engine, fingerprint, options, holdout)
        if if_changed and (same := _newest_with(engine, model, inputs)):
            unchanged = f"Its rows and options are unchanged, so '{model}' was not trained again."
            return TrainResult(**vars(summarise(engine, same, [unchanged])), pipeline=None)
        target, keys = rows.column(target), [rows.column(key) for key in keys]
        time_column = time_column and rows.column(time_column)
        require_enough_rows(engine.count(rows.table))
        computed = read_derived(engine, rows, derived, target)
        widened = stack.enter_context(with_derived(engine, rows, computed))
        matching = read_matching(widened, exact, ignore_case)
        outcome, notes = target_feature(engine, rows, target, task, matching.get(target))
        weight = require_weight(engine, rows, weight, target)
        if weight and features is None:
            exclude = [*exclude, weight]
            notes.append(f"Left out, as it is the `weight`: '{weight}'.")
        chosen = choose_features(
            engine, widened, target, keys, time_column, features, exclude, exact, derived=computed
        )
        require_categories(matching, [*chosen.features, outcome])
        _refuse_reserved_names(chosen.features)
        require_numbers(engine, rows.table, bind([*chosen.features, outcome], rows, "training"))
        texts = text_columns(chosen.features) + label_columns(outcome, target)
        held: float | Relation = (
            holdout
            if isinstance(holdout, float | int)
            else stack.enter_context(open_source(engine, holdout, texts))
        )
        if isinstance(held, Relation):
            check_weights(engine, held, weight, "the holdout")
        splitter = Splitter(engine, rows, outcome, keys, time_column)
        split = stack.enter_context(splitter.split(held, read_settings(engine, model).train_rows))
        learned = read_target(engine, split.fitted, outcome, positive)
        require_metric(metric, learned)  # before the search, which may take minutes
        directions = read_monotone(monotone, chosen.features, learned)
        if isinstance(held, Relation):
            require_numbers(
                engine, held.table, bind([*chosen.features, outcome], held, "the holdout")
            )
            require_known_labels(engine, split.holdout, learned, "The holdout")
        inputs_listed, spelling_notes = list_categories(
            engine, split.fitted, chosen.features, learned.column, matching
        )
        profiled = profile(
            engine,
            split.fitted.table,
            bind(inputs_listed, split.fitted, "training"),
            weight_of(engine, split.fitted, weight),
            read_settings(engine, model).drift_bins,
        )

        from trustsql.models.training.fitting import fit  # scikit-learn is slow to import

        fitted = fit(
            session,
            split,
            profiled,
            learned,
            algorithm,
            parameters,
            seed,
            weight,
            may_calibrate=calibrate,
            directions=directions,
        )
        draft = Version(
            model=model,
            algorithm=fitted.algorithm,
            calibration=fitted.calibration,
            target=learned,
            features=tuple(profiled),
            weight=weight,
            predictor=fitted.parity.predictor(fitted.graph),
            source=rows.description,
            source_fingerprint=fingerprint,
            keys=keys,
            id_columns=chosen.id_columns,
            time_column=time_column,
            reference_rows=len(split.group_ids),
            recipe=fitted.recipe
            | {
                "holdout": held.description if isinstance(held, Relation) else held,
                "request": request,
                "inputs": inputs,
            },
            notes=chosen.notes + notes + split.notes + spelling_notes + fitted.notes,
        )
        found = stack.enter_context(measured(session, draft, split.fitted, split.holdout))
        warned = replace(
            found.version,
            warnings=[
                *class_warnings(engine, rows, learned),
                *split.warnings,
                *leak_warnings(found),
            ],
        )
        result = store(
            session,
            replace(found, version=warned),
            "ml.train",
            promote,
            metric=metric,
            allow_threshold_drop=allow_threshold_drop,
        )
    return TrainResult(**vars(result), pipeline=fitted.pipeline)


def _fingerprint(engine: Engine, rows: Relation) -> Row:
    return engine.row("engines/tables.fingerprint", table=rows.table, columns=rows.columns)


def _digest(engine: Engine, fingerprint: Row, options: list[Any], holdout: float | Source) -> str:
    held: float | Row
    if isinstance(holdout, float | int):
        held = holdout
    else:
        with open_source(engine, holdout) as rows:
            held = _fingerprint(engine, rows)
    return hash_of(json.dumps([fingerprint, options, held], default=str, sort_keys=True).encode())


def _newest_with(engine: Engine, model: str, inputs: str) -> Version | None:
    number = newest_version(engine, model)
    newest = read_version(engine, model, number) if number else None
    return newest if newest and newest.recipe.get("inputs") == inputs else None


def _read_algorithm(algorithm: str | None, parameters: Mapping[str, Any] | None) -> str | None:
    name = (algorithm or "auto").lower().replace("-", "_")
    if name not in _ALGORITHMS:
        raise TrustError(
            f"There is no algorithm named '{algorithm}'. {suggestion(name, _ALGORITHMS)}",
            code="invalid_argument",
        )
    if parameters is not None and _ALGORITHMS[name] is None:
        raise UsageError("`parameters` needs `algorithm`, which says whose they are.")
    return _ALGORITHMS[name]


def _refuse_reserved_names(features: Sequence[Feature]) -> None:
    if reserved := [feature.name for feature in features if is_added_column(feature.name)]:
        raise TrustError(
            f"Scoring adds columns named {listed(reserved)}, so no feature can have such a name."
            " Rename them in a SELECT, or `exclude` them.",
            code="duplicate_column",
        )
