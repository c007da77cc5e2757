"""Runs evaluations, and saves each as it finishes. Only the calling thread uses the connection."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from trustsql.analysis.ablation import workers
from trustsql.analysis.ablation.evaluators import Evaluator
from trustsql.analysis.ablation.plan import Evaluation, Plan
from trustsql.catalog.ablations import Measurement, read_evaluations, save_evaluation
from trustsql.errors import TrustError
from trustsql.session import Session

_PROCESSES_FROM_SECONDS = 3.0  # of work left; a worker takes about two to start
_POLL_SECONDS = 0.1

Finished = tuple[Evaluation, Measurement]


def saved_results(plan: Plan, metrics: Sequence[str]) -> dict[str, Measurement]:
    saved = read_evaluations(plan.space.engine, plan.evaluations)
    return {key: each for key, each in saved.items() if each.scores.keys() >= set(metrics)}


def run(
    session: Session,
    model: str,
    plan: Plan,
    evaluator: Evaluator,
    results: dict[str, Measurement],
    validate: Callable[[Measurement], object],
) -> None:
    """Run the evaluations that `results` lacks. `validate` may refuse one, after it is saved."""
    engine = session.engine
    waiting = [each for key, each in plan.evaluations.items() if key not in results]
    if not waiting:
        return
    finishing = Runner(plan, evaluator).finished(waiting)
    try:
        with session.progress("Evaluating", len(waiting)) as advance, closing(finishing):
            for evaluation, measured in finishing:
                save_evaluation(engine, model, evaluation.key, measured)
                results[evaluation.key] = measured
                validate(measured)
                advance(1)
    except TrustError as error:
        raise TrustError(
            f"{error} {len(results):,} of {len(plan.evaluations):,} evaluations are saved, and the"
            " same call will resume from them.",
            code=error.code,
        ) from (error.__cause__ or error)


class Runner:
    def __init__(self, plan: Plan, evaluator: Evaluator) -> None:
        self._plan, self._evaluator, self._work = plan, evaluator, evaluator.work
        self._jobs = plan.options.jobs or (1 if evaluator.is_own_code else workers.cores())

    def evaluate(self, evaluation: Evaluation) -> Measurement:
        evaluator = self._evaluator
        with _errors_named_after(evaluation):
            given = evaluator.prepare(self._plan, evaluation, in_parallel=False)
            return evaluator.measurement(self._work(*given))

    def finished(self, waiting: Sequence[Evaluation]) -> Generator[Finished]:
        if self._jobs == 1 or len(waiting) < 2:
            yield from ((each, self.evaluate(each)) for each in waiting)
            return
        with ExitStack() as stack:
            jobs = min(self._jobs, len(waiting))
            yield from _Scheduler(self._plan, self._evaluator, waiting, jobs, stack).finished()


class _Scheduler:
    """Runs evaluations in parallel.

    The built-in evaluator starts on one thread, and worker processes are added if enough work is
    left to repay their start-up. The user's own function runs only in worker processes.
    """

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
        self._thread = ThreadPoolExecutor(1)
        stack.callback(self._thread.shutdown, wait=False, cancel_futures=True)
        self._capacity: dict[Executor, int] = {} if evaluator.is_own_code else {self._thread: 1}
        self._pool: Executor | None = None
        self._ready: Future[bool] | None = None
        if plan.options.jobs:
            self._use(self._start_pool())

    def finished(self) -> Iterator[Finished]:
        started, done, failures = time.perf_counter(), 0, []
        while self._waiting or self._running:
            self._submit()
            for future in wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).done:
                _, evaluation = self._running.pop(future)
                try:
                    with _errors_named_after(evaluation):
                        measured = self._evaluator.measurement(future.result())
                except TrustError as error:  # running evaluations still finish, and are saved
                    failures.append(error)
                    self._waiting.clear()
                else:
                    done += 1
                    yield evaluation, measured
            left = (time.perf_counter() - started) / max(done, 1) * len(self._waiting)
            if self._pool is None:
                if left > _PROCESSES_FROM_SECONDS:
                    self._ready = self._start_pool().submit(workers.is_ready)
            elif self._ready and self._ready.done() and not self._ready.exception():
                self._use(self._pool)  # if a worker cannot start, the thread does it all
        if failures:
            raise failures[0]

    @property
    def _processes(self) -> int:
        return self._jobs - (self._thread in self._capacity)

    def _start_pool(self) -> Executor:
        evaluator = self._evaluator
        pool = workers.processes(
            evaluator.work, self._processes, by_value=not evaluator.is_own_code
        )
        self._pool = self._stack.enter_context(pool)
        return self._pool

    def _use(self, pool: Executor) -> None:
        self._capacity[pool] = self._processes

    def _submit(self) -> None:
        """Give each executor one spare evaluation, so that none idles while a result is saved."""
        busy, waiting = Counter(executor for executor, _ in self._running.values()), self._waiting
        for executor, width in self._capacity.items():
            work = self._evaluator.work if executor is self._thread else workers.work
            while waiting and busy[executor] < width + (len(waiting) > self._jobs):
                evaluation = waiting.popleft()
                with _errors_named_after(evaluation):
                    given = self._evaluator.prepare(self._plan, evaluation, in_parallel=True)
                    self._running[executor.submit(work, *given)] = executor, evaluation
                busy[executor] += 1


@contextmanager
def _errors_named_after(evaluation: Evaluation) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, TrustError) else f"{type(error).__name__}: {error}"
        raise TrustError(
            f"The evaluation of {evaluation} failed. {cause.strip().rstrip('.')}.",
            code=error.code if isinstance(error, TrustError) else "user_code_failed",
        ) from error
