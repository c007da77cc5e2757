"""Copies a file's rows into a table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.notes import add_note
from trustsql.sources.column_types import ColumnType, find_column_types
from trustsql.sources.decoding import write_decoded
from trustsql.sources.delimited import cut_footer, pattern_for, read_cells
from trustsql.sources.file_source import JSON, WORKBOOKS, FileSource
from trustsql.sources.layout import find_layout
from trustsql.sources.relation import Relation

_TEXT = "VARCHAR"
_DATE_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")


@dataclass(frozen=True, kw_only=True)
class FileRelation(Relation):
    """A file's rows. A column that cannot be read safely is refused only if it is asked for."""

    file: FileSource
    problems: Mapping[str, TrustError]  # by the column's `name_key`
    with_none_class: frozenset[str]  # columns of numbers in which 'None' is likely to be a class

    def find(self, name: str) -> str | None:
        found = super().find(name)
        if found is not None and name_key(found) in self.problems:
            raise self.problems[name_key(found)]
        return found


@contextmanager
def open_file(
    engine: Engine, file: FileSource, as_text: Sequence[str], used: Sequence[str] | None = None
) -> Iterator[Relation]:
    """Copy a file into a temporary table.

    In delimited text or a sheet, the columns `as_text` stay text. If `used` is given, a column
    that is not in it gets a type only if that changes none of its values.
    """
    is_one_file = file.path.is_file()
    if not is_one_file and (file.is_tabular_text or "*" not in str(file.path)):
        hint = " Only Parquet and JSON files can be read by a pattern." * ("*" in file.name)
        raise TrustError(f"There is no file at '{file.path}'.{hint}", code="not_found")
    if not is_one_file and file.encoding.lower() != "utf-8":
        raise UsageError("The option #encoding is for one file. Files of a pattern must be UTF-8.")
    columns: list[ColumnType] = []
    with ExitStack() as kept:
        with ExitStack() as reading:
            if file.kind == "parquet":
                query = _parquet(engine, file.path)
            elif file.kind in JSON:
                text = reading.enter_context(_decoded(file)) if is_one_file else file.path
                query = _json(engine, text)
            else:
                cells, columns = reading.enter_context(_cells(engine, file, as_text, used))
                query = engine.render("sources/typing.typed", cells=cells, columns=columns)
            table = kept.enter_context(engine.temporary(query))
        problems = {name_key(each.name): each.problem for each in columns if each.problem}
        yield FileRelation(
            table,
            engine.columns(table),
            str(file),
            file=file,
            problems=problems if is_one_file else _partial_columns(engine, file),
            with_none_class=frozenset(each.name for each in columns if each.has_none_class),
        )


def _parquet(engine: Engine, path: Path) -> Sql:
    """A query for Parquet rows, in which each file of a pattern gives what it would alone."""
    if path.is_file() or not (
        mixed := engine.rows("sources/readers.mixed_floats", pattern=str(path))
    ):
        return _scan(engine, "parquet", path)
    return engine.render(
        "sources/readers.parquet_of_mixed_floats", pattern=str(path), columns=mixed
    )


def _json(engine: Engine, path: Path) -> Sql:
    """A query for JSON rows, in which text stays text unless its type is beyond doubt.

    DuckDB would take the code 10-11-12 for a date, and guess the month of 01-02-2024.
    """
    query = _scan(engine, "json", path)
    found = engine.columns(engine.render("sources/readers.subquery", query=query))
    types = {name: str(kind) for name, kind in found.items()}  # as text, for `read_json`
    guessed = {name: kind for name, kind in types.items() if kind in _DATE_TYPES}
    if guessed:
        as_text = _scan(engine, "json", path, types=types | dict.fromkeys(guessed, _TEXT))
        is_iso = engine.row("sources/readers.are_iso_dates", query=as_text, columns=list(guessed))
        types |= {
            name: _TEXT for name, sure in zip(guessed, is_iso.values(), strict=True) if not sure
        }
        if not all(is_iso.values()):
            query = _scan(engine, "json", path, types=types)
    return engine.render("sources/readers.unwrapped", query=query, types=types)


def _scan(engine: Engine, reader: str, path: Path, **options: object) -> Sql:
    is_one_file = path.is_file()
    pattern = pattern_for(path) if is_one_file else str(path)
    return engine.render(
        f"sources/readers.{reader}", pattern=pattern, is_one_file=is_one_file, **options
    )


def _partial_columns(engine: Engine, files: FileSource) -> dict[str, TrustError]:
    """An error for each column that some of a pattern's files lack, where it would read as NULL."""
    kind = "parquet" if files.kind == "parquet" else "json"
    found = engine.rows("sources/readers.partial_columns", kind=kind, pattern=str(files.path))
    if found:
        add_note(
            f"Some files of '{files.name}' lack {listed(row['name'] for row in found)}, which is"
            " NULL in their rows."
        )
    return {
        name_key(row["name"]): TrustError(
            f"The column '{row['name']}' is missing from {counted(row['files'], 'file')} of"
            f" '{files.name}', such as '{row['example']}'. Add it there, or narrow the pattern. To"
            " take it as missing values, read the files in a SELECT, with union_by_name = true.",
            code="missing_column",
        )
        for row in found
    }


@contextmanager
def _cells(
    engine: Engine, file: FileSource, as_text: Sequence[str], used: Sequence[str] | None
) -> Iterator[tuple[TableName, list[ColumnType]]]:
    """The cells of delimited text or a sheet, as text, and how each column is to be read."""
    with ExitStack() as stack:
        with _decoded(file) as text:
            cut_footer(text, file.footer or 0)
            layout = find_layout(file, text)
            cells = stack.enter_context(read_cells(engine, file, text, layout))
        yield cells, find_column_types(engine, file, layout, cells, as_text, used)


@contextmanager
def _decoded(file: FileSource) -> Iterator[Path]:
    with ExitStack() as stack:
        try:
            text = (
                Path(stack.enter_context(TemporaryDirectory(prefix="trustsql-"))) / file.path.name
            )
            text = text.with_suffix(".text")  # no longer compressed
            with text.open("w", encoding="utf-8", newline="") as out:
                if file.kind in WORKBOOKS:
                    from trustsql.sources.workbooks import write_sheet  # few sources need it

                    write_sheet(file, out)
                else:
                    write_decoded(file, out)
        except OSError as error:
            raise TrustError(
                f"Cannot copy '{file.path}' to the temporary folder, which TMPDIR names:"
                f" {error.strerror or error}.",
                code="file_error",
            ) from error
        yield text
