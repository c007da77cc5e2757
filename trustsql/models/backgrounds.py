"""The recorded rows that SHAP compares with. They never change, so a past run can be replayed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trustsql.catalog.audit import now
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, counted
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, bind, require_numbers, text_columns
from trustsql.sources.opening import Source, open_source

BACKGROUND_ROWS = 100
FIRST_BACKGROUND = 1


@dataclass(frozen=True)
class Background:
    number: int
    source: str
    rows: Floats

    def __str__(self) -> str:
        source = " ".join(self.source.split())
        return f"background {self.number} ({counted(len(self.rows), 'row')}, source: {source})"


def current_background(version: Version) -> int:
    return version.reasons.background or FIRST_BACKGROUND


def read_background(engine: Engine, version: Version, number: int | None = None) -> Background:
    number = number or current_background(version)
    found = engine.select("_backgrounds", version_id=version.version_id, background=number)
    if not found or not found[0]["coded_rows"]:  # `forget` may have emptied it
        raise TrustError(f"{version} has no background {number}. Choose one with `set_reasons`.")
    return Background(number, found[0]["source"], np.array(found[0]["coded_rows"], np.float64))


def save_background(
    session: Session, version: Version, rows: Floats, source: str, source_rows: int
) -> Background:
    """Record a version's next background. Call it within a transaction."""
    engine, identity = session.engine, {"version_id": version.version_id}
    number = FIRST_BACKGROUND + len(engine.select("_backgrounds", (), **identity))
    facts = {"background": number, "source": source, "source_rows": source_rows}
    stamp = {"actor": session.actor, "created_at": now()}
    engine.insert("_backgrounds", [identity | facts | {"coded_rows": rows.tolist()} | stamp])
    return Background(number, source, rows)


def choose_background(session: Session, version: Version, source: Source) -> Background:
    """Record a sample of the user's rows. Call it within a transaction."""
    engine = session.engine
    with open_source(engine, source, text_columns(version.features)) as chosen:
        bounds, count = bind(version.features, chosen, version), engine.count(chosen.table)
        if not count:
            raise TrustError(
                "The background has no rows. Name a source that has some.", code="not_enough_data"
            )
        require_numbers(engine, chosen.table, bounds)
        rows = sample_coded(engine, chosen.table, bounds, BACKGROUND_ROWS)
    return save_background(session, version, rows, chosen.description, count)


def sample_coded(engine: Engine, table: TableName, bounds: Sequence[Bound], limit: int) -> Floats:
    """A repeatable random sample of a table, as a matrix."""
    query = engine.render(
        "models/explanations/samples.coded", source=table, bounds=bounds, limit=limit
    )
    return np.column_stack(list(engine.execute(query).fetchnumpy().values())).astype(np.float64)
