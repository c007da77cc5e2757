"""Keeps credentials out of what trustsql records and prints.

A credential cannot be told by its looks, so text is judged by where it stands in a statement.
Whatever is passed to a table function, or says where to connect, is hidden unless it is known to
be harmless.
"""

import glob
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

HIDDEN = "<hidden-credential>"

_QUERY = re.compile(r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|from|values)\b")
# A path that was made absolute has only one slash left after the scheme.
_ADDRESS = re.compile(r"(?i)\b(?!file:)([a-z][\w+.-]{1,30}:/{1,2}|md:)([^\s'\"`/][^\s'\"`]*)")
# As in a connection string, which an attached database's driver may quote at any time.
_PASSWORD = re.compile(r"""(?i)\b((?:password|passwd|pwd)=)('[^']*'|[^\s"']+)""")
_HOST = re.compile(r"[\w.-]*(:\d+)?(?=$|[/?#),;])")
_DATA_FILE = re.compile(
    r"(?i)([a-z]:|file:)?[^:;=?&@]*"
    r"\.(csv|tsv|te?xt|parquet|(nd)?jsonl?|xls[xmb]?|ods|duckdb|d?db|sqlite3?)(\.gz|\.zst)?"
)
_BACKTICKS = re.compile(r"`([^`]*)`")
_TABLE_NAME = re.compile(r'[\w ."]*')
_SHORTEST_SECRET = 4
_COMMENT, _STRING = "comment", "string_const"

_BEFORE_TABLE = {"from", "join", "lateral", "call", "describe", "summarize", "pivot", "unpivot"}
_CONDITIONS = {"where", "on", "having", "qualify", "when"}
_BEFORE_OPERAND = {"in", "and", "or", "not", "as", "exists", *_BEFORE_TABLE, *_CONDITIONS}
_CLAUSES = {"select", "values", "set", "group", "order", "window", "limit", "then", *_CONDITIONS}
_FROM_IS_AN_ARGUMENT = {"extract", "overlay", "substring", "trim"}
_CONFIGURES = re.compile(r"(attach|set|pragma|copy|export|import|create( \w+){0,3} secret)\b")

# DuckDB's own table functions: those that take only numbers and times, those that take a table's
# name or a query, and those that read files, with their options that only describe the layout.
_SERIES = {"range", "generate_series"}
_TAKE_SOURCES = {"query", "query_table"}
_READERS = re.compile(r"read_(csv|parquet|(nd)?json|xlsx)(_auto)?|parquet_scan")
_LAYOUT_OPTIONS = {
    option: re.compile(values, re.IGNORECASE | re.DOTALL)
    for options, values in {
        "delim sep quote escape comment new_line nullstr decimal_separator thousands": r".{0,4}",
        "dateformat date_format timestampformat timestamp_format": r"(%-?\w|[\W_TZ])*",
        "columns column_types dtypes types hive_types names column_names": r"[\w (),.\[\]-]*",
        "format": "auto|array|newline_delimited|nd|unstructured",
        "compression": "auto|auto_detect|none|uncompressed|gzip|zstd",
        "encoding": r"utf-?\d+|latin-?1",
        "sheet range": r"[\w :-]{0,31}",
    }.items()
    for option in options.split()
}


class _Token(NamedTuple):
    text: str  # with the white space after it
    word: str  # in lower case, without quotes; empty for a string or a comment
    kind: str  # the name of DuckDB's token type


@dataclass
class _Scope:
    """Where the parser is, within one pair of brackets."""

    function: str | None = None  # the table function whose arguments these are
    option: str | None = None  # the named argument that is being read
    opened_by: str = ""
    in_from: bool = False
    expects_table: bool = False
    in_condition: bool = False
    configures: bool = False


def without_credentials(text: str) -> str:
    """A source or a statement as it may be recorded or shown."""
    if is_address(text):
        return HIDDEN
    if Path(text).is_absolute() and not _QUERY.match(text):
        return text
    # Spark writes an address between backticks, which are no quotes to DuckDB.
    text = _BACKTICKS.sub(lambda found: f"`{HIDDEN}`" if is_address(found[1]) else found[0], text)
    return "".join(shown for _, shown in _rewritten(text))


def without_addresses(message: str) -> str:
    """A message in which each address keeps only its scheme and its host, and no password."""

    def shortened(found: re.Match[str]) -> str:
        scheme, rest = found.groups()
        host = None if "@" in rest or scheme.lower() == "md:" else _HOST.match(rest)
        if host and not rest[host.end() :].strip("/),;."):
            return found[0]
        return f"{scheme}{host[0]}/{HIDDEN}" if host else f"{scheme}{HIDDEN}"

    return _PASSWORD.sub(rf"\1{HIDDEN}", _ADDRESS.sub(shortened, message))


def without_texts_of(source: str, message: str) -> str:
    """An error's message without what `without_credentials` hides in the source that caused it."""
    for text in sorted(_hidden_texts(source), key=len, reverse=True):
        if len(text) >= _SHORTEST_SECRET:
            message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", HIDDEN, message)
    return without_addresses(message)


@contextmanager
def unlogged(*loggers: str) -> Iterator[None]:
    """Drop these loggers' records. Libraries log the addresses that they call."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for logger in map(logging.getLogger, loggers):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield


def _hidden_texts(sql: str) -> Iterator[str]:
    for token, shown in _rewritten(sql):
        if shown != token.text:
            value = _value(token)
            yield from _hidden_texts(value) if _QUERY.match(value) else [value]


def _rewritten(sql: str) -> Iterator[tuple[_Token, str]]:
    """Each token, and the text to show for it.

    This follows only brackets and clauses, so it also reads a statement that has a syntax error.
    """
    tokens, scopes = _tokens(sql), [_Scope()]
    words: list[str] = []  # of the statement so far
    for token in tokens:
        scope = scopes[-1]
        yield token, _shown(token, scope)
        if token.kind == _COMMENT:
            continue
        if token.word == ";":
            scopes, words = [_Scope()], []
            continue
        if token.word in {"(", "[", "{"}:
            scopes.append(_opened(scope, words))
        elif token.word in {")", "]", "}"}:
            if len(scopes) > 1:
                scopes.pop()
            scopes[-1].expects_table = False
        else:
            _advance(scope, token.word, words[-1] if words else "")
        words.append(token.word)
        if len(words) <= 5 and _CONFIGURES.match(" ".join(words)):
            scopes[0].configures = True


def _tokens(sql: str) -> list[_Token]:
    import duckdb  # every error imports this module, also on a worker that needs no database

    encoded = sql.encode(errors="replace")  # DuckDB's tokenizer counts bytes
    found = duckdb.tokenize(encoded.decode().replace("\0", " "))
    tokens = []
    starts = [(0, _COMMENT), *((at, kind.name) for at, kind in found), (len(encoded), _COMMENT)]
    for (start, kind), (end, _) in pairwise(starts):
        text = encoded[start:end].decode()
        is_word = kind not in {_STRING, _COMMENT}
        word = text.strip().lower() if is_word else ""
        tokens.append(_Token(text, word, kind))
    return tokens


def _opened(outer: _Scope, words: list[str]) -> _Scope:
    """The scope that a bracket opens after these words."""
    name = words[-1].strip('"') if words else ""
    if outer.function is not None:
        return _Scope(outer.function, outer.option, opened_by="nested")
    if not outer.expects_table or name in {*_BEFORE_TABLE, ",", "("}:
        return _Scope(
            opened_by=name,
            in_from=outer.expects_table,
            expects_table=outer.expects_table,
            in_condition=outer.in_condition and not outer.expects_table,
            configures=outer.configures and name != "copy",
        )
    if words[-2:-1] == ["."]:  # another schema's function is not DuckDB's, whatever its name
        name = "query" if words[-3:-2] in (["trust"], ['"trust"']) else ""
    return _Scope(function=name)


def _advance(scope: _Scope, word: str, previous: str) -> None:
    if scope.function is not None:
        if scope.opened_by != "nested" and word in {",", "=", ":=", "=>"}:
            scope.option = None if word == "," else previous
    elif word == "from" and (previous == "distinct" or scope.opened_by in _FROM_IS_AN_ARGUMENT):
        return
    elif word in _BEFORE_TABLE or (word == "," and scope.in_from):
        scope.in_from, scope.expects_table, scope.in_condition = True, True, False
    elif word in _CLAUSES and previous != ".":
        # After a join's condition, a comma still brings in another table.
        scope.in_from &= word in {"on", "when", "then"}
        scope.expects_table, scope.in_condition = False, word in _CONDITIONS


def _shown(token: _Token, scope: _Scope) -> str:
    """The token, or what stands for it."""
    space = token.text[len(token.text.rstrip()) :]
    if token.kind == _COMMENT:  # it may hold an earlier version of the query
        return space or " " if re.search(r"['=]|://", token.text) else token.text
    is_string = token.kind == _STRING
    if not is_string and not token.text.startswith('"'):
        return token.text
    value = _value(token)
    # DuckDB takes a quoted name for text, where a file or an argument is expected.
    if not is_string and not is_address(value) and (scope.function is None or "=" not in value):
        return token.text
    shown = _shown_text(value, scope)
    return token.text if shown == value else "'{}'{}".format(shown.replace("'", "''"), space)


def _shown_text(text: str, scope: _Scope) -> str:
    function = scope.function
    if function in _TAKE_SOURCES or (function is None and not scope.configures):
        if _QUERY.match(text):  # a query as text, such as the `source` of a CALL
            return without_credentials(text)
        if is_address(text):
            return text if _is_compared_with_data(text, scope) else HIDDEN
        if not scope.expects_table or _TABLE_NAME.fullmatch(text):
            return text
    if function in _SERIES or not text or _is_local_path(text):
        return text
    layout = _LAYOUT_OPTIONS.get(scope.option or "") if _READERS.fullmatch(function or "") else None
    return text if layout and layout.fullmatch(text) else HIDDEN


def _is_compared_with_data(address: str, scope: _Scope) -> bool:
    """An address in a condition, as in `where page = 'https://...'`, is only a value."""
    place, has_parameters, _ = address.partition("?")
    is_argument = scope.opened_by.isidentifier() and scope.opened_by not in _BEFORE_OPERAND
    return scope.in_condition and "@" not in place and not (has_parameters and is_argument)


def _value(token: _Token) -> str:
    """The text inside a string's or a name's quotes."""
    text = token.text.strip()
    if quoted := re.fullmatch(r"(?s)(\$\w*\$)(.*)\1", text):
        return quoted[2]
    quote = '"' if text.startswith('"') else "'"
    return (text.partition(quote)[2] or text).removesuffix(quote).replace(quote * 2, quote)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.match(text.strip()))


def _is_local_path(text: str) -> bool:
    """A password is a valid file name too, so it must name a data file or something that exists."""
    if is_address(text) or "\0" in text or "\n" in text or len(text) > 1_000:
        return False
    if _DATA_FILE.fullmatch(text):
        return True
    path = str(Path.home() / text[2:]) if text.startswith("~/") else text
    return any(glob.iglob(path, recursive=True))  # noqa: PTH207
