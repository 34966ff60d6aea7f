"""Extracting machines that follow the network on all words.

1. Network states are visited breadth first from h0. A state's signature is the network's labels
   along some fixed suffixes: random ones, and pieces of the data.
2. A new state joins the nearest known one, if their signatures differ in at most a small share.
3. That is done for a few shares.
"""

from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import F32, Codes, Indices
from satrnn.core._model import Model
from satrnn.core.network import start_state
from satrnn.core.readout import likeliest
from satrnn.machine.mealy import Mealy
from satrnn.machine.observations import Observations
from satrnn.machine.reading import labels_along, step_cost, successors

Word = tuple[int, ...]
_SUFFIXES, _DATA_SUFFIXES, _SUFFIX_LENGTH = 128, 64, 6
_SHARES = (0.0, 0.005, 0.015, 0.04, 0.1)
_LOOK_UP_COST = 500_000  # of placing one state, in multiply-adds
_WORK = 1e11  # multiply-adds


class Exam(NamedTuple):
    """Words from h0, and the network's labels along them."""

    words: Codes
    labels: Indices

    def agreement(self, machine: Mealy) -> float:
        return float(np.mean(machine.labels_along(self.words) == self.labels))


class _TooLargeError(Exception):
    """Its message tells the user why the search ended."""


class _Signatures:
    """Of the states that words lead to. Each is computed once, whatever the share."""

    def __init__(self, model: Model, suffixes: Codes, work: float) -> None:
        self._model, self._suffixes, self._work = model, suffixes, work
        self._by_word: dict[Word, tuple[F32, int]] = {(): (start_state(model), -1)}
        self._by_state: dict[bytes, Codes] = {}

    def __call__(self, word: Word) -> tuple[int, Codes]:
        """The word's label and signature."""
        if word not in self._by_word:
            h = successors(self._model, self._by_word[word[:-1]][0][None])[0]
            for symbol, found in enumerate(zip(h, likeliest(self._model, h).tolist(), strict=True)):
                self._by_word[*word[:-1], symbol] = found
            self._work -= len(h) * (step_cost(self._model) + _LOOK_UP_COST)
        state, label = self._by_word[word]
        if self._work < 0:
            raise _TooLargeError("The search ran out of effort.")
        if (key := state.tobytes()) not in self._by_state:
            starts = np.broadcast_to(state, (len(self._suffixes), len(state)))
            self._by_state[key] = (
                labels_along(self._model, self._suffixes, starts).astype(np.int32).ravel()
            )
            self._work -= self._suffixes.size * step_cost(self._model)
        return label, self._by_state[key]


def _explore(signatures: _Signatures, symbols: int, share: float, most: int) -> Mealy:
    words: list[Word] = [()]
    rows, known = [], signatures(())[1][None]
    for stem in words:
        for symbol in range(symbols):
            label, signature = signatures((*stem, symbol))
            distances = np.count_nonzero(known != signature, axis=1)
            if distances.min() <= share * len(signature):
                rows.append((int(distances.argmin()), label))
            elif len(words) < most:
                rows.append((len(words), label))
                words.append((*stem, symbol))
                known = np.vstack([known, signature])
            else:
                raise _TooLargeError(f"Telling its states apart takes more than {most:,} of them.")
    return Mealy(*np.array(rows).T.reshape(2, -1, symbols)).minimal()


def _choose_suffixes(
    symbol_count: int, observations: Observations | None, random: np.random.Generator
) -> Codes:
    suffixes = random.integers(symbol_count, size=(_SUFFIXES, _SUFFIX_LENGTH), dtype=np.int32)
    for step in range(2):  # every short beginning, as far as there is room
        if symbol_count ** (step + 1) <= _SUFFIXES:
            suffixes[:, step] = np.arange(_SUFFIXES) // symbol_count**step % symbol_count
    if observations is None:
        return suffixes
    return np.vstack(
        [suffixes, observations.sample_suffixes(_DATA_SUFFIXES, _SUFFIX_LENGTH, random)]
    )


def extract_machines(
    model: Model,
    observations: Observations | None,
    max_states: int,
    random: np.random.Generator,
    effort: float,
) -> tuple[list[Mealy], str]:
    """Return the distinct machines, from coarse to fine, and why no finer one was tried."""
    suffixes = _choose_suffixes(len(model.vocab), observations, random)
    signatures, obstacle = _Signatures(model, suffixes, _WORK * effort), ""
    machines: dict[bytes, Mealy] = {}
    try:
        for share in reversed(_SHARES):
            machine = _explore(signatures, len(model.vocab), share, max_states)
            machines[np.stack(machine).tobytes()] = machine
    except _TooLargeError as error:
        obstacle = str(error)
    return list(machines.values()), obstacle


def build_random_exam(model: Model, machines: list[Mealy], random: np.random.Generator) -> Exam:
    """Short random words. Half begin with the way to some machine's state, however rare."""
    words = random.integers(len(model.vocab), size=(2000, 14), dtype=np.int32)
    stems = sorted({stem for machine in machines for stem in machine.access_words().values()})
    longest = max(map(len, stems))
    words = np.pad(words, ((0, 0), (0, max(longest + 4 - 14, 0))), "wrap")
    for word, stem in zip(
        words[::2], random.integers(len(stems), size=len(words)).tolist(), strict=False
    ):
        word[: len(stems[stem])] = stems[stem]
    return Exam(words, labels_along(model, words))
