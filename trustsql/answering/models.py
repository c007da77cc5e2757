"""Loads a version's model, and asks it about a table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trustsql.catalog.version import Version
from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.functions import running
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.features.binding import Bound
from trustsql.session import Session
from trustsql.udfs.loading import ChangedAnswersError, load
from trustsql.udfs.model import Model
from trustsql.udfs.question import Question
from trustsql.udfs.scorer import Scorer

# Up to about this many predictions, onnxruntime is done before the kernels have loaded.
_BRIEF_JOB = 40_000


def load_model(version: Version, *, tuned: bool = True) -> Model:
    try:
        return load(version.stored_model, tuned=tuned and version.path != "general")
    except ChangedAnswersError as error:
        raise TrustError(
            f"{version} cannot be used: {error} since it was stored. Go back to the earlier"
            " releases of onnxruntime and trustsql, or make a new version."
        ) from error


def model_for(engine: Engine, version: Version, question: Question, *, tuned: bool = True) -> Model:
    """The model whose `contrast` answers this question."""
    return load_model(version, tuned=tuned)


def model_for_job(session: Session, version: Version, question: Question, rows: int) -> Model:
    predictions = rows * (len(version.features) + 1 if question.reasons else 1)
    is_brief = session.is_one_shot and predictions <= _BRIEF_JOB
    return model_for(session.engine, version, question, tuned=not is_brief)


@contextmanager
def predictions(
    session: Session, version: Version, source: TableName | Sql, bounds: Sequence[Bound], rows: int
) -> Iterator[TableName]:
    """The source's columns, then `_trust_prediction` and its probabilities, with no threshold."""
    engine, target = session.engine, version.target
    question = Question(positive=target.positive)
    scorer = Scorer(model_for_job(session, version, question, rows), question)
    with running(scorer) as job:
        query = engine.render(
            "answering/answers.predictions", source=source, bounds=bounds, job=job, target=target
        )
        with engine.temporary(query) as table:
            yield table
