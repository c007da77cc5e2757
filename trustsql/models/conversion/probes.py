"""Coded rows on which a converted model is most likely to differ from the original."""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.graph.columns import Column
from trustsql.udfs.graph.crossings import last_before_crossing
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.stages import split_stages
from trustsql.udfs.graph.trees import Trees

_MOST_PROBES = 40_000
_NEAREST, _FARTHEST = 1e-300, 1e30
_CLEARANCE = 1e-9


def probe_values(graph: bytes, inputs: Sequence[Input]) -> list[Floats]:
    """For each feature: both sides of its splits and a missing value, or every code."""
    found: list[list[Floats]] = [
        [np.array([np.nan])] if each.categories is None else [np.arange(each.missing_code + 1.0)]
        for each in inputs
    ]
    try:
        cores = split_stages(graph, inputs).cores
    except UnrecognisedError:
        cores = []
    most, random = _MOST_PROBES // len(inputs), np.random.default_rng(0)
    for core in cores:
        for position, column in enumerate(core.columns):
            if inputs[column.feature].categories is not None:
                continue
            if isinstance(core.body, Trees):
                thresholds = core.body.cuts(np.flatnonzero(core.body.column == position))
                found[column.feature].append(
                    _either_side(column, random.permutation(thresholds)[:most])
                )
            elif column.is_flat and column.breaks:  # bins, as in a scorecard
                found[column.feature].append(_either_side(column, np.empty(0)))
    return [np.concatenate(values) for values in found]


def probe_rows(sample: Floats, values: Sequence[Floats]) -> Floats:
    """The sample, followed by a copy of one of its rows for each value, set to that value."""
    random, most = np.random.default_rng(0), _MOST_PROBES // sample.shape[1]
    parts = [sample]
    for feature, own in enumerate(values):
        chosen = own if len(own) <= most else np.r_[own[0], own[-2:], random.choice(own, most)]
        rows = sample[random.integers(len(sample), size=len(chosen))]
        rows[:, feature] = chosen
        parts.append(rows)
    return np.concatenate(parts)


def _either_side(column: Column, thresholds: Floats) -> Floats:
    before = last_before_crossing(column, thresholds)
    before = before[np.abs(before) < _FARTHEST]
    if column.breaks:  # a model may take 0 as missing
        before = np.append(before, 0)
    if not column.is_exact:  # libraries differ in a logarithm's last digits, so stay clear of those
        clearance = _CLEARANCE * np.abs(before).clip(1)
        return np.concatenate([before - clearance, before + clearance])
    sides = np.concatenate([before, np.nextafter(before, np.inf)])
    # Any nearer to 0, and scaling would round it to 0.
    return np.asarray(np.sign(sides) * np.abs(sides).clip(_NEAREST))
