"""Writes a run's scored rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from trustsql.catalog.glossary import describe_scored
from trustsql.catalog.kept_rows import create_scored_table
from trustsql.catalog.staged_changes import StagedChange
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, listed
from trustsql.models.effect_basis import EffectBasis
from trustsql.models.prediction import answering, is_brief, model_for_job
from trustsql.models.reason_codes import with_letter, wordings
from trustsql.models.scored_columns import added_columns
from trustsql.runs.staging import change_output
from trustsql.scoring.mixed_effects import describe_effects
from trustsql.scoring.output import OutputTable
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, require_numbers
from trustsql.sources.features.counting import Counted, count_bins
from trustsql.sources.relation import Relation
from trustsql.udfs.letters import scorer_for
from trustsql.udfs.question import Question

if TYPE_CHECKING:
    from trustsql.scoring.bin_counts import Tally


@dataclass(frozen=True)
class Scoring:
    """A version, the reasons that are wanted from it, and its features' columns in a source."""

    version: Version
    question: Question
    bounds: Sequence[Bound]

    @classmethod
    def of(cls, version: Version, question: Question, bounds: Sequence[Bound]) -> Self:
        """With a letter as long as the list of reasons, if the version has reason codes."""
        return cls(version, with_letter(version, question, question.reasons), bounds)

    @property
    def has_codes(self) -> bool:
        return self.question.letter is not None

    @property
    def added_columns(self) -> dict[str, Sql]:
        return added_columns(self.version, self.question.reasons, has_codes=self.has_codes)

    def refuse_clashes(self, source: Relation, but: str | None = None) -> None:
        if clashing := source.among(name for name in self.added_columns if name != but):
            raise TrustError(
                f"The source has {listed(clashing)}, which scoring adds. Rename or leave out each"
                f" one in a SELECT, as in: select * exclude ({clashing[0]}) from ...",
                code="duplicate_column",
            )

    def query(self, engine: Engine, source: TableName | Sql, job: int, run_id: int | None) -> Sql:
        return engine.render(
            "models/predictions.scored",
            source=source,
            bounds=self.bounds,
            job=job,
            version=self.version,
            question=self.question,
            run_id=run_id,
            wordings=wordings(self.version) if self.has_codes else [],
        )


def write(
    session: Session,
    scoring: Scoring,
    source: Relation,
    row_count: int,
    output: OutputTable,
    run_id: int,
    basis: EffectBasis | None,
) -> tuple[Counted, str | None]:
    """Write the scored rows. Returns the counts in each feature's bins, and any reasons' error."""
    engine, version = session.engine, scoring.version
    if is_brief(session, version, scoring.question, row_count):
        (inputs,) = count_bins(engine, source.table, scoring.bounds)
        return inputs, _write(session, scoring, source, row_count, output, run_id, basis, None)
    from trustsql.scoring.bin_counts import Tally  # slow to import

    tally = Tally(version.features)
    failure = _write(session, scoring, source, row_count, output, run_id, basis, tally)
    if tally.has_refused:
        require_numbers(engine, source.table, scoring.bounds)
        raise TrustError(
            f"The source has a value that {version} cannot score.", code="invalid_value"
        )
    if tally.row_count != row_count:  # Spark Connect's workers cannot send their counts back
        return count_bins(engine, source.table, scoring.bounds)[0], failure
    return tally.counted(), failure


def _write(
    session: Session,
    scoring: Scoring,
    source: Relation,
    row_count: int,
    output: OutputTable,
    run_id: int,
    basis: EffectBasis | None,
    tally: "Tally | None",
) -> str | None:
    """If the reasons fail, leave them all NULL and return the error's text."""
    engine = session.engine
    model = model_for_job(session, scoring.version, scoring.question, row_count)
    added = scoring.added_columns
    if not (output.exists or output.staged):
        create_scored_table(engine, output.table, source.columns | added)
    elif output.table.in_spark:  # a job killed before the catalog's commit may have left rows
        engine.run("engines/tables.delete", table=output.table, where={"run_id": run_id})
    effects = describe_effects(engine, output, basis)
    if output.staged:
        described = [] if effects is None else list(added)
        change = StagedChange("add", run_id, described_columns=described, effects=effects or "")
        change_output(engine, output.table, change)
    elif effects is not None:
        describe_scored(engine, output.table, added, effects)
    with session.progress("Scoring", row_count) as advance:
        admit = tally.admit if tally else lambda rows: True
        scorer = scorer_for(
            model, scoring.question, survive_failed_reasons=True, admit=admit, advance=advance
        )
        with answering(engine, scoring.version, scorer, tally) as job:
            query = scoring.query(engine, source.table, job, run_id)
            engine.run("engines/tables.append", table=output.written, query=query)
    if scorer.reasons_failure is None:
        return None
    reasons = [name for name in added if name.startswith("reason_")]
    engine.run("scoring/output.clear", output=output.written, run_id=run_id, columns=reasons)
    return f"{type(scorer.reasons_failure).__name__}: {scorer.reasons_failure}"
