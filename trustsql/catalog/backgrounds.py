"""The stored samples of rows that SHAP and averaged effects compare with."""

import json
from dataclasses import dataclass

import numpy as np

from trustsql.catalog.audit import now
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import counted
from trustsql.session import Session


@dataclass(frozen=True)
class Background:
    number: int
    source: str
    rows: Floats  # coded, in random order
    check_effects: Floats | None = None  # by the version's default method, replayed on loading

    def __str__(self) -> str:
        source = " ".join(self.source.split())
        return f"background {self.number} ({counted(len(self.rows), 'row')}, source: {source})"


def background_numbers(engine: Engine, version: Version) -> list[int]:
    found = engine.rows("catalog/backgrounds.numbers", version_id=version.version_id)
    return [row["background"] for row in found]


def find_background(engine: Engine, version: Version, number: int) -> Background | None:
    which = {"version_id": version.version_id, "background": number}
    found = engine.rows("catalog/backgrounds.facts", **which)
    if not found:
        return None
    (cells,) = (
        engine.execute(engine.render("catalog/backgrounds.cells", **which)).fetchnumpy().values()
    )
    rows = np.ascontiguousarray(np.asarray(cells, np.float64).reshape(len(version.features), -1).T)
    effects = found[0]["check_effects"]
    return Background(number, found[0]["source"], rows, effects and np.array(effects, np.float64))


def add_background(
    session: Session, version: Version, background: Background, source_rows: int
) -> None:
    statement = session.engine.render(
        "catalog/backgrounds.add",
        version_id=version.version_id,
        background=background.number,
        source=background.source,
        source_rows=source_rows,
        actor=session.actor,
        created_at=now(),
    )
    session.engine.execute(statement, _as_texts(background))


def replace_background_rows(engine: Engine, version: Version, background: Background) -> None:
    which = {"version_id": version.version_id, "background": background.number}
    engine.execute(engine.render("catalog/backgrounds.replace", **which), _as_texts(background))


def _as_texts(background: Background) -> list[str | None]:
    """DuckDB reads long lists from text much faster than from literals or Python lists."""
    arrays = (background.rows.T, background.check_effects)
    return [None if array is None else json.dumps(array.tolist()) for array in arrays]
