"""Renders the SQL templates. Whatever a template prints is quoted, unless it is already `Sql`."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import (
    Environment,
    FileSystemBytecodeCache,
    PackageLoader,
    StrictUndefined,
    Undefined,
    nodes,
)
from jinja2.compiler import CodeGenerator, Frame

from trustsql.coded_rows import ANSWER_FIELDS
from trustsql.engines.buckets import buckets
from trustsql.engines.quoting import Sql, identifier, literal, tables_in


class _SqlCompiler(CodeGenerator):
    """Jinja turns all that it prints into plain text. This keeps `Sql`, as its native types do."""

    def _output_child_to_const(self, node: nodes.Expr, frame: Frame, finalize: Any) -> str:
        if not isinstance(node, nodes.TemplateData):
            raise nodes.Impossible  # so a constant is quoted when it is printed, like any value
        return node.data

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        self.write("environment.quoted(")

    def _output_child_post(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        self.write(")")

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:  # noqa: N802
        self.write("environment.joined_text((")
        for part in node.nodes:
            self.visit(part, frame)
            self.write(", ")
        self.write("))")


class _SqlEnvironment(Environment):
    code_generator_class = _SqlCompiler

    @staticmethod
    def quoted(value: object) -> Sql:
        if type(value) is Sql:  # as most are
            return value
        if isinstance(value, Undefined):
            value._fail_with_undefined_error()
        return literal(value)

    @staticmethod
    def concat(parts: Iterable[str]) -> Sql:
        """Joins the output of a template, macro or block: its own text, and quoted values."""
        printed = list(parts)
        joined, tables = Sql("".join(printed)), tables_in(printed)
        return joined.naming(tables) if tables else joined

    @staticmethod
    def joined_text(parts: tuple[object, ...]) -> str:
        """The `~` operator, which builds a value or a name."""
        if any(isinstance(part, Sql) for part in parts):
            raise TypeError("`~` joins plain text. To combine SQL, print its parts in turn.")
        return "".join(map(str, parts))


def _join(parts: Iterable[object], separator: str = "") -> str:
    """The `join` filter. Parts that are SQL give SQL, and plain ones give plain text."""
    given: list[Any] = list(parts)
    if any(isinstance(part, Sql) for part in given):
        return Sql(separator).join(given)
    return separator.join(map(str, given))


@cache
def _environment(database: str) -> Environment:
    environment = _SqlEnvironment(
        loader=PackageLoader("trustsql.sql", ""),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        # The cache is keyed by a template's text. Raise the number when `_SqlCompiler` changes.
        bytecode_cache=FileSystemBytecodeCache(pattern="trustsql-2-%s.cache"),
    )
    environment.filters |= {
        "name": identifier,
        "safe": Sql,
        "join": _join,
        "buckets": lambda texts: buckets(tuple(texts)),
    }
    # In full, because `trust.runs` is ambiguous in a file named trust.duckdb.
    environment.globals["trust"] = identifier(database) + Sql(".trust")
    environment.globals["answer_fields"] = ANSWER_FIELDS
    return environment


def macros(file: str) -> Any:
    """The macros of `folder/file`, for SQL that does not name the catalog."""
    return _environment("").get_template(f"{file}.sql").module


def render(statement: str, database: str, /, **values: Any) -> Sql:
    """Render the macro `folder/file.macro`, or the whole of `folder/file.sql`."""
    file, _, macro = statement.rpartition(".")
    template = _environment(database).get_template(f"{file}.sql")
    text = template.render(values) if macro == "sql" else getattr(template.module, macro)(**values)
    return Sql(text).strip()
