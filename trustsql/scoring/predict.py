"""`predict`, which scores rows for a Python program and writes nothing."""

from dataclasses import dataclass, field
from typing import Any

from trustsql.catalog.stored_versions import read_version
from trustsql.models.prediction import answering, model_for_job
from trustsql.models.questions import ask, require_reason_count
from trustsql.results import Result
from trustsql.scoring.writing import Scoring
from trustsql.session import Session
from trustsql.sources.features.binding import (
    Label,
    bind,
    require_numbers,
    text_columns,
    used_columns,
)
from trustsql.sources.opening import Source, open_source
from trustsql.udfs.letters import scorer_for


@dataclass(kw_only=True)
class Predictions(Result):
    table: Any = field(repr=False)  # in Arrow


def predict(
    session: Session,
    model: str,
    source: Source,
    *,
    reasons: int = 3,
    toward: Label | None = None,
    method: str | None = None,
    version: int | None = None,
) -> Predictions:
    engine = session.engine
    require_reason_count(reasons)
    stored = read_version(engine, model, version)
    question = ask(engine, stored, reasons, toward, method)
    texts = text_columns(stored.features)
    with open_source(engine, source, texts, used=used_columns(stored)) as rows:
        scoring = Scoring.of(stored, question, bind(stored.features, rows, stored))
        scoring.refuse_clashes(rows, but="run_id")
        require_numbers(engine, rows.table, scoring.bounds)
        count = engine.count(rows.table)
        loaded = model_for_job(session, stored, scoring.question, count)
        with (
            answering(engine, stored, scorer_for(loaded, scoring.question)) as job,
            engine.gathered(scoring.query(engine, rows.table, job, None), count) as scored,
        ):
            table = engine.arrow(engine.render("engines/tables.select", table=scored))
    return Predictions(table=table)
