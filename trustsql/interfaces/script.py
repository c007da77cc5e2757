"""Splits a script into statements, and finds the `CALL trust.*` among them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import duckdb

from trustsql.errors import UsageError
from trustsql.interfaces.arguments import require_text

_OPENING, _CLOSING = b"([{", b")]}"
_CALL = re.compile(r'call (?:(?:\w+|"[^"]+") \. )?"?trust"? \. "?(\w+)"? ', re.IGNORECASE)
_NAME = re.compile(rb'\w+|"[^"]+"')


class Token(NamedTuple):
    start: int
    text: bytes  # with the white space after it
    is_operator: bool

    def is_one_of(self, symbols: bytes) -> bool:
        return self.is_operator and bool(self.text) and self.text[0] in symbols


@dataclass(frozen=True)
class Call:
    """An operation, and the SQL of each argument with its name, if it has one."""

    operation: str
    arguments: list[tuple[str | None, str]]


@dataclass(frozen=True)
class Statement:
    line: int
    sql: str
    tokens: list[Token]
    is_closed: bool  # by a semicolon

    @property
    def only_reads(self) -> bool:
        try:
            kinds = {each.type for each in duckdb.extract_statements(self.sql)}
        except duckdb.Error:
            return False
        return kinds == {duckdb.StatementType.SELECT} and "nextval" not in self.sql.lower()

    def is_query(self, columns: list[str]) -> bool:
        """Whether a result with these columns is the user's rows, and not DuckDB's own status."""
        if columns not in ([], ["Count"], ["Success"]):
            return True
        words = [token.text.strip().lower() for token in self.tokens]
        if b"returning" in words or words[0] == b"execute":
            return bool(columns)
        return duckdb.extract_statements(self.sql)[-1].type == duckdb.StatementType.SELECT

    def as_call(self) -> Call | None:
        opening = next(
            (at for at, each in enumerate(self.tokens) if each.is_one_of(b"(")), len(self.tokens)
        )
        found = _CALL.fullmatch(
            "".join(each.text.decode().strip() + " " for each in self.tokens[:opening])
        )
        if found is None:
            return None
        if opening == len(self.tokens) or not self.tokens[-1].is_one_of(b")"):
            raise UsageError(
                f"Write the call as CALL trust.{found[1]}(...), with nothing after it."
            )
        return Call(
            found[1].lower(),
            [_argument(each) for each in _at_commas(self.tokens[opening + 1 : -1])],
        )


def split_script(text: str) -> list[Statement]:
    """DuckDB's own tokenizer says which semicolons are inside strings and comments."""
    require_text("The SQL", text)
    script = text.encode()  # the tokenizer counts bytes
    symbols = [*duckdb.tokenize(text), (len(script), None)]
    statements, line, counted_to = [], 1, 0
    tokens: list[Token] = []
    for (start, kind), (end, _) in pairwise([*symbols, symbols[-1]]):
        token = Token(start, script[start:end], kind == duckdb.token_type.operator)
        if kind is None or token.is_one_of(b";"):
            if tokens:
                line += script.count(b"\n", counted_to, tokens[0].start)
                counted_to = tokens[0].start
                sql = script[counted_to : tokens[-1].start + len(tokens[-1].text)].decode()
                statements.append(Statement(line, sql.strip(), tokens, kind is not None))
            tokens = []
        elif kind != duckdb.token_type.comment:
            tokens.append(token)
    return statements


def _at_commas(tokens: list[Token]) -> Iterator[list[Token]]:
    depth, first = 0, 0
    for at, token in enumerate(tokens):
        depth += token.is_one_of(_OPENING) - token.is_one_of(_CLOSING)
        if depth < 0:
            raise UsageError("The brackets of this CALL do not match.")
        if not depth and token.is_one_of(b","):
            yield tokens[first:at]
            first = at + 1
    if tokens[first:]:
        yield tokens[first:]


def _argument(tokens: list[Token]) -> tuple[str | None, str]:
    text = b"".join(token.text for token in tokens)
    named = re.match(rb"(%b)\s*(?::=|=>|=)" % _NAME.pattern, text)
    if named is None:
        return None, text.decode()
    return named[1].decode().strip('"').lower(), text[named.end() :].decode()
