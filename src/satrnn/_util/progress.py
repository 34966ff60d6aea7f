"""Progress bars on standard error that cost a short job nothing.

The outermost bar decides whether anything is shown. Bars opened inside it, on any of the pool's
threads, appear as lines below it.
"""

import contextlib
import contextvars
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from satrnn._util.threads import give_up_if_dismissed

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 1.0
_FRAME_SECONDS = 0.15
_MOST_LINES = 3


def silently(amount: float = 1) -> None:
    """Stands in for a Bar where nobody is watching."""


class Bar:
    """Call it, from any thread, with the amount of work just done."""

    def __init__(self, screen: _Screen, title: str, total: float | None) -> None:
        self._screen, self.title, self.total, self.done, self.note = screen, title, total, 0.0, ""

    def __call__(self, amount: float = 1, note: str = "") -> None:
        give_up_if_dismissed()
        if self._screen.is_visible:
            self.done, self.note = self.done + amount, note
            self._screen.refresh()


class _Screen:
    def __init__(self, show: bool | None) -> None:
        self.is_visible = bool(show or (show is None and sys.stderr and sys.stderr.isatty()))
        self.bars: list[Bar] = []
        self._began = time.monotonic()
        self._due = self._began + (0 if show else _QUIET_SECONDS)
        self._shown: Live | None = None
        self._lock = threading.Lock()

    def refresh(self) -> None:
        if time.monotonic() < self._due:
            return
        with self._lock:
            if bars := self.bars[:_MOST_LINES]:
                self._due = time.monotonic() + _FRAME_SECONDS
                self._draw(bars)

    def _draw(self, bars: list[Bar]) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        seconds = time.monotonic() - self._began
        lines = Table.grid(padding=(0, 1))
        for bar in bars:
            share = f"{min(bar.done / bar.total, 1):4.0%}" if bar.total else ""
            drawn = ProgressBar(bar.total, bar.done, width=40)
            clock = f"{seconds:.1f} s" if bar is bars[0] else ""
            lines.add_row(Text(f"{bar.title} {bar.note}".strip()), drawn, share, clock)
        if self._shown is None:
            self._shown = Live(
                console=Console(stderr=True),
                auto_refresh=False,  # its thread would not survive a fork
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._shown.start()
        self._shown.update(lines, refresh=True)

    def close(self) -> None:
        with self._lock:
            if self._shown is not None:
                self._shown.stop()


class _Watcher:
    """Keeps the open screens moving while their jobs are busy in a library. Idle, it sleeps."""

    def __init__(self) -> None:
        self.screens: set[_Screen] = set()
        self._wanted = threading.Event()
        threading.Thread(target=self._watch, name="satrnn progress", daemon=True).start()

    def add(self, screen: _Screen) -> None:
        self.screens.add(screen)
        self._wanted.set()

    def _watch(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            time.sleep(_FRAME_SECONDS)
            for screen in self.screens.copy():
                self._wanted.set()
                screen.refresh()


_watcher = functools.cache(_Watcher)
os.register_at_fork(after_in_child=_watcher.cache_clear)
_SCREEN: contextvars.ContextVar[_Screen | None] = contextvars.ContextVar("screen", default=None)


@contextlib.contextmanager
def progress_bar(title: str, total: float | None, show: bool | None) -> Iterator[Bar]:
    """With `show` None, the bar appears after a second, and only on a terminal."""
    outer = _SCREEN.get()
    screen = outer if outer is not None and (outer.is_visible or not show) else _Screen(show)
    bar, token = Bar(screen, title, total), _SCREEN.set(screen)
    try:
        screen.bars.append(bar)
        if screen is not outer and screen.is_visible:
            _watcher().add(screen)
        yield bar
    finally:
        _SCREEN.reset(token)
        screen.bars.remove(bar)
        if screen is not outer and screen.is_visible:
            _watcher().screens.discard(screen)
            screen.close()


def while_busy(title: str, multiply_adds: int) -> contextlib.AbstractContextManager[object]:
    """A bar for a job so often tiny that even an unseen one would show in its time."""
    return progress_bar(title, None, None) if multiply_adds > 1 << 30 else contextlib.nullcontext()


def watched[**Arguments, Returned](
    title: str,
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Puts all the stages of a call under one bar, which obeys its `progress` if it has one."""

    def decorate(call: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        @functools.wraps(call)
        def with_a_bar(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
            show = options.get("progress")
            with progress_bar(title, None, None if show is None else bool(show)):
                return call(*arguments, **options)

        return with_a_bar

    return decorate
