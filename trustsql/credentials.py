"""Finds credentials in SQL, addresses and messages, so that none is stored or printed."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

HIDDEN = "<hidden-credential>"

_NAME = (
    r"(?:pass(?:word|wd)|pwd|secret|token|sig|signature|credentials?"
    r"|(?:api|access|account|encryption)[_-]?key)"
)
_QUOTED_TEXT = re.compile(r"'(?:[^']|'')*+'")
# What each pattern matches after its first group is the secret.
_LOGIN = re.compile(r"(://[^\s/:@']*+:|(?<=http)s?://(?![^\s/@']*:))[^\s/']+(?=@)", re.IGNORECASE)
_PAIR = re.compile(rf"({_NAME}=)(?:''[^']*+''|\{{[^}}']*+\}}|(?!%$)[^\s&;'\"]+)", re.IGNORECASE)
_BEARER = re.compile(r"(\bBearer )[\w.~+/=-]{16,}")
_ARGUMENT = re.compile(
    rf"""({_NAME}"?\s*+(?::=|=>)\s*+'|[(,]\s*+\w{{0,40}}{_NAME}\s++'"""
    rf"""|(?:^|;)\s*+set\s++(?:(?:variable|global|session)\s++)?"?\w{{0,40}}{_NAME}"?\s*+(?:=|to)\s*+')"""
    r"(?:[^']|'')++",
    re.IGNORECASE,
)
# `token=abc` is a credential only in an address or a connection string. Elsewhere it may be data.
_CONNECTION = re.compile(
    r"(?:://|\bmd:|\b(?:host|hostaddr|dbname|database|server|user|uid|accountname|driver|dsn)=)",
    re.IGNORECASE,
)
_STRETCH = re.compile(r"(?:[^']|'')+")
_CREATE_SECRET = re.compile(r"\bcreate\s+(?:\w+\s+){0,3}secret\b[^;']*+'", re.IGNORECASE)


def without_credentials(text: str) -> str:
    if found := _CREATE_SECRET.search(text):
        start = found.end() - 1
        text = text[:start] + _QUOTED_TEXT.sub(f"'{HIDDEN}'", text[start:])
    text = _STRETCH.sub(_without_pairs, text)
    for pattern in (_LOGIN, _BEARER, _ARGUMENT):
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


@contextmanager
def unlogged(*loggers: str) -> Iterator[None]:
    """Libraries log the addresses that they call, and any part of one may be a secret."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for logger in map(logging.getLogger, loggers):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield


def _without_pairs(stretch: re.Match[str]) -> str:
    return _PAIR.sub(rf"\1{HIDDEN}", stretch[0]) if _CONNECTION.search(stretch[0]) else stretch[0]
