"""The names of streams: the runs into one output table, or those of one monitored source."""

import re

from trustsql.catalog.version import hash_of
from trustsql.engines.quoting import TableName
from trustsql.sources.opening import is_query

# A month or a day with its year first, and any time of day after it.
_DATE = re.compile(
    r"(?<!\d)(19|20)\d\d([-_./]?)(0[1-9]|1[0-2])"
    r"(\2(0[1-9]|[12]\d|3[01])([T _-]?\d\d([:_-]?\d\d){1,2}(\.\d+)?)?)?(?!\d)"
)


def output_stream(table: TableName) -> str:
    return str(table).lower()


def source_stream(description: str) -> str:
    """Sources that differ only in a date, as each night's file or query does, are one stream.

    A query is named by a digest, because its text may spell out rows.
    """
    description = _DATE.sub("<date>", description)
    name = f"query {hash_of(description.encode())[:8]}" if is_query(description) else description
    return f"monitor {name}"
