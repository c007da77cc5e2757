"""Checks that a user's SQL is one expression, has no side effects and is repeatable."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from trustsql.engines.engine import Engine
from trustsql.engines.expressions import ExpressionParser
from trustsql.engines.quoting import Sql, literal
from trustsql.errors import TrustError, listed, suggestion

# Strings, quoted names and comments come first, so that a `$name` inside one is left alone.
_PARAMETER = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(\$\w*\$).*?\1|(?<!\w)\$(\w+)""",
    re.DOTALL,
)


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
        self._parser = ExpressionParser(engine)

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
        enclosed, tree = self._parser.parse(owner, text, sql)
        if unsafe := sorted(set(self._parser.unsafe_calls(tree))):
            raise TrustError(
                f"{owner} calls {listed(unsafe)}, which may change something or give another"
                " answer each time. Compute the value in the source instead.",
                code="invalid_argument",
            )
        return Expression(enclosed, self._parser.is_aggregate(tree))
