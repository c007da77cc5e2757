"""Pools a stream's recent periods until they are large enough to tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

from trustsql.catalog.verdicts import Evidence
from trustsql.errors import counted

ENOUGH_ROWS = 200  # from which a figure that is within its limit can be trusted
ENOUGH_EVENTS = 30
# An older period is not pooled with newer ones from which it differs at this level.
DIFFERS = 0.01
_LONGEST_WINDOW = timedelta(days=366)
_SIZES = (1, 2, 3, 4, 6, 8, 10, 14, 20, 28, 40)  # numbers of periods, before all that there are
# Two periods repeat each other if their sketches share this much. If new rows only reuse old keys,
# a tenth of them have the same bin of the score by chance.
_SHARED_CASES, _FEWEST_SHARED = 0.3, 5


@dataclass(frozen=True)
class Pool:
    """The latest periods of a stream. `added` is the part that the next smaller pool lacks."""

    evidence: Sequence[Evidence]
    added: Sequence[Evidence]
    periods: int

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
    pooled, added, periods = list[Evidence](), list[Evidence](), 0
    for last_at, period in groupby(evidence, lambda each: each.last_at):
        if evidence[0].last_at - last_at > _LONGEST_WINDOW:
            break
        new = [each for each in period if not any(_repeats(later, each) for later in pooled)]
        if not new:
            continue
        pooled, added, periods = pooled + new, added + new, periods + 1
        if periods in _SIZES:
            yield Pool(pooled, added, periods)
            added = []
    if added:
        yield Pool(pooled, added, periods)


def _repeats(later: Evidence, earlier: Evidence) -> bool:
    """A book that is scored every night is one sample. Pooled, its noise would look certain."""
    shared, size = later.sketch & earlier.sketch, max(len(later.sketch), len(earlier.sketch))
    return (
        len(shared) >= max(_SHARED_CASES * size, _FEWEST_SHARED)
        and later.first_at < earlier.repeats_until
    )


def under_one_threshold(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Decisions that were made under another threshold than the latest are not pooled with it."""
    return [each for each in evidence if each.threshold == evidence[0].threshold]
