"""A run with edits, in flat memory."""

import numpy as np

from satrnn._util.arrays import F32, Indices, Mask
from satrnn.causal.edits import Plan, cells
from satrnn.core._model import Model
from satrnn.core._run import states_at
from satrnn.core.network import network
from satrnn.core.rerun import Holds, rerun
from satrnn.core.trajectory import Trajectory

_CELLS = 1 << 20  # states, or edited entries, in one rerun


class EditedRun:
    """The stretches firsts..stops-1 of `path`, run again by `model` with some edits."""

    def __init__(
        self, model: Model, path: Trajectory, firsts: Indices, stops: Indices, plans: list[Plan]
    ) -> None:
        self._model, self._path, self._plans = model, path, plans
        self._firsts, self._stops = firsts[firsts < stops], stops[firsts < stops]
        self._window = max(_CELLS // max(model.hidden, sum(len(p.neurons) for p in plans)), 64)
        self._is_uncut = network(model) is path.network
        self._done, self._carried = 0, np.zeros(model.hidden, np.float32)
        self._last_edit = max((int(each.times[-1]) for each in plans), default=-1)

    def states(self, t: Indices, original: F32) -> F32:
        """h at distinct, ascending positions, all after those of the last call.

        Where nothing has changed, it is the `original` array itself.
        """
        h, end = original, int(t[-1]) + 1
        while (at := self._stops.searchsorted(self._done, "right")) < len(self._stops):
            if (start := max(self._done, int(self._firsts[at]))) >= end:
                break
            h = original.copy() if h is original else h
            self._done = min(start + self._window, end)
            self._rerun(int(at), start, t, h)
        is_last = len(self._stops) and self._firsts[-1] < self._done == end > self._last_edit
        if is_last and self._is_uncut and np.array_equal(h[-1], original[-1]):
            self._stops = self._stops[:0]  # the same bits give the same run from here on
        return h

    def _rerun(self, at: int, start: int, t: Indices, h: F32) -> None:
        some = slice(at, self._firsts.searchsorted(self._done))
        firsts, stops = self._firsts[some].clip(start), self._stops[some].clip(max=self._done)
        # An entry is unused where a sequence begins.
        fresh = (firsts == self._firsts[some]) & (self._path.data.steps(firsts) > 0)
        starts = np.tile(self._carried, (len(firsts), 1))
        if fresh.any():
            starts[fresh] = states_at(self._path, firsts[fresh] - 1)[1]

        def locate(times: Indices) -> tuple[Indices, Indices, Mask]:
            stretch = firsts.searchsorted(times, "right") - 1
            return stretch, times - firsts[stretch], (stretch >= 0) & (times < stops[stretch])

        times, neurons, factors, values = cells([p.between(start, self._done) for p in self._plans])
        stretch, steps, kept = locate(times)
        holds = Holds(stretch[kept], steps[kept], neurons[kept], factors[kept], values[kept])
        lengths = stops - firsts
        with rerun(self._model, self._path.data, firsts, lengths, starts, holds=holds) as edited:
            states = edited.compute_states(0)[1]
        stretch, steps, inside = locate(t)
        h[inside] = states[(np.cumsum(lengths) - lengths)[stretch[inside]] + steps[inside]]
        self._carried = states[-1]
