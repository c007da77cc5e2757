"""Worker processes, each of which is sent its function once."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cloudpickle
import joblib
from joblib.externals.loky import ProcessPoolExecutor

from trustsql.analysis.ablation.code_digest import user_modules
from trustsql.errors import TrustError

_received: list[Callable[..., Any]] = []


def cores() -> int:
    return int(joblib.cpu_count())


@contextmanager
def processes(function: Callable[..., Any], count: int, *, by_value: bool) -> Iterator[Executor]:
    try:
        pickled = (by_value and _pickled_by_value(function)) or cloudpickle.dumps(function)
    except Exception as error:
        raise TrustError(
            f"The evaluator cannot be sent to another process ({error}). Pass jobs=1, or let it"
            " open what it needs by itself.",
            code="unsupported",
        ) from error
    pool = ProcessPoolExecutor(count, initializer=_receive, initargs=(pickled, os.getpid()))
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _pickled_by_value(function: Callable[..., Any]) -> bytes | None:
    """Send the user's code as it is in this process. None if something in it cannot be pickled.

    A worker that imported it would see edits to its files that this process has not reloaded.
    """
    already = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack, suppress(Exception):
        for module in user_modules():
            if module.__name__ not in already:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(function))
    return None


def _receive(pickled: bytes, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends its workers
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _received.append(cloudpickle.loads(pickled))


def _end_with(parent: int) -> None:
    """A killed run must leave no worker behind."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def is_ready() -> bool:
    return bool(_received)


def work(*arguments: Any) -> Any:
    return _received[0](*arguments)
