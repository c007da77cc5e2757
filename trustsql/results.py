"""What operations return. Each interface shows a result in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Sparkline:
    """A cell to draw as a small curve. Those of one table share a scale."""

    heights: Sequence[float]


@dataclass(frozen=True)
class Table:
    """Rows for people to read. `bar` names a column to draw as signed bars."""

    rows: Sequence[Row]
    title: str = ""
    bar: str | None = None


@dataclass(kw_only=True)
class Result:
    """`notes` say what was decided for the user; `warnings` need attention.

    `alerts` lists the kinds of alert that the operation raised, such as `drift`.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    alerts: list[str] = field(default_factory=list)

    def rows(self) -> list[Row]:
        """What a `CALL` returns: by default, one row of the plain fields, then the remarks."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        plain = {
            name: value for name, value in values.items() if not isinstance(value, list | dict)
        }
        return [plain | {"notes": self.notes, "warnings": self.warnings}]

    def summary(self) -> Iterator[str | Table]:
        """What a terminal shows."""
        yield Table(self.rows())


@dataclass(kw_only=True)
class Listing(Result):
    """A result that is only a table."""

    records: list[Row]
    when_empty: str = field(default="Nothing to show.", repr=False)

    def rows(self) -> list[Row]:
        return self.records

    def summary(self) -> Iterator[str | Table]:
        yield Table(self.records) if self.records else self.when_empty
