"""The `monitor` operation."""

from dataclasses import replace
from datetime import date

from trustsql.catalog import audit
from trustsql.catalog.runs import next_run_id
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.table_names import read_name
from trustsql.metrics.external_scores import (
    gives_label,
    kept_name,
    require_valid_scores,
    score_of,
    with_decisions,
    with_present_features,
)
from trustsql.models.impact import Impacts
from trustsql.monitoring.rescoring import rescoring_warnings
from trustsql.monitoring.stamps import as_stamped, stamps_of
from trustsql.runs.as_of import read_as_of
from trustsql.runs.recording import RunResult, ScoredRun, record_run
from trustsql.session import Session
from trustsql.sources.features.binding import label_columns, text_columns, used_columns
from trustsql.sources.opening import Source, named_table, open_source
from trustsql.sources.stored import StoredSource


def monitor(
    session: Session,
    model: str,
    source: Source,
    *,
    as_of: date | str | None = None,
    version: int | None = None,
) -> RunResult:
    """Record a run from rows that already hold their score, with its drift and selection rates.

    Args:
        source: Rows with the score, and with the version's features and keys.
        as_of: The date that the rows describe, or a column of dates. By default, today.
    """
    engine, started = session.engine, audit.now()
    stored, settings = read_version(engine, model, version), read_settings(engine, model)
    used = [*used_columns(stored), *score_of(stored).columns, *stamps_of(stored)]
    texts = text_columns(stored.features)
    if gives_label(stored):
        texts += label_columns(stored.target.column, "prediction")
    with (
        open_source(engine, source, texts, used=used) as batch,
        engine.transaction(),
    ):
        require_valid_scores(engine, stored, batch, "the source")
        stored, warnings = with_present_features(stored, batch)
        stored, outdated = as_stamped(engine, stored, batch)
        warnings += rescoring_warnings(engine, stored, batch)
        named = source.table if isinstance(source, StoredSource) else named_table(engine, source)
        moment = read_as_of(engine, as_of, batch, started)
        run_id, row_count = next_run_id(engine), engine.count(batch.table)
        with with_decisions(engine, stored, batch, stored.threshold, run_id) as rows:
            scored = ScoredRun(
                run_id=run_id,
                kind="monitor",
                source=batch.description,
                rows=rows,
                row_count=row_count,
                as_of=replace(moment, column=moment.column and kept_name(moment.column)),
                started_at=started,
                with_impacts=Impacts(
                    session, stored, settings, batch, tuned=not session.is_one_shot
                ),
                source_table=read_name(engine, named["database"], named["schema"], named["name"])
                if named
                else None,
                warnings=warnings + outdated + ([] if row_count else ["The source has no rows."]),
            )
            return record_run(session, stored, settings, scored)
