"""MinHash sketches of a run's cases, which show when a later period has the same cases again.

A case is a row's keys and the bin of its score. A sketch keeps 14 bits of the hashes of about 64
cases, so it identifies nobody.
"""

from collections import defaultdict
from datetime import date

from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.metrics.periods import NO_PERIOD, Periods
from trustsql.sources.features.binding import bind
from trustsql.sources.relation import Relation

_BUCKETS = 64
_KEPT_VALUES = 2**14


def row_keys(engine: Engine, version: Version, rows: Relation) -> list[str]:
    """The first of these that the rows have: the version's keys, the outcomes', or an id."""
    outcomes = read_outcomes(engine, version.model)
    choices = [version.keys, outcomes.keys if outcomes else [], *([n] for n in version.id_columns)]
    usable = (names for names in choices if names and all(map(rows.find, names)))
    return [rows.column(name) for name in next(usable, ())]


def sketch_cases(
    engine: Engine,
    version: Version,
    rows: Relation,
    as_of_column: str | None,
    periods: Periods | None,
) -> dict[date | None, list[int]]:
    """Each period's sketch, or under None the whole run's. Rows without keys have none."""
    dates = rows.among(filter(None, [as_of_column, version.time_column]))
    keys = [key for key in row_keys(engine, version, rows) if key not in dates]
    if not keys:
        return {}
    sketches = defaultdict[date | None, list[int]](list)
    for row in engine.rows(
        "runs/sketches.least_hashes",
        rows=rows.table,
        keys=keys,
        output=version.baseline and bind([version.baseline.output], rows, version)[0],
        period=periods.recent_start if periods else NO_PERIOD,
        buckets=_BUCKETS,
    ):
        sketches[row["period"]].append(row["least_hash"] % _KEPT_VALUES)
    return {period: sorted(sketch) for period, sketch in sketches.items()}
