"""A Python thread pool over chunks whose kernels release the GIL."""

import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any

from satrnn._util.cpus import thread_count


class _DismissedError(Exception):
    """Unwinds a pool thread whose caller has failed, or was interrupted."""


class _Help:
    """A call for a pool thread to make, unless its caller has finished the job first."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call: Callable[[], None] | None = call
        self._context = contextvars.copy_context()
        self._running = threading.Lock()
        self._error: BaseException | None = None
        self.is_abandoned = False

    def give(self) -> None:
        with self._running:
            try:
                if self._call is not None:
                    self._context.run(_HELPING.set, self)
                    self._context.run(self._call)
            except BaseException as error:
                self._error = error
            finally:
                self._context = contextvars.Context()  # it refers to this object

    def dismiss(self) -> None:
        with self._running:
            self._call = None
        if self._error is not None and not self.is_abandoned:
            raise self._error


_HELPING: contextvars.ContextVar[_Help | None] = contextvars.ContextVar("helping", default=None)


def give_up_if_dismissed() -> None:
    """Only the main thread hears Ctrl-C, so long work on the others has to ask."""
    if (helper := _HELPING.get()) is not None and helper.is_abandoned:
        raise _DismissedError


@functools.cache
def _pool(helpers: int) -> queue.SimpleQueue[_Help]:
    """Daemon threads: concurrent.futures refuses work from a thread that outlives the main one."""
    wanted: queue.SimpleQueue[_Help] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            wanted.get().give()

    for _ in range(helpers):
        threading.Thread(target=serve, name="satrnn", daemon=True).start()
    return wanted


_IS_IN_PARALLEL_LOOP = contextvars.ContextVar("is_in_parallel_loop", default=False)

# A forked child inherits the pool but none of its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def for_each[Task](work: Callable[[Task], object], chunks: Iterable[Task], most: int) -> None:
    """Call `work` on every chunk, on at most `most` threads, the caller's among them.

    Chunks are drawn in order and under a lock. A generator can therefore do the serial part of a
    job, such as the forward pass, while other threads work on what it has already yielded.
    """
    threads = thread_count() if most > 1 else 1
    if threads == 1:
        for chunk in chunks:
            work(chunk)
        return
    remaining = iter(chunks)
    lock = threading.Lock()
    finished = False

    def drain() -> None:
        nonlocal finished
        try:
            while not finished:
                with lock:
                    chunk = next(remaining, None)
                if chunk is None:
                    break
                work(chunk)
        finally:
            finished = True

    token = _IS_IN_PARALLEL_LOOP.set(True)  # the tasks copy this context
    helpers = [_Help(drain) for _ in range(min(threads, most) - 1)]
    try:
        for helper in helpers:
            _pool(threads - 1).put(helper)
        drain()
        for helper in helpers:
            helper.dismiss()
    except BaseException:
        finished = True
        for helper in helpers:
            helper.is_abandoned = True
        for helper in helpers:
            helper.dismiss()
        raise
    finally:
        _IS_IN_PARALLEL_LOOP.reset(token)


def has_idle_thread() -> bool:
    """Return whether the current call leaves a pool thread unused."""
    return not _IS_IN_PARALLEL_LOOP.get() and thread_count() > 1


def submit_background_task(call: Callable[[], None]) -> None:
    """Queue a call that nobody waits for."""
    _pool(thread_count() - 1).put(_Help(call))


class _QuietBlas:
    """Holds BLAS to one thread, from the first caller in to the last one out.

    Its other threads spin after each call, on the cores that our pool needs. Each entry limits
    the libraries that are loaded by then, so import SciPy's linear algebra before entering.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []  # a thread identifier for each active entry
        self._original_limits: dict[str, tuple[Any, int]] = {}  # by the library's path
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._reset_after_fork,
        )

    def __enter__(self) -> None:
        from threadpoolctl import ThreadpoolController

        # Not cached: SciPy loads its own OpenBLAS, possibly after the first entry.
        libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        with self._lock:
            self._holders.append(threading.get_ident())
            for library in libraries:
                if library.filepath not in self._original_limits:
                    self._original_limits[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)

    def __exit__(self, *raised: object) -> None:
        with self._lock:
            with contextlib.suppress(ValueError):  # it was entered before a fork
                self._holders.remove(threading.get_ident())
            if not self._holders:
                self._restore_limits()

    def _restore_limits(self) -> None:
        while self._original_limits:
            _, (library, thread_limit) = self._original_limits.popitem()
            library.set_num_threads(thread_limit)

    def _reset_after_fork(self) -> None:
        """The holders do not exist in the child, or may never exit there."""
        self._holders.clear()
        self._restore_limits()
        self._lock.release()


quiet_blas = _QuietBlas()
