"""Applies a profile's `secrets` and `attach` lists, which have dbt-duckdb's form."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from trustsql.catalog.version import hash_of
from trustsql.credentials import HIDDEN, without_addresses
from trustsql.engines.database_file import is_locked
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, literal
from trustsql.errors import TrustError, suggestion
from trustsql.interfaces.location import Profile
from trustsql.results import Row

_AS_OPTIONS = ("type", "secret", "read_only")
# The last two tell dbt how to write its own SQL.
_KEYS = ("path", "alias", "options", *_AS_OPTIONS, "is_ducklake", "capabilities")
_HARMLESS = {"type", "read_only", "alias", "name", "provider"}
_PLAIN_FILE = re.compile(r"([A-Za-z]:)?[^:=?@;]*\.\w+")
_PREFIXED = re.compile(r"(\w{2,})?:")  # as in md:, s3:// and :memory:, but not a drive's letter
_PASSWORD = re.compile(
    r"""(?i)(?:pass\w*|pwd|token|secret|key)\s*=\s*('[^']*'|[^\s;&]+)|:([^:/@]+)@"""
)
_PAUSE = 0.1


def attach_databases(
    engine: Engine, profile: Profile, wait: float, on_wait: Callable[[str], None]
) -> list[str]:
    """Returns a warning for each entry that fails, so that one outage stops no other job."""
    warnings, attachment = [], partial(_attachment, names={engine.database.lower()})
    statements: dict[str, Callable[[Engine, Row], Sql]] = {"secrets": _secret, "attach": attachment}
    for key, statement in statements.items():
        listed = profile.output.get(key) if profile.output.get("attach") else None
        for number, entry in enumerate(listed if isinstance(listed, list) else [listed], 1):
            if entry is None:
                continue
            subject = f"Entry {number} of `{key}` in the profile '{profile.name}'"
            try:
                with profile.reading():
                    entry = profile.rendered(entry)
                if not isinstance(entry, dict):
                    raise _malformed("It must be a mapping.")
                _run(engine, statement(engine, entry), wait, partial(_say_locked, on_wait, subject))
            except TrustError as error:
                cause = _without_values(str(error.args[0]), entry, profile)
                warnings.append(f"{subject} failed, so whatever needs it will too. {cause}")
    return warnings


def _say_locked(on_wait: Callable[[str], None], subject: str, wait: float) -> None:
    on_wait(f"{subject} is locked by another process. Waiting up to {wait:g} seconds.")


def _run(engine: Engine, sql: Sql, wait: float, on_wait: Callable[[float], None]) -> None:
    deadline = time.monotonic() + wait
    for attempt in count():
        try:
            engine.execute(sql)
            return
        except TrustError as error:
            if not is_locked(error) or time.monotonic() >= deadline:
                raise
        if not attempt:
            on_wait(wait)
        time.sleep(_PAUSE)


def _attachment(engine: Engine, entry: Row, names: set[str]) -> Sql:
    """`names` are those that are taken, and gains this database's."""
    for key in entry.keys() - set(_KEYS):
        raise _malformed(f"It has the key '{key}'. {suggestion(str(key), _KEYS)}")
    path, options = entry.get("path"), entry.get("options") or {}
    if not (path and isinstance(path, str) and isinstance(options, Mapping)):
        raise _malformed("It needs a `path`, and any `options` must be a mapping.")
    # DuckDB would name the database after the path, and names are recorded.
    if not entry.get("alias") and re.search("[=@?;]", path):
        raise _malformed("It needs an `alias`, since its path may hold a credential.")
    options = {str(name).lower(): value for name, value in options.items()}
    own = {key: entry[key] for key in _AS_OPTIONS if entry.get(key)}
    for key in own.keys() & options.keys():
        raise _malformed(f"It has `{key}` both by itself and in `options`. Keep one.")
    options |= own
    if str(options.get("read_only")).lower() in {"false", "none", "0", ""}:
        options.pop("read_only", None)  # it would ask for writing, which a reader may not
    values = _options(engine, options)
    alias = entry.get("alias") and _unquoted(str(entry["alias"]))
    # Another connection of this process may have attached it, so DuckDB is told to pass over a
    # name that is taken. It then does so for another database of that name too.
    name = alias or Path(path).name.partition(".")[0]
    if name.lower() in names:
        raise _malformed(f"Another database is already named '{name}'. Give it its own `alias`.")
    names.add(name.lower())
    _require_file(path, str(options.get("type", "duckdb")))
    return engine.render("engines/attached.attach", path=path, alias=alias, values=values)


def _require_file(path: str, kind: str) -> None:
    """DuckDB would make an empty one, and a night's rows would go there and not to the real one."""
    is_file = _unquoted(kind).lower() in {"duckdb", "sqlite"} and not _PREFIXED.match(path)
    # Unlike those of Path, these do not raise for a closed folder or an unknown user.
    if is_file and not os.path.exists(os.path.expanduser(path)):  # noqa: PTH110, PTH111
        raise TrustError(
            f"Cannot open '{path}', since there is no such file. A relative path starts from the"
            " current folder. To make a new database, `attach` it once yourself.",
            code="not_found",
        )


def _secret(engine: Engine, entry: Row) -> Sql:
    """It lasts only as long as the connection, so trustsql never writes it to a disk."""
    if not entry.get("type"):
        raise _malformed("It needs a `type`.")
    name = entry.get("name") or f"trustsql_{hash_of(repr(entry).encode())[:8]}"
    options = {key: value for key, value in entry.items() if key not in {"name", "persistent"}}
    values = _options(engine, options)
    return engine.render("engines/attached.create_secret", name=name, values=values)


def _options(engine: Engine, options: Row) -> dict[Sql, Sql]:
    values = {}
    for name, value in options.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII):
            raise _malformed("It has an option whose name is not one word.")
        if isinstance(value, Mapping):
            values[Sql(name)] = engine.render("engines/attached.as_map", values=value)
        elif value is not None:
            values[Sql(name)] = literal(_unquoted(value) if isinstance(value, str) else value)
    return values


def _unquoted(text: str) -> str:
    """dbt-duckdb takes a value that is already in quotes as it is."""
    quoted = re.fullmatch(r"""(?s)\s*(['"])(.*)\1\s*""", text)
    return quoted[2].replace(quoted[1] * 2, quoted[1]) if quoted else text


def _without_values(message: str, entry: Any, profile: Profile) -> str:
    """A driver's error may quote the whole of a connection string, or only a part."""
    texts = set(_texts(entry))
    texts |= {each for each in profile.variables if any(each in text for text in texts)}
    texts |= {_unquoted("".join(found)) for text in texts for found in _PASSWORD.findall(text)}
    for text in sorted(filter(None, texts), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", HIDDEN, message)
    return without_addresses(message)


def _texts(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _texts(each, str(name).lower())
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, key)
    elif value is not None and not isinstance(value, bool):
        is_file = key == "path" and _PLAIN_FILE.fullmatch(str(value))
        if key not in _HARMLESS and not is_file:
            yield _unquoted(str(value))


def _malformed(message: str) -> TrustError:
    return TrustError(message, code="malformed_file")
