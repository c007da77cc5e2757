"""Timing, and the lines of a report."""

import math
import statistics
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    rows: int
    peer_rows: int
    folder: Path


@dataclass(frozen=True)
class Line:
    """trustsql against a peer. The ratio is their time over ours or, `as_cost`, the reverse."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float
    floor: float
    as_cost: bool = False
    unit: str = "s"

    @property
    def ratio(self):
        return self.ours / self.theirs if self.as_cost else self.theirs / self.ours

    def reaches(self, level):
        return self.ratio <= level if self.as_cost else self.ratio >= level

    @property
    def is_met(self):
        return self.reaches(self.floor)

    def __str__(self):
        verdict = "target met" if self.reaches(self.target) else "met" if self.is_met else "NOT MET"
        ratio = f"{self.ratio:.2f}x its cost" if self.as_cost else f"{self.ratio:.1f}x faster"
        return (
            f"| {self.work} | {digits(self.ours)} {self.unit} | {self.peer} | {digits(self.theirs)}"
            f" {self.unit} | {ratio} | {self.target}x, {self.floor}x | {verdict} |"
        )


def digits(value):
    """Three significant digits or more, with trailing zeros and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def timed(work, repeats=1, before=lambda: None):
    """The median seconds that `work` takes, and what it last returned."""
    seconds = []
    for _ in range(repeats):
        before()
        started = time.perf_counter()
        returned = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), returned


def in_turns(works, rounds, before=lambda: None):
    """Each work's median seconds. They take turns, so that a slow spell slows them all."""
    seconds = [[timed(work, before=before)[0] for work in works] for _ in range(rounds)]
    return list(map(statistics.median, zip(*seconds, strict=True)))
