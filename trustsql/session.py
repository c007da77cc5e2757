"""What every operation is given: where to work, for whom, and how to show progress."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from trustsql.engines.duckdb_engine import Engine

Advance = Callable[[int], None]
Progress = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def no_progress(label: str, total: int) -> Iterator[Advance]:
    yield lambda steps: None


@dataclass(frozen=True)
class Session:
    engine: Engine
    actor: str
    progress: Progress = no_progress
    is_one_shot: bool = False  # the process ends with this operation, so start-up time counts
