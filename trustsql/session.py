"""What every operation is given: where to work, for whom, and how to show progress."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from trustsql.engines.engine import Engine
from trustsql.results import Table

Advance = Callable[[int], None]
Progress = Callable[[str, int], AbstractContextManager[Advance]]


Confirm = Callable[[Sequence[str | Table]], bool]


def never_ask(preview: Sequence[str | Table]) -> bool:
    return True


@contextmanager
def no_progress(label: str, total: int) -> Iterator[Advance]:
    yield lambda steps: None


@dataclass(frozen=True)
class Session:
    engine: Engine
    actor: str
    progress: Progress = no_progress
    confirm: Confirm = never_ask
    is_one_shot: bool = False  # the process ends with this operation, so start-up time counts
