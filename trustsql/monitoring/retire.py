"""The `retire` operation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trustsql.catalog import audit
from trustsql.catalog.schedules import read_schedules
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import find_model
from trustsql.catalog.verdicts import last_runs, retire_stream, set_retired
from trustsql.engines.attached import marked
from trustsql.engines.names import find_table, shown_name
from trustsql.errors import TrustError, listed, suggestion
from trustsql.metrics.verdict.update import update_verdict
from trustsql.results import Result, Table
from trustsql.runs.stream_names import output_stream, source_stream
from trustsql.session import Session


@dataclass(kw_only=True)
class Retirement(Result):
    model: str
    output: str | None

    def summary(self) -> Iterator[str | Table]:
        if self.output is None:
            yield (
                f"'{self.model}' is retired: it has no health, and `sweep` leaves it alone."
                " `promote` brings it back."
            )
        else:
            yield (
                f"The runs of '{self.model}' for '{self.output}' are no longer evidence."
                " A new run starts afresh."
            )


def retire(
    session: Session, model: str, output: str | None = None, *, note: str | None = None
) -> Retirement:
    """Take a model, or one of its streams, out of health and `sweep`. Its history stays.

    Args:
        output: Retire only this stream: an output table or a monitored source.
    """
    engine = session.engine
    find_model(engine, model)
    with engine.transaction():
        if output is None:
            set_retired(engine, model, audit.now())
        else:
            known, found = last_runs(engine, model), find_table(engine, output)
            spelled = {output, output.lower(), source_stream(output.strip())}
            spelled.add(source_stream(str(Path(output).expanduser().absolute())))
            if found:
                spelled |= {
                    output_stream(marked(engine, found.table)),
                    source_stream(shown_name(engine, found.table)),
                }
            if not spelled & known.keys():  # an attached table that is gone, without its schema
                spelled.add(output.lower().replace(".", ".main.", 1))
            if not spelled & known.keys():
                raise TrustError(
                    f"'{model}' has no stream '{output}'. {suggestion(output, known)}",
                    code="not_found",
                )
            for stream in spelled & known.keys():
                retire_stream(engine, model, stream, known[stream])
        update_verdict(engine, model)
        audit.record(session, "ml.retire", model, is_stream=output is not None, note=note)
    notes = _still_stored(session, model) if output is None else []
    return Retirement(model=model, output=output, notes=notes)


def _still_stored(session: Session, model: str) -> list[str]:
    engine, notes = session.engine, []
    if names := [name for name, each in read_schedules(engine).items() if each.model == model]:
        notes.append(f"Its schedules are kept, and do not run: {listed(names)}.")
    if read_settings(engine, model).retention_days:
        notes.append("`retention_days` no longer applies to its kept rows. `prune` removes them.")
    return notes
