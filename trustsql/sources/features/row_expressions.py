"""Accepts an SQL expression only if it gives the same value for the same row, in any session."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pyarrow as pa

from trustsql.catalog.feature import Derivation, InputColumn, placeholder
from trustsql.column_names import name_key
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.engine import Engine
from trustsql.engines.expressions import ExpressionParser, nodes
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, listed, suggestion
from trustsql.results import Row
from trustsql.sources.features.binding import is_number_type, is_whole_type
from trustsql.sources.opening import open_source
from trustsql.sources.relation import Relation

_OF_ONE_ROW = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION"),
    *("CONSTANT", "FUNCTION", "OPERATOR", "TYPE"),
}
# DuckDB does not mark these as volatile, since each is constant within one query.
_OF_THE_SESSION = re.compile(
    r"(current|pg|has|inet|txid|get_current)_\w+|now|today|ago|transaction_timestamp|getvariable"
    r"|localtime(stamp)?|in_search_path|version|(session_)?user|get_block_size"
)
_SHOW_THE_TYPE = {"//", "divide", "hash"}  # their result for 7.0 is not the one for 7
_COMPARED_ROWS, _ROUNDING = 10_000, 1e-9
_SELECT = len("select ")  # the parser's positions are in a query that begins with this


class RowExpressions:
    """Checks expressions in an empty database, which has none of the user's macros or functions."""

    def __init__(self, engine: Engine, empty: Engine) -> None:
        self._engine, self._empty, self._parser = engine, empty, ExpressionParser(empty)
        own, built_in = (
            {
                row["name"]
                for row in each.rows("engines/expressions.scalar_functions")
                if row["is_built_in"]
            }
            for each in (engine, empty)
        )
        self._built_in = own & built_in

    def read(self, name: str, text: str, source: Relation, *, is_for_python: bool) -> Derivation:
        """With `is_for_python`, it stands in for code that was given decimals as doubles."""
        owner = f"The derived feature '{name}'"
        enclosed, tree = self._parser.parse(owner, text, Sql(text))
        self._require_one_row(owner, tree, source)
        template, columns = self._with_placeholders(owner, text, enclosed, tree, source)
        types = {
            placeholder(at): _type_for(source.columns[each]) for at, each in enumerate(columns)
        }
        as_stored = types | {
            placeholder(at): str(source.columns[each])
            for at, each in enumerate(columns)
            if _is_decimal(source.columns[each])
        }
        types = self._widest(template, types)
        if not is_for_python:
            types = self._faithful(template, types, as_stored, source, columns)
        plan = self._plan(template, types)
        if plan["error"]:
            read_as = ", ".join(map("{} as {}".format, columns, types.values()))
            cause = plan["error_message"].splitlines()[0]
            raise UsageError(f"{owner} cannot be computed: {cause} (It reads {read_as}.)")
        if _depends_on_time_zone(plan):
            raise UsageError(
                f"{owner} depends on the session's time zone. Columns with a zone are read in UTC."
                " For another zone, write: opened at time zone 'UTC' at time zone 'Europe/Paris'."
            )
        (sql_type,) = self._empty.columns(
            Sql("(") + self._query(template, types) + Sql(")")
        ).values()
        inputs = tuple(map(InputColumn, columns, types.values()))
        return Derivation(text, template, inputs, str(sql_type))

    def _require_one_row(self, owner: str, tree: Row, source: Relation) -> None:
        way_out = "Compute the value as a column of the source instead."
        found = [node for node in nodes(tree) if "class" in node]
        others = [node["class"] for node in found if node["class"] not in _OF_ONE_ROW]
        if others or self._parser.is_aggregate(tree):
            what = f"a {others[0].lower().replace('_', ' ')}" if others else "an aggregate"
            raise UsageError(f"{owner} has {what}, and may read only its own row. {way_out}")
        calls = [node for node in found if node["class"] == "FUNCTION"]
        names = [node["function_name"].lower() for node in calls]
        bare = [node["column_names"][0].lower() for node in found if "column_names" in node]
        changing = {
            *self._parser.unsafe_calls(tree),
            *filter(_OF_THE_SESSION.fullmatch, names),
            # Such as current_date, which the parser takes for a column.
            *(
                name
                for name in filter(_OF_THE_SESSION.fullmatch, bare)
                if not source.find(name) and re.match("current_|local", name)
            ),
            # With one argument, it is the age today.
            *(
                "age"
                for name, call in zip(names, calls, strict=True)
                if name == "age" and len(call["arguments"]) == 1
            ),
        }
        if changing:
            raise UsageError(
                f"{owner} uses {listed(sorted(changing))}, so the same row could get another value"
                f" later or in another session. {way_out}"
            )
        if unknown := [
            ".".join(call["qualified_name"]["path"])
            for name, call in zip(names, calls, strict=True)
            if name not in self._built_in or (call.get("schema") and call["query_location_length"])
        ]:
            raise UsageError(
                f"{owner} calls {listed(unknown)}, and may call only DuckDB's own scalar functions,"
                " by their plain names. A macro could be changed or be absent later, so write out"
                " its definition."
            )

    def _with_placeholders(
        self, owner: str, text: str, enclosed: Sql, tree: Row, source: Relation
    ) -> tuple[str, list[str]]:
        """The expression with a placeholder for each column, and the source's columns in order."""
        references = {node["query_location"] - _SELECT: node for node in _references(tree)}
        if not references:
            raise UsageError(f"{owner} reads no column, so it would be the same in every row.")
        if "_trust_" in name_key(text):
            raise UsageError(f"{owner} contains '_trust_', which is kept for trustsql's own names.")
        written, columns, parts, end = enclosed.encode(), list[str](), [], 0
        for start, node in sorted(references.items()):
            name, *fields = node["column_names"]
            if fields:
                raise UsageError(
                    f"{owner} has `{'.'.join(node['column_names'])}`. Name a column without its"
                    " table, and a struct's field as in address['city']."
                )
            if (column := source.find(name)) is None:
                raise TrustError(
                    f"{owner} reads '{name}', which is not a column of the source."
                    f" {suggestion(name, source.columns)}",
                    code="missing_column",
                )
            columns += [column] * (column not in columns)
            parts += [written[end:start], f" {placeholder(columns.index(column))} ".encode()]
            end = start + node["query_location_length"]
        template = b"".join([*parts, written[end:]]).decode(errors="replace")
        _, replaced = self._parser.parse(owner, text, Sql(template))
        if [node["column_names"] for node in _references(replaced)] != [
            [placeholder(columns.index(source.column(node["column_names"][0])))]
            for node in _references(tree)
        ]:
            raise UsageError(f"{owner} cannot be read. Write it with ordinary spaces and names.")
        return template, columns

    def _widest(self, template: str, types: dict[str, str]) -> dict[str, str]:
        """Read a whole number as a DOUBLE wherever that gives the same result.

        A later source may then have fractions in it. They are refused where it does not.
        """
        if self._plan(template, types)["error"]:  # some functions take no BIGINT
            narrow = {name: kind.replace("BIGINT", "INTEGER") for name, kind in types.items()}
            types = types if self._plan(template, narrow)["error"] else narrow
        shown = _doubles_shown(self._plan(template, types))
        for name in [name for name, kind in types.items() if is_whole_type(kind)]:
            plan = self._plan(template, types | {name: "DOUBLE"})
            if not plan["error"] and _doubles_shown(plan) <= shown:
                types = types | {name: "DOUBLE"}
        return types

    def _faithful(
        self,
        template: str,
        types: dict[str, str],
        as_stored: Mapping[str, str],
        source: Relation,
        columns: Sequence[str],
    ) -> dict[str, str]:
        """Keep whole numbers and decimals exact if doubles change the result in the first rows.

        As doubles, 1.15 + 0.20 is not 1.35, and an id of 18 digits loses its last two.
        """
        exact = {name: as_stored[name] if own == "DOUBLE" else own for name, own in types.items()}
        if exact == types or self._plan(template, exact)["error"]:
            return types
        query = self._engine.render(
            "sources/values/derived.first_rows",
            source=source.table,
            columns=dict(zip(columns, types, strict=True)),
            limit=_COMPARED_ROWS,
        )
        with self._engine.gathered(query, _COMPARED_ROWS) as table:
            rows = self._engine.arrow(self._engine.render("engines/tables.select", table=table))
        with open_source(self._empty, rows) as sample:
            try:
                one, other = (self._values(template, each, sample) for each in (types, exact))
            except (duckdb.Error, TrustError):  # such as an overflow, which doubles do not have
                return types
        return types if _are_close(one, other) else exact

    def _values(self, template: str, types: Mapping[str, str], rows: Relation) -> pa.ChunkedArray:
        query = self._empty.render(
            "sources/values/derived.computed",
            expression=Sql(template),
            types=types,
            source=rows.table,
        )
        return self._empty.arrow(query).column(0)

    def _query(self, template: str, types: Mapping[str, str]) -> Sql:
        return self._empty.render(
            "engines/expressions.over_columns", expression=Sql(template), types=types
        )

    def _plan(self, template: str, types: Mapping[str, str]) -> Row:
        query = str(self._query(template, types))
        return dict(json.loads(self._empty.value("engines/expressions.planned", query=query)))


@contextmanager
def empty_engine() -> Iterator[Engine]:
    with closing(duckdb.connect(config={"autoinstall_known_extensions": False})) as connection:
        yield DuckDBEngine(connection)


def _references(tree: Row) -> list[Row]:
    return [node for node in nodes(tree) if node.get("class") == "COLUMN_REF"]


def _type_for(sql_type: str) -> str:
    """The type that a column is read as. Types that sources use alike become one."""
    if is_number_type(sql_type):
        return "BIGINT" if is_whole_type(sql_type) else "DOUBLE"
    if sql_type.startswith("TIMESTAMP") and not sql_type.endswith("]"):
        return "TIMESTAMP"
    return "VARCHAR" if sql_type.startswith(("ENUM", "UUID")) else str(sql_type)


def _is_decimal(sql_type: str) -> bool:
    return is_number_type(sql_type) and sql_type.startswith("DECIMAL")


def _are_close(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    if not pa.types.is_floating(one.type):
        return bool(one.to_pylist() == other.to_pylist())
    first, second = (np.array(each.to_pylist(), np.float64) for each in (one, other))
    return np.allclose(first, second, _ROUNDING, 0, equal_nan=True)


def _function_name(node: Row) -> str:
    return str(node["qname"]["path"][-1]) if "qname" in node else ""


def _type_of(node: Row) -> str:
    return str(node.get("return_type", {}).get("id", ""))


def _doubles_shown(plan: Row) -> int:
    """How many of its steps could tell a DOUBLE from the same whole number."""
    return sum(
        _type_of(child) == "DOUBLE"
        for node in nodes(plan)
        if _type_of(node) == "VARCHAR" or _function_name(node) in _SHOW_THE_TYPE
        for child in node.get("children", ())
    )


def _depends_on_time_zone(plan: Row) -> bool:
    """A time with a zone is safe only from a stated zone or an epoch, and into a stated zone."""
    steps = [node for node in nodes(plan) if "return_type" in node]
    stated = [node for node in steps if _function_name(node) == "timezone"]
    stated = [node for node in stated if len(node["children"]) == 2]
    converted = [node["children"][1] for node in stated]
    return any(
        not any(node is each for each in converted)
        or not (node in stated or _function_name(node) == "to_timestamp")
        for node in steps
        if "TIME ZONE" in json.dumps(node["return_type"])
    )
