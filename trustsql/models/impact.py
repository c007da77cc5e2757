"""A feature's impact: how far the change in its distribution moves the model's output.

Some reference rows have the feature moved from the reference's distribution to the batch's, each
by as little as will do, with all other features left as they are. The impact is the Wasserstein
distance between their outputs before and after, in standard deviations of the outputs before.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats, Integers
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.metrics.drift.comparison import Drift
from trustsql.models.prediction import load_model, repays_kernels
from trustsql.session import Session
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.features.weights import bind_weight
from trustsql.sources.relation import Relation

_MOVED_ROWS = 400
_MOST_FEATURES = 100  # of a wider model, those with the highest PSI
_CELLS_READ = 400_000


class _Sample(NamedTuple):
    rows: Floats
    weights: Floats


class Impacts:
    """Measures impacts in a batch, or in parts of it. A version with no predictor has none."""

    def __init__(
        self,
        session: Session,
        version: Version,
        settings: Settings,
        batch: Relation,
        *,
        tuned: bool,
        step: int = 1,
    ) -> None:
        """With `step`, `batch` is already a sample that has one row in so many."""
        self._step = step
        self._engine, self._version, self._batch, self._tuned = (
            session.engine,
            version,
            batch,
            tuned,
        )
        self._most_rows = min(
            settings.drift_output_rows, _CELLS_READ // max(1, len(version.features))
        )
        self._reference: _Sample | None = None

    def __call__(self, drift: Drift, condition: Sql | None = None) -> Drift:
        """The drift with each feature's impact, in the rows that meet the condition."""
        engine, version = self._engine, self._version
        measured = [each for each in drift.features if each.psi is not None]
        if version.predictor is None or not measured:
            return drift
        now = self._sample(measured[0].row_count, condition)
        if self._reference is None:
            self._reference = _read(
                engine, version, version.row_table(engine, "reference"), self._most_rows
            )
        by_psi = sorted(measured, key=lambda each: -(each.psi or 0))
        wanted = {each.feature for each in by_psi[:_MOST_FEATURES]}
        if not (now.weights.sum() and self._reference.weights.sum()):
            return drift
        tuned = self._tuned and repays_kernels(_MOVED_ROWS * len(measured))
        return drift.with_impacts(_impacts(version, self._reference, now, wanted, tuned=tuned))

    def _sample(self, row_count: int, condition: Sql | None) -> _Sample:
        engine, table = self._engine, self._batch.table
        step = max(1, row_count // self._step // self._most_rows)
        wanted: TableName | Sql = table
        if step > 1 or condition is not None:
            wanted = engine.render(
                "sources/features/slices.sample", source=table, step=step, condition=condition
            )
        with engine.gathered(wanted, 4 * self._most_rows) as sample:
            return _read(engine, self._version, sample, None)


def impacts_between(version: Version, reference: Floats, now: Floats) -> dict[str, float]:
    """Each feature's impact, from unweighted samples of coded rows that have all the features."""
    if version.predictor is None or not (len(reference) and len(now)):
        return {}
    is_float32 = [each.is_float32 for each in version.features]
    old, new = (
        _Sample(np.where(is_float32, rows.astype(np.float32), rows), np.ones(len(rows)))
        for rows in (reference, now)
    )
    return _impacts(version, old, new, {each.name for each in version.features}, tuned=False)


def _impacts(
    version: Version, reference: _Sample, now: _Sample, wanted: set[str], *, tuned: bool
) -> dict[str, float]:
    order = _by_values(reference.rows)
    rows = reference.rows[order[_at_shares(reference.weights[order], _even_shares(0))]]
    model = load_model(version, tuned=tuned)
    before = np.sort(model.predict(rows), axis=0)
    spread, impacts = before.std(axis=0).max(), {}
    for at, feature in enumerate(version.features):
        if feature.name in wanted and spread > 0:
            columns = (_Sample(each.rows[:, at], each.weights) for each in (reference, now))
            moved = _moved(feature, rows[:, at], *columns)
            after = np.sort(model.replaced(rows, at, moved), axis=0)
            impacts[feature.name] = float(
                np.sqrt(((after - before) ** 2).mean(axis=0)).max() / spread
            )
    return {name: value for name, value in impacts.items() if np.isfinite(value)}


def _read(engine: Engine, version: Version, table: TableName, limit: int | None) -> _Sample:
    rows = Relation(table, engine.columns(table), "the rows")
    weight = bind_weight(rows, version.weight)
    coded = fetch_coded(
        engine, table, [*bind(version.features, rows, version), *filter(None, [weight])], limit
    )
    return _Sample(coded[:, :-1], coded[:, -1]) if weight else _Sample(coded, np.ones(len(coded)))


def _by_values(rows: Floats) -> Integers:
    """An order of the rows that does not depend on the order in which an engine gave them."""
    mix = np.random.default_rng(0).random(rows.shape[1])
    return np.argsort((np.nan_to_num(rows, nan=np.pi, posinf=0, neginf=0) * mix).sum(axis=1))


@cache
def _even_shares(seed: int) -> Floats:
    """Evenly spaced numbers from 0 to 1 in random order, which are less noisy than random ones."""
    return (np.random.default_rng(seed).permutation(_MOVED_ROWS) + 0.5) / _MOVED_ROWS


def _at_shares(weights: Floats, shares: Floats) -> Integers:
    """The positions at which the running weight reaches these shares of the whole."""
    running = np.cumsum(weights)
    positions: Integers = np.searchsorted(running, shares * running[-1])
    return positions.clip(max=len(weights) - 1)


def _moved(feature: Feature, values: Floats, reference: _Sample, now: _Sample) -> Floats:
    """Values from the reference's distribution, changed to follow the batch's."""
    if feature.kind == "category":
        return _moved_levels(values, reference, now, feature.input.missing_code + 1)
    old_gaps, new_gaps = (
        _Sample(np.isnan(each.rows) * 1.0, each.weights) for each in (reference, now)
    )
    is_missing = _moved_levels(np.isnan(values) * 1.0, old_gaps, new_gaps, 2) == 1
    (old, old_weights), (new, new_weights) = map(_present_in_order, (reference, now))
    if not len(new):
        return np.full(len(values), np.nan)
    # A value keeps its rank among those that are present. Ties are spread over their ranks.
    shares = _even_shares(3)
    if len(old):
        running = np.r_[0, np.cumsum(old_weights)] / old_weights.sum()
        low, high = (running[np.searchsorted(old, values, side)] for side in ("left", "right"))  # type: ignore[call-overload]
        shares = np.where(np.isnan(values), shares, low + shares * (high - low))
    return np.where(is_missing, np.nan, new[_at_shares(new_weights, shares)])


def _present_in_order(column: _Sample) -> _Sample:
    order = np.argsort(column.rows)
    order = order[~np.isnan(column.rows[order]) & (column.weights[order] > 0)]
    return _Sample(column.rows[order], column.weights[order])


def _moved_levels(values: Floats, reference: _Sample, now: _Sample, levels: int) -> Floats:
    """The levels that have lost rows give them up, at random, to those that have gained."""
    old, new = (
        np.bincount(each.rows.astype(np.intp), each.weights, levels) / each.weights.sum()
        for each in (reference, now)
    )
    codes = values.astype(np.intp)
    stays = _even_shares(1) * old[codes] <= new[codes]
    return np.where(stays, values, _at_shares(np.maximum(new - old, 0), _even_shares(2)))
