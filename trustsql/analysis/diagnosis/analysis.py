"""Runs each part of a diagnosis, and decides which cause accounts for the most."""

from dataclasses import dataclass, replace
from typing import Literal

from threadpoolctl import threadpool_limits

from trustsql.analysis.diagnosis.boosting import Booster
from trustsql.analysis.diagnosis.decomposition import Decomposition, decompose
from trustsql.analysis.diagnosis.level import Level, find_level
from trustsql.analysis.diagnosis.moves import Move, as_shift
from trustsql.analysis.diagnosis.remedies import Remedy, try_remedies
from trustsql.analysis.diagnosis.rows import Rows, Side
from trustsql.analysis.diagnosis.sample import Estimate, difference
from trustsql.analysis.diagnosis.segments import Segment, outside_of, weak_segments
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine

Cause = Literal["feed", "base rate", "segment", "mix", "relationship", "none", "unknown"]

_FITTED_ROWS = 20_000
_MATERIAL = 0.03  # of the baseline's loss


@dataclass(frozen=True)
class Analysis:
    """All that a run's outcomes show."""

    now: Side
    before: Side
    change: Estimate  # in the mean loss
    moves: list[Move]
    decomposition: Decomposition
    level: Level | None
    segments: list[Segment]
    remedies: list[Remedy]

    @property
    def is_worse(self) -> bool:
        return self.change.is_positive and self.change.value >= _MATERIAL * self.before.loss.mean

    @property
    def mix(self) -> float:
        """The mix's part of the change: all of it, if no rows are like the baseline's."""
        split = self.decomposition.split
        return split.mix.value if split else self.change.value

    @property
    def fault(self) -> Move | None:
        """The fault in a feed that accounts for much of the change, if one does."""
        if not self.is_worse:
            return None
        mends = [each for each in self.remedies if each.move]
        for mend in mends:
            if mend.helps and mend.gain.high >= self.change.value / 3:
                return mend.move
        # What cannot be tried is suspected if the change comes with the rows that it has altered.
        tried = {each.move.feature for each in mends if each.move}
        untried = (each for each in self.moves if each.is_fault and each.feature not in tried)
        is_suspect = self.mix >= self.change.value / 2
        return next((each for each in untried if each.is_material and is_suspect), None)

    @property
    def cause(self) -> Cause:
        split, whole = self.decomposition.split, self.change.value
        is_mix = self.is_worse and self.mix >= whole / 2 and (not split or split.mix.is_positive)
        if self.fault:
            return "feed"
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
            return "relationship"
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
    booster = Booster(rows.features, version.predictor is not None)
    samples = now.sample[:_FITTED_ROWS], before.sample[:_FITTED_ROWS]
    with threadpool_limits(1):  # the fits are too small to gain from threads
        segments = weak_segments(engine, version.target, rows)
        decomposition = decompose(booster, *samples, change)
        remedies = try_remedies(version, booster, *samples, moves)
        level = find_level(version.target, now.sample, before.sample)

    # A base rate has moved only if it has among like rows, and outside the weakest segment too.
    split = decomposition.split
    if level and not (split and level.holds_in(*split.shared)):
        level = None
    if level and not level.holds_in(
        *(outside_of(segments[:1], each.sample) for each in rows.sides)
    ):
        level = None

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
    return Analysis(now, before, change, moves, decomposition, level, segments, remedies)
