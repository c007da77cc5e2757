"""Makes sure that Ctrl-C stops the work, even where a library clears its KeyboardInterrupt."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import current_thread, main_thread

_arrived = 0


def _count_and_interrupt(*_: object) -> None:
    global _arrived
    _arrived += 1
    raise KeyboardInterrupt


def _swap_handler(old: object, new: "signal._HANDLER") -> bool:
    """A program that has a handler of its own, or ignores Ctrl-C, is left as it is."""
    if signal.getsignal(signal.SIGINT) is not old:
        return False
    with suppress(ValueError):  # only the main interpreter may set a handler
        signal.signal(signal.SIGINT, new)
    return True


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """NumPy, for one, may raise a TypeError in its place, which would pass for a failed step."""
    if current_thread() is not main_thread():
        yield
        return
    before = _arrived
    is_outermost = _swap_handler(signal.default_int_handler, _count_and_interrupt)
    try:
        yield
    except Exception:
        if _arrived == before:
            raise
    finally:
        if is_outermost:
            _swap_handler(_count_and_interrupt, signal.default_int_handler)
    if _arrived != before:
        raise KeyboardInterrupt
