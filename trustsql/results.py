"""What operations return. Each interface shows a result in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from trustsql.display.frames import Frames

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


@dataclass(kw_only=True, repr=False)
class Result(Frames):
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
        """What a terminal or a notebook shows."""
        yield Table(self.rows())

    def _columns(self) -> dict[str, list[Any]]:
        rows = self.rows()
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}

    def _shown(self) -> Iterator[str | Table]:
        from trustsql.display.cells import shortened  # it imports this module

        yield from shortened(self.summary())
        yield from (f"Note: {note}" for note in self.notes)
        yield from (f"Warning: {warning}" for warning in self.warnings)

    def __repr__(self) -> str:
        from trustsql.display.text import as_text

        return as_text(self._shown())

    def _repr_html_(self) -> str:
        from trustsql.display.html import as_html

        return as_html(self._shown())

    def __init_subclass__(cls) -> None:
        # `dataclass` would otherwise write a `__repr__` that lists every stored row.
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]


@dataclass(kw_only=True)
class Listing(Result):
    """A result that is only a table."""

    records: list[Row]
    when_empty: str = field(default="Nothing to show.", repr=False)

    def rows(self) -> list[Row]:
        return self.records

    def summary(self) -> Iterator[str | Table]:
        yield Table(self.records) if self.records else self.when_empty
