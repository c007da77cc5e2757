"""What a version remembers of its source's columns: names, types and cardinalities."""

import re
from typing import NamedTuple

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine


class SourceColumn(NamedTuple):
    name: str
    sql_type: str
    cardinality: int


def read_columns(engine: Engine, version: Version) -> list[SourceColumn]:
    return [
        SourceColumn(row["column_name"], row["column_type"], row["cardinality"])
        for row in engine.select("_columns", ["position"], version_id=version.version_id)
    ]


def remember_columns(engine: Engine, version: Version) -> None:
    rows = version.row_table(engine, "reference")
    columns = engine.columns(rows)
    counts = engine.value("catalog/columns.cardinalities", rows=rows, columns=list(columns))
    engine.insert(
        "_columns",
        [
            {"version_id": version.version_id, "position": position, "column_name": name}
            | {"column_type": _bare(str(sql_type)), "cardinality": count}
            for position, ((name, sql_type), count) in enumerate(
                zip(columns.items(), counts, strict=True), 1
            )
        ],
    )


def _bare(sql_type: str) -> str:
    """Without its arguments, since an ENUM's are the column's values."""
    return re.sub(r"(?s)\(.*\)", "", sql_type)
