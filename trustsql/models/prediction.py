"""Loads a version's model, and asks it about a table."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal, cast

import numpy as np

from trustsql.catalog.backgrounds import Background
from trustsql.catalog.settings import read_settings
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine, Workers
from trustsql.engines.functions import running
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.models.backgrounds import read_background
from trustsql.session import Session
from trustsql.sources.features.binding import Bound
from trustsql.udfs.explaining import ChangedEffectsError, Comparison, load_explainer
from trustsql.udfs.loading import ChangedAnswersError, StoredModel, load
from trustsql.udfs.model import Model
from trustsql.udfs.question import Question
from trustsql.udfs.remote import RemoteJob, Tallying, with_its_graph
from trustsql.udfs.scorer import Scorer
from trustsql.udfs.shap.model import Definition, ShapModel
from trustsql.udfs.shap.threads import Threaded

# Up to about this many predictions, a job is done before numba would have loaded.
_BRIEF_JOB = 40_000
# A process that goes on loads them once its brief jobs have added up to this many.
_BRIEF_PROCESS = 400_000
# Exact SHAP needs one prediction a row, and shares them among its threads.
_SHAP_ROWS_PER_PREDICTION = 4
_predicted = 0


def stored_model(version: Version) -> StoredModel:
    """What the UDFs need to load a version's predictor and to check it."""
    predictor = version.require_predictor()
    return StoredModel(
        graph_hash=predictor.graph_hash,
        read_graph=predictor.read_graph,
        inputs=tuple(feature.input for feature in version.features),
        typical=np.array(version.typical, np.float64),
        check_rows=np.array(predictor.check.rows, np.float64),
        check_outputs=np.array(predictor.check.outputs),
        tolerance=predictor.check.tolerance,
        has_kernels=_has_kernels(version),
    )


def _has_kernels(version: Version) -> bool:
    return version.require_predictor().path != "general"


@contextmanager
def _refusing_changes(version: Version) -> Iterator[None]:
    try:
        yield
    except ChangedAnswersError as error:
        predictions_only = (
            " To get only its predictions, pass reasons=0."
            if isinstance(error, ChangedEffectsError)
            else ""
        )
        raise TrustError(
            f"{version} cannot be used: {error} since it was stored. Go back to the earlier"
            f" releases of onnxruntime and trustsql, or make a new version.{predictions_only}",
            code="parity_failed",
        ) from error


def load_model(version: Version, *, tuned: bool = True) -> Model:
    with _refusing_changes(version):
        return load(stored_model(version), tuned=tuned)


def _comparison(version: Version, method: str, background: Background) -> Comparison:
    definition = (
        version.require_predictor().effects.shap_definition if _has_kernels(version) else None
    )
    check = background.check_effects if method == version.default_method else None
    return Comparison(
        method, background.rows, Definition(definition) if definition else None, check
    )


def _background_for(engine: Engine, version: Version, question: Question) -> Background | None:
    if not question.needs_background:
        return None
    return read_background(engine, version, question.background)


def explainer(
    version: Version, method: str, background: Background | None, *, tuned: bool = True
) -> Model:
    """The model whose `contrast` gives a method's effects."""
    comparison = _comparison(version, method, background) if background else None
    with _refusing_changes(version):
        return load_explainer(stored_model(version), comparison, tuned=tuned)


def shap_model(version: Version, background: Background, *, tuned: bool = True) -> ShapModel:
    return cast("ShapModel", explainer(version, "shap", background, tuned=tuned))


def model_for(engine: Engine, version: Version, question: Question, *, tuned: bool = True) -> Model:
    """The model that answers this question."""
    if not question.has_effects:
        return load_model(version, tuned=tuned)
    background = _background_for(engine, version, question)
    model = explainer(version, question.method, background, tuned=tuned)
    if isinstance(model, ShapModel):
        return Threaded(model, engine.value("models/explanations/samples.threads"))
    return model


def repays_kernels(predictions: int = 0) -> bool:
    """Count some predictions. Tell whether the kernels are loaded, or by now worth loading."""
    global _predicted
    _predicted += predictions
    return "trustsql.udfs.tuned" in sys.modules or _predicted > _BRIEF_PROCESS


def _predictions(version: Version, question: Question, rows: int) -> int:
    if not question.has_effects:
        return rows
    if question.method == version.default_method == "shap":
        return rows // _SHAP_ROWS_PER_PREDICTION
    features = len(version.features)
    return rows * (1 + {"shap": 3, "average": 3 * features, "typical": features}[question.method])


def is_brief(session: Session, version: Version, question: Question, rows: int) -> bool:
    """Whether the job is too small to repay loading numba's kernels."""
    is_small = _predictions(version, question, rows) <= _BRIEF_JOB
    return is_small and (session.is_one_shot or not repays_kernels())


def model_for_job(session: Session, version: Version, question: Question, rows: int) -> Model:
    tuned = not is_brief(session, version, question, rows)
    repays_kernels(_predictions(version, question, rows))
    model = model_for(session.engine, version, question, tuned=tuned)
    if isinstance(model, ShapModel):
        model.expect(rows)
        if not model.is_exact:
            _refuse_past_ceiling(session.engine, version, rows)
    return model


def _refuse_past_ceiling(engine: Engine, version: Version, rows: int) -> None:
    most = read_settings(engine, version.model).sampled_shap_rows
    if rows > most:
        raise TrustError(
            f"The source has {rows:,} rows. SHAP for {version} is sampled, at about"
            f" {200 * len(version.features):,} predictions a row, so it takes at most {most:,}."
            " Pass method='average', score fewer rows, or raise `sampled_shap_rows` with"
            " `configure`.",
            code="limit_exceeded",
        )


def remote_job(
    engine: Engine, version: Version, question: Question | None, *, skips_reasons: bool = False
) -> RemoteJob:
    """What a cluster's worker needs to answer the question or, with none, to give every output."""
    comparison = None
    if question and (background := _background_for(engine, version, question)):
        comparison = _comparison(version, question.method, background)
    return RemoteJob(with_its_graph(stored_model(version)), question, comparison, skips_reasons)


@contextmanager
def answering(
    engine: Engine, version: Version, scorer: Scorer, tally: Tallying | None = None
) -> Iterator[int]:
    """The number by which SQL calls a scorer, wherever the rows are."""

    def remote() -> RemoteJob:
        has_failed = scorer.reasons_failure is not None
        return remote_job(engine, version, scorer.question, skips_reasons=has_failed)

    workers = Workers(remote, partial(setattr, scorer, "reasons_failure"), tally)
    with running(scorer) as job, engine.on_workers(job, workers):
        yield job


@contextmanager
def predictions(
    session: Session,
    version: Version,
    source: TableName | Sql,
    bounds: Sequence[Bound],
    rows: int,
    kind: Literal["table", "view"] = "table",
) -> Iterator[TableName]:
    """The source's columns, then `_trust_prediction` and its probabilities, with no threshold."""
    engine, target = session.engine, version.target
    question = Question(positive=target.positive)
    scorer = Scorer(model_for_job(session, version, question, rows), question)
    with answering(engine, version, scorer) as job:
        query = engine.render(
            "models/predictions.predictions", source=source, bounds=bounds, job=job, target=target
        )
        with engine.temporary(query, kind) as table:
            yield table
