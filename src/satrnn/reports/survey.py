"""What a report says about all the data, from one pass over it."""

import math
from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import F64, Indices, Mask
from satrnn._util.progress import progress_bar
from satrnn._util.threads import for_each
from satrnn.core._bpc import costliest
from satrnn.core._model import Model
from satrnn.core.readout import chunk_bits, likeliest
from satrnn.core.trajectory import Chunk, Trajectory

_HARDEST, _MISTAKES = 12, 40
_EASY = 0.01  # bits
_TOGETHER = 2048


class Survey(NamedTuple):
    """`mistakes` has the costliest of the `wrong` labels. Without targets there is no `bpc`."""

    bpc: float | None
    hardest: Indices
    mistakes: Indices
    wrong: int


def survey(model: Model, path: Trajectory) -> Survey:
    data, none = path.data, np.empty(0, np.int64)
    if not len(data.scored):
        return Survey(None, none, none, 0)
    sums: list[tuple[float, int]] = []
    hardest: list[tuple[Indices, F64]] = []
    mistakes: list[tuple[Indices, F64]] = []
    with progress_bar("scoring", len(data.scored), None) as advance:

        def work(chunk: Chunk) -> None:
            t, bits = chunk.positions, chunk_bits(path, chunk)
            wrong: Mask = np.zeros(len(t), bool)
            if not data.predicts_next:
                wrong = likeliest(model, chunk.h) != data.targets[t]
            sums.append((bits.sum(), int(wrong.sum())))
            hardest.append(costliest(t[bits > _EASY], bits[bits > _EASY], _HARDEST))
            mistakes.append(costliest(t[wrong], bits[wrong], _MISTAKES))
            advance(len(t))

        for_each(work, path.chunks(data.scored, _TOGETHER), len(data.scored) // _TOGETHER)

    def merged(parts: list[tuple[Indices, F64]], count: int) -> Indices:
        positions, bits = map(np.concatenate, zip(*parts, strict=True))
        return costliest(positions, bits, count)[0]

    costs, counts = zip(*sums, strict=True)
    bpc = math.fsum(costs) / len(data.scored)
    return Survey(bpc, merged(hardest, _HARDEST), merged(mistakes, _MISTAKES), sum(counts))
