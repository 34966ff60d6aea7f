"""The network's outputs on the user's data, against which machines are fitted and scored."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import F32, Codes, Indices, Mask
from satrnn._util.progress import progress_bar
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.readout import likeliest
from satrnn.core.trajectory import trajectory
from satrnn.machine.mealy import Mealy

_BLOCK_LENGTH, _CONTEXT_LENGTH = 64, 16
_TRAINING_FRACTION = 0.75
_MAX_TRAINING_STEPS, _MAX_TRAINING_FLOATS = 1 << 14, 1 << 22
_CHUNK_SIZE = 1 << 16
_MAX_EXTRA_STEPS = 2048  # of a counterexample, after its first mismatch


class Agreement(NamedTuple):
    """Fractions of steps at which a machine gives the network's output; NaN without such steps."""

    overall: float = math.nan
    heldout: float = math.nan
    labelled: float = math.nan

    @property
    def minimum(self) -> float:
        return float(np.fmin.reduce(self))

    @property
    def error(self) -> float:
        """The error rate for model selection. Labelled steps weigh as much as all steps."""
        return 1 - float(np.nanmean([np.fmin(self.overall, self.heldout), self.labelled]))


class Blocks(NamedTuple):
    """Runs of consecutive steps, as [step, block]. Padding has weight 0; weights sum to 1."""

    symbols: Codes
    labels: Indices
    weights: F32
    begins_sequence: Mask  # [block]
    hidden_states: F32  # [step, block, H]: the network's state after each step
    context_count: int  # of distinct steps, told apart by their last few symbols


class Observations:
    """One forward pass over all of `data`. Symbols are indices into `alphabet`."""

    def __init__(
        self, model: Model, data: Encoded, alphabet: Indices, random: np.random.Generator
    ) -> None:
        self._data = data
        self._symbol_indices = np.full(len(model.vocab), -1, np.int32)
        self._symbol_indices[alphabet] = np.arange(len(alphabet))
        is_partly_labelled = not data.predicts_next and 0 < len(data.scored) < len(data)
        self._is_labelled = data.targets >= 0 if is_partly_labelled else np.zeros(len(data), bool)

        step_count = min(_MAX_TRAINING_STEPS, _MAX_TRAINING_FLOATS // model.hidden)
        positions, is_valid = _sample_blocks(data, step_count, random)
        self._is_heldout = np.ones(len(data), bool)
        self._is_heldout[positions] = False
        self._labels, hidden_states = _run_network(model, data, positions)

        # A few labelled steps, such as the last of each word, weigh as much as all steps together.
        masks = is_valid, is_valid & self._is_labelled[positions]
        weights = np.mean([mask / mask.sum() for mask in masks if mask.any()], 0)
        self.training_blocks = Blocks(
            self._get_symbols(positions),
            self._labels[positions].astype(np.int64),
            weights.astype(np.float32),
            data.steps(positions[0]) == 0,
            hidden_states,
            _count_contexts(data, positions[is_valid]),
        )

    def _get_symbols(self, positions: Indices | slice) -> Codes:
        return self._symbol_indices[self._data.inputs[positions]]

    def _find_mismatches(self, machine: Mealy) -> Mask:
        """Run `machine` over every sequence from its start, and compare with the network."""
        data, symbol_count = self._data, machine.transitions.shape[1]
        # Column symbol_count + x reads x in state 0, and so begins a sequence.
        transitions, outputs = (np.hstack([table, table[[0] * machine.size]]) for table in machine)
        rows, state = transitions.tolist(), 0
        mismatches = np.empty(len(data), bool)
        for start in range(0, len(data), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            columns = self._get_symbols(chunk)
            columns[data.steps(start + np.arange(len(columns))) == 0] += symbol_count
            *states, state = itertools.accumulate(
                columns.tolist(), lambda source, column: rows[source][column], initial=state
            )
            mismatches[chunk] = outputs[states, columns] != self._labels[chunk]
        return mismatches

    def measure_agreement(self, machine: Mealy) -> Agreement:
        matches = ~self._find_mismatches(machine)
        subsets = matches, matches[self._is_heldout], matches[self._is_labelled]
        return Agreement(*(float(subset.mean()) if len(subset) else math.nan for subset in subsets))

    def find_counterexample(self, machine: Mealy) -> Codes | None:
        """Return a prefix of the sequence with the earliest mismatch. It ends at a mismatch.

        It includes the next few mismatches, since the first often depends on rounding.
        """
        positions = np.flatnonzero(self._find_mismatches(machine))
        if not len(positions):
            return None
        first = int(positions[self._data.steps(positions).argmin()])
        stop = min(first + _MAX_EXTRA_STEPS, int(self._data.ends[self._data.sequences_of(first)]))
        end = int(positions[positions.searchsorted(stop) - 1])
        return self._get_symbols(slice(end - self._data.step(end), end + 1))

    def sample_suffixes(self, count: int, length: int, random: np.random.Generator) -> Codes:
        """Return [count, length] runs of training symbols. A run wraps at the end of its block."""
        blocks = self.training_blocks
        first_steps, columns = random.choice(np.argwhere(blocks.weights > 0), count).T[:, :, None]
        block_lengths = np.count_nonzero(blocks.weights, axis=0)[columns]
        return blocks.symbols[(first_steps + np.arange(length)) % block_lengths, columns]


def _sample_blocks(
    data: Encoded, step_count: int, random: np.random.Generator
) -> tuple[Indices, Mask]:
    """Return the positions [step, block] of random blocks, and which of them are not padding."""
    length = min(data.longest, _BLOCK_LENGTH)
    block_counts = -(-(data.ends - data.starts) // length)
    offsets, total = np.cumsum(block_counts) - block_counts, int(block_counts.sum())
    count = max(min(int(_TRAINING_FRACTION * total), step_count // length), 1)
    # Block 0 is always included: in a single text no other block shows the start state.
    indices = np.append(0, 1 + np.sort(random.choice(total - 1, count - 1, replace=False)))
    sequences = offsets.searchsorted(indices, "right") - 1
    positions = data.starts[sequences] + (indices - offsets[sequences]) * length
    positions, ends = positions + np.arange(length)[:, None], data.ends[sequences]
    return np.minimum(positions, ends - 1), positions < ends


def _count_contexts(data: Encoded, positions: Indices) -> int:
    lags = np.arange(_CONTEXT_LENGTH)
    symbols = data.inputs[(positions[:, None] - lags).clip(0)]
    symbols[lags > data.steps(positions)[:, None]] = -1
    return len({*map(bytes, symbols)})


def _run_network(model: Model, data: Encoded, positions: Indices) -> tuple[Codes, F32]:
    """Return the likeliest output at every step, and the hidden states at `positions`."""
    labels = np.empty(len(data), np.int32)
    hidden_states = np.empty((*positions.shape, model.hidden), np.float32)
    with progress_bar("reading the data", len(data), None) as advance:
        for chunk in trajectory(model, data).chunks(range(len(data)), 4096):
            h, rows = chunk.h, positions - chunk.rows.start
            labels[chunk.rows] = likeliest(model, h)
            in_chunk = (rows >= 0) & (rows < len(h))
            hidden_states[in_chunk] = h[rows[in_chunk]]
            advance(len(h))
    return labels, hidden_states
