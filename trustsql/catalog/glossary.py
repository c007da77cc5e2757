"""What each view and column means: their comments in the database, and what may be published."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from re import sub
from typing import Any

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName


@cache
def _glossary() -> dict[str, Any]:
    return tomllib.loads(
        (files("trustsql.sql") / "catalog" / "glossary.toml").read_text(encoding="utf-8")
    )


def aggregate_views() -> dict[str, list[str]]:
    """The views that hold no source rows, each with the columns that could quote some."""
    views, withheld = _glossary()["views"], _glossary()["may_quote_rows"]
    return {name: withheld.get(name, []) for name in views if name not in _glossary()["row_level"]}


def describe_tables(engine: Engine, database: str) -> None:
    """Comment on the catalog's views, or on the published tables that stand for them."""
    glossary = _glossary()
    for row in engine.rows(
        "catalog/comments.described", database=database, names=list(glossary["views"])
    ):
        table, own = (
            TableName(database, "trust", row["name"]),
            glossary["columns_of"].get(row["name"], {}),
        )
        kind = Sql("view" if row["is_view"] else "table")
        engine.run(
            "catalog/comments.on_table",
            table=table,
            kind=kind,
            about=glossary["views"][row["name"]],
        )
        _describe_columns(engine, table, row["columns"], glossary["columns"] | own)


def describe_scored(engine: Engine, table: TableName, added: Iterable[str], effects: str) -> None:
    """`effects` says what the table's effects mean, and is added to its reasons' comments."""
    meanings = _glossary()["scored"]
    reasons = {
        name: f"{meanings[name]} {effects}".strip() for name in ("reason_n", "reason_n_effect")
    }
    _describe_columns(engine, table, added, meanings | reasons)


def _describe_columns(
    engine: Engine, table: TableName, columns: Iterable[str], meanings: dict[str, str]
) -> None:
    def meaning(column: str) -> str | None:
        stem, _, end = column.rpartition("_")
        if end in {"low", "high"}:
            return f"The {end} end of the interval of {stem}."
        return meanings.get(sub(r"_\d+", "_n", column))

    engine.run(
        "catalog/comments.on_columns",
        table=table,
        comments={name: meaning(name) for name in columns},
    )
