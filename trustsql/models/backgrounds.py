"""Draws the rows that SHAP and averaged effects compare with, and reads them back.

They are stored, so that a past run can be replayed. Only `forget` changes them.
"""

from collections.abc import Sequence

import numpy as np

from trustsql.catalog.backgrounds import Background, find_background
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.sources.features.binding import Bound, bind, fetch_coded, require_numbers
from trustsql.sources.features.weights import bind_weight, check_weights, fetch_weights
from trustsql.sources.relation import Relation

FIRST_BACKGROUND = 1
_MOST_ROWS = 10_000
_MOST_CELLS = 1_000_000  # a model with over 100 features gets fewer rows


def background_size(features: int) -> int:
    """The most rows in a new version's backgrounds."""
    return min(_MOST_ROWS, _MOST_CELLS // features)


def current_background(version: Version) -> int:
    return version.reasons.background or FIRST_BACKGROUND


def read_background(engine: Engine, version: Version, number: int | None = None) -> Background:
    number = number or current_background(version)
    found = find_background(engine, version, number)
    if found is None or not len(found.rows):  # `forget` may have emptied it
        raise TrustError(
            f"{version} has no background {number}. Choose one with `set_reasons`, or pass"
            " method='typical'.",
            code="not_found",
        )
    return found


def draw_from_reference(engine: Engine, version: Version, reference: Relation, size: int) -> Floats:
    """The reference is in random order, so its first rows are a sample."""
    rows = fetch_coded(engine, reference.table, bind(version.features, reference, version), size)
    if not len(rows):
        return rows
    return _by_weight(rows, fetch_weights(engine, reference, version.weight, size))


def draw_from_source(
    engine: Engine, version: Version, source: Relation, size: int
) -> tuple[Floats, list[str]]:
    """A sample of the user's rows, and any note about their weights."""
    bounds = bind(version.features, source, version)
    require_numbers(engine, source.table, bounds)
    notes = check_weights(engine, source, version.weight, "the background")
    if weight := bind_weight(source, version.weight):
        sample = sample_coded(engine, source.table, [*bounds, weight], size)
        return _by_weight(sample[:, :-1], sample[:, -1]), notes
    return sample_coded(engine, source.table, bounds, size), notes


def _by_weight(rows: Floats, weights: Floats | None) -> Floats:
    """As many rows again, each repeated in proportion to its weight (systematic resampling)."""
    if weights is None or not weights.any():
        return rows
    ends = np.cumsum(weights)
    chosen = np.searchsorted(ends, (np.arange(len(rows)) + 0.5) * ends[-1] / len(rows))
    return rows[np.random.default_rng(0).permutation(chosen)]


def sample_coded(engine: Engine, table: TableName, bounds: Sequence[Bound], limit: int) -> Floats:
    """A repeatable random sample of a table, as a matrix."""
    query = engine.render(
        "models/explanations/samples.coded", source=table, bounds=bounds, limit=limit
    )
    return np.column_stack(list(engine.execute(query).fetchnumpy().values())).astype(np.float64)
