"""Names the rows that are unlike the baseline's, where the model does badly on them.

They cannot be weak segments, since the baseline has too few of them to say how they used to do. So
they are compared with the run's other rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trustsql.analysis.diagnosis.conditions import Condition, Grid, roundest, written
from trustsql.analysis.diagnosis.level import find_level
from trustsql.analysis.diagnosis.rows import DRAWS, Rows
from trustsql.analysis.diagnosis.sample import Estimate, Sample, effective_rows
from trustsql.analysis.diagnosis.segment_search import Conditions, selects
from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.coded_rows import Array, Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql

UNLIKE_ODDS = 30  # a row is unlike the baseline if its kind is this many times commoner now
_LEAST_EXPECTED = 8  # baseline rows of a kind, before it means something that there are none
_LEAST_ROWS = 30
_LEAST_OTHERS = 0.1  # of the run, to compare with
_LEAST_PART = 0.2  # of the rise in loss, or of the gap between outcomes and outputs
_MATERIAL = 0.03  # of the baseline's loss
_MOST_NAMED = 3


@dataclass(frozen=True)
class UnlikeSegment:
    """Its figures are of all its rows that have an outcome."""

    conditions: Conditions
    description: str
    sql: Sql
    quoted_rows: int | None  # the fewest rows that have a category which `sql` spells out
    row_count: int
    matched_rows: int
    loss: float
    other_loss: float  # of the run's other rows
    column: int  # the class that the next two are of; 0 for a regression
    expected: float  # the mean output
    observed: float  # the mean outcome


def is_beyond_chance(row_count: int, now_rows: int, baseline_rows: int) -> bool:
    """Whether so many rows of a kind are in the run, and none in the baseline, for a reason."""
    # If nothing had changed, this is about the log of the chance that all are in the run.
    return bool(row_count * np.log1p(baseline_rows / now_rows) >= _LEAST_EXPECTED)


def new_values(features: Sequence[Feature], now: Sample, before: Sample) -> Iterator[Conditions]:
    """Each category, gap or range that the run has, and the baseline all but lacks."""
    for at, feature in enumerate(features):
        values, known = now.features[:, at], before.features[:, at]
        for condition in _tried(at, feature, values, known):
            new, old = condition.holds_for(values), condition.holds_for(known)
            is_rare = new.mean() >= UNLIKE_ODDS * old.mean()
            if is_rare and is_beyond_chance(int(new.sum()), len(now), len(before)):
                yield (condition,)


def _tried(at: int, feature: Feature, values: Floats, known: Floats) -> Iterator[Condition]:
    if feature.kind == "category":
        codes, counts = np.unique(values, return_counts=True)
        yield from (Condition(at, "equals", code) for code in codes[counts >= _LEAST_ROWS].tolist())
        return
    yield Condition(at, "is_nan")
    values, known = values[np.isfinite(values)], known[np.isfinite(known)]
    if not len(known):
        return
    # A limit lies a little beyond the baseline's range, whose ends are somebody's own values.
    if len(above := values[values > known.max()]):
        near = np.nextafter(np.quantile(above, 0.05), -np.inf)
        yield Condition(at, "above", roundest(float(known.max()), float(near)))
    if len(below := values[values < known.min()]):
        end = np.nextafter(known.min(), -np.inf)
        yield Condition(at, "at_most", roundest(float(np.quantile(below, 0.95)), float(end)))


def describing(
    features: Sequence[Feature], now: Sample, before: Sample, is_wanted: Array
) -> Iterator[Conditions]:
    """One or two conditions that select much the same rows of the run, if there are such."""
    if is_wanted.sum() < _LEAST_ROWS:
        return
    grids = [Grid(at, each, now.features[:, at]) for at, each in enumerate(features)]
    # The baseline's rows count against a condition, as the run's familiar rows do.
    rows = np.vstack([now.features, before.features])
    counts = np.r_[np.ones(len(now)), np.full(len(before), len(now) / len(before))]
    is_wanted = np.r_[is_wanted, np.zeros(len(before), np.bool_)]
    chosen, is_in, overlap = list[Condition](), np.ones(len(rows), np.bool_), 0.0
    for _ in range(2):
        best, condition = overlap * 1.1, None  # a second condition must earn its place
        for grid in grids:
            bins = grid.bins(rows)
            inside, wanted = (
                grid.members @ np.bincount(bins[which], counts[which], grid.size)
                for which in (is_in, is_in & is_wanted)
            )
            overlaps = wanted / (inside + is_wanted.sum() - wanted)
            if overlaps.max() > best:
                best, condition = float(overlaps.max()), grid.conditions[overlaps.argmax()]
        if condition is None:
            break
        chosen, is_in, overlap = [*chosen, condition], is_in & condition.holds(rows), best
    new, old = (each.mean() for each in np.split(is_in, [len(now)]))
    if overlap >= 0.5 and new >= UNLIKE_ODDS / 3 * old:  # round limits take in a few familiar rows
        yield tuple(chosen)


def in_any(segments: Sequence[Conditions], sample: Sample) -> Array:
    is_in = np.zeros(len(sample), np.bool_)
    for conditions in segments:
        is_in |= selects(conditions, sample)
    return is_in


def added_loss(sample: Sample, is_in: Array) -> Estimate | None:
    """What some rows add to the mean loss. None if they, or the others, are too few to tell."""
    own, others = sample[is_in], sample[~is_in]
    share = own.weights.sum() / sample.weights.sum()
    fewest = min(effective_rows(each.weights) for each in (own, others))
    if fewest < _LEAST_ROWS or share > 1 - _LEAST_OTHERS:
        return None
    inside, outside = own.mean(own.losses), others.mean(others.losses)
    error = float(np.hypot(inside.error, outside.error))
    return Estimate(share * (inside.value - outside.value), share * error)


def at_fault(
    target: Target,
    now: Sample,
    before: Sample,
    candidates: Sequence[Conditions],
    named: Sequence[Conditions] = (),
) -> list[Conditions]:
    """`named`, and the candidates that account for much without the rows of those before them."""
    found = list(named)
    while len(found) < _MOST_NAMED:
        left = now[~in_any(found, now)]
        sizes = {
            each: _size(target, now, left, before, selects(each, left))
            for each in candidates
            if each not in found
        }
        if not any(sizes.values()):
            break
        found.append(max(sizes, key=lambda each: sizes[each]))
    return found


def _size(target: Target, now: Sample, left: Sample, before: Sample, is_in: Array) -> float:
    """How much some of the rows that are left change the run's loss; 0 if they are not at fault."""
    added = added_loss(left, is_in)
    if added is None:
        return 0.0
    own, others = left[is_in], left[~is_in]
    of_run = left.weights.sum() / now.weights.sum()
    baseline = before.mean(before.losses).value
    least = max(_LEAST_PART * (now.mean(now.losses).value - baseline), _MATERIAL * baseline)
    if added.is_positive and added.value * of_run >= least and own.mean(own.losses).low > baseline:
        return float(added.value * of_run)
    # Far fewer events than expected can lower the loss, and still upset the run's calibration.
    level = find_level(target, own, others)
    if level is None or find_level(target, own, before) is None:
        return 0.0
    gaps = [
        each.mean((each.truths - each.outputs)[:, level.column]).value
        for each in (own, others, now, before)
    ]
    share = own.weights.sum() / now.weights.sum()
    is_much = share * abs(gaps[0] - gaps[1]) >= _LEAST_PART * abs(gaps[2] - gaps[3])
    squared_gap = share * gaps[0] ** 2
    return float(squared_gap) if is_much and squared_gap >= _MATERIAL / 3 * baseline else 0.0


def measured(engine: Engine, target: Target, rows: Rows, conditions: Conditions) -> UnlikeSegment:
    assert rows.sides
    now = rows.sides[0]
    column = target.positive or 0
    if target.task == "multiclass":
        own = now.sample[selects(conditions, now.sample)]
        column = int(np.argmax(own.weights @ (own.truths - own.outputs)))
    sums = engine.row(
        "analysis/diagnosis/segments.outcomes",
        cases=now.cases,
        target=target,
        features=len(rows.features),
        draws=DRAWS,
        conditions=conditions,
        column=column,
    )
    sql, quoted_rows = written(engine, rows.scored, rows.bounds, conditions)
    return UnlikeSegment(
        conditions,
        " and ".join(each.in_words(rows.features[each.position]) for each in conditions),
        sql,
        quoted_rows,
        engine.value("metrics/observed.count_meeting", rows=rows.scored.table, condition=sql),
        sums["row_count"],
        sums["total"] / sums["weight"],
        (now.loss.total - sums["total"]) / (now.loss.weight - sums["weight"]),
        column,
        sums["expected"] / sums["weight"],
        sums["observed"] / sums["weight"],
    )
