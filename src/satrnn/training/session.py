"""The weights and buffers of one training run, a step at a time."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from satrnn._kernels.bptt import BpttWorkspace
from satrnn._kernels.optimizer import OptimizerKernel
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Indices, Mask
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn._util.threads import for_each
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded, tally
from satrnn.core.network import head, is_sigmoid, network_with
from satrnn.training.memory import validate_memory
from satrnn.training.reading import STRETCHES_PER_GROUP, Minibatches, Stretches

_NOISE_CHUNKS = 8  # a chunk's noise is a random slice of so many chunks' worth
_MOST_NOISE_STARTS = 8192


def output_counts(data: Encoded) -> Indices:
    """How often each output occurs. Where outputs are the symbols, reading one counts too."""
    if data.is_text and data.outputs is data.vocabulary:
        return data.counts
    return tally(data.targets, len(data.outputs))


class Session:
    """Truncated BPTT from the weights of `start`.

    Symbols that the data lacks get no gradient in Wx, and are left out. If the rows of Wy and by of
    the outputs that it lacks start out equal they also stay equal, so they are trained as one
    output that counts several times. For a text of 50 distinct bytes that removes three quarters of
    the readout's work.
    """

    def __init__(
        self,
        start: Model,
        data: Encoded,
        *,
        window: int,
        streams: int,
        adam: bool,
        clip: float,
        mask: Mapping[str, Mask] | None = None,
        seed: int = 0,
        untrained: bool = False,
    ) -> None:
        validate_memory(data, start.hidden, window, streams, has_start=not untrained)
        self._start = start
        self._reading = reading = (
            Stretches(start, data, window, streams, untrained)
            if len(data.starts) == 1
            else Minibatches(start, data, window, streams, seed)
        )
        self.steps_per_epoch, self.streams = reading.steps, reading.streams

        self._read = np.flatnonzero(data.counts)
        absent = (output_counts(data) == 0) & (not is_sigmoid(start))
        tied = absent & (absent.any() and _equal_outputs(start, mask, absent))
        self._kept = np.concatenate([np.flatnonzero(~tied), np.flatnonzero(tied)[:1]])
        self._slot = np.where(tied, len(self._kept) - 1, np.cumsum(~tied) - 1).astype(np.int32)
        self._copies = max(int(tied.sum()), 1)
        Wy, by = (array[self._kept] for array in head(start))
        by[-1] += math.log(self._copies)
        self._network = network_with(start, start.Wx[:, self._read], Wy, by)

        inputs = np.cumsum(data.counts > 0, dtype=np.int32) - 1
        self._groups = [
            BpttWorkspace(self._network, data.tape, inputs, self._slot, size, size * reading.window)
            for size in reading.group_sizes
        ]
        self._optimizer = OptimizerKernel(self._network, self._groups, adam, clip, self._copies)
        self._random = np.random.default_rng(seed)
        self._noise_starts = 0
        if mask is not None:
            self.keep_only(mask)

    def keep_only(self, mask: Mapping[str, Mask]) -> None:
        """From now on, hold at zero the entries of Wx, Wh and Wy where `mask` is false."""
        reach = {name: np.where(keep, np.float32(np.inf), 0) for name, keep in mask.items()}
        reach["bh"] = np.full(self._start.hidden, np.inf, np.float32)
        self._optimizer.set_bounds(-self._stacked(reach), self._stacked(reach), False)

    def confine(self, lower: Mapping[str, F32], upper: Mapping[str, F32]) -> None:
        """From now on, keep Wx, Wh and Wy within bounds, and the biases as they began."""
        low, high = (self._stacked({**bound, "bh": self._start.bh}) for bound in (lower, upper))
        self._optimizer.set_bounds(low, high, True)

    def _stacked(self, arrays: Mapping[str, F32]) -> F32:
        """The layout of the kernel's weights."""
        Wy = np.pad(arrays["Wy"], ((is_sigmoid(self._start), 0), (0, 0)))[self._kept]
        parts = arrays["Wx"].T[self._read], arrays["Wh"], arrays["bh"], Wy
        return np.vstack(parts, dtype=np.float32)

    def _unstacked(self, stacked: F32, unread: F32) -> dict[str, F32]:
        """`unread` is like Wx, and supplies the columns of the symbols that were left out."""
        read, Wh, bh, Wy = np.split(stacked, np.cumsum([len(self._read), self._start.hidden, 1]))
        Wx = unread.copy()
        Wx[:, self._read] = read.T
        return {"Wx": Wx, "Wh": Wh, "bh": bh[0], "Wy": Wy[self._slot[-len(self._start.by) :]]}

    def squared_gradients(self) -> dict[str, F32]:
        """Adam's running means, which estimate how sharply the loss depends on each weight."""
        return self._unstacked(self._optimizer.second_moments, np.zeros_like(self._start.Wx))

    def add_noise(self, deviation: float) -> None:
        """From now on, shake the pre-activations, so that the solution found is a stable one."""
        self._shake(lambda shape: self._random.normal(0, deviation, shape))

    def _shake(self, draw: Callable[[tuple[int, int]], F64]) -> None:
        chunk = max(*self._reading.group_sizes, STRETCHES_PER_GROUP) * self._reading.window
        noise = draw((min(_NOISE_CHUNKS * chunk, chunk + _MOST_NOISE_STARTS), self._start.hidden))
        self._noise_starts = len(noise) - chunk
        for group in self._groups:
            group.set_noise(noise.astype(np.float32))

    def harden(self, hardness: float, doubt: float, penalty: float, grid: float) -> None:
        """From now on, train signs: see `Streams.harden`, and `Optimizer.grid`."""
        if hardness and not self._noise_starts:
            self._shake(lambda shape: self._random.logistic(0, 0.5, shape))
        for group in self._groups:
            group.set_binarization(hardness, doubt, penalty)
        self._optimizer.grid = grid

    def penalise_weights(self, l1: float) -> None:
        """From now on, add l1 times the sum of |weight| to the mean loss of a prediction."""
        # A step's gradient is the sum over a stream's targets.
        self._optimizer.l1 = l1 * self._reading.scored / (self.steps_per_epoch * self.streams)

    def step(self, rate: float) -> float:
        """Learn from the next chunk. Returns its part of the epoch's running loss in bpc."""
        offset, window = self._reading.next(self._groups), self._reading.window
        noise = int(self._random.integers(self._noise_starts)) if self._noise_starts else 0
        if len(self._groups) == 1:
            nats = self._groups[0].backpropagate(offset, window, noise)
        else:
            losses: list[float] = []
            for_each(
                lambda group: losses.append(group.backpropagate(offset, window, noise)),
                self._groups,
                len(self._groups),
            )
            nats = math.fsum(losses)
        if nats:  # a chunk without a target must not move the weights by Adam's momentum
            self._optimizer.step(rate, 1 / self.streams)
        return nats / (self._reading.scored * math.log(2))

    def model(self) -> Model:
        """The weights as they stand."""
        if not np.abs(self._network.stacked).max() <= checks.MAX_WEIGHT:
            raise InputError(
                t"training diverged: the weights are out of range; lower {Parameter('rate')}"
            )
        weights = self._unstacked(self._network.stacked, self._start.Wx)
        by = self._network.output_bias.copy()
        if self._copies > 1:
            by[-1] -= math.log(self._copies)
        return self._start.replace(**weights, by=by[self._slot[-len(self._start.by) :]])


def _equal_outputs(model: Model, mask: Mapping[str, Mask] | None, outputs: Mask) -> bool:
    arrays = [model.Wy, model.by] + ([] if mask is None else [mask["Wy"]])
    return all((array[outputs] == array[outputs][:1]).all() for array in arrays)
