"""Background states: what context attribution puts in place of the state before a window.

Among sequences they come from the same step of other sequences, so that no symbol is credited with
what the step alone implies. Where no other sequence can serve, they are pooled from all steps.
"""

import dataclasses

import numpy as np

from satrnn._util.arrays import F32, Indices, Mask
from satrnn.attribution.question import Question
from satrnn.attribution.surroundings import surroundings
from satrnn.core._model import Model
from satrnn.core._run import states_at
from satrnn.core.cache import cached
from satrnn.core.encoded import Encoded
from satrnn.core.network import start_state
from satrnn.core.rerun import rerun
from satrnn.core.trajectory import Trajectory, trajectory

DONORS = 256
# Fewer sequences than this are too small a sample, unless they are too short to pool.
_MIN_SEQUENCES, _MAX_SHORT_LENGTH = 16, 64
# A state at step k costs k + 1 steps, so late steps get fewer donors and the latest are pooled.
_STEP_BUDGET, _MIN_DONORS, _MAX_STEPS = 8192, 32, 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Background:
    """A table of states [donor, column], with a column for each step or one pooled column."""

    data: Encoded
    positions: Indices  # in `data`; -1 where the donor has no state
    rows: Indices  # into z and h
    z: F32
    h: F32
    population: Indices  # [column]: the number of states that the donors were drawn from
    is_by_step: bool

    def get_columns(self, steps: Indices) -> Indices:
        return steps.clip(0, len(self.population) - 1)

    def find_usable(self, data: Encoded, t: Indices, lengths: Indices) -> Mask:
        """[donor, position, n]: who may replace the state `lengths[position, n]` steps before t.

        The run's own state may not, nor by step any state of its own sequence.
        """
        if not self.is_by_step:
            return (self.positions[..., None] != t[:, None] - lengths) | (data is not self.data)
        columns = self.get_columns(data.steps(t)[:, None] - lengths)
        usable = (self.positions >= 0)[:, columns]
        if data is self.data:
            usable &= data.sequences_of(self.positions)[:, columns] != data.sequences_of(t)[:, None]
        return usable

    def count_symbols(self, step: int) -> Indices:
        """How often each symbol is read at `step`, or at any step if the states are pooled."""
        if not self.is_by_step:
            return self.data.counts
        positions = self.positions[:, self.get_columns(np.array(step))]
        symbols = self.data.inputs[positions[positions >= 0]]
        return np.bincount(symbols, minlength=len(self.data.vocabulary))


def get_background_trajectory(question: Question, t: int) -> tuple[Trajectory, int]:
    """The question's trajectory and t; or the model's own and 0, if the former is too short."""
    default_data, length = question.model._encoded, len(question.data)
    if length < DONORS and default_data is not None and len(default_data) > length:
        return trajectory(question.model, None), 0
    return question.path, t


def uses_steps(question: Question, t: Indices) -> Mask:
    """Whether each position's background comes from the same step of other sequences."""
    lengths = _get_usable_lengths(get_background_trajectory(question, 0)[0])
    count = np.count_nonzero(lengths)
    is_enough = count >= _MIN_SEQUENCES or (count > 1 and lengths.max() <= _MAX_SHORT_LENGTH)
    return (question.data.steps(t) < _MAX_STEPS) & is_enough


def get_background(question: Question, t: Indices, seed: int) -> Background:
    """For positions that share their surroundings and their value of `uses_steps`."""
    source, position = get_background_trajectory(question, int(t[0]))
    if not uses_steps(question, t[:1])[0]:
        return _get_pooled_background(question.model, source, position, seed)
    step_count = 1 << int(question.data.steps(t).max()).bit_length()
    cached_seed, cached_count, background = source._cache.get(Background, (None, 0, None))
    if cached_seed != seed or cached_count < step_count:
        background = _build_step_background(question.model, source, step_count, seed)
        source._cache[Background] = seed, step_count, background
    return background


def donor_positions(length: int, seed: int) -> Indices:
    """One from each of equal parts of the data, or all of it."""
    bounds = np.arange(min(DONORS, length) + 1) * length // min(DONORS, length)
    return np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])


def _get_pooled_background(model: Model, source: Trajectory, t: int, seed: int) -> Background:
    if len(source.data) < 2:  # the start state is the only other one
        h, one = start_state(model)[None], np.ones((1, 1), np.int64)
        return Background(source.data, one, 0 * one, 0 * h, h, one[0], is_by_step=False)
    around = surroundings(model, source, t)
    cached_seed, background = around._cache.get(Background, (None, None))
    if cached_seed != seed:
        source, count = around.sample or source, len(around.positions)
        positions = around.positions.start + donor_positions(count, seed)
        z, h = states_at(source, positions)
        rows = np.arange(len(positions))[:, None]
        background = Background(
            source.data, positions[:, None], rows, z, h, np.array([count]), is_by_step=False
        )
        around._cache[Background] = seed, background
    return background


@cached
def _get_usable_lengths(source: Trajectory) -> Indices:
    """A language model's last state, such as that after <EOS>, predicts nothing and is left out."""
    data = source.data
    return data.ends - data.starts - (data.predicts_next and len(data.scored) > 0)


def draw_sequences(lengths: Indices, step_count: int, seed: int) -> tuple[Indices, Indices]:
    """Return sequence indices [donor, step], padded with -1, and the population of each step.

    Each column is a uniform sample of the sequences that reach that step. The longest sequences
    count as reaching every step, so no column is nearly empty. A sequence keeps its row where it
    can, which correlates the sampling errors of adjacent steps so that they cancel in a share.
    """
    longest = np.sort(lengths[lengths > 0])[-_MIN_SEQUENCES:]
    limits = np.where(lengths >= longest[0], step_count, lengths)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(lengths))
    donors, queue = order[:DONORS], order[DONORS:]
    table = np.full((len(donors), min(step_count, longest[-1])), -1)
    population = np.zeros(table.shape[1], np.int64)
    for step in range(table.shape[1]):
        queue, is_active = queue[limits[queue] > step], limits[donors] > step
        population[step] = np.count_nonzero(limits > step)
        capacity = max(_STEP_BUDGET // (step + 1), _MIN_DONORS)
        count = min(len(donors), np.count_nonzero(is_active) + len(queue), capacity)
        queue = np.append(donors[count:][is_active[count:]], queue)
        donors, vacant = donors[:count].copy(), np.flatnonzero(~is_active[:count])
        donors[vacant], queue = queue[: len(vacant)], queue[len(vacant) :]
        table[:count, step] = donors
    return table, population


def _build_step_background(
    model: Model, source: Trajectory, step_count: int, seed: int
) -> Background:
    data, lengths = source.data, _get_usable_lengths(source)
    table, population = draw_sequences(lengths, step_count, seed)
    is_filled = table >= 0
    steps = np.minimum(np.arange(table.shape[1]), lengths[table] - 1)
    sequences, indices = np.unique(table[is_filled], return_inverse=True)
    run_lengths = np.zeros(len(sequences), np.int64)
    np.maximum.at(run_lengths, indices, steps[is_filled] + 1)
    starts = np.broadcast_to(start_state(model), (len(sequences), model.hidden))
    with rerun(model, data, data.starts[sequences], run_lengths, starts) as runs:
        z, h = runs.compute_states(0)
    rows = np.zeros_like(table)
    rows[is_filled] = (np.cumsum(run_lengths) - run_lengths)[indices] + steps[is_filled]
    positions = np.where(is_filled, data.starts[table] + steps, -1)
    return Background(data, positions, rows, z, h, population, is_by_step=True)
