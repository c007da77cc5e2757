"""Gives rows as a pandas, Polars or Arrow table."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from trustsql.errors import TrustError

_LARGEST_EXACT = 2**53  # in a float


class Frames:
    """The conversions of anything that can give its rows as columns. They have DuckDB's names."""

    def _columns(self) -> dict[str, list[Any]]:
        raise NotImplementedError

    def df(self) -> Any:
        """The rows as a pandas frame."""
        columns = self._columns()
        return pandas_frame(list(zip(*columns.values(), strict=True)), list(columns))

    def pl(self) -> Any:
        """The rows as a Polars frame."""
        return library("polars").from_arrow(self.arrow())

    def arrow(self) -> Any:
        """The rows as an Arrow table."""
        return library("pyarrow").table(
            {name: _array(values) for name, values in self._columns().items()}
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.arrow().__arrow_c_stream__(requested_schema)


def pandas_frame(rows: Sequence[tuple[Any, ...]], names: list[str]) -> Any:
    frame = library("pandas").DataFrame(rows, columns=names)
    return with_exact_integers(frame, lambda at: [row[at] for row in rows])


def with_exact_integers(frame: Any, values_at: Callable[[int], list[Any]]) -> Any:
    """pandas makes floats of integers that have a null among them, which would round long keys."""
    for at, dtype in enumerate(frame.dtypes):
        if dtype == "float64" and (largest := frame.iloc[:, at].abs().max()) >= _LARGEST_EXACT:
            values = values_at(at)
            if all(value is None or isinstance(value, int) for value in values):
                kind = "Int64" if largest < 2**63 else object
                frame.isetitem(at, library("pandas").array(values, kind))
    return frame


def _array(values: list[Any]) -> Any:
    """A column whose values share no Arrow type, such as numbers and words, becomes text."""
    pyarrow = library("pyarrow")
    try:
        return pyarrow.array(values)
    except (pyarrow.ArrowException, OverflowError):
        return pyarrow.array([None if value is None else str(value) for value in values])


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise TrustError(
            f"That needs {name}. Install it: pip install {name}", code="missing_dependency"
        ) from error
