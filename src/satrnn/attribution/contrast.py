"""Pairs of runs: the actual one, and a reference in which the last few symbols differ."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Codes, Indices, Mask
from satrnn._util.errors import InputError, InputTypeError, PositionError
from satrnn._util.spelling import Symbols, quote
from satrnn.attribution.context import Shares, shares
from satrnn.attribution.default_reference import select_references
from satrnn.attribution.question import Question, with_a_target
from satrnn.core._run import states_at
from satrnn.core.encoded import Encoded
from satrnn.core.goal import LOGPROB, NEURON, ODDS, Aim
from satrnn.core.network import is_off
from satrnn.core.positions import Positions, as_indices, choose, is_single
from satrnn.core.readout import wide_scores
from satrnn.core.rerun import Holds, Swaps, rerun
from satrnn.core.vocabulary import name_of

Reference = bytes | str | Sequence[bytes | str | int]


@dataclasses.dataclass(frozen=True, eq=False)
class Contrast:
    """Arrays are [pair, lag] and [pair, lag, H]. Past the end of a shorter reference they are 0.

    z0 and h0 are the reference's states. The question's aim is the score that is compared.
    """

    question: Question
    t: Indices
    lengths: Indices
    references: Codes
    starts: F32  # [pair, H]: the state before the window
    z: F32
    h: F32
    z0: F32
    h0: F32

    @functools.cached_property
    def own(self) -> Codes:
        return self.question.data.targets[self.t]

    @functools.cached_property
    def exists(self) -> Mask:
        return np.arange(self.z.shape[1]) < self.lengths[:, None]

    @functools.cached_property
    def inputs(self) -> Codes:
        times = self.t[:, None] - np.arange(self.z.shape[1])
        return self.question.data.inputs[times * self.exists] * self.exists

    @functools.cached_property
    def changed(self) -> Mask:
        """Where the reference has another symbol."""
        return self.inputs != self.references

    @functools.cached_property
    def reach(self) -> int:
        """How many lags there are since the earliest change."""
        return int(np.flatnonzero(self.changed.any(0)).max(initial=-1)) + 1

    @functools.cached_property
    def mostly_off(self) -> Mask:
        """[lag, j], in the actual runs."""
        return is_off(self.question.model, self.z).mean(0) > 0.5

    @functools.cached_property
    def entries(self) -> F64:
        """The actual input's column less the reference's."""
        columns = self.question.model.Wx.T
        return columns[self.inputs].astype(np.float64) - columns[self.references]

    def scores(self, z: F32, h: F32, aim: Aim | None = None) -> F64:
        """[row]: at lag 0 of some runs, which go through the pairs in turn."""
        if (aim := aim or self.question.aim).kind == NEURON:
            return z[:, 0, aim.targets[0]].astype(np.float64)
        own = self.own[np.arange(len(h)) % len(self.own)]
        return wide_scores(self.question.model, aim, h[:, 0], own)

    @functools.cached_property
    def reference_score(self) -> float:
        return float(self.scores(self.z0, self.h0).mean())

    @functools.cached_property
    def effect(self) -> float:
        return float(self.scores(self.z, self.h).mean()) - self.reference_score

    def spelled(self, codes: Codes) -> list[Symbols]:
        """`inputs` or `references`, in reading order."""
        symbols = self.question.data.vocabulary.symbols
        return [symbols(row[:n][::-1]) for row, n in zip(codes, self.lengths, strict=True)]

    def masked(self, free: Mask) -> tuple[F32, F32]:
        """z and h on the actual inputs, with all but the states free[lag, j] at the reference's."""
        pairs, lags, neurons = np.nonzero(~free & self.exists[..., None])
        values = self.h0[pairs, lags, neurons]
        holds = Holds(pairs, self.lengths[pairs] - 1 - lags, neurons, 0 * values, values)
        return _windows(self.question, self.t, self.lengths, self.starts, None, holds)


def swaps_for(question: Question, symbols: Codes, rows: Indices, lengths: Indices) -> Swaps:
    """Run i reads symbols[rows[i], lag], from lag lengths[i] - 1 down."""
    used = np.flatnonzero(np.bincount(symbols.ravel()))
    which = used.searchsorted(symbols).astype(np.int32)
    lags = np.maximum(lengths[:, None] - 1 - np.arange(lengths.max()), 0)
    return Swaps(which[rows[:, None], lags], question.model.Wx.T[used])


def _windows(
    question: Question,
    t: Indices,
    lengths: Indices,
    starts: F32,
    symbols: Codes | None = None,
    holds: Holds | None = None,
) -> tuple[F32, F32]:
    swaps = None if symbols is None else swaps_for(question, symbols, np.arange(len(t)), lengths)
    model, data = question.model, question.data
    with rerun(model, data, t + 1 - lengths, lengths, starts, swaps, holds) as runs:
        in_turn = runs.compute_states(0)
    z, h = np.zeros((2, len(t), lengths.max(), model.hidden), np.float32)
    exists = np.arange(lengths.max())[::-1] < lengths[:, None]
    z[:, ::-1][exists], h[:, ::-1][exists] = in_turn
    return z, h


def by_odds(question: Question) -> Question:
    """With the log-odds in place of ln P, which is flat where the model is sure."""
    if question.aim.kind != LOGPROB:
        return question
    if len(question.aim.targets) >= len(question.data.outputs):
        raise InputError("the target covers every output, so nothing can change its probability")
    return question._replace(aim=question.aim._replace(kind=ODDS))


def contrast(question: Question, t: Indices, references: Sequence[Codes]) -> Contrast:
    """Each reference is in reading order, and ends at its position."""
    aim = question.aim
    targets = question.data.targets[t].tolist() if aim.needs_target else aim.targets
    if both := {*targets} & {*aim.against}:
        output = quote(question.data.outputs.symbol(min(both)))
        raise InputError(f"{output} is both the target and what it is set against; name another")
    lengths = np.array([len(reference) for reference in references])
    checks.fits_in_memory(
        f"{len(t):,} pairs of runs over {lengths.max():,} symbols",
        150 * len(t) * int(lengths.max()) * question.model.hidden,
        "give fewer pairs, or shorter references",
    )
    by_lag = np.zeros((len(t), lengths.max()), np.int32)
    for row, reference in zip(by_lag, references, strict=True):
        row[: len(reference)] = reference[::-1]
    starts = states_at(question.path, np.maximum(t - lengths, 0))[1]  # unused at a sequence's start
    actual, other = (_windows(question, t, lengths, starts, each) for each in (None, by_lag))
    return Contrast(by_odds(question), t, lengths, by_lag, starts, *actual, *other)


def read_reference(data: Encoded, t: int, given: Any) -> Codes:
    symbols = given.tolist() if hasattr(given, "tolist") else given
    is_listed = isinstance(symbols, Sequence) and not isinstance(symbols, str)
    if data.vocabulary.is_bytes and is_listed and all(s in range(256) for s in symbols):
        symbols = bytes(symbols)
    if isinstance(symbols, bytes | str):
        symbols = data.vocabulary.split(name_of(symbols))
    elif not isinstance(symbols, Sequence):
        raise InputTypeError(f"a reference is a text or a list of symbols, not {given!r:.60}")
    if not len(symbols):
        raise InputError("the reference is empty; give what stands in place of the last symbols")
    if len(symbols) > data.step(t) + 1:
        raise PositionError(
            f"the reference has {len(symbols):,} {data.noun}s, but position {data.where(t)} has "
            f"read only {data.step(t) + 1:,}; it stands in place of the last ones up to there"
        )
    find = functools.cache(functools.partial(data.vocabulary.find, "the reference's symbol"))
    return np.array(
        [find(s if isinstance(s, bytes | str | int) else str(s)) for s in symbols], np.int32
    )


def build_default_contrasts(
    question: Question, t: Indices, evidence: Shares, rows: Iterable[int], seed: int
) -> list[Contrast]:
    """The leading symbols' contrast and, if any is at lag 0, a second with earlier ones instead.

    `rows` has the row of `evidence` for each position.
    """
    compared = by_odds(question)
    references = [
        select_references(compared, position, evidence, row, seed)
        for position, row in zip(t.tolist(), rows, strict=True)
    ]
    indices = (0, -1)[: max(map(len, references))]
    return [contrast(question, t, [each[index] for each in references]) for index in indices]


def asked_contrast(
    question: Question,
    t: int | Positions,
    reference: Reference | Iterable[Reference] | None,
    seed: int,
) -> list[Contrast]:
    """From a call's arguments: one position or several, with one reference, one each or none.

    Only the default can give a second contrast.
    """
    if is_single(t):
        question = with_a_target(question, t)  # type: ignore[arg-type]
        positions: Indices = np.full(1, question.position(t))  # type: ignore[arg-type]
    else:
        positions = as_indices(choose(t, question.data, question.aim.needs_target, "t"))  # type: ignore[arg-type]
    times = positions.tolist()
    if reference is None:
        once, rows = np.unique(positions, return_inverse=True)
        evidence = shares(question, seed, once)
        return build_default_contrasts(question, positions, evidence, rows, seed)
    given: list[Any] = [reference] * len(times)
    if not (is_single(t) or is_single(reference) or isinstance(reference, str)):
        listed = list(reference)
        given = given if listed and all(map(is_single, listed)) else listed  # numbers are symbols
    if len(given) != len(times):
        raise InputError(f"there are {len(times):,} positions but {len(given):,} references")
    read = [read_reference(question.data, *pair) for pair in zip(times, given, strict=True)]
    return [contrast(question, positions, read)]
