"""A census, cut into shards that can be tallied anywhere and merged in a fixed order."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util.arrays import F32, F64, Indices
from satrnn._util.errors import InputError
from satrnn._util.threads import for_each
from satrnn.analysis.histogram import Histograms
from satrnn.attribution._sweep import chunk_size
from satrnn.attribution.gradient import fill_gradients
from satrnn.attribution.question import Question
from satrnn.core._bpc import costliest
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.positions import Chosen, as_indices
from satrnn.core.readout import chunk_bits
from satrnn.core.trajectory import Chunk, Trajectory

HARDEST = 20
_MAX_SPAN = 1 << 18  # positions in one shard's part of the data
_SHARD_WORK = 280_000  # depth x neurons, over which a shard of 384 positions is worth sending


@dataclasses.dataclass(frozen=True)
class Totals:
    """Sums over some positions."""

    bits: F64
    having: Indices  # [lag]: the positions that have this lag
    alpha: F64  # [lag]: |alpha|
    masses: F64  # [|gradient| or |per-neuron alpha|, lag, neuron]
    gates: F64
    flips: Indices
    steps: Indices  # the positions that have an earlier one to flip from
    histograms: Histograms
    hardest: Indices
    hardest_bits: F64

    def __add__(self, other: Totals) -> Totals:
        positions = np.append(self.hardest, other.hardest)
        bits = np.append(self.hardest_bits, other.hardest_bits)
        return Totals(
            self.bits + other.bits,
            self.having + other.having,
            self.alpha + other.alpha,
            self.masses + other.masses,
            self.gates + other.gates,
            self.flips + other.flips,
            self.steps + other.steps,
            self.histograms + other.histograms,
            *costliest(positions, bits, HARDEST),
        )


class Shard(NamedTuple):
    """All that a worker needs: a part of the data, and the exact state before it."""

    model: Model
    data: Encoded
    start: F32
    positions: Chosen
    depth: int
    backend: str


def shards(question: Question, chosen: Chosen, first: int) -> Iterator[Shard]:
    """From chosen[first] on. Their edges depend on the request alone."""
    model = question.model.replace(data=None, names=None)
    size = 384 * min(max(_SHARD_WORK // (question.depth * model.hidden), 1), 64)
    while first < len(chosen):
        stop = min(first + size, len(chosen))
        stop = bisect.bisect_left(chosen, chosen[first] + _MAX_SPAN, first, stop)
        positions = chosen[first:stop]
        origin = int(positions[0]) + 1 - question.data.lags(int(positions[0]), question.depth)
        start = question.path.state_before(origin)
        part = question.data.part(origin, int(positions[-1]) + 1)
        yield Shard(model, part, start, positions, question.depth, BACKEND)
        first = stop


def tally(shard: Shard, like: Model | None = None) -> Totals:
    """`like` is the same model, if the caller has one with its kernels' tables ready."""
    if shard.backend != BACKEND:
        raise InputError(
            f"a worker runs the {BACKEND} back end and the caller {shard.backend}, which round "
            "differently; set SATRNN_BACKEND to the same on all machines"
        )
    model, depth = like or shard.model, shard.depth
    path = Trajectory(model, shard.data, start=shard.start)
    question, absolute = Question(model, path, depth), as_indices(shard.positions)
    positions = absolute - shard.data.origin
    alpha, bits = np.zeros((len(absolute), depth)), np.empty(len(absolute))
    parts: dict[int, tuple[F64, F64, Indices]] = {}

    def work(chunk: Chunk) -> None:
        masses = np.zeros((2, depth, model.hidden))
        fill_gradients(question, chunk.states, chunk.positions, alpha[chunk.rows], masses=masses)
        bits[chunk.rows] = chunk_bits(path, chunk)
        flips = np.count_nonzero(chunk.flips(model, shard.data), axis=0)
        parts[chunk.rows.start] = masses, chunk.gate.sum(0, np.float64), flips

    size = 2 * chunk_size(question, len(absolute) // 2)
    chunks = path.chunks(positions, size, depth - 1, gates=True)
    for_each(work, chunks, math.ceil(len(absolute) / size))
    masses, gates, flips = (
        functools.reduce(np.add, column)
        for column in zip(*(parts[key] for key in sorted(parts)), strict=True)
    )
    np.abs(alpha, out=alpha)
    having = shard.data.having(positions, depth)
    histograms = Histograms.of(alpha)
    padding = len(absolute) - having
    return Totals(
        np.array(bits.sum()),
        having,
        alpha.sum(0),
        masses,
        gates,
        flips,
        np.array(np.count_nonzero(shard.data.steps(positions))),
        dataclasses.replace(histograms, zeros=histograms.zeros - padding),
        *costliest(absolute, bits, HARDEST),
    )
