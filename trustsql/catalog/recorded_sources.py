"""Every place where the catalog holds the text of a source, which may quote rows or credentials."""

from collections.abc import Iterator
from typing import NamedTuple

from trustsql.credentials import without_credentials
from trustsql.engines.engine import Engine


class Place(NamedTuple):
    view: str  # where a user sees it
    table: str
    column: str
    key: str | None = None  # within a JSON column


class RecordedSource(NamedTuple):
    """A text that only records where rows came from, and how many rows of one table have it."""

    place: Place
    source: str
    row_count: int


class SourceInUse(NamedTuple):
    """A source that will be read again, and the operation that replaces it."""

    operation: str
    model: str
    source: str


VERSION_SOURCE = Place("trust.versions", "_versions", "source")
_BACKGROUND_SOURCE = Place("trust.backgrounds", "_backgrounds", "source")
_PLACES = (
    Place("trust.runs", "_runs", "source"),
    VERSION_SOURCE,
    Place("trust.versions", "_versions", "recipe", "holdout"),
    _BACKGROUND_SOURCE,
    Place("trust.ablations", "_ablations", "source"),
    Place("trust.comparisons", "_comparisons", "source"),
    Place("trust.evaluations", "_evaluations", "definition", "source"),
    Place("trust.audit", "_audit", "details", "source"),
)


def recorded_sources(engine: Engine, model: str | None = None) -> list[RecordedSource]:
    """Those of one model, or of all."""
    return [
        RecordedSource(place, row["source"], row["row_count"])
        for place in _PLACES
        for row in engine.rows("catalog/recorded_sources.recorded", place=place, model=model)
    ]


def rewrite_source(
    engine: Engine, recorded: RecordedSource, new: str, model: str | None = None
) -> None:
    place, old = recorded.place, recorded.source
    engine.run("catalog/recorded_sources.rewrite", place=place, model=model, old=old, new=new)
    if place == _BACKGROUND_SOURCE:  # notes on SHAP values name it, on one line
        old, new = (" ".join(text.split()) for text in (old, new))
        for table in ("_runs", "_explanations"):
            engine.run("catalog/recorded_sources.rewrite_in_notes", table=table, old=old, new=new)


def sources_in_use(engine: Engine) -> list[SourceInUse]:
    return [
        SourceInUse(row["operation"], row["model"], row["source"])
        for row in engine.rows("catalog/recorded_sources.in_use")
    ]


def hide_recorded_credentials(engine: Engine) -> None:
    """Hide what format 1 recorded and is now hidden, except where a schedule retrains from it."""
    retrained = {use.source for use in sources_in_use(engine) if use.operation == "train"}
    for recorded in recorded_sources(engine):
        hidden = without_credentials(recorded.source)
        is_needed = recorded.place.table == "_versions" and recorded.source in retrained
        if hidden != recorded.source and not is_needed:
            rewrite_source(engine, recorded, hidden)


def stored_texts(engine: Engine) -> Iterator[tuple[str, list[str]]]:
    """The name of each text column of the catalog that holds no kept rows, and its values."""
    for found in engine.rows("catalog/recorded_sources.text_columns", database=engine.database):
        table, column = found["table_name"], found["column_name"]
        rows = engine.rows("catalog/recorded_sources.texts", table=table, column=column)
        yield f"trust.{table}.{column}", [row["text"] for row in rows]
