"""Copies a file's rows into a table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.sources.decoding import write_decoded
from trustsql.sources.delimited import cut_footer, pattern_for, read_cells
from trustsql.sources.file_source import JSON, WORKBOOKS, FileSource
from trustsql.sources.layout import find_layout
from trustsql.sources.readings import find_readings
from trustsql.sources.relation import Relation


@dataclass(frozen=True)
class FileRelation(Relation):
    """A column that could be read two ways is refused only if an operation asks for it."""

    doubts: Mapping[str, str] = field(default_factory=dict)

    def find(self, name: str) -> str | None:
        found = super().find(name)
        if found is not None and found in self.doubts:
            raise TrustError(self.doubts[found])
        return found


@contextmanager
def open_file(engine: Engine, file: FileSource, as_text: Sequence[str]) -> Iterator[Relation]:
    is_one_file = file.path.is_file()
    if not is_one_file and not (file.kind in {"parquet", *JSON} and "*" in str(file.path)):
        raise TrustError(f"There is no file at '{file.path}'.")
    doubts: dict[str, str] = {}
    with ExitStack() as kept:
        with ExitStack() as reading:
            if file.kind == "parquet":
                query = _scan(engine, "parquet", file.path)
            elif file.kind in JSON:
                text = reading.enter_context(_decoded(file)) if is_one_file else file.path
                query = _scan(engine, "json", text)
                types = engine.columns(Sql("(") + query + Sql(")"))
                query = engine.render("sources/readers.unwrapped", query=query, types=types)
            else:
                query, doubts = reading.enter_context(_typed(engine, file, as_text))
            table = kept.enter_context(engine.temporary(query))
        yield FileRelation(table, engine.columns(table), str(file), doubts=doubts)


def _scan(engine: Engine, reader: str, path: Path) -> Sql:
    is_one_file = path.is_file()
    pattern = pattern_for(path) if is_one_file else str(path)
    return engine.render(f"sources/readers.{reader}", pattern=pattern, is_one_file=is_one_file)


@contextmanager
def _typed(
    engine: Engine, file: FileSource, as_text: Sequence[str]
) -> Iterator[tuple[Sql, dict[str, str]]]:
    """A query for the typed rows of a delimited file or a sheet, and the doubts about columns."""
    if file.kind in WORKBOOKS:
        file = replace(file, decimal=file.decimal or "point")
    with ExitStack() as stack:
        with _decoded(file) as text:
            cut_footer(text, file.footer or 0)
            layout = find_layout(file, text)
            cells = stack.enter_context(read_cells(engine, file, text, layout))
        columns = find_readings(engine, file, layout, cells, as_text)
        query = engine.render("sources/typing.typed", cells=cells, columns=columns)
        yield query, {column.name: column.doubt for column in columns if column.doubt}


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
                f" {error.strerror or error}."
            ) from error
        yield text
