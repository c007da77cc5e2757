"""Decides whether a table may be written, and prepares it for a run's rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from trustsql.catalog.kept_rows import is_intact
from trustsql.catalog.run_rows import RunRows, read_run_rows
from trustsql.catalog.runs import next_run_id
from trustsql.catalog.staged_changes import StagedChange
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.attached import marked, require_writable
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly, find_table, new_table
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError, listed
from trustsql.runs.as_of import AsOf
from trustsql.runs.kept_rows import release
from trustsql.runs.sketches import row_keys
from trustsql.runs.staging import change_output, discard_staged, staged_as
from trustsql.scoring.superseding import Append
from trustsql.sources.opening import tables_read
from trustsql.sources.relation import Relation


@dataclass
class OutputTable:
    """Where the rows go, and what happened to the ones that were there."""

    table: TableName
    earlier_columns: dict[str, Sql] = field(default_factory=dict)
    is_read_by_source: bool = False
    exists: bool = False  # once it is prepared
    staged: TableName | None = None  # takes the run's rows, if the output is in another database
    superseded: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def written(self) -> TableName:
        """The table that has the run's rows until the catalog commits."""
        return self.staged or self.table


def place_output(engine: Engine, output: str | TableName) -> TableName:
    """The table that an output's name stands for, whether or not it exists yet."""
    table = output if isinstance(output, TableName) else new_table(engine, output)
    if table.database == "temp" or table.schema.lower() == "trust":
        raise UsageError(
            "The output must be a lasting table, outside the schema `trust`. Name another output."
        )
    table = marked(engine, table)
    if table.is_attached:
        require_writable(engine, table)
    return table


def locate_output(
    engine: Engine, output: str | TableName, source: Relation, *, append: bool
) -> OutputTable:
    table = place_output(engine, output)
    existing = find_exactly(engine, table)
    # A temporary table of the same name would hide the output from the user's next query.
    hiding = find_table(engine, output) if isinstance(output, str) else None
    found = hiding if hiding and hiding.table.database == "temp" else existing
    if found is None:
        return OutputTable(table)
    is_read = found.table in tables_read(engine, source)
    if found.table == source.table or (is_read and not append):
        raise TrustError(
            f"'{output}' is the source, which is never replaced. Name another output.",
            code="would_lose_data",
        )
    if found.is_view or found.table.database == "temp":
        kind = "view" if found.is_view else "temporary table"
        raise TrustError(
            f"'{output}' is a {kind}. Drop it, or name another output.", code="already_exists"
        )
    table = marked(engine, found.table)
    return OutputTable(table, engine.columns(table), is_read_by_source=is_read)


@contextmanager
def staging(engine: Engine, output: OutputTable, columns: dict[str, Sql]) -> Iterator[None]:
    """Give an attached output a temporary table for the run's rows, until the block ends."""
    if not output.table.is_attached:
        yield
        return
    if output.exists:  # its own spelling and order of the names
        types = {name_key(name): sql_type for name, sql_type in columns.items()}
        columns = {name: types[name_key(name)] for name in output.earlier_columns}
    with engine.temporary(
        engine.render("engines/tables.no_rows", columns=columns)
    ) as output.staged:
        yield


def prepare_output(
    engine: Engine,
    output: OutputTable,
    version: Version,
    source: Relation,
    added: Sequence[str],
    as_of: AsOf,
    *,
    append: bool,
    replace: bool,
    supersede: bool | None,
) -> None:
    """Drop the output or, with `append`, remove only the rows that this run supersedes."""
    require_append(supersede, append=append)
    if output.table.is_attached:
        _require_nothing_staged(engine, output.table, replace=replace)
    earlier = read_run_rows(engine, output=output.table)
    is_own = bool(earlier) and all(run.model == version.model for run in earlier)
    if not (append and output.earlier_columns):
        if output.earlier_columns and not replace:
            _require_replaceable(engine, output, version, earlier, is_own=is_own)
        for run in earlier:
            output.warnings += release(engine, run, output.earlier_columns)
        if output.earlier_columns:
            change_output(engine, output.table, StagedChange("drop"))
        return
    if not is_own:
        raise TrustError(
            f"'{output.table}' is not an earlier output of '{version.model}', so nothing can be"
            " added to it. Name another output, or use `replace` without `append`.",
            code="already_exists",
        )
    _require_same_columns(engine, output, version, source, added, earlier[-1])
    if not output.table.in_spark:  # there, such rows are those of a job that was killed
        _require_unused_run_id(engine, output.table)
    output.exists = True
    # A source that reads the output picks the new rows itself, so it repeats no run.
    if supersede is False or (supersede is None and output.is_read_by_source):
        return
    if not engine.count(source.table):
        output.warnings.append("The source has no rows, so nothing was added or superseded.")
        return
    keys = row_keys(engine, version, source)
    batch = Append(engine, output.table, output.earlier_columns, source, keys, as_of)
    for run in earlier:
        (batch.supersede_dates if supersede else batch.supersede_if_retry)(run)
    output.superseded += batch.superseded
    output.notes += batch.notes
    output.warnings += batch.warnings


def _require_nothing_staged(engine: Engine, table: TableName, *, replace: bool) -> None:
    for name in staged_as(engine, table):
        if not replace:
            raise TrustError(
                f"'{table}' is still waiting for an earlier run's rows. `sweep` says why. Mend"
                " that, or pass `replace` to discard the table.",
                code="already_exists",
            )
        discard_staged(engine, name)


def _require_unused_run_id(engine: Engine, table: TableName) -> None:
    """Other rows under this run's number would be taken for its own, or deleted as leftovers."""
    run_id = next_run_id(engine)
    if engine.count(engine.render("runs/kept_rows.first_row", table=table, run_id=run_id)):
        raise TrustError(
            f"Cannot append to '{table}': it already has rows with the `run_id` {run_id}, which"
            " this run would get. Another catalog may write to it too, or this one was restored"
            " from a backup. Move those rows, or name another output.",
            code="would_lose_data",
        )


def require_append(supersede: bool | None, *, append: bool) -> None:
    if supersede is not None and not append:
        raise UsageError(
            "`supersede` says what `append` does with earlier rows. Pass `append` too."
        )


def _require_replaceable(
    engine: Engine,
    output: OutputTable,
    version: Version,
    earlier: Sequence[RunRows],
    *,
    is_own: bool,
) -> None:
    if not is_own or not _is_unaltered(engine, output, earlier):
        why = (
            "was changed after it was scored"
            if is_own
            else f"is not an output of '{version.model}'"
        )
        raise TrustError(
            f"'{output.table}' exists and {why}. Name another output, or pass `replace`.",
            code="already_exists",
        )
    if len(earlier) > 1:
        output.notes.append(
            f"'{output.table}' held {len(earlier)} runs, and now holds only this one. Pass `append`"
            " to add to it. trust.run_rows still gives the earlier rows."
        )


def _is_unaltered(engine: Engine, output: OutputTable, earlier: Sequence[RunRows]) -> bool:
    columns, run_ids = output.earlier_columns, [run.run_id for run in earlier]
    # Another kind of database may store a column in a type of its own.
    has_same_types = output.table.is_attached or columns == earlier[-1].columns
    return (
        has_same_types
        and columns.keys() == earlier[-1].columns.keys()
        and not engine.value("scoring/output.other_rows", output=output.table, run_ids=run_ids)
        and all(is_intact(engine, run, columns) for run in earlier)
    )


def _require_same_columns(
    engine: Engine,
    output: OutputTable,
    version: Version,
    source: Relation,
    added: Sequence[str],
    last: RunRows,
) -> None:
    types = {name_key(name): sql_type for name, sql_type in output.earlier_columns.items()}
    cannot = f"Cannot append to '{output.table}':"
    if differing := types.keys() ^ set(map(name_key, [*source.columns, *added])):
        way_out = "Use the same source columns and number of reasons as before, or another output."
        if all(name.startswith(("reason_code_", "reason_sentence_")) for name in differing):
            way_out = "They come with the reason codes of `set_reasons`. Name another output."
        raise TrustError(
            f"{cannot} {listed(sorted(differing))} would be on one side only. {way_out}",
            code="missing_column",
        )
    if output.table.is_attached:
        types["prediction"] = last.columns["prediction"]
    if types["prediction"] != version.target.sql_type:
        raise TrustError(
            f"{cannot} its predictions are {types['prediction']}, and those of {version} are"
            f" {version.target.sql_type}. Name another output.",
            code="invalid_value",
        )
    conversions = {
        name: (sql_type, types[name_key(name)])
        for name, sql_type in source.columns.items()
        if sql_type != types[name_key(name)]
    }
    if conversions and (
        lossy := engine.value(
            "scoring/output.lossy_column", source=source.table, conversions=conversions
        )
    ):
        raise TrustError(
            f"{cannot} its column '{lossy}' is {conversions[lossy][1]}, which cannot hold the"
            f" source's {conversions[lossy][0]} values. Widen it with ALTER TABLE or, for a"
            " file with text such as NA among its numbers, put #decimal=point after its name.",
            code="would_lose_data",
        )
