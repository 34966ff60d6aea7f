"""Ctrl-C: keeping the work done, and never passing a part off as the whole."""

import contextlib
import contextvars
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_PARTIAL_RESULTS = contextvars.ContextVar("partial results", default=True)


def partial_results_wanted() -> bool:
    return _PARTIAL_RESULTS.get()


@contextlib.contextmanager
def whole_or_nothing() -> Iterator[None]:
    """Inside, a call that would answer Ctrl-C with its work so far raises instead."""
    token = _PARTIAL_RESULTS.set(False)
    try:
        yield
    finally:
        _PARTIAL_RESULTS.reset(token)


def _raise_then_ignore(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextlib.contextmanager
def interrupted_once() -> Iterator[None]:
    """Only the first Ctrl-C raises, so that a second cannot spoil the saving of the work."""
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _raise_then_ignore)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
