"""Pools a stream's recent periods until they are large enough to tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

from trustsql.catalog.verdicts import Evidence
from trustsql.errors import counted
from trustsql.metrics.noise import CHANCE

ENOUGH_ROWS = 200  # from which a figure that is within its limit needs no more periods
ENOUGH_EVENTS = 30
# An older period is not pooled with newer ones from which it differs at this level.
DIFFERS = 0.01
_LONGEST_WINDOW = timedelta(days=366)
_SIZES = (1, 2, 3, 4, 6, 8, 10, 14, 20, 28, 40)  # numbers of periods, before all that there are
_REPEATED_LOOKS = 4  # how much smaller a level keeps the chance of a false alert over those sizes


@dataclass(frozen=True)
class Pool:
    """The latest periods of a stream. `added` is the part that the next smaller pool lacks."""

    evidence: Sequence[Evidence]
    added: Sequence[Evidence]
    periods: int

    @property
    def level(self) -> float:
        """The level of a test on this pool."""
        return CHANCE if self.periods == 1 else CHANCE / _REPEATED_LOOKS

    @property
    def run_id(self) -> int:
        return self.evidence[0].run_id

    def __str__(self) -> str:
        runs = {each.run_id for each in self.evidence}
        where = (
            f"run {self.run_id}"
            if len(runs) == 1
            else f"{counted(len(runs), 'run')} up to run {self.run_id}"
        )
        first, last = min(each.first_at for each in self.evidence), self.evidence[0].last_at
        if first.date() == last.date():
            return f"{where} ({last:%Y-%m-%d})"
        return f"{where} ({first:%Y-%m-%d} to {last:%Y-%m-%d})"


def pools(evidence: Sequence[Evidence]) -> Iterator[Pool]:
    """Ever larger pools of evidence, which must have the latest period first."""
    periods = [
        list(own)
        for last_at, own in groupby(evidence, lambda each: each.last_at)
        if evidence[0].last_at - last_at <= _LONGEST_WINDOW
    ]
    done = 0
    for size in [*(size for size in _SIZES if size < len(periods)), len(periods)][: len(periods)]:
        pooled, added = (
            [each for own in periods[start:size] for each in own] for start in (0, done)
        )
        yield Pool(pooled, added, size)
        done = size


def under_one_threshold(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Decisions that were made under another threshold than the latest are not pooled with it."""
    return [each for each in evidence if each.threshold == evidence[0].threshold]
