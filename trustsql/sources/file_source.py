"""A file's name, and the options that may follow it: `sales.csv#encoding=windows-1252`.

They are part of the source's text, so they pass through every interface and are stored with it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trustsql.errors import TrustError, UsageError, listed, suggestion

DELIMITED = ("csv", "tsv", "txt")
WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
JSON = ("json", "jsonl", "ndjson")
_KINDS = (*DELIMITED, *WORKBOOKS, "parquet", *JSON)
FILE = re.compile(rf"\.({'|'.join(_KINDS)})(?:\.gz)?(#\w+(?:=.*)?)?$", re.IGNORECASE)

_OF_TABLES = DELIMITED + WORKBOOKS
# The kinds of file that take each option, and its choices or its type.
_OPTIONS: dict[str, tuple[tuple[str, ...], Any]] = {
    "encoding": (DELIMITED + JSON, str),
    "sheet": (WORKBOOKS, str),
    "header": (_OF_TABLES, int),
    "skip": (_OF_TABLES, int),
    "footer": (_OF_TABLES, int),
    "decimal": (_OF_TABLES, ("point", "comma")),
    "percent": (_OF_TABLES, ("fraction", "number", "text")),
    "text": (_OF_TABLES, str),
    "dates": (_OF_TABLES, ("day-first", "month-first")),
}


@dataclass(frozen=True)
class FileSource:
    path: Path
    kind: str
    options: str = ""  # as they were written
    encoding: str = "utf-8"
    sheet: str | None = None
    header: int | None = None  # its row, from 1
    skip: int | None = None  # lines below the header
    footer: int | None = None  # lines at the end
    decimal: str | None = None
    percent: str | None = None
    dates: str | None = None
    text: tuple[str, ...] = ()  # columns to keep as they are written

    def __str__(self) -> str:
        return f"{self.path}{self.options}"

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def is_tabular_text(self) -> bool:
        """Whether trustsql decides its columns' types, as it does for delimited text and sheets."""
        return self.kind in _OF_TABLES

    def with_text(self, columns: Iterable[str]) -> str:
        """This source, with these columns kept as text."""
        return str(self) + "".join(f"#text={column}" for column in dict.fromkeys(columns))

    def asking(self, option: str, value: object) -> str:
        """This source with one more option, for a message."""
        others = re.sub(rf"(?i)#{option}=[^#]*", "", self.options)
        return f"'{self.name}{others}#{option}={value}'"


def file_source(text: str) -> FileSource:
    found = FILE.search(text)
    if found is None:
        raise TrustError(
            f"Cannot read '{text}': a source file must end in one of .{', .'.join(_KINDS)}."
            " Save it as one of these, or read it in a SELECT.",
            code="unsupported",
        )
    kind, options = found[1].lower(), found[2] or ""
    path = Path(text.removesuffix(options)).expanduser().absolute()
    given = [each.partition("=") for each in re.split(r"#(?=\w+=)|^#", options)[1:]]
    values = {name.lower(): _value(kind, name.lower(), value) for name, _, value in given}
    values["text"] = tuple(value for name, _, value in given if name.lower() == "text")
    return FileSource(path, kind, options, **values)


def _value(kind: str, name: str, text: str) -> Any:
    names = [each for each, (kinds, _) in _OPTIONS.items() if kind in kinds]
    if name not in names:
        hint = f" {suggestion(name, names)} Write it as #name=value." if names else ""
        raise UsageError(f"A .{kind} file has no option named '{name}'.{hint}")
    wanted = _OPTIONS[name][1]
    if wanted is str:
        return text
    if wanted is int:
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise UsageError(f"The option #{name} takes a whole number, not '{text}'.")
        return int(text)
    if text.lower() not in wanted:
        raise UsageError(f"The option #{name} takes one of {listed(wanted)}, not '{text}'.")
    return text.lower()
