"""Runs SQL on one DuckDB connection."""

from trustsql.engines.engine import Engine


class DuckDBEngine(Engine):
    """The engine for rows that are in DuckDB."""
