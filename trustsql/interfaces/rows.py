"""What `Warehouse.sql` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from trustsql.results import Result


@dataclass
class Rows:
    """A statement's rows, already fetched. After a `CALL`, `result` is the operation's own."""

    columns: list[str]
    _rows: Sequence[tuple[Any, ...]]
    result: Result | None = None
    is_query: bool = True

    @classmethod
    def of(cls, result: Result) -> Self:
        rows = result.rows()
        columns = list(dict.fromkeys(name for row in rows for name in row))
        return cls(columns, [tuple(map(row.get, columns)) for row in rows], result)

    @property
    def description(self) -> list[tuple[Any, ...]]:
        return [(name, *[None] * 6) for name in self.columns]

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._rows)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The first row."""
        return self._rows[0] if self._rows else None

    def records(self) -> list[dict[str, Any]]:
        names = [
            f"{name}_{repeats}" if (repeats := self.columns[:at].count(name)) else name
            for at, name in enumerate(self.columns)
        ]
        return [dict(zip(names, row, strict=True)) for row in self._rows]

    def df(self) -> Any:
        """The rows as a pandas frame."""
        import pandas

        return pandas.DataFrame(self._rows, columns=self.columns)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._rows)
