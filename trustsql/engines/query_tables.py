"""Finds the tables in a user's query, with DuckDB's own parser and planner."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import duckdb

from trustsql.engines.engine import Engine
from trustsql.engines.names import name_parts
from trustsql.engines.quoting import Sql, TableName, literal
from trustsql.errors import TrustError


def tables_scanned(engine: Engine, query: str) -> frozenset[TableName]:
    """The tables that a query reads, through any views and macros."""
    before = engine.value("engines/names.explain_output")
    engine.run("engines/names.set_explain_output", value="all")
    try:
        plans = engine.rows("engines/names.plan", query=Sql(query))
    finally:
        with suppress(TrustError):  # a failure may have aborted the transaction
            engine.run("engines/names.set_explain_output", value=before)
    # The optimized plans leave out a table whose statistics already give the answer.
    (plan,) = (row["explain_value"] for row in plans if row["explain_key"] == "logical_plan")
    names = (name_parts(name) for name in _scans(json.loads(plan)))
    return frozenset(TableName(parts[0], parts[1], parts[2]) for parts in names if len(parts) == 3)


def _scans(operators: list[dict[str, Any]]) -> Iterator[str]:
    for operator in operators:
        if table := operator["extra_info"].get("Table"):
            yield table
        yield from _scans(operator["children"])


def rename_tables(engine: Engine, query: str, rename: Callable[[list[str]], str | None]) -> str:
    """The query with some tables' names replaced, and the rest of its text as it was.

    `rename` gets the parts of each name that is not a CTE's, and returns None to leave it.
    """
    tree = json.loads(engine.value("engines/names.syntax_tree", query=str(query)))
    text = query.encode()  # DuckDB's positions count bytes
    tokens, changes = [start for start, _ in duckdb.tokenize(query)], {}
    for start, parts in _table_names(tree, frozenset()):
        if start in tokens and (new_name := rename(parts)) is not None:
            last = tokens[tokens.index(start) + 2 * (len(parts) - 1)]
            changes[start] = last + _written_length(text[last:], parts[-1]), new_name
    for function, constant in _texts_that_name_tables(tree):
        old, start = constant["literal"]["text"], constant["query_location"]
        new = rename_tables(engine, old, rename) if function == "query" else rename(name_parts(old))
        if new not in {None, old}:
            changes[start] = start + constant["query_location_length"], literal(new)
    for start, (end, new) in sorted(changes.items(), reverse=True):
        text = text[:start] + new.encode() + text[end:]
    return text.decode()


def _texts_that_name_tables(node: Any, function: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each string that is given whole to `query` or `query_table`, with that function's name."""
    if isinstance(node, dict):
        if function and node.get("literal", {}).get("kind") == "STRING":
            yield function, node
        if (called := node.get("function_name", "list_value").lower()) != "list_value":
            function = called if called in {"query", "query_table"} else ""
        elif node.get("class") not in {None, "FUNCTION"}:
            function = ""
        node = list(node.values())
    for each in node if isinstance(node, list) else ():
        yield from _texts_that_name_tables(each, function)


def _written_length(text: bytes, name: str) -> int:
    """How many bytes a name takes at the start of the text, with its quotes if it has them."""
    quote, written = text[:1], name.encode()
    return len(written) + (written.count(quote) + 2 if quote in {b'"', b"'"} else 0)


def _table_names(node: Any, ctes: frozenset[str]) -> Iterator[tuple[int, list[str]]]:
    """The position and the parts of each table's name. `ctes` are the CTEs that are in scope."""
    if isinstance(node, list):
        for each in node:
            yield from _table_names(each, ctes)
    elif isinstance(node, dict):
        for cte in node.get("cte_map", {}).get("map", ()):
            yield from _table_names(cte["value"], ctes)
            ctes |= {cte["key"].lower()}
        if node.get("type") == "RECURSIVE_CTE_NODE":
            ctes |= {node["cte_name"].lower()}
        if node.get("type") == "BASE_TABLE":
            parts = [
                node[key] for key in ("catalog_name", "schema_name", "table_name") if key in node
            ]
            if len(parts) > 1 or parts[0].lower() not in ctes:
                yield node["query_location"], parts
        yield from _table_names([each for key, each in node.items() if key != "cte_map"], ctes)
