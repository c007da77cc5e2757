"""Checks that a user's SQL is one expression, has no side effects and is repeatable."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, literal
from trustsql.errors import TrustError, listed, suggestion
from trustsql.results import Row

# Strings, quoted names and comments come first, so that a `$name` inside one is left alone.
_PARAMETER = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(\$\w*\$).*?\1|(?<!\w)\$(\w+)""",
    re.DOTALL,
)
_READERS = re.compile(r"read_(csv|json|ndjson|parquet)(_auto)?|range|generate_series|unnest")
_CALL = re.compile(r'(\w+)"?\(')


@dataclass(frozen=True)
class Expression:
    sql: Sql
    is_aggregate: bool


@contextmanager
def errors_attributed_to(owner: str) -> Iterator[None]:
    """Add to an SQL error the name of the check or variant that it came from."""
    try:
        yield
    except TrustError as error:
        raise TrustError(f"{owner} cannot be run: {error}", code=error.code) from error


class Expressions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def read(self, owner: str, text: str, parameters: Mapping[str, Any]) -> Expression:
        def value_of(found: re.Match[str]) -> str:
            if found[2] is None:
                return found[0]
            if found[2] not in parameters:
                raise TrustError(
                    f"{owner} uses ${found[2]}, which is not among its `params`."
                    f" {suggestion(found[2], parameters)}",
                    code="invalid_argument",
                )
            return f"({literal(parameters[found[2]])})"

        sql = Sql(_PARAMETER.sub(value_of, text))
        self._parse(owner, text, sql)  # alone, so that its brackets cannot pair with ours
        enclosed = self._engine.render("analysis/ablation/expressions.enclosed", expression=sql)
        tree = self._parse(owner, text, enclosed)
        if unsafe := sorted(set(self._unsafe_calls(tree))):
            raise TrustError(
                f"{owner} calls {listed(unsafe)}, which may change something or give another"
                " answer each time. Compute the value in the source instead.",
                code="invalid_argument",
            )
        called = {
            node["function_name"].lower()
            for node in _nodes(tree, skipping="subquery")
            if node.get("class") == "FUNCTION"
        }
        return Expression(enclosed, any(self._is(name, "is_aggregate") for name in called))

    def _parse(self, owner: str, text: str, sql: Sql) -> Row:
        query = str(self._engine.render("analysis/ablation/expressions.selected", expression=sql))
        parsed = json.loads(self._engine.value("analysis/ablation/expressions.parsed", query=query))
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

    def _unsafe_calls(self, tree: Row) -> Iterator[str]:
        for node in _nodes(tree):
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
        return {
            row["name"]: row for row in self._engine.rows("analysis/ablation/expressions.functions")
        }


def _nodes(tree: Any, skipping: str = "") -> Iterator[Row]:
    if isinstance(tree, dict):
        yield tree
        tree = [child for key, child in tree.items() if key != skipping]
    if isinstance(tree, list):
        for child in tree:
            yield from _nodes(child, skipping)
