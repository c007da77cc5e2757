"""From the user's model and rows to a draft that has passed the parity gate."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from onnx import ModelProto

from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import read_settings
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted, listed
from trustsql.models.conversion.dispatch import class_path
from trustsql.models.conversion.regressions import is_statsmodels
from trustsql.models.creation import require_weight
from trustsql.models.registration.artifacts import as_catboost_estimator, read_file, read_onnx
from trustsql.models.registration.boosters import BoosterOptions, require_applicable
from trustsql.models.registration.column_values import ModelColumn, read_column
from trustsql.models.registration.columns import survey_usage
from trustsql.models.registration.fit_check.check import require_fit
from trustsql.models.registration.fit_check.target import require_class_order, require_target_scale
from trustsql.models.registration.gate import Gate, GateResult
from trustsql.models.registration.input_limits import with_limits
from trustsql.models.registration.labels import LabelPairing, confirm_guess, pair_labels
from trustsql.models.registration.onnx_model import OnnxModel
from trustsql.models.registration.original import Original, model_values
from trustsql.models.registration.python_models import Booster, Estimator, PythonModel
from trustsql.models.registration.reference import ReferenceTables, bounds_of
from trustsql.models.registration.statsmodels_results import StatsmodelsResults
from trustsql.models.training.columns import choose_features, survey_column
from trustsql.models.training.labelled_source import open_labelled
from trustsql.results import Row
from trustsql.session import Session
from trustsql.sources.features.binding import (
    Label,
    bind,
    fetch_coded,
    is_number_type,
    label_columns,
    require_numbers,
    text_columns,
)
from trustsql.sources.features.derived import with_derived
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation

_BOOSTERS = {"lightgbm.basic.Booster", "xgboost.core.Booster"}
_LIBRARIES = (
    "sklearn",
    "lightgbm",
    "xgboost",
    "catboost",
    "statsmodels",
    "optbinning",
    "category_encoders",
    "imblearn",
    "skl2onnx",
    "onnxruntime",
)
_SAMPLE_ROWS = 500
_NO_PROBABILITIES = (
    "The model gives no probabilities, so it will predict without reasons. To get both, fit it"
    " inside CalibratedClassifierCV."
)


@dataclass(frozen=True)
class Request:
    model: str
    source: Source
    target: str
    holdout: Source | None
    keys: Sequence[str]
    features: Sequence[str] | None
    labels: Sequence[Label] | None
    positive: Label | None
    weight: str | None
    booster_options: BoosterOptions
    check_fit: bool
    derived: Sequence[Feature] = ()


@dataclass(frozen=True)
class Draft:
    version: Version
    reference: Relation
    holdout: Relation | None
    counts: Row
    paired: LabelPairing


def make_draft(
    session: Session, stack: ExitStack, request: Request, artifact: Any, *, allow_pickle: bool
) -> Draft:
    engine, tables = session.engine, ReferenceTables(session.engine, stack)
    original, description = _open(artifact, request.booster_options, allow_pickle=allow_pickle)
    source, columns, dropped = _read_columns(tables, original, request)
    keys = [source.column(key) for key in request.keys]
    fitted = tables.shuffled(tables.scorable(source, columns))
    weight = require_weight(engine, source, request.weight, source.column(request.target))
    bins = read_settings(engine, request.model).drift_bins
    columns, sample = tables.profiled(fitted, columns, weight, bins), tables.sample(fitted)
    features = tuple(each.feature for each in columns)

    target = source.column(request.target)
    first_rows = fetch_coded(engine, sample.table, bounds_of(columns, sample), _SAMPLE_ROWS)
    is_binary = survey_column(engine, fitted, target)["different"] == 2
    outputs = original.describe_outputs(
        model_values(columns, first_rows), is_target_binary=is_binary
    )
    paired = pair_labels(engine, fitted, target, outputs, request.labels, request.positive)
    most, reference_rows = (
        read_settings(engine, request.model).train_rows,
        engine.count(fitted.table),
    )
    fitted = tables.gathered(fitted, most, "Of its fitted rows, `evaluate` can leave out only")
    holdout = None
    if request.holdout is not None:
        texts = text_columns(features) + label_columns(paired.target.column, target)
        texts += text_columns(request.derived)
        held = stack.enter_context(open_source(engine, request.holdout, texts))
        held = stack.enter_context(with_derived(engine, held, request.derived))
        holdout = tables.holdout(held, source, columns, paired.target, keys)
        holdout = tables.gathered(holdout, most, "The holdout is")

    gate = Gate(tables, original, columns, paired, sample)
    actual = fetch_coded(engine, sample.table, bind([paired.target.column], sample, "the model"))
    if request.check_fit and isinstance(original, PythonModel):
        require_fit(
            original,
            gate.given,
            paired.in_model_order(actual[:, 0]),
            partial(_numeric_columns, engine, sample, target),
            {each.name for each in features},
        )
    if paired.is_guess:
        tables.notes.append(confirm_guess(paired, actual[:, 0], gate.reference.expected))
    if isinstance(original, StatsmodelsResults) and not paired.target.labels:
        original.require_response(target, actual[:, 0])
    if request.check_fit and request.labels is None:
        require_class_order(paired.target, actual[:, 0], gate.reference.expected)
        require_target_scale(paired.target, actual[:, 0], gate.reference.expected)
    passed = gate.convert()
    counts = _report(tables, gate, passed)
    if not outputs.has_probabilities:
        tables.notes.append(_NO_PROBABILITIES)
    version = Version(
        model=request.model,
        algorithm=original.algorithm,
        target=paired.target,
        features=features,
        weight=weight,
        predictor=passed.parity.predictor(passed.graph),
        source=source.description,
        source_fingerprint=engine.row(
            "engines/tables.fingerprint", table=source.table, columns=source.columns
        ),
        keys=keys,
        id_columns=_id_columns(engine, sample, target, keys, [each.name for each in features]),
        time_column=None,
        reference_rows=reference_rows,
        recipe={"artifact": description, "holdout": holdout and holdout.description, **counts}
        | request.booster_options.recorded
        | {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
        notes=([f"Not features, as the model drops them: {listed(dropped)}."] if dropped else [])
        + tables.notes
        + _limit_notes(columns),
        warnings=tables.warnings + list(original.warnings),
    )
    return Draft(
        gate.require_same_in_sql(session, version, passed), fitted, holdout, counts, paired
    )


def _open(artifact: Any, options: BoosterOptions, *, allow_pickle: bool) -> tuple[Original, str]:
    description = f"a {type(artifact).__name__} object"
    if isinstance(artifact, str | os.PathLike):
        path = Path(artifact).expanduser().absolute()
        artifact, description = read_file(path, allow_pickle=allow_pickle), str(path)
    elif isinstance(artifact, bytes):
        artifact = read_onnx(artifact, "`artifact`")
    if isinstance(artifact, ModelProto):
        require_applicable(options, set(), None)
        return OnnxModel(artifact), description
    if is_statsmodels(artifact):
        return StatsmodelsResults(artifact, options), description
    if class_path(type(artifact)) == "catboost.core.CatBoost":
        artifact = as_catboost_estimator(artifact)
    is_booster = class_path(type(artifact)) in _BOOSTERS
    return (Booster if is_booster else Estimator)(artifact, options), description


def _read_columns(
    tables: ReferenceTables, original: Original, request: Request
) -> tuple[Relation, list[ModelColumn], list[str]]:
    """The source, the columns that the model reads with their limits, and those that it drops."""
    engine, stack = tables.engine, tables.stack
    source = stack.enter_context(open_labelled(engine, request.source, request.target))
    source = stack.enter_context(with_derived(engine, source, request.derived))
    if not engine.count(source.table):
        raise TrustError(
            "The source has no rows. Give the rows that the model was fitted on.",
            code="not_enough_data",
        )
    used, dropped = survey_usage(
        engine,
        original,
        source,
        source.column(request.target),
        request.features,
        request.booster_options,
        request.source,
    )
    texts = [
        name for name, usage in used.items() if any(isinstance(one, str) for one in usage.known)
    ]
    is_file = isinstance(request.source, str | os.PathLike) and source.query is None
    if is_file and any(source.columns[name] != "VARCHAR" for name in texts):
        # To this model, 1.50 is text.
        labels = [
            name for name in source.among([request.target]) if source.columns[name] == "VARCHAR"
        ]
        source = stack.enter_context(open_source(engine, request.source, texts + labels))
        source = stack.enter_context(with_derived(engine, source, request.derived))
    columns = [read_column(engine, source, name, usage) for name, usage in used.items()]
    bounds = bounds_of(columns, source)
    try:
        require_numbers(engine, source.table, bounds)
    except TrustError as error:
        raise TrustError(
            f"{error} If the column was encoded before fitting, put that step in the pipeline.",
            code=error.code,
        ) from None
    rows = fetch_coded(engine, source.table, bounds, _SAMPLE_ROWS)
    return source, with_limits(original, columns, rows), dropped


def _numeric_columns(engine: Engine, sample: Relation, target: str) -> dict[str, Floats]:
    names = [
        name for name, kind in sample.columns.items() if name != target and is_number_type(kind)
    ]
    if not names:
        return {}
    bounds = bind([Feature(name, "number") for name in names], sample, "the model")
    return dict(zip(names, fetch_coded(engine, sample.table, bounds).T, strict=True))


def _report(tables: ReferenceTables, gate: Gate, passed: GateResult) -> Row:
    parity_rows, other_decisions = len(passed.is_exempt), gate.other_decisions()
    if tied := int(passed.is_exempt.sum()):
        tables.notes.append(
            f"{tied:,} of the {counted(parity_rows, 'row')} compared have a tie in distance, which"
            f" order or rounding settles; {passed.tied_rows:,} of them got another answer than the"
            " original's."
        )
    if other_decisions:
        tables.warnings.append(
            f"For {other_decisions:,} of {counted(len(gate.reference.rows), 'reference row')}, the"
            " model's own `predict` differs from its most probable class. Scoring gives the most"
            " probable class, or follows `set_threshold`."
        )
    return {
        "parity_rows": parity_rows,
        "tied_rows": passed.tied_rows,
        "other_decisions": other_decisions,
    }


def _limit_notes(columns: Sequence[ModelColumn]) -> list[str]:
    features = [each.feature for each in columns]
    refused = {
        "a missing value": [each.name for each in features if not each.takes_missing],
        "an unseen category": [each.name for each in features if not each.takes_unseen],
    }
    return [
        f"The model cannot score {what} in {listed(names)}, so a run with one is refused."
        for what, names in refused.items()
        if names
    ]


def _id_columns(
    engine: Engine, sample: Relation, target: str, keys: Sequence[str], features: Sequence[str]
) -> list[str]:
    """Columns beside the features that look like ids. One feature stays, as one is required."""
    with suppress(TrustError):
        found = choose_features(engine, sample, target, keys, None, None, features[1:]).id_columns
        return [name for name in found if name not in features]
    return []
