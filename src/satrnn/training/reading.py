"""The order in which training reads its data: what each group of streams gets at each step.

The groups' sizes depend on the request alone, so that sums do not depend on the threads.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from satrnn._kernels.bptt import BpttWorkspace
from satrnn._util.arrays import F32
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.network import start_state
from satrnn.core.trajectory import trajectory

STRETCHES_PER_GROUP = 12
SEQUENCES_PER_GROUP = 36  # more, since the shorter ones soon drop out and leave the tile


class Stretches:
    """One long sequence, cut into equal stretches that are read side by side.

    A stretch starts from the state that the model has there, and in later epochs from where the
    one before it ended. An `untrained` model has no state worth a pass over the data.
    """

    def __init__(
        self, start: Model, data: Encoded, window: int, streams: int, untrained: bool
    ) -> None:
        span = int(data.scored[-1]) + 1
        self.streams = min(streams, span)
        length = math.ceil(span / self.streams)
        self.window, self.steps = min(window, length), math.ceil(length / window)
        self.scored = length * self.streams * len(data.scored) / span
        firsts = np.linspace(0, span - length, self.streams).astype(np.int64)
        self._firsts = np.array_split(firsts, math.ceil(self.streams / STRETCHES_PER_GROUP))
        self._length, self._h0, self._step = length, start_state(start), 0
        self.group_sizes = [len(group) for group in self._firsts]
        self._states: F32 | None = np.tile(self._h0, (self.streams, 1))
        if not untrained:
            path = trajectory(start, data)
            self._states = np.array([path.state_before(t) for t in firsts.tolist()])

    def next(self, groups: Sequence[BpttWorkspace]) -> int:
        """Make the groups ready, and return the offset from which they read."""
        offset, self._step = self._step * self.window, (self._step + 1) % self.steps
        if offset == 0:
            states = self._states
            if states is None:
                states = np.vstack([self._h0, *(group.states for group in groups)])
            self._states, done = None, 0
            for group, firsts in zip(groups, self._firsts, strict=True):
                group.assign_streams(firsts, np.full(len(firsts), self._length))
                group.states[:] = states[done : done + len(firsts)]
                done += len(firsts)
        return offset


class Minibatches:
    """Many sequences, dealt into batches once. Each epoch takes the batches in another order.

    Windows are counted back from a sequence's end, so that a label there has a whole one.
    """

    def __init__(self, start: Model, data: Encoded, window: int, streams: int, seed: int) -> None:
        stops = data.starts.copy()  # nothing after a sequence's last target needs to be read
        stops[data.sequences_of(np.asarray(data.scored))] = np.asarray(data.scored) + 1
        self._random = np.random.default_rng(seed)
        dealt = self._random.permutation(np.flatnonzero(stops > data.starts))
        batches = math.ceil(len(dealt) / streams)
        self._bounds = np.arange(batches + 1) * len(dealt) // batches
        self.streams = int(np.diff(self._bounds).max())
        lengths = (stops - data.starts)[dealt]
        order = np.lexsort((-lengths, np.arange(batches).repeat(np.diff(self._bounds))))
        self._firsts, self._lengths = data.starts[dealt[order]], lengths[order]
        self.window, self.scored = min(window, int(lengths.max())), float(len(data.scored))
        self._windows = -(-self._lengths[self._bounds[:-1]] // window)
        self.steps = int(self._windows.sum())
        groups = math.ceil(self.streams / SEQUENCES_PER_GROUP)
        self.group_sizes = [math.ceil(self.streams / groups)] * groups
        self._h0 = start_state(start)
        self._openings = (self._lengths - 1) % window + 1
        self._waiting: list[int] = []
        self._offsets: Iterator[int] = iter(())

    def next(self, groups: Sequence[BpttWorkspace]) -> int:
        while (offset := next(self._offsets, None)) is None:
            self._waiting = self._waiting or self._random.permutation(len(self._windows)).tolist()
            self._offsets = self._read(self._waiting.pop(), groups)
        return offset

    def _read(self, batch: int, groups: Sequence[BpttWorkspace]) -> Iterator[int]:
        shares = []
        for index, group in enumerate(groups):  # dealt in turn, so that each has as much to do
            mine = slice(self._bounds[batch] + index, self._bounds[batch + 1], len(groups))
            order = (-self._openings[mine]).argsort(kind="stable")
            group.assign_streams(self._firsts[mine][order], self._openings[mine][order])
            group.states[:] = self._h0
            shares.append((group, mine, order))
        yield 0
        if self._windows[batch] > 1:
            for group, mine, order in shares:
                done = self._openings[mine]
                group.assign_streams(self._firsts[mine] + done, self._lengths[mine] - done)
                group.states[order] = group.states[: len(order)].copy()
            yield from range(0, (self._windows[batch] - 1) * self.window, self.window)
