"""The names of streams: the runs into one output table, or those of one monitored source."""

from trustsql.catalog.version import hash_of
from trustsql.engines.quoting import TableName
from trustsql.sources.opening import is_query


def output_stream(table: TableName) -> str:
    return str(table).lower()


def source_stream(description: str) -> str:
    """A query is named by a digest, because its text may spell out rows."""
    name = f"query {hash_of(description.encode())[:8]}" if is_query(description) else description
    return f"monitor {name}"
