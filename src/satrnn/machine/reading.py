"""A network as a black box: from some states, it reads words and gives labels."""

import numpy as np

from satrnn._kernels import BATCH_ROW_COUNT
from satrnn._kernels.batched_forward import BatchedForward
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32, Codes, Indices
from satrnn.core._model import Model
from satrnn.core.network import network, start_state
from satrnn.core.readout import likeliest

_NO_START = np.array([-1])  # no word begins a sequence, so each starts from the state that is given
_FLOATS_TOGETHER = 1 << 19
_MAX_CHUNK_LENGTH = 4096  # steps; a counterexample from the data can be as long as the data


def states_along(model: Model, words: Codes, starts: F32 | None = None) -> F32:
    """[word, step, H], from h0 or from starts[word]. A ReLU overflow raises OverflowError."""
    count, length = words.shape
    if starts is None:
        starts = np.broadcast_to(start_state(model), (count, model.hidden))
    inputs = np.ascontiguousarray(words, np.int32).ravel()
    tape, firsts = SequenceBatch(inputs, inputs, _NO_START), np.arange(count) * length
    runs = BatchedForward(network(model), tape, firsts, np.full(count, length), starts)
    return runs.compute_states(0)[1].reshape(count, length, model.hidden)


def labels_along(model: Model, words: Codes, starts: F32 | None = None) -> Indices:
    """[word, step]: the likeliest output."""
    labels = np.empty(words.shape, np.int64)
    size = max(_FLOATS_TOGETHER // (words.shape[1] * model.hidden), BATCH_ROW_COUNT)
    for first in range(0, len(words), size):
        rows = slice(first, first + size)
        h = None if starts is None else starts[rows]
        for step in range(0, words.shape[1], _MAX_CHUNK_LENGTH):
            chunk = rows, slice(step, step + _MAX_CHUNK_LENGTH)
            states = states_along(model, words[chunk], h)
            outputs = likeliest(model, states.reshape(-1, model.hidden))
            labels[chunk], h = outputs.reshape(states.shape[:2]), states[:, -1].copy()
    return labels


def successors(model: Model, h: F32) -> F32:
    """[row, symbol, H]."""
    symbols = len(model.vocab)
    words = np.tile(np.arange(symbols, dtype=np.int32), len(h))[:, None]
    return states_along(model, words, h.repeat(symbols, 0)).reshape(len(h), symbols, -1)


def step_cost(model: Model) -> int:
    """In multiply-adds, with a narrow network's overhead. All effort is counted in these."""
    return (model.hidden + 32) * (model.hidden + 32 + len(model._outputs))
