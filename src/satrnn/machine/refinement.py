"""Adding the states that a counterexample shows to be missing.

1. A state of the refined machine is a state of the extracted one, together with the network's
   outputs along every suffix of every counterexample. That corrects those words, as in L*.
2. Most counterexamples show drift or an isolated error, and no missing state. So a refinement is
   kept only if it also predicts the network on mutated copies of the counterexample.
"""

import numpy as np

from satrnn._util.arrays import F32, Codes
from satrnn.core._model import Model
from satrnn.core.network import start_state
from satrnn.core.readout import likeliest
from satrnn.machine.mealy import Mealy
from satrnn.machine.reading import labels_along, states_along, step_cost, successors

_MAX_WORD_LENGTH = 24  # a longer counterexample is taken as drift, unless the states saturate
_MIN_SATURATION = 0.99
_MUTANT_COUNT, _CONTEXT_LENGTH = 256, 8
_MAX_ERROR_RATIO = 0.2  # of the refined machine's errors on the mutants to the previous one's


class Refiner:
    """Refines `machine` by one counterexample after another, within `work` multiply-adds."""

    def __init__(
        self,
        model: Model,
        machine: Mealy,
        max_states: int,
        work: float,
        random: np.random.Generator,
    ) -> None:
        self._model, self._extracted, self._latest = model, machine, machine
        self._max_states, self._work, self._random = max_states, work, random
        self._suffixes: list[Codes] = []

    def refine_machine(self, counterexample: Codes) -> Mealy | None:
        """Return the next machine, or None if `counterexample` justifies no small one."""
        model, length = self._model, len(counterexample)
        if length > self._max_states + self._latest.size:  # it implies more than max_states
            return None
        try:
            if length > _MAX_WORD_LENGTH and not _has_saturated_states(model, counterexample):
                return None
            self._suffixes += [counterexample[start:] for start in range(length)]
            refined = self._explore_product(2 * self._latest.size + length)
            if refined is None or refined.size > self._max_states:
                return None
            words = _mutate_word(counterexample, len(model.vocab), self._random)
            labels = labels_along(model, words)
        except OverflowError:
            return None
        previous_errors, errors = (
            np.count_nonzero(machine.labels_along(words) != labels)
            for machine in (self._latest, refined)
        )
        if not errors < _MAX_ERROR_RATIO * previous_errors:
            return None
        self._latest = refined
        return refined

    def _explore_product(self, state_limit: int) -> Mealy | None:
        """Visit network states breadth first. Return None past `state_limit` or the work limit."""
        model, lengths = self._model, np.array([*map(len, self._suffixes)])
        is_valid = np.arange(lengths.max()) < lengths[:, None]
        suffixes = np.zeros(is_valid.shape, np.int32)
        suffixes[is_valid] = np.concatenate(self._suffixes)

        def compute_signatures(h: F32) -> list[bytes]:
            labels = labels_along(model, np.tile(suffixes, (len(h), 1)), h.repeat(len(suffixes), 0))
            return [row.tobytes() for row in labels.reshape(-1, *suffixes.shape)[:, is_valid]]

        queue = [(0, start_state(model))]
        indices = {(0, compute_signatures(start_state(model)[None])[0]): 0}
        transitions, outputs = [], []
        for state, h in queue:
            self._work -= len(model.vocab) * suffixes.size * step_cost(model)
            if self._work < 0 or len(queue) > state_limit:
                return None
            following = successors(model, h[None])[0]
            targets = self._extracted.transitions[state].tolist()
            keys = list(zip(targets, compute_signatures(following), strict=True))
            for key, successor in zip(keys, following, strict=True):
                if key not in indices:
                    indices[key] = len(queue)
                    queue.append((key[0], successor))
            transitions.append([indices[key] for key in keys])
            outputs.append(likeliest(model, following))
        return Mealy(np.array(transitions), np.array(outputs)).minimal()


def _has_saturated_states(model: Model, word: Codes) -> bool:
    magnitudes = np.abs(states_along(model, word[None]))
    return model.activation == "tanh" and bool(magnitudes.min() >= _MIN_SATURATION)


def _mutate_word(word: Codes, symbol_count: int, random: np.random.Generator) -> Codes:
    """Return random words that each contain `word`, about half of them with one symbol replaced."""
    shape = _MUTANT_COUNT, len(word) + 2 * _CONTEXT_LENGTH
    words = random.integers(symbol_count, size=shape, dtype=np.int32)
    for row, start in zip(words, random.integers(_CONTEXT_LENGTH, size=len(words)), strict=True):
        is_kept = np.arange(len(word)) != random.integers(2 * len(word))
        np.copyto(row[start : start + len(word)], word, where=is_kept)
    return words
