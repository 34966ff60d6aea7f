"""Circuits by integrated attribution patching, in float64 NumPy.

Events are ranked once, by their change times their mean gradient at 10 points between the two runs,
and the circuit is the shortest start of that ranking that recovers enough.
"""

import numpy as np

from tests import reference


class Window:
    """The symbols `actual` and `other`, read from the state `start`, and then the target y."""

    def __init__(self, model, start, actual, other, y):
        Wx, self.Wh, self.bh, self.Wy, self.by = reference.weights(model)
        self.start, self.y, self.columns, self.columns0 = start, y, Wx.T[actual], Wx.T[other]
        (self.z, self.h), (self.z0, self.h0) = self.run(self.columns), self.run(self.columns0)
        self.effect = self.log_odds(self.h[-1]) - self.log_odds(self.h0[-1])

    def run(self, columns, free=None):
        z, h, state = [], [], self.start
        for step, column in enumerate(columns):
            z.append(column + state @ self.Wh.T + self.bh)
            state = np.tanh(z[-1])
            h.append(state := state if free is None else np.where(free[step], state, self.h0[step]))
        return (np.array(z), np.array(h)) if free is None else state

    def rivals(self, h):
        return np.where(np.arange(len(self.by)) == self.y, -np.inf, h @ self.Wy.T + self.by)

    def log_odds(self, h):
        return h @ self.Wy[self.y] + self.by[self.y] - np.logaddexp.reduce(self.rivals(h), -1)

    def gradients(self, z, h):
        logits = self.rivals(h[-1])
        found = [self.Wy[self.y] - np.exp(logits - np.logaddexp.reduce(logits)) @ self.Wy]
        for gate in reference.gates(z[:0:-1]):
            found.append((found[-1] * gate) @ self.Wh)
        return np.array(found[::-1])

    def events_needed(self, along, recover=0.9):
        """The points lie `along` the line between the "inputs", or between the "states"."""
        total = 0
        for share in (np.arange(10) + 0.5) / 10:
            if along == "inputs":
                z, h = self.run(self.columns0 + share * (self.columns - self.columns0))
            else:
                z, h = self.z0 + share * (self.z - self.z0), self.h0 + share * (self.h - self.h0)
            total += self.gradients(z, h)
        ranks = np.argsort(np.argsort(-(total * (self.h - self.h0)).ravel())).reshape(self.h.shape)
        for sizes in np.array_split(np.arange(1, ranks.size + 1), ranks.size // 64):
            ends = self.run(self.columns, ranks[:, None] < sizes[:, None])
            enough = self.log_odds(ends) - self.log_odds(self.h0[-1]) >= recover * self.effect
            if enough.any():
                return sizes[enough.argmax()]
        return ranks.size
