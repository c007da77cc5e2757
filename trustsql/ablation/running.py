"""Runs evaluations, and saves each as it finishes. Only the calling thread uses the connection."""

import json
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from trustsql.ablation import workers
from trustsql.ablation.effects import Scores
from trustsql.ablation.evaluators import Evaluator
from trustsql.ablation.plan import Evaluation, Plan
from trustsql.catalog.audit import now
from trustsql.errors import TrustError
from trustsql.session import Session

_WORTH_PROCESSES = 3.0  # seconds of work left; a worker takes about two to import scikit-learn

Finished = tuple[Evaluation, Scores]


def saved_results(plan: Plan, metrics: Sequence[str]) -> dict[str, Scores]:
    found = plan.space.engine.rows("ablation/results.saved", keys=list(plan.evaluations))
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

    def finished(self, waiting: Sequence[Evaluation]) -> Any:
        if self._jobs == 1 or len(waiting) < 2:
            return ((each, self.evaluate(each)) for each in waiting)
        return self._in_parallel(deque(waiting))

    def _in_parallel(self, waiting: deque[Evaluation]) -> Iterator[Finished]:
        """The built-in evaluator starts on a thread here, and adds processes if they will pay."""
        evaluator, started, total = self._evaluator, time.perf_counter(), len(waiting)
        lanes: dict[Executor, int] = {}  # how many evaluations each runs at once
        running: dict[Future[Any], tuple[Executor, Evaluation | None]] = {}
        failures: list[TrustError] = []
        with ExitStack() as stack:
            here = ThreadPoolExecutor(1)
            stack.callback(here.shutdown, wait=False, cancel_futures=True)
            if not evaluator.is_own_code:
                lanes[here] = 1
            pool, width = None, min(self._jobs, total) - len(lanes)
            if self._plan.options.jobs:
                pool = stack.enter_context(workers.processes(evaluator.work, width))
                lanes[pool] = width
            while waiting or any(evaluation for _, evaluation in running.values()):
                busy = Counter(lane for lane, _ in running.values())
                for lane, room in lanes.items():
                    # One more waits its turn, so that no lane idles while a result is saved.
                    while waiting and busy[lane] < room + (len(waiting) > self._jobs):
                        evaluation = waiting.popleft()
                        with _naming(evaluation):
                            given = evaluator.prepare(self._plan, evaluation, travels=True)
                        work = evaluator.work if lane is here else workers.work
                        running[lane.submit(work, *given)] = lane, evaluation
                        busy[lane] += 1
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    lane, finished = running.pop(future)
                    if finished is None:  # a worker is ready, unless it could not start
                        lanes[lane] = 0 if future.exception() else width
                        continue
                    try:
                        with _naming(finished):
                            scores = evaluator.scores(future.result())
                    except TrustError as error:  # those under way still finish, and are kept
                        failures.append(error)
                        waiting.clear()
                    else:
                        yield finished, scores
                done = total - len(waiting) - len(running)
                left = (time.perf_counter() - started) / max(done, 1) * len(waiting)
                if pool is None and left > _WORTH_PROCESSES:
                    pool = stack.enter_context(workers.processes(evaluator.work, width))
                    running[pool.submit(workers.is_ready)] = pool, None
        if failures:
            raise failures[0]


@contextmanager
def _naming(evaluation: Evaluation) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, TrustError) else f"{type(error).__name__}: {error}"
        raise TrustError(
            f"The evaluation of {evaluation} failed. {cause.strip().rstrip('.')}."
        ) from error
