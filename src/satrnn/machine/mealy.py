"""Mealy machines. State 0 is the start, and each transition gives an output."""

from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import Codes, Indices


class Mealy(NamedTuple):
    transitions: Indices  # [state, symbol]
    outputs: Indices

    @property
    def size(self) -> int:
        return len(self.transitions)

    def states_before(self, words: Codes, first_states: Indices | int = 0) -> Indices:
        """[word, step]."""
        states = np.empty(words.shape[::-1], np.int64)
        states[0] = first_states
        for step, symbols in enumerate(words.T[:-1]):
            states[step + 1] = self.transitions[states[step], symbols]
        return states.T

    def states_after(self, words: Codes) -> Indices:
        return self.transitions[self.states_before(words), words]

    def labels_along(self, words: Codes) -> Indices:
        return self.outputs[self.states_before(words), words]

    def access_words(self) -> dict[int, tuple[int, ...]]:
        """The first shortest word that leads to each state, in that order."""
        words: dict[int, tuple[int, ...]] = {0: ()}
        queue = [0]
        for state in queue:
            for symbol, target in enumerate(self.transitions[state].tolist()):
                if target not in words:
                    words[target] = (*words[state], symbol)
                    queue.append(target)
        return words

    def minimal(self) -> Mealy:
        """The smallest equal machine. Its numbering depends on its behaviour alone."""
        classes, count = np.zeros(self.size, np.int64), 0
        while count < classes.max() + 1:
            count = int(classes.max()) + 1
            looks = np.column_stack([classes, self.outputs, classes[self.transitions]])
            _, members, classes = np.unique(looks, axis=0, return_index=True, return_inverse=True)
        order = list(dict.fromkeys(classes[list(self.access_words())].tolist()))
        numbers = np.zeros(count, np.int64)
        numbers[order] = np.arange(len(order))
        kept = members[order]
        return Mealy(numbers[classes[self.transitions[kept]]], self.outputs[kept])
