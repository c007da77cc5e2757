"""What `Warehouse.sql` and `Warehouse.predict` return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

from trustsql.display.cells import ROWS_SHOWN, clipped, spelled
from trustsql.display.frames import Frames, library, pandas_frame, with_exact_integers
from trustsql.errors import counted, listed
from trustsql.results import Result, Row, Table

_TEXT_ROWS, _TEXT_CELL, _TEXT_WIDTH = 10, 32, 120
_HTML_COLUMNS, _HTML_CELL = 60, 120
_FEW_COLUMNS, _SENTENCE = 4, 300


@dataclass(repr=False)
class Rows(Frames):
    """A statement's rows, already fetched. After a `CALL`, `result` is the operation's own."""

    columns: list[str]
    _rows: Sequence[tuple[Any, ...]]
    result: Result | None = None
    is_query: bool = True  # if not, the rows are only DuckDB's report of what it changed
    _fetched: int = field(default=0, init=False, compare=False)

    @classmethod
    def of(cls, result: Result) -> Self:
        rows = result.rows()
        columns = list(dict.fromkeys(name for row in rows for name in row))
        return cls(columns, [tuple(map(row.get, columns)) for row in rows], result)

    @property
    def description(self) -> list[tuple[Any, ...]]:
        return [(name, *[None] * 6) for name in self.columns]

    @property
    def row_count(self) -> int:
        return len(self._rows)

    def _between(self, start: int, stop: int) -> list[tuple[Any, ...]]:
        return list(self._rows[start:stop])

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows that `fetchone` and `fetchmany` have not given yet."""
        return self._between(self._fetched, self.row_count)

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        """The next rows, up to `size` of them."""
        rows = self._between(self._fetched, self._fetched + max(size, 0))
        self._fetched += len(rows)
        return rows

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last."""
        return next(iter(self.fetchmany()), None)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.fetchall())

    def records(self, limit: int | None = None) -> list[Row]:
        """Every row as a dict. A repeated name gets a suffix that no other column has."""
        names, stop = self._distinct_names(), self.row_count if limit is None else limit
        return [dict(zip(names, row, strict=True)) for row in self._between(0, stop)]

    def df(self) -> Any:
        """The rows as a pandas frame."""
        return pandas_frame(self._rows, self.columns)

    def _columns(self) -> dict[str, list[Any]]:
        names = self._distinct_names()
        return {name: [row[at] for row in self._rows] for at, name in enumerate(names)}

    def _distinct_names(self) -> list[str]:
        names: list[str] = []
        for name in self.columns:
            spare = (f"{name}_{number}" for number in count(1))
            taken = {*names, *self.columns}
            names.append(
                next(each for each in spare if each not in taken) if name in names else name
            )
        return names

    def __repr__(self) -> str:
        from trustsql.display.text import as_text  # slow to import

        if self.result:
            return repr(self.result)
        rows = self._first(_TEXT_ROWS, _TEXT_CELL)
        widths = {
            name: 2 + max([len(name), *(_width(row[name]) for row in rows)])
            for name in self._distinct_names()
        }
        return as_text(self._preview(rows, _fitting(widths, _TEXT_WIDTH)), rounded=False)

    def _repr_html_(self) -> str:
        from trustsql.display.html import as_html

        if self.result:
            return self.result._repr_html_()
        rows = self._first(ROWS_SHOWN, _HTML_CELL)
        names = _fitting(dict.fromkeys(self._distinct_names(), 1), _HTML_COLUMNS)
        return as_html(self._preview(rows, names), rounded=False)

    def _first(self, count: int, longest: int) -> list[Row]:
        """The first rows, with long values cut. A few columns have room for whole sentences."""
        longest = _SENTENCE if len(self.columns) <= _FEW_COLUMNS else longest
        return [
            {name: clipped(value, longest) for name, value in row.items()}
            for row in self.records(count)
        ]

    def _preview(self, rows: list[Row], names: list[str]) -> Iterator[str | Table]:
        if not self.is_query:
            yield "Done."
            return
        yield Table([{name: row[name] for name in names} for row in rows])
        size = f"{counted(self.row_count, 'row')} and {counted(len(self.columns), 'column')}."
        if len(rows) < self.row_count:
            size += f" These are the first {len(rows)} rows."
        if left_out := [name for name in self._distinct_names() if name not in names]:
            size += f" Not shown: {listed(left_out)}."
        yield size


class ArrowRows(Rows):
    """Rows that stay in Arrow's columns, so that a data frame of millions is quick to make."""

    def __init__(self, table: Any) -> None:
        super().__init__(table.column_names, ())
        self._table = table

    @property
    def row_count(self) -> int:
        return len(self._table)

    def _between(self, start: int, stop: int) -> list[tuple[Any, ...]]:
        columns = self._table[start:stop].columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def df(self) -> Any:
        library("pandas")
        return with_exact_integers(self._table.to_pandas(), lambda at: self._table[at].to_pylist())

    def arrow(self) -> Any:
        return self._table

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrowRows) and self._table == other._table


def _width(value: Any) -> int:
    """The room that a value needs. Longer text wraps."""
    return min(_TEXT_CELL, len(spelled(value, rounded=False)))


def _fitting(widths: dict[str, int], room: int) -> list[str]:
    """The first columns that fit. Of scored rows, the key and the answer are taken first."""
    names, kept = list(widths), set[str]()
    answer = names.index("prediction") if "prediction" in names else 0
    for name in dict.fromkeys([*names[:1], *names[answer:], *names]):
        room -= widths[name]
        if room < 0 and kept:
            break
        kept.add(name)
    return [name for name in names if name in kept]
