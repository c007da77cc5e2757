"""Decides which earlier rows of an output an appended run replaces, and removes them."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from trustsql.catalog.kept_rows import fingerprint_in, is_intact, rows_of_run
from trustsql.catalog.run_rows import (
    RunRows,
    mark_days_superseded,
    mark_out_of_output,
    mark_superseded,
    read_run_rows,
    set_fingerprint,
)
from trustsql.catalog.staged_changes import StagedChange
from trustsql.column_names import name_key
from trustsql.credentials import HIDDEN
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, counted
from trustsql.results import Row
from trustsql.runs.as_of import AsOf
from trustsql.runs.kept_rows import ensure_copy, fix_fingerprint
from trustsql.runs.staging import change_output
from trustsql.sources.opening import DATA_FRAME
from trustsql.sources.relation import Relation
from trustsql.sources.run_rows import moment_of

_CHOICE = (
    "Pass supersede=true to replace all the output's rows for these dates, or supersede=false to"
    " add to them."
)


@dataclass
class Append:
    """A batch that is about to be added to an output."""

    engine: Engine
    output: TableName
    columns: dict[str, Sql]  # the output's
    source: Relation
    keys: list[str]  # the source's columns that identify a row; empty if none are known
    as_of: AsOf
    superseded: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def supersede_if_retry(self, run: RunRows) -> None:
        """Supersede an earlier run if this batch repeats it. Refuse if that is not clear."""
        if not self._has_same_dates(run):
            self._refuse_repeats(run)
        elif self._is_retry(run) if self.as_of.is_given else self._is_retry_today(run):
            if self._was_edited(run):
                raise TrustError(
                    f"This run would supersede run {run.run_id}, whose rows in '{self.output}' were"
                    f" edited after they were scored. Save the edits elsewhere first. {_CHOICE}",
                    code="would_lose_data",
                )
            self._remove_run(run)

    def supersede_dates(self, run: RunRows) -> None:
        """Remove whatever rows an earlier run has for this batch's dates."""
        days = self._days_within(run) if run.as_of_column or self.as_of.column else []
        is_whole = not run.as_of_column and (bool(days) or self._has_same_dates(run))
        if not (is_whole or days):
            return
        if self._was_edited(run):
            self.warnings.append(
                f"The rows of run {run.run_id} had been edited. Any edits for these dates are gone."
            )
        if is_whole:
            self._remove_run(run)
        else:
            self._remove_days(run, days)

    def _has_same_dates(self, run: RunRows) -> bool:
        """Whether the first and last dates are equal, and the batch lacks no day between them."""
        if (run.as_of_first, run.as_of) != (self.as_of.first, self.as_of.last):
            return False
        if not run.as_of_column:
            return True
        counts = self.engine.row("scoring/superseding.count_days", **self._on_days(run, self._days))
        return bool(counts["on_days"] == counts["row_count"])

    def _on_days(self, run: RunRows, days: list[date]) -> Row:
        """The arguments that select a run's rows in the output for some days."""
        written = rows_of_run(self.engine, run.copy or self.output, run.run_id, run.columns)
        moment = moment_of(self.engine, run, written)
        return {"output": self.output, "run_id": run.run_id, "moment": moment, "days": days}

    @cached_property
    def _days(self) -> list[date]:
        if self.as_of.moment is None:
            return [self.as_of.last.date()] if self.as_of.last else []
        found = self.engine.rows(
            "scoring/superseding.days", source=self.source.table, moment=self.as_of.moment
        )
        return [row["scored_day"] for row in found]

    def _days_within(self, run: RunRows) -> list[date]:
        """This batch's days for which an earlier run may have rows in the output."""
        if not (run.as_of_first and run.as_of and self.as_of.first and self.as_of.last):
            return []
        first, last = run.as_of_first.date(), run.as_of.date()
        if self.as_of.last.date() < first or last < self.as_of.first.date():
            return []
        return [
            day for day in self._days if first <= day <= last and day not in run.superseded_days
        ]

    def _is_retry(self, run: RunRows) -> bool:
        """A retry has at least half of the earlier run's rows. An unrelated batch shares no key."""
        if not run.row_count:
            return True
        rows = run.copy or self.output
        counts = self._compare(run, rows, self._identity(run))
        shared, earlier = counts["shared"], counts["earlier"]
        if shared >= earlier / 2 and shared > min(earlier, counts["given"]) / 2:
            if absent := earlier - shared if self.keys else 0:
                self.notes.append(
                    f"This run lacks {counted(absent, 'key')} that run {run.run_id} had."
                    f" trust.run_rows({run.run_id}) still gives those rows."
                )
            return True
        if self.keys and not self._compare(run, rows, self.keys)["shared"]:
            self.notes.append(
                f"Run {run.run_id} has the same `as_of` and no key in common, so its rows stay."
            )
            return False
        unknown_keys = "" if self.keys else ", and the model has no keys to compare"
        raise TrustError(
            f"Run {run.run_id} has the same `as_of`, but only {shared:,} of its"
            f" {counted(earlier, 'row')} are in this batch{unknown_keys}. This could be a"
            f" correction of it or a second batch. {_CHOICE}",
            code="ambiguous",
        )

    def _is_retry_today(self, run: RunRows) -> bool:
        """Without `as_of`, only the very same rows prove a retry: it may be a second batch."""
        engine, rows = self.engine, run.copy or self.output
        columns = self._output_types(list(self.source.columns))
        fingerprint = "engines/tables.fingerprint"
        before = engine.row(fingerprint, table=rows, columns=columns, run_id=run.run_id)
        with engine.beside(self.source.table, rows) as batch:  # each engine has its own hash
            if before == engine.row(fingerprint, table=batch, columns=columns):
                return True
        if run.source == self.source.description != DATA_FRAME and HIDDEN not in run.source:
            raise TrustError(
                f"Run {run.run_id} already added other rows from this source today. {_CHOICE}",
                code="ambiguous",
            )
        return False

    def _refuse_repeats(self, run: RunRows) -> None:
        """Runs whose dates overlap may both stay, as long as no row is in both."""
        has_range = run.as_of_column or self.as_of.column
        if not (self.as_of.is_given and has_range and self._days_within(run)):
            return
        dates = f"Run {run.run_id} covers {run.as_of_first:%Y-%m-%d} to {run.as_of:%Y-%m-%d}"
        if repeats := self._compare(run, self.output, self._identity(run))["shared"]:
            raise TrustError(
                f"{dates}, and already has {repeats:,} of these rows. {_CHOICE}", code="ambiguous"
            )
        self.warnings.append(
            f"{dates}, which overlaps this run's dates. Both runs' rows are in the output."
        )

    def _identity(self, run: RunRows) -> list[str]:
        """The columns that are equal if two rows are the same case. Without keys, all of them."""
        if not self.keys:
            return list(self.source.columns)
        dates = self.source.among(filter(None, [run.as_of_column, self.as_of.column]))
        return [*self.keys, *dates]

    def _output_types(self, names: list[str]) -> dict[str, Sql]:
        types = {name_key(name): sql_type for name, sql_type in self.columns.items()}
        return {name: types[name_key(name)] for name in sorted(names)}

    def _compare(self, run: RunRows, rows: TableName, names: list[str]) -> Row:
        return self.engine.row(
            "scoring/superseding.compare",
            source=self.source.table,
            earlier=rows,
            run_id=run.run_id,
            columns=self._output_types(names),
        )

    def _was_edited(self, run: RunRows) -> bool:
        """Deleting all of a run's rows is no edit that superseding could undo."""
        if is_intact(self.engine, run, self.columns):
            return False
        return bool(fingerprint_in(self.engine, self.output, run).row_count)

    def _remove_run(self, run: RunRows) -> None:
        self.warnings += ensure_copy(self.engine, run)
        change_output(self.engine, self.output, StagedChange("remove", run.run_id))
        mark_out_of_output(self.engine, run.run_id, is_output_missing=False)
        mark_superseded(self.engine, run.run_id)
        self.superseded.append(run.run_id)
        self.notes.append(f"This run supersedes run {run.run_id}.")

    def _remove_days(self, run: RunRows, days: list[date]) -> None:
        engine, which = self.engine, self._on_days(run, days)
        counts = engine.row("scoring/superseding.count_days", **which)
        if not counts["on_days"]:
            return
        if counts["on_days"] == counts["row_count"]:
            self._remove_run(run)
            return
        self.warnings += ensure_copy(engine, run)
        fix_fingerprint(engine, *read_run_rows(engine, run_id=run.run_id))
        (run,) = read_run_rows(engine, run_id=run.run_id)
        if run.fingerprint and is_intact(engine, run, self.columns):  # so this is no user's edit
            left = engine.render("scoring/superseding.other_days", **which)
            set_fingerprint(engine, run.run_id, fingerprint_in(engine, left, run))
        change_output(engine, self.output, StagedChange("remove", run.run_id, days))
        when = (
            str(days[0]) if len(days) == 1 else f"{len(days):,} days from {days[0]} to {days[-1]}"
        )
        rows = counted(counts["on_days"], "row")
        note = f"A later run superseded {rows}, for {when}. Later measurements leave them out."
        mark_days_superseded(engine, run, days, note)
        self.notes.append(f"This run supersedes {rows} of run {run.run_id}, for {when}.")
