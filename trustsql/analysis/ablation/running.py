"""Runs evaluations, and saves each as it finishes. Only the calling thread uses the connection."""

import json
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from trustsql.analysis.ablation import workers
from trustsql.analysis.ablation.effects import Scores
from trustsql.analysis.ablation.evaluators import Evaluator
from trustsql.analysis.ablation.plan import Evaluation, Plan
from trustsql.catalog.audit import now
from trustsql.errors import TrustError
from trustsql.session import Session

_WORTH_PROCESSES = 3.0  # seconds of work left; a worker takes about two to import scikit-learn
_LOOK_AGAIN = 0.1  # seconds

Finished = tuple[Evaluation, Scores]


def saved_results(plan: Plan, metrics: Sequence[str]) -> dict[str, Scores]:
    found = plan.space.engine.rows("analysis/ablation/results.saved", keys=list(plan.evaluations))
    saved = {row["evaluation_id"]: json.loads(row["scores"]) for row in found}
    return {key: scores for key, scores in saved.items() if scores.keys() >= set(metrics)}


def run(
    session: Session,
    model: str,
    plan: Plan,
    evaluator: Evaluator,
    results: dict[str, Scores],
    inspect: Callable[[Scores], object],
) -> None:
    """Add to `results` what they lack. `inspect` may refuse a result, once it is saved."""
    engine = session.engine
    waiting = [each for key, each in plan.evaluations.items() if key not in results]
    finishing = Runner(plan, evaluator).finished(waiting)
    try:
        with session.progress("Evaluating", len(waiting)) as advance, closing(finishing):
            for evaluation, scores in finishing:
                row = {"evaluation_id": evaluation.key, "model": model, "scores": scores}
                with engine.transaction():
                    engine.insert("_ablation_evaluations", [row | {"saved_at": now()}])
                results[evaluation.key] = scores
                inspect(scores)
                advance(1)
    except TrustError as error:
        raise TrustError(
            f"{error} {len(results):,} of {len(plan.evaluations):,} evaluations are saved, and the"
            " same call will resume from them."
        ) from (error.__cause__ or error)


class Runner:
    def __init__(self, plan: Plan, evaluator: Evaluator) -> None:
        self._plan, self._evaluator = plan, evaluator
        self._jobs = plan.options.jobs or (1 if evaluator.is_own_code else workers.cores())

    def evaluate(self, evaluation: Evaluation) -> Scores:
        evaluator = self._evaluator
        with _naming(evaluation):
            given = evaluator.prepare(self._plan, evaluation, travels=False)
            return evaluator.scores(evaluator.work(*given))

    def finished(self, waiting: Sequence[Evaluation]) -> Generator[Finished]:
        if self._jobs == 1 or len(waiting) < 2:
            yield from ((each, self.evaluate(each)) for each in waiting)
            return
        with ExitStack() as stack:
            jobs = min(self._jobs, len(waiting))
            yield from _Lanes(self._plan, self._evaluator, waiting, jobs, stack).finished()


class _Lanes:
    """The built-in evaluator starts on a thread here, and adds processes once they will pay."""

    def __init__(
        self,
        plan: Plan,
        evaluator: Evaluator,
        waiting: Sequence[Evaluation],
        jobs: int,
        stack: ExitStack,
    ) -> None:
        self._plan, self._evaluator, self._jobs, self._stack = plan, evaluator, jobs, stack
        self._waiting = deque(waiting)
        self._running: dict[Future[Any], tuple[Executor, Evaluation]] = {}
        self._here = ThreadPoolExecutor(1)
        stack.callback(self._here.shutdown, wait=False, cancel_futures=True)
        self._widths: dict[Executor, int] = {} if evaluator.is_own_code else {self._here: 1}
        self._pool: Executor | None = None
        self._ready: Future[bool] | None = None
        if plan.options.jobs:
            self._open(self._start_pool())

    def finished(self) -> Iterator[Finished]:
        started, done, failures = time.perf_counter(), 0, []
        while self._waiting or self._running:
            self._fill()
            for future in wait(self._running, _LOOK_AGAIN, FIRST_COMPLETED).done:
                _, evaluation = self._running.pop(future)
                try:
                    with _naming(evaluation):
                        scores = self._evaluator.scores(future.result())
                except TrustError as error:  # those under way still finish, and are kept
                    failures.append(error)
                    self._waiting.clear()
                else:
                    done += 1
                    yield evaluation, scores
            left = (time.perf_counter() - started) / max(done, 1) * len(self._waiting)
            if self._pool is None:
                if left > _WORTH_PROCESSES:
                    self._ready = self._start_pool().submit(workers.is_ready)
            elif self._ready and self._ready.done() and not self._ready.exception():
                self._open(self._pool)  # if a worker cannot start, the thread does it all
        if failures:
            raise failures[0]

    @property
    def _processes(self) -> int:
        return self._jobs - (self._here in self._widths)

    def _start_pool(self) -> Executor:
        pool = workers.processes(self._evaluator.work, self._processes)
        self._pool = self._stack.enter_context(pool)
        return self._pool

    def _open(self, pool: Executor) -> None:
        self._widths[pool] = self._processes

    def _fill(self) -> None:
        """One more waits in each lane, so that none idles while a result is saved."""
        busy, waiting = Counter(lane for lane, _ in self._running.values()), self._waiting
        for lane, width in self._widths.items():
            work = self._evaluator.work if lane is self._here else workers.work
            while waiting and busy[lane] < width + (len(waiting) > self._jobs):
                evaluation = waiting.popleft()
                with _naming(evaluation):
                    given = self._evaluator.prepare(self._plan, evaluation, travels=True)
                    self._running[lane.submit(work, *given)] = lane, evaluation
                busy[lane] += 1


@contextmanager
def _naming(evaluation: Evaluation) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, TrustError) else f"{type(error).__name__}: {error}"
        raise TrustError(
            f"The evaluation of {evaluation} failed. {cause.strip().rstrip('.')}."
        ) from error
