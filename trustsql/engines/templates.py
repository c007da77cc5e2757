"""Renders the SQL templates. Whatever a template prints is quoted, unless it is already SQL."""

from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined, Undefined

from trustsql.engines.buckets import buckets
from trustsql.engines.quoting import Sql, identifier, literal


def _quoted(value: object) -> Sql:
    return Sql(str(value)) if isinstance(value, Undefined) else literal(value)  # str() raises


@cache
def _environment(database: str) -> Environment:
    environment = Environment(
        loader=PackageLoader("trustsql.sql", ""),
        autoescape=True,  # makes macros return `Sql`; nothing is left for it to escape
        finalize=_quoted,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=FileSystemBytecodeCache(pattern="trustsql-%s.cache"),
    )
    environment.filters["name"] = identifier
    environment.filters["buckets"] = lambda texts: buckets(tuple(texts))
    # In full, because `trust.runs` is ambiguous in a file named trust.duckdb.
    environment.globals["trust"] = identifier(database) + Sql(".trust")
    return environment


def macros(file: str) -> Any:
    """The macros of `folder/file`, for SQL that does not name the catalog."""
    return _environment("").get_template(f"{file}.sql").module


def render(statement: str, database: str, /, **values: Any) -> Sql:
    """Render the macro `folder/file.macro`, or the whole of `folder/file.sql`."""
    file, _, macro = statement.rpartition(".")
    template = _environment(database).get_template(f"{file}.sql")
    text = template.render(values) if macro == "sql" else getattr(template.module, macro)(**values)
    return Sql(text.strip())
