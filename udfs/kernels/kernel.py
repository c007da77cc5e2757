"""What every tuned kernel provides."""

from typing import Protocol

from trustsql.coded_rows import Floats


class Kernel(Protocol):
    """Computes some of a core's margins. Several kernels may add into the same one."""

    name: str

    def add(self, batch: Floats, margins: Floats, changes: Floats | None) -> None:
        """Add into `margins` [output, row] and, if given, `changes` [output, feature, row].

        `batch` is [feature, row]. A change is the margin with that feature at its typical value,
        minus the row's own margin.
        """
