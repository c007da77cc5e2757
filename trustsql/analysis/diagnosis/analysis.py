"""Runs each part of a diagnosis, and decides which cause accounts for the most."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from trustsql.analysis.diagnosis.boosting import Booster
from trustsql.analysis.diagnosis.decomposition import Decomposition, Overlap
from trustsql.analysis.diagnosis.level import Level, find_level
from trustsql.analysis.diagnosis.moves import Move, as_shift
from trustsql.analysis.diagnosis.remedies import Remedy, try_remedies
from trustsql.analysis.diagnosis.rows import Rows, Side
from trustsql.analysis.diagnosis.sample import Estimate, Sample, difference
from trustsql.analysis.diagnosis.segments import (
    Segment,
    beyond_base_rate,
    outside_of,
    weak_segments,
)
from trustsql.analysis.diagnosis.unlike import (
    UnlikeSegment,
    added_loss,
    at_fault,
    describing,
    in_any,
    measured,
    new_values,
)
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine

Cause = Literal[
    "feed", "unlike rows", "base rate", "segment", "mix", "relationship", "none", "unknown"
]

_FITTED_ROWS = 20_000
_MATERIAL = 0.03  # of the baseline's loss
_MUCH = 0.4  # of the rise, for unlike rows to be named first


@dataclass(frozen=True)
class Analysis:
    """All that a run's outcomes show."""

    now: Side
    before: Side
    change: Estimate  # in the mean loss
    moves: list[Move]
    decomposition: Decomposition
    unlike: list[UnlikeSegment]
    familiar: Sample  # of the run's rows outside `unlike`, which `level` and `segments` are of
    level: Level | None
    segments: list[Segment]
    remedies: list[Remedy]

    @property
    def is_worse(self) -> bool:
        return self.change.is_positive and self.change.value >= _MATERIAL * self.before.loss.mean

    @property
    def from_unlike(self) -> float:
        """What the named unlike rows add to the run's loss."""
        if not self.unlike:
            return 0.0
        samples = self.now.sample, self.familiar
        whole, others = (each.mean(each.losses).value for each in samples)
        return whole - others

    @property
    def mix(self) -> float:
        """The mix's part of the change: all that is left, if no rows are like the baseline's."""
        split = self.decomposition.split
        return split.mix.change.value if split else self.change.value - self.from_unlike

    @property
    def fault(self) -> Move | None:
        """The fault in a feed that accounts for much of the change, if one does."""
        if not self.is_worse:
            return None
        mends = [each for each in self.remedies if each.move]
        for mend in mends:
            if mend.helps and mend.gain.high >= self.change.value / 3:
                return mend.move
        tried = {each.move.feature for each in mends if each.move}
        untried = (each for each in self.moves if each.is_fault and each.feature not in tried)
        return next((each for each in untried if each.is_material and self._suspects(each)), None)

    def _suspects(self, move: Move) -> bool:
        """What cannot be tried is suspected if the rise comes with the rows that it altered."""
        sample, whole = self.now.sample, self.change.value
        if move.position >= sample.features.shape[1]:  # the baseline lacks the feature
            return self.mix >= whole / 2
        is_altered = move.alters(sample.features[:, move.position])
        added = added_loss(sample, is_altered)
        if added is None:
            return bool(is_altered.mean() > 0.5) and self.mix + self.from_unlike >= whole / 2
        if move.is_new_category:  # its rows are named as unlike, with their outcomes
            return False
        return added.is_positive and added.high >= whole / 3

    @property
    def cause(self) -> Cause:
        if self.fault:
            return "feed"
        if self.is_worse:
            unlike_leads = self.from_unlike >= _MUCH * self.change.value
        else:
            faults = [each for each in self.moves if each.is_fault and not each.is_new_category]
            unlike_leads = not (self.level or any(each.is_material for each in faults))
        if self.unlike and unlike_leads:
            return "unlike rows"
        split, whole = self.decomposition.split, self.change.value - self.from_unlike
        is_mix = (
            self.is_worse and self.mix >= whole / 2 and (not split or split.mix.change.is_positive)
        )
        if self.level and not self.is_worse:
            return "base rate"
        if self.level:
            explained = self.level.explained + 2 * self.change.error
            is_outweighed = is_mix and self.mix > 2 * abs(self.level.explained)
            if explained >= (whole - max(self.mix, 0)) / 2 and not is_outweighed:
                return "base rate"
        if is_mix:
            return "mix"
        in_segments = sum(each.explained for each in self.segments)
        if self.segments and (not self.is_worse or in_segments >= (whole - max(self.mix, 0)) / 2):
            return "segment"
        if self.is_worse:
            is_in_doubt = split and not split.relationship.change.is_positive
            return "unlike rows" if self.unlike and is_in_doubt else "relationship"
        return cause_without_loss(self.moves) or "none"


def cause_without_loss(moves: list[Move]) -> Cause | None:
    """What the features alone show."""
    material = [each for each in moves if each.is_material]
    if any(each.is_fault for each in material):
        return "feed"
    return "mix" if material else None


def analyse(engine: Engine, version: Version, rows: Rows, moves: list[Move]) -> Analysis | None:
    if rows.sides is None:
        return None
    import sklearn.ensemble  # noqa: F401  # loaded first, so that the limit reaches its threads

    now, before = rows.sides
    change = difference(now.loss, before.loss)
    target, features = version.target, rows.features
    samples = now.sample[:_FITTED_ROWS], before.sample[:_FITTED_ROWS]
    with threadpool_limits(1):  # the fits are too small to gain from threads
        new = list(new_values(features, now.sample, before.sample))
        named = at_fault(target, now.sample, before.sample, new)
        also = [each.position for conditions in named for each in conditions]
        booster = Booster(features, version.predictor is not None, also)
        overlap = Overlap(booster, *samples)
        # Rows can also be unlike the baseline's by a pair of values, each of which is familiar.
        others = describing(features, *samples, overlap.is_unlike & ~in_any(new, samples[0]))
        named = at_fault(target, now.sample, before.sample, list(others), named)
        unlike = [measured(engine, target, rows, conditions) for conditions in named]
        is_named = np.concatenate([in_any(named, each) for each in samples])
        decomposition = overlap.decompose(change, is_named)
        segments = weak_segments(engine, target, rows, unlike)
        remedies = try_remedies(version, booster, *samples, moves)
        familiar = now.sample[~in_any(named, now.sample)], before.sample
        level = find_level(target, *familiar)

    # A base rate has moved only if it has among like rows, and outside the weakest segment too.
    split = decomposition.split
    if level and not (split and level.holds_in(*split.shared)):
        level = None
    if level and not level.holds_in(*(outside_of(segments[:1], each) for each in familiar)):
        level = None
    if level and target.labels:
        segments = beyond_base_rate(target, segments, *familiar)

    real = [
        each.move
        for each in remedies
        if each.move and each.move.change == "changed units" and each.gain.high < 0
    ]
    moves = [as_shift(each) if each in real else each for each in moves]
    remedies = [each for each in remedies if each.move not in real]
    # Lost values can cost accuracy and still leave the output's distribution much as it was.
    costly = {each.move.feature for each in remedies if each.move and each.helps}
    moves = [replace(each, is_material=True) if each.feature in costly else each for each in moves]
    return Analysis(
        now, before, change, moves, decomposition, unlike, familiar[0], level, segments, remedies
    )
