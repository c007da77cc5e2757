"""What `Warehouse.sql` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

from trustsql.results import Result


@dataclass
class Rows:
    """A statement's rows, already fetched. After a `CALL`, `result` is the operation's own."""

    columns: list[str]
    _rows: Sequence[tuple[Any, ...]]
    result: Result | None = None
    is_query: bool = True  # if not, the rows are only DuckDB's report of what it changed
    _fetched: int = field(default=0, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, result: Result) -> Self:
        rows = result.rows()
        columns = list(dict.fromkeys(name for row in rows for name in row))
        return cls(columns, [tuple(map(row.get, columns)) for row in rows], result)

    @property
    def description(self) -> list[tuple[Any, ...]]:
        return [(name, *[None] * 6) for name in self.columns]

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows that `fetchone` and `fetchmany` have not given yet."""
        return list(self._rows[self._fetched :])

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        """The next rows, up to `size` of them."""
        rows = list(self._rows[self._fetched : self._fetched + max(size, 0)])
        self._fetched += len(rows)
        return rows

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last."""
        return next(iter(self.fetchmany()), None)

    def records(self) -> list[dict[str, Any]]:
        """Every row as a dict. A repeated name gets a suffix that no other column has."""
        names: list[str] = []
        for name in self.columns:
            spare = (f"{name}_{number}" for number in count(1))
            taken = {*names, *self.columns}
            names.append(
                next(each for each in spare if each not in taken) if name in names else name
            )
        return [dict(zip(names, row, strict=True)) for row in self._rows]

    def df(self) -> Any:
        """The rows as a pandas frame."""
        import pandas

        return pandas.DataFrame(self._rows, columns=self.columns)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.fetchall())
