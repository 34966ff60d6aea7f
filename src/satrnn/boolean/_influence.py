"""`influence` and `sensitivity`: what one bit or one symbol changes in a step."""

from __future__ import annotations

import dataclasses
import math
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util.arrays import F64, Codes
from satrnn._util.progress import progress_bar, watched
from satrnn._util.threads import for_each
from satrnn.boolean.dynamics import (
    PIECE,
    Signs,
    advance,
    automaton,
    endless,
    signs_of,
    transitions,
    visited,
)
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoding import Data
from satrnn.core.positions import Positions
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, sampled, usual_size
from satrnn.core.trajectory import trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View

TOGETHER = 240


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Influence(Result):
    """Which bits of the Boolean automaton change which.

    Attributes
    ----------
    graph : ndarray of shape (H, H)
        As ``[to, from]``: the share of steps in which negating bit `from` changes bit `to` of the
        next state.
    """

    graph: F64

    _derived = ("bits_per_flip",)

    @property
    def bits_per_flip(self) -> float:
        """The mean number of next bits that negating one changes.

        Above 1, a disturbance spreads; below 1, it dies out.
        """
        return float(self.graph.sum(0).mean())

    def _view(self) -> View:
        from satrnn.display.views.boolean import influence_view

        return influence_view(self)


def influence_graph(model: Model, steps: Iterable[tuple[Signs, Codes]], count: int) -> F64:
    """Over `count` steps, given in batches of (states, the symbols that they read)."""
    kernel, lock = automaton(model), threading.Lock()
    totals = np.zeros((model.hidden, model.hidden))

    def work(batch: tuple[Signs, Codes]) -> None:
        counts = kernel.count_influence(np.ascontiguousarray(batch[0]), batch[1])
        with lock:
            np.add(totals, counts, out=totals)

    for_each(work, steps, math.ceil(count / TOGETHER))
    return totals.T / count


def influence(
    model: Model,
    data: Data | None = None,
    *,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> Influence:
    """Measure how often negating each bit changes each bit of the next state.

    One step of the Boolean automaton is taken from the tanh run's signs at each position.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    positions : list of int, mask, range or slice, optional
        The positions whose states to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Influence
        The ``graph[to, from]``.

    See Also
    --------
    sensitivity : The totals, on the automaton's own trajectory.

    Examples
    --------
    >>> found = satrnn.boolean.influence(satrnn.load())
    >>> np.flatnonzero(found.graph[:, 8] > 0.2).tolist()  # the bits that neuron 8 sways
    [8, 19]
    >>> round(found.bits_per_flip, 2)
    1.16
    """
    path = trajectory(model, data)
    chosen = transitions(positions, path.data)
    with progress_bar("flipping bits", len(chosen), progress) as advanced:

        def steps() -> Iterable[tuple[Signs, Codes]]:
            for chunk in path.chunks(chosen, TOGETHER):
                yield signs_of(chunk.h), path.data.inputs[chunk.positions + 1]
                advanced(len(chunk.positions))

        return Influence(influence_graph(model, steps(), len(chosen)))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Result):
    """How many bits of the Boolean automaton's next state one bit, or one symbol, changes.

    Attributes
    ----------
    bit : float
        The mean number that negating one bit changes.
    byte : float
        The mean number that replacing the input symbol changes, over the whole vocabulary.
    sample : Sample or None
        How many of the positions were used, if not all.
    """

    bit: float
    byte: float
    sample: Sample | None

    def _view(self) -> View:
        from satrnn.display.views.boolean import sensitivity_view

        return sensitivity_view(self)


@watched("trying bits and symbols")
def sensitivity(
    model: Model,
    data: Data | None = None,
    *,
    start: ArrayLike | None = None,
    positions: Positions | None = None,
    max_positions: int | None = None,
    progress: bool | None = None,
) -> Sensitivity:
    """Count the bits of the next state that one bit, or another symbol, changes.

    Every bit and every symbol is tried, along the Boolean automaton's own trajectory.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    start : {-1, 0, 1} or array_like of shape (H,), optional
        The automaton's state before each sequence: one such value for all neurons, or one for
        each. By default the signs of h0.
    positions : list of int, mask, range or slice, optional
        The positions whose states to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768, or fewer for a wide model or a large vocabulary.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Sensitivity
        The two means.

    See Also
    --------
    influence : Which bits change which.

    Examples
    --------
    >>> found = satrnn.boolean.sensitivity(satrnn.load(), positions=range(200))
    >>> round(found.bit, 1), round(found.byte, 1)
    (1.1, 8.0)
    """
    data = encoded_for(model, data)
    usual = usual_size(max(model.hidden, len(model.vocab)))  # every symbol is tried at each
    chosen, sample = sampled(transitions(positions, data), max_positions, usual)
    t, states = visited(model, data, chosen, start)
    rows = [slice(first, first + TOGETHER) for first in range(0, len(t), TOGETHER)]
    graph = influence_graph(
        model, ((states[some], data.inputs[t[some] + 1]) for some in rows), len(t)
    )
    vocab, changed = endless(model, np.arange(len(model.vocab), dtype=np.int32)), 0
    together = max(2 * PIECE // len(vocab), 1)
    for first in range(0, len(t), together):
        some, inputs = (
            states[first : first + together],
            data.inputs[t[first : first + together] + 1],
        )
        every = np.tile(np.arange(len(vocab)), len(some))
        after = advance(model, some.repeat(len(vocab), 0), vocab, every, 1)
        after = after.reshape(len(some), len(vocab), -1)
        changed += int(np.count_nonzero(after != after[np.arange(len(some)), inputs, None]))
    return Sensitivity(Influence(graph).bits_per_flip, changed / (len(t) * len(vocab)), sample)
