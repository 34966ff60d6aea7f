"""What a neuron responds to: a short rule over the last few symbols.

A rule is chosen on one half of the positions and judged on the other, both times by its correlation
with the neuron's rarer sign. A neuron that holds its sign for long may have no such rule, but one
for the steps at which it takes that sign.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import F64, Codes, Indices, Mask
from satrnn._util.spelling import Symbols
from satrnn.attribution._chains import event
from satrnn.core.encoded import Encoded

_LAGS, _LONGEST_SUFFIX, _MOST_SUFFIXES = 8, 4, 4
_STRIPE = 64  # the halves alternate, since data is often sorted
# What a rule's correlation must gain for each further part.
_SYMBOL_COST, _SUFFIX_COST, _LAG_COST = 0.002, 0.01, 0.005
_GOOD, _GOOD_ONSET = 0.6, 0.8
_FEWEST_HITS = 4
_STANDARD_ERRORS = 5


@dataclasses.dataclass(frozen=True)
class Rule:
    """What a neuron responds to: `event` holds where one of `suffixes` ended `lag` steps ago.

    A rule is chosen on one half of the data, and its figures are from the other half.

    Attributes
    ----------
    neuron : int
        Its index.
    event : str
        The neuron with its rarer sign, such as "h8-".
    suffixes : tuple of bytes, or of tuple of str
        The runs of symbols that bring it about. Those that matter most come first.
    lag : int
        How many steps ago the suffix ended.
    onset : bool
        Whether the rule says where the event begins, and not where it holds. It is then judged on
        the steps before which the event did not hold.
    precision : float
        The share of the steps at which the rule fires that have the event.
    recall : float
        The share of the steps with the event at which the rule fires.
    rate : float
        The precision that guessing would have.
    """

    neuron: int
    event: str
    suffixes: tuple[Symbols, ...]
    lag: int
    onset: bool
    precision: float
    recall: float
    rate: float


class _Candidate(NamedTuple):
    merit: float
    lag: int
    suffixes: list[Codes]
    fires: Mask


def _correlation(hits: Indices | int, fired: Indices | int, marked: int, total: int) -> F64:
    """Matthews's, for rules that fire so often and hit so many of the marked positions."""
    spread = np.sqrt(fired * (total - fired) * float(marked * (total - marked)))
    return (hits * total - fired * marked) / np.maximum(spread, 1)


def _tally(numbers: Indices, rows: Indices, size: int) -> Indices:
    return np.bincount(numbers.take(rows, 0).ravel(), minlength=size)


class Contexts:
    """The symbols before some ascending positions."""

    def __init__(self, data: Encoded, positions: Indices) -> None:
        self._vocabulary, self._none = data.vocabulary, len(data.vocabulary)
        lags, steps = np.arange(_LAGS)[:, None], data.steps(positions)
        # [lag, row], with a symbol of its own for what lies before the sequence
        self._recent = np.where(lags <= steps, data.inputs[(positions - lags).clip(0)], self._none)
        self._by_lag = np.ascontiguousarray((self._recent + lags * (self._none + 1)).T)
        numbers, offset, rows, firsts = np.zeros(len(positions), np.int64), 0, [], []
        for symbols in self._recent[:_LONGEST_SUFFIX]:
            _, first, numbers = np.unique(
                numbers * (self._none + 1) + symbols, return_index=True, return_inverse=True
            )
            rows.append(numbers + offset)
            firsts.append(first)
            offset += len(first)
        self._suffixes = np.stack(rows, 1)  # [row, length - 1]: a number for each distinct suffix
        self._first_rows = np.concatenate(firsts)
        self._lengths = np.arange(1, len(rows) + 1).repeat([len(first) for first in firsts])
        self._is_whole = self._recent[self._lengths - 1, self._first_rows] != self._none
        stripe = min(_STRIPE, max(len(positions) // 16, 1))
        self._choosing = np.arange(len(positions)) // stripe % 2 == 0
        self._follows = (np.diff(positions, prepend=-2) == 1) & (steps > 0)

    def rule(self, neuron: int, off: Mask) -> Rule | None:
        """For a neuron that is off at the marked ones of the positions."""
        is_rarely_off = bool(off.mean() < 0.5)
        marked = off if is_rarely_off else ~off
        for onset in (False, True):
            among = self._follows & ~np.roll(marked, 1) if onset else np.ones_like(marked)
            choosing, judging = (
                np.flatnonzero(among & half) for half in (self._choosing, ~self._choosing)
            )
            if min(marked[choosing].sum(), marked[judging].sum()) < _FEWEST_HITS:
                continue
            candidates = self._symbol_set(choosing, marked), self._few_suffixes(choosing, marked)
            _, lag, suffixes, fires = max(candidates, key=lambda candidate: candidate.merit)
            fired, wanted = fires[judging], marked[judging]
            hits = int(np.sum(fired & wanted))
            fit = _correlation(hits, int(fired.sum()), int(wanted.sum()), len(judging))
            bar = max(_GOOD_ONSET if onset else _GOOD, _STANDARD_ERRORS / len(judging) ** 0.5)
            if hits >= _FEWEST_HITS and fit >= bar:
                spelled = tuple(map(self._vocabulary.symbols, suffixes))
                figures = map(float, (hits / fired.sum(), hits / wanted.sum(), wanted.mean()))
                return Rule(neuron, event(neuron, is_rarely_off), spelled, lag, onset, *figures)
        return None

    def _symbol_set(self, rows: Indices, marked: Mask) -> _Candidate:
        """The best set of symbols at any one lag."""
        positives = rows[marked[rows]]
        hit_counts, counts = (
            _tally(self._by_lag, r, _LAGS * (self._none + 1)).reshape(_LAGS, -1)[:, :-1]
            for r in (positives, rows)
        )
        best: tuple[float, int, Indices] = -np.inf, 0, positives[:0]
        for lag, (hits, fired) in enumerate(zip(hit_counts, counts, strict=True)):
            seen = np.flatnonzero(hits)
            order = seen[np.lexsort((-hits[seen], -hits[seen] / fired[seen]))]
            merits = _correlation(
                hits[order].cumsum(), fired[order].cumsum(), len(positives), len(rows)
            )
            merits -= _SYMBOL_COST * np.arange(len(order)) + _LAG_COST * lag
            if merits.max(initial=-np.inf) > best[0]:
                chosen = order[: merits.argmax() + 1]
                best = merits.max(), lag, chosen[np.argsort(-hits[chosen], kind="stable")]
        merit, lag, chosen = best
        is_chosen = np.bincount(chosen, minlength=self._none + 1) > 0
        return _Candidate(merit, lag, list(chosen[:, None]), is_chosen[self._recent[lag]])

    def _few_suffixes(self, rows: Indices, marked: Mask) -> _Candidate:
        def count(some: Indices) -> Indices:
            return _tally(self._suffixes, some, len(self._lengths))

        positives = rows[marked[rows]]
        hits, fired = count(positives), count(rows)  # among the rows that are not yet covered
        found = _Candidate(0.0, 0, [], np.zeros_like(marked))
        hit = covered = 0
        for size in range(1, _MOST_SUFFIXES + 1):
            usable = np.flatnonzero((hits >= 2) & self._is_whole)
            merits = _correlation(
                hit + hits[usable], covered + fired[usable], len(positives), len(rows)
            )
            merits -= _SUFFIX_COST * size
            if not merits.max(initial=0) > found.merit:
                break
            best = usable[merits.argmax()]  # the shortest among equals
            length = self._lengths[best]
            fresh = (self._suffixes[:, length - 1] == best) & ~found.fires
            suffix = self._recent[:length, self._first_rows[best]][::-1]
            found = _Candidate(merits.max(), 0, [*found.suffixes, suffix], found.fires | fresh)
            hit, covered = hit + hits[best], covered + fired[best]
            hits -= count(positives[fresh[positives]])
            fired -= count(rows[fresh[rows]])
        return found
