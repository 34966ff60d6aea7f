"""Looking for a word on which the network and the machine differ.

Random words come first. Then words made of short pieces, each repeated, which let a slow drift
build up. Then a search that always goes on from the network states that are least like any seen so
far.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from satrnn._util.arrays import Codes, Indices
from satrnn.core._model import Model
from satrnn.core.controls import mirror
from satrnn.core.network import start_state
from satrnn.core.readout import likeliest
from satrnn.machine.mealy import Mealy
from satrnn.machine.reading import labels_along, states_along, step_cost, successors

_KEPT = 8  # of a batch's counterexamples, the shortest are tried
_JOLTS, _JOLT = 4, 3e-7
_BEAM = 200
_MAX_SHORTENED_LENGTH = 2000  # shortening reruns a word over a thousand times
# In multiply-adds.
_BATCH_WORK, _STEP_COST, _SORTING_COST = 1_000_000_000, 100_000, 10_000


class Refuter:
    """`found` is the shortest counterexample so far. Each way of searching returns its work."""

    def __init__(self, model: Model, machine: Mealy, random: np.random.Generator) -> None:
        self._model, self._machine, self._random = model, machine, random
        self._symbols = len(model.vocab)
        self.found: Codes | None = None
        self.tried = {"random": 0, "repetitive": 0, "explored": 0}
        # Other frameworks round otherwise, so a word must also fool some barely different networks.
        shape = _JOLTS, *model.Wh.shape
        jolted = model.Wh * (1 + _JOLT * random.standard_normal(shape, np.float32))
        self._twins = [mirror(model), *(model.replace(Wh=Wh) for Wh in jolted)]
        self._steps = self._plan()

    def search(self, work: float, advance: Callable[[float], object]) -> None:
        while self.found is None and work > 0:
            work -= (done := next(self._steps))
            advance(done)

    def _plan(self) -> Iterator[int]:
        # A batch should be quick even if the network is wide.
        symbols = min(_BATCH_WORK // step_cost(self._model), 100_000)
        width = max(min(_BEAM, symbols // (10 * self._symbols)), 1)
        yield self._by_random_words(max(symbols // 200, 1), 20)
        yield self._by_random_words(max(symbols // 500, 1), 100)
        for turn in itertools.count():
            for length in (100, 400, 2000):
                yield self._by_repetitive_words(max(symbols // length, 1), length)
            with contextlib.suppress(OverflowError):
                yield from self._by_exploring(width * (1 + turn % 6), 100)

    def _first_faults(self, words: Codes, model: Model | None = None) -> Indices:
        """[word]: the length of its shortest start on which they differ, or more than any has."""
        differ = labels_along(model or self._model, words) != self._machine.labels_along(words)
        return np.where(differ.any(1), differ.argmax(1) + 1, words.shape[1] + 1)

    def _is_sturdy(self, word: Codes) -> bool:
        expected = self._machine.labels_along(word[None])[0, -1]
        return all(labels_along(twin, word[None])[0, -1] != expected for twin in self._twins)

    def consider(self, words: Codes) -> int:
        try:
            lengths = self._first_faults(words)
            for row in np.argsort(lengths, kind="stable")[:_KEPT]:
                if lengths[row] <= words.shape[1] and self._is_sturdy(
                    word := words[row, : lengths[row]]
                ):
                    word = self._shortened(word)
                    self.found = word if self.found is None else min(self.found, word, key=len)
        except OverflowError:  # a ReLU network usually errs well before it diverges
            if self.found is None and words.shape[1] > 1:
                self.consider(words[:, : words.shape[1] // 2])
        return words.size * step_cost(self._model) + _STEP_COST * words.shape[1]

    def consider_data_word(self, word: Codes) -> None:
        """Take the first mismatch along `word` that does not depend on rounding."""
        expected = self._machine.labels_along(word[None])[0]
        networks = self._model, *self._twins
        with contextlib.suppress(OverflowError):
            differ = np.all([labels_along(each, word[None])[0] != expected for each in networks], 0)
            if differ.any():
                self.found = self._shortened(word[: differ.argmax() + 1])

    def _shortened(self, word: Codes) -> Codes:
        """Cut out pieces, the large ones first, for as long as a fault remains."""
        size = len(word) // 2 if len(word) <= _MAX_SHORTENED_LENGTH else 0
        while size:
            firsts = np.unique(np.linspace(0, len(word) - size, 48).astype(np.int64))[:, None]
            steps = np.arange(len(word) - size)
            words = word[steps + size * (steps >= firsts)]
            lengths = self._first_faults(words)
            row = lengths.argmin()
            if lengths[row] <= len(steps) and self._is_sturdy(words[row, : lengths[row]]):
                word = words[row, : lengths[row]]
                size = min(size, len(word) // 2)
            else:
                size -= max(size // 4, 1)
        return word

    def _by_random_words(self, count: int, length: int) -> int:
        self.tried["random"] += count
        return self.consider(
            self._random.integers(self._symbols, size=(count, length), dtype=np.int32)
        )

    def _by_repetitive_words(self, count: int, length: int) -> int:
        """A word has a few stretches. Each repeats a piece of its own, and a random one ends it."""
        self.tried["repetitive"] += count
        random, steps = self._random, np.arange(length)
        pieces = random.integers(self._symbols, size=(count, 4, 12), dtype=np.int32)
        periods = np.minimum(random.geometric(0.3, (count, 4)), 12)
        cuts = length * random.random((count, 3, 1)) ** 3
        stretch, rows = (steps >= cuts).sum(1), np.arange(count)[:, None]
        words = pieces[rows, stretch, steps % periods[rows, stretch]]
        words[:, -8:] = random.integers(self._symbols, size=(count, 8))
        return self.consider(words)

    def _by_exploring(self, width: int, length: int) -> Iterator[int]:
        """A beam of network states: for each machine state, those farthest from the usual."""
        model, machine = self._model, self._machine
        h, states = start_state(model)[None], np.zeros(1, np.int64)
        sums, counts = np.zeros((machine.size, model.hidden)), np.zeros((machine.size, 1))
        words = self._random.integers(self._symbols, size=(100, 30), dtype=np.int32)
        usual = machine.states_after(words).ravel()
        np.add.at(sums, usual, states_along(model, words).reshape(len(usual), -1))
        np.add.at(counts, usual, 1)
        centres = (sums / counts.clip(1)).astype(np.float32)
        history: list[Indices] = []
        tilt = self._random.standard_normal(centres.shape, np.float32) * self._random.choice(
            [0, 0.3, 1]
        )
        marks = self._random.standard_normal(model.hidden) * self._random.choice([3, 10, 30])
        for _ in range(length):
            h = successors(model, h).reshape(-1, model.hidden)
            wanted, states = machine.outputs[states].ravel(), machine.transitions[states].ravel()
            self.tried["explored"] += len(h)
            if len(wrong := np.flatnonzero(likeliest(model, h) != wanted)):
                self.consider(spelled(history, wrong[:_KEPT], self._symbols))
            away = np.arcsinh(h - centres[states])  # a ReLU's state may be vast
            merit = np.linalg.norm(away, axis=1) + np.vecdot(away, tilt[states]) / model.hidden**0.5
            order = np.lexsort((-merit, states))
            # Of states that are nearly the same, one is enough.
            cells = np.rint(away[order] @ marks).astype(np.int64) * machine.size + states[order]
            order = order[np.sort(np.unique(cells, return_index=True)[1])]
            rank = np.arange(len(order)) - states[order].searchsorted(states[order])
            kept = order[rank < max(width // machine.size, 2)]
            yield len(h) * (step_cost(model) + _SORTING_COST) + 50 * _STEP_COST
            history.append(kept)
            h, states = h[kept], states[kept]


def spelled(history: list[Indices], rows: Indices, symbols: int) -> Codes:
    """The words that led to some of the latest successors."""
    backwards = [rows % symbols]
    for kept in reversed(history):
        rows = kept[rows // symbols]
        backwards.append(rows % symbols)
    return np.array(backwards[::-1], np.int32).T
