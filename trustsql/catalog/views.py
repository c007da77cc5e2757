"""Reads the catalog's public views."""

from collections.abc import Sequence
from typing import Any

from trustsql.engines.engine import Engine
from trustsql.results import Row


def read_view(engine: Engine, view: str, order_by: Sequence[str] = (), **where: Any) -> list[Row]:
    """The rows of `trust.<view>` whose columns have the given values."""
    return engine.select(view, order_by, **where)
