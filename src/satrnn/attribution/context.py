"""Each symbol's share of the evidence.

1. Donors are states that the model has elsewhere in the data: see background.py.
2. v(n) is the mean score when it starts from a donor and reads only the last n symbols.
3. The share of lag d is v(d + 1) - v(d), so v(0), the shares and what remains sum to the score.
   Where the window reaches the start of its sequence, what remains is the start state's share.
"""

import bisect
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from satrnn._kernels.forward_scores import score_batch
from satrnn._util.arrays import F32, F64, Codes, Indices
from satrnn._util.progress import silently
from satrnn._util.threads import for_each
from satrnn.attribution.background import DONORS, get_background, uses_steps
from satrnn.attribution.counterfactual import Batch, batches
from satrnn.attribution.question import Question
from satrnn.attribution.surroundings import stretch_around
from satrnn.core._run import states_at
from satrnn.core.goal import LOGPROB, NEURON, Aim, goal_of
from satrnn.core.positions import Chosen, as_indices
from satrnn.core.readout import scores
from satrnn.core.rerun import rerun

# A long context costs more and depends less on its donor, so fewer read it: (symbols, donors).
_THINNING = ((8, 64), (24, 32))
_HELD = 1 << 21  # values by donor, position and lag
_STEPS_A_TASK = 6000


class Shares(NamedTuple):
    alpha: F64
    standard_error: F64
    usual: F64
    remainder: F64


def reaches(count: int, depth: int) -> Indices:
    """[donor]: the most symbols that it reads. Those that read on are evenly spread too."""
    reach, going_on = np.full(count, depth), np.arange(count)
    for symbols, donors in _THINNING:
        stride = max(len(going_on) // donors, 1)
        reach[going_on] = min(symbols, depth)
        going_on = going_on[stride // 2 :: stride]
    reach[going_on] = depth
    return reach


def shares(
    question: Question, seed: int, chosen: Chosen, advance: Callable[[int], object] = silently
) -> Shares:
    """At distinct, ascending positions."""
    parts = []
    for trials in each_trials(question, seed, chosen):
        parts.append(trials.shares())
        advance(len(parts[-1].usual))
    return Shares(*map(np.concatenate, zip(*parts, strict=True)))


def each_trials(question: Question, seed: int, chosen: Chosen) -> Iterator[Trials]:
    """For as many of the positions at a time as share their background, and fit in memory."""
    size, first = max(_HELD // (DONORS * (question.depth + 1)), 1), 0
    while first < len(chosen):
        end = stretch_around(question.path, int(chosen[first])).stop
        positions = as_indices(chosen[first : min(first + size, bisect.bisect_left(chosen, end))])
        is_by_step = uses_steps(question, positions)
        positions = positions[np.logical_and.accumulate(is_by_step == is_by_step[0])]
        yield Trials(question, positions, seed)
        first += len(positions)


def chance(aim: Aim, score: F64 | float) -> F64:
    """The target's probability by its score; in a contrast, among the two sides alone."""
    return np.asarray(np.exp(score if aim.kind == LOGPROB else -np.logaddexp(0, -score)))


class Trials:
    """The scores at some positions that have the same background, from every donor."""

    def __init__(self, question: Question, t: Indices, seed: int) -> None:
        self._question, self._t = question, t
        self._background = background = get_background(question, t, seed)
        data, read = question.data, np.arange(question.depth + 1)
        own, steps = data.targets[t], data.steps(t)
        self._reach = reaches(len(background.rows), question.depth)
        self._rerun_data = data
        if background.is_by_step:  # late steps fill only the first rows
            self._reach = np.sort(self._reach)[::-1]
        elif steps.min() < question.depth:  # a donor replaces the start state, so never reset to h0
            self._rerun_data = dataclasses.replace(data, starts=np.array([-1]), unit="")
        self._real = self._score(*states_at(question.path, t), own)
        # [donor, position, n]: the score after reading the last n symbols, less the real one
        self._gaps = np.zeros((len(self._reach), len(t), len(read)))
        columns = background.get_columns(steps)
        for target, column in set(zip(own.tolist(), columns.tolist(), strict=True)):
            rows, group = background.rows[:, column], (own == target) & (columns == column)
            targets = np.full(len(rows), target, np.int32)
            unread = self._score(background.z[rows], background.h[rows], targets)
            self._gaps[:, group, 0] = unread[:, None] - self._real[group]
        for_each(self._rerun, self._tasks(), len(self._reach) * len(t) * question.depth // 2000)
        lengths = np.minimum(read, steps[:, None] + 1)  # [position, n]: a window stops at the start
        for row in np.flatnonzero(steps + 1 < question.depth):
            self._gaps[:, row] = self._gaps[:, row, lengths[row]]
        is_reading = self._reach[:, None, None] >= lengths
        self._counted = background.find_usable(data, t, lengths) & is_reading
        columns = background.get_columns(steps[:, None] - lengths)
        sample_sizes = ((background.positions >= 0)[:, columns] & is_reading).sum(0)
        self._unsampled = 1 - sample_sizes / background.population[columns]

    def count_donors(self) -> Indices:
        """[position]: how many states its usual score is drawn from."""
        columns = self._background.get_columns(self._question.data.steps(self._t))
        return (self._background.positions >= 0).sum(0)[columns]

    def _score(self, z: F32, h: F32, own: Codes) -> F64:
        aim = self._question.aim
        if aim.kind == NEURON:
            return z[:, aim.targets[0]].astype(np.float64)
        return scores(self._question.model, aim, h, own)

    def _tasks(self) -> Iterator[tuple[Batch, Indices]]:
        for reach in np.unique(self._reach)[::-1].tolist():
            donors = np.flatnonzero(self._reach == reach)
            for batch in batches(self._question._replace(depth=reach), self._t, 96):
                size = max(_STEPS_A_TASK // int(batch.lengths.sum()), 1)
                yield from ((batch, donors[i : i + size]) for i in range(0, len(donors), size))

    def _rerun(self, task: tuple[Batch, Indices]) -> None:
        """A row from one source serves every position that it passes, until it rejoins the run."""
        (batch, donors), question = task, self._question
        lengths, count = batch.lengths, len(donors)
        lags = np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)
        times = batch.sources.repeat(lengths) + lags
        slots = self._t.searchsorted(times)
        scored = self._t[slots] == times
        rows = np.tile(batch.sources, count), np.tile(lengths, count)
        background = self._background
        columns = background.get_columns(question.data.steps(batch.sources) - 1)
        starts = background.h[background.rows[donors[:, None], columns].ravel()]
        with rerun(question.model, self._rerun_data, *rows, starts) as runs:
            found = score_batch(
                runs, goal_of(question.aim), np.tile(scored, count), 1, batch.states
            )[0]
        slots = slots[scored]
        gaps = found.reshape(count, -1)[:, scored] - self._real[slots]
        self._gaps[donors[:, None], slots, lags[scored] + 1] = np.where(np.isnan(gaps), 0, gaps)

    def shares(self) -> Shares:
        counts = self._counted.sum(0)
        means = self._gaps.sum(0, where=self._counted) / counts
        # Each donor's part in the error of v(n). Where all the states are donors there is none.
        parts = (self._gaps - means) * self._counted * (np.sqrt(self._unsampled) / counts)
        return Shares(
            alpha=np.diff(means),
            standard_error=np.linalg.norm(np.diff(parts), axis=0),
            usual=self._real + means[:, 0],
            remainder=0 - means[:, -1],
        )

    def chances(self) -> F64:
        """[position, n]: the donors' mean `chance` after the last n symbols."""
        each = chance(self._question.aim, self._gaps + self._real[:, None])
        return each.mean(0, where=self._counted)
