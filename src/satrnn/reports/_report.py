"""`report`: one HTML file that works offline."""

from __future__ import annotations

import base64
import dataclasses
import functools
import gzip
import json
import os
import threading
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np

from satrnn import analysis, boolean
from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.atomic import write_bytes
from satrnn._util.errors import InputError, PositionError, RangeError
from satrnn._util.progress import progress_bar
from satrnn._util.threads import for_each, quiet_blas
from satrnn.attribution.question import ask
from satrnn.core._model import Model, carrying
from satrnn.core.encoding import Data
from satrnn.core.positions import check_position, choose, need_predictions, within
from satrnn.core.result import Result
from satrnn.display import markup
from satrnn.display.view import NEGATIVE, POSITIVE, Paths, View, counted, each_glyph
from satrnn.machine._state_machine import state_machine
from satrnn.reports.browser import browser
from satrnn.reports.predictions import Predictions
from satrnn.reports.survey import survey

MAX_WINDOW = 16_384
MAX_DEPTH = 200
_SECTIONS: dict[str, Callable[..., Result]] = analysis.ANALYSES | {"margins": boolean.margins}
_DRAWN_STATES = 24
_MACHINE_EFFORT = 0.1  # up to two seconds


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """A page to explore in a browser. In a notebook it shows itself in a frame.

    Attributes
    ----------
    html : str
        The whole page.
    start, stop : int
        It shows the positions ``start`` to ``stop - 1``.
    """

    html: str
    start: int
    stop: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file.

        Parameters
        ----------
        path : str or path
            Usually ends in ``.html``.
        """
        write_bytes(path, self.html.encode())

    def to_dict(self) -> dict[str, Any]:
        """Give the fields by name.

        Returns
        -------
        dict
            With ``html``, ``start`` and ``stop``.
        """
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        return f"<satrnn report of positions {self.start}..{self.stop - 1}; save(path) writes it>"

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width:100%;height:800px;border:0"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'


def _analysis(name: str, model: Model, positions: range) -> View | str:
    """Or why there is none."""
    try:
        return _SECTIONS[name](model, positions=positions)._view()
    except (InputError, PositionError) as error:
        return str(error)


def _machine(model: Model, data: Data) -> View | None:
    try:
        found = state_machine(model, data, max_states=_DRAWN_STATES, effort=_MACHINE_EFFORT)
    except RangeError:
        return None
    return found._view() if len(found.transitions) > 1 else None


def report(
    model: Model,
    data: Data | None = None,
    *,
    start: int = 0,
    window: int = 1024,
    depth: int = 50,
    progress: bool | None = None,
) -> Report:
    """Make one offline page on which to explore the model's predictions and neurons.

    It has the `explain` of each prediction in a window of the data and of the hardest ones, with
    the circuit drawn over the text; a browser of the neurons, by importance; a classifier's
    sequences, mistakes first; its state machine, if a small one fits; and the analyses of the
    window. To be quick, its circuits are not polished and have no random control, so they may be
    larger than those of `explain`.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path. On sequences without
        labels, a classifier's own choice at the end of each is explained.
    start : int, default=0
        The first position of the window.
    window : int, default=1024
        How many symbols to show, up to 16,384.
    depth : int, default=50
        How many symbols back to look, up to 200.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Report
        The page. Its ``save(path)`` writes it.

    See Also
    --------
    explain : One prediction, with a polished circuit and its control.

    Examples
    --------
    >>> page = satrnn.report(satrnn.load(), start=80, window=30)
    >>> page.save("report.html")
    >>> page.start, page.stop
    (80, 110)
    """
    model = carrying(model, data)
    question = ask(model, None, checks.whole("depth", depth, 1, MAX_DEPTH))
    text, start = question.data, checks.whole("start", start)
    check_position(start, text, scored=text.is_text)
    stop = min(start + checks.whole("window", window, 2, MAX_WINDOW), len(text))
    if text.predicts_next:
        need_predictions(text)
    # A next symbol's prediction is shown on that symbol, and a label's on the one just read.
    shift = int(text.predicts_next and len(text.scored) > 0)
    explainable = choose(None, text, scored=False)
    shown = within(explainable, max(start - shift, 0), stop - shift)
    sections: dict[str, str] = {}
    unmeasured: dict[str, str] = {}
    lock = threading.Lock()

    def add(name: str, measure: Callable[[], View | str | None]) -> None:
        if isinstance(view := measure(), str):
            unmeasured[name] = view
        elif view:  # Matplotlib is for one thread at a time, too
            with lock:
                sections[name] = markup.section(view)

    analysed = range(start, stop - text.is_text)
    measures: dict[str, Callable[[], View | str | None]]
    measures = {"machine": functools.partial(_machine, model, text)}
    measures |= {name: functools.partial(_analysis, name, model, analysed) for name in _SECTIONS}

    with progress_bar("writing the report", None, progress), quiet_blas:
        overall = survey(model, question.path)
        positions = np.unique([*shown, *overall.hardest, *overall.mistakes] or explainable[:1])
        predictions = Predictions(question, positions, lock)
        # The analyses spend their time in kernels and the circuits in Python, so they overlap well.
        tasks: list[Callable[[], None]] = [functools.partial(add, *x) for x in measures.items()]
        for index, task in enumerate(predictions.tasks()):
            tasks.insert(2 * index + 1, task)
        with progress_bar("explaining", len(tasks), progress) as advance:

            def work(task: Callable[[], None]) -> None:
                task()
                advance()

            for_each(work, tasks, len(tasks))

        cells: dict[int, str] = {}
        spans = [
            (t + 1 - text.lags(t, depth), t + 1 + shift) for t in np.setdiff1d(positions, shown)
        ]
        for first, end in [*spans, (max(start - depth, 0), stop)]:
            cells.update(enumerate(each_glyph(text.context(end - 1, end - first)), int(first)))
        payload = {
            "shift": shift,
            "noun": text.noun,
            "breaks": within(text.starts, start + 1, stop).tolist(),
            "start": start,
            "stop": stop,
            "cells": cells,
            "entries": dict(sorted(predictions.entries.items())),
            "opening": predictions.opening(shown),
            "hardest": overall.hardest.tolist(),
            "sequences": [] if shift else predictions.by_sequence(),
            "colours": [POSITIVE, NEGATIVE],
            "key": Paths.KEY,
            **browser(question, start, stop, predictions.importance(shown)),
        }
        page = _template().render(
            counted=counted,
            model=model,
            start=start,
            stop=stop,
            data=text,
            length=len(text),
            overall=overall,
            lists_sequences=not shift,
            backend=BACKEND,
            chaotic=predictions.is_chaotic,
            machine=sections.get("machine"),
            sections=[(name, sections[name]) for name in _SECTIONS if name in sections],
            unmeasured=sorted(unmeasured.items()),
            payload=base64.b64encode(
                gzip.compress(json.dumps(payload).encode(), 2, mtime=0)
            ).decode(),
        )
    return Report(page, start, stop)


@functools.cache
def _template() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("satrnn.reports", "assets")
    return jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
