"""Parses a user's SQL expression with DuckDB's own parser, and tells what it calls."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.results import Row

_READERS = re.compile(r"read_(csv|json|ndjson|parquet)(_auto)?|range|generate_series|unnest")
_CALL = re.compile(r'(\w+)"?\(')


class ExpressionParser:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def parse(self, owner: str, text: str, sql: Sql) -> tuple[Sql, Row]:
        """One expression in brackets, and its syntax tree. `text` is shown if it is refused."""
        self._parse(owner, text, sql)  # alone, so that its brackets cannot pair with ours
        enclosed = self._engine.render("engines/expressions.enclosed", expression=sql)
        return enclosed, self._parse(owner, text, enclosed)

    def is_aggregate(self, tree: Row) -> bool:
        return any(
            self._is(node["function_name"].lower(), "is_aggregate")
            for node in nodes(tree, skipping="subquery")
            if node.get("class") == "FUNCTION"
        )

    def _parse(self, owner: str, text: str, sql: Sql) -> Row:
        query = str(self._engine.render("engines/expressions.selected", expression=sql))
        parsed = json.loads(self._engine.value("engines/expressions.parsed", query=query))
        statements = parsed.get("statements", [])
        selected = statements[0]["node"].get("select_list", []) if len(statements) == 1 else []
        if len(selected) != 1 or selected[0]["class"] == "STAR":
            is_syntax = parsed.get("error_type") == "parser"
            cause = f" ({parsed['error_message']})" if is_syntax else ""
            raise TrustError(
                f"{owner} must be a single SQL expression, such as `age >= 18`, but is"
                f" `{text:.200}`{cause}.",
                code="invalid_argument",
            )
        return dict(selected[0])

    def unsafe_calls(self, tree: Row) -> Iterator[str]:
        """The functions in it that may change something, or give another answer each time."""
        for node in nodes(tree):
            if node.get("type") == "TABLE_FUNCTION":
                name = node["function"].get("function_name", "").lower()
                if not _READERS.fullmatch(name):
                    yield name
            elif "function_name" in node and self._is_volatile(node["function_name"].lower(), ()):
                yield node["function_name"]

    def _is_volatile(self, name: str, within: tuple[str, ...]) -> bool:
        """A macro is as volatile as what it calls. The built-in ones call `error` on bad input."""
        if name in within or (within and name == "error") or name not in self._functions:
            return False
        inner = _CALL.findall((self._functions[name]["definitions"] or "").lower())
        return self._is(name, "is_volatile") or any(
            self._is_volatile(each, (*within, name)) for each in inner
        )

    def _is(self, name: str, quality: str) -> bool:
        return name in self._functions and bool(self._functions[name][quality])

    @cached_property
    def _functions(self) -> dict[str, Row]:
        return {row["name"]: row for row in self._engine.rows("engines/expressions.functions")}


def nodes(tree: Any, skipping: str = "") -> Iterator[Row]:
    """Every node of a tree that DuckDB gave as JSON, except those under the key `skipping`."""
    if isinstance(tree, dict):
        yield tree
        tree = [child for key, child in tree.items() if key != skipping]
    if isinstance(tree, list):
        for child in tree:
            yield from nodes(child, skipping)
