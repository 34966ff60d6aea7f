"""The papers' mathematics in plain float64 NumPy: slow, and easy to check by eye.

H is the hidden size, V the vocabulary size and N the length of the text, which is one sequence:
bytes, or a list of symbol indices.
"""

import numpy as np


def weights(model):
    return [getattr(model, name).astype(np.float64) for name in ("Wx", "Wh", "bh", "Wy", "by")]


def tokens(model, text):
    return text if isinstance(text, list) else [model.vocab.index(byte) for byte in bytes(text)]


def states(model, text, columns=None, held=()):
    """z[N, H] and h[N, H]. `columns[N, H]` takes the place of the symbols' input columns.

    `held` lists (t, neuron, value) to put into the state.
    """
    Wx, Wh, bh, _, _ = weights(model)
    columns = Wx.T[tokens(model, text)] if columns is None else columns
    z, h = np.zeros((2, len(columns), model.hidden))
    previous = np.zeros(model.hidden) if model.h0 is None else model.h0
    for t, column in enumerate(columns):
        z[t] = column + Wh @ previous + bh
        h[t] = np.tanh(z[t]) if model.activation == "tanh" else np.maximum(z[t], 0)
        for time, neuron, value in held:
            if time == t:
                h[t, neuron] = value
        previous = h[t]
    return z, h


def logits(model, h):
    _, _, _, Wy, by = weights(model)
    scores = h @ Wy.T + by
    if len(by) == 1 and model.labels:  # a sigmoid is the softmax of 0 and its logit
        return np.concatenate([0 * scores, scores], axis=-1)
    return scores


def log_probabilities(model, h):
    scores = logits(model, h)
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def bits(model, text):
    _, h = states(model, text)
    logs = log_probabilities(model, h[:-1])
    return -logs[np.arange(len(logs)), tokens(model, text)[1:]] / np.log(2)


def gates(z):
    with np.errstate(over="ignore"):
        return 1 / np.cosh(z) ** 2


def gradients(model, text, t, depth, passed=None):
    """g[lag, H] = d ln P_t(x[t + 1]) / d h[t - lag]."""
    _, Wh, _, Wy, _ = weights(model)
    z, h = passed or states(model, text)
    y = tokens(model, text[t + 1 : t + 2])[0]
    g = [np.exp(log_probabilities(model, h[t])) @ (Wy[y] - Wy)]
    for lag in range(1, min(depth, t + 1)):
        g.append(Wh.T @ (gates(z[t - lag + 1]) * g[-1]))
    return np.array(g)


def per_neuron(model, text, t, depth, convention="exact", passed=None):
    passed = passed or states(model, text)
    g = gradients(model, text, t, depth, passed)
    times = t - np.arange(len(g))
    columns = weights(model)[0].T[tokens(model, bytes(text[time] for time in times))]
    return columns * g * (gates(passed[0][times]) if convention == "exact" else 1)


def alpha(model, text, t, depth, convention="exact", passed=None):
    return per_neuron(model, text, t, depth, convention, passed).sum(1)


def rerun(model, text, t, lag, column):
    """z and h at t when `column` takes the place of the input at t - lag."""
    columns = weights(model)[0].T[tokens(model, text[: t + 1])]
    columns[t - lag] = column
    z, h = states(model, None, columns)
    return z[t], h[t]


def all_chains(model, text, t, lag, convention="exact"):
    """weights[j_0, ..., j_lag] of every chain, by brute force."""
    Wx, Wh, _, _, _ = weights(model)
    gate = gates(states(model, text)[0])
    chain = Wx[:, tokens(model, text)[t - lag]] * (gate[t - lag] if convention == "exact" else 1)
    for time in range(t - lag + 1, t + 1):
        chain = chain[..., None] * Wh.T * gate[time]
    return chain * gradients(model, text, t, 1)[0]


class Pair:
    """The run on the indices `actual`, and that with `other` in place of their last ones.

    The score is the log-odds of `targets` against all other outputs, or against `against`. Arrays
    are [position, H], and events are (position, neuron).
    """

    def __init__(self, model, actual, other, targets, against=None):
        self.model, self.actual, self.targets = model, actual, targets
        self.reference = [*actual[: len(actual) - len(other)], *other]
        outputs = range(logits(model, np.zeros(model.hidden)).shape[-1])
        self.rivals = against or [output for output in outputs if output not in targets]
        self.z, self.h = states(model, actual)
        self.z0, self.h0 = states(model, self.reference)
        self.effect = self.gain(self.h[-1])

    def score(self, h):
        ours, theirs = (logits(self.model, h)[..., each] for each in (self.targets, self.rivals))
        return np.logaddexp.reduce(ours, -1) - np.logaddexp.reduce(theirs, -1)

    def gain(self, h):
        return self.score(h) - self.score(self.h0[-1])

    def masked_states(self, events):
        """The actual inputs, with all other states held at the reference's."""
        others = set(np.ndindex(self.h.shape)) - set(events)
        return states(self.model, self.actual, held=[(*e, self.h0[e]) for e in others])

    def recovered(self, events):
        return self.gain(self.masked_states(events)[1][-1]) / self.effect

    def lost(self, events):
        held = [(*event, self.h0[event]) for event in events]
        return 1 - self.gain(states(self.model, self.actual, held=held)[1][-1]) / self.effect

    def patched(self, event):
        held = [(*event, self.h[event])]
        return self.gain(states(self.model, self.reference, held=held)[1][-1])

    def secants(self, events=None):
        """The gates, and the score's mean gradient on the way from one last state to the other."""
        z, h = (self.z, self.h) if events is None else self.masked_states(events)
        gate = np.divide(h - self.h0, z - self.z0, out=0 * z, where=z != self.z0)
        way = self.h0[-1] + (np.arange(2000)[:, None] + 0.5) / 2000 * (h[-1] - self.h0[-1])
        nudges = 1e-6 * np.eye(len(h[-1]))
        seed = [(self.score(way + e) - self.score(way - e)).mean() / 2e-6 for e in nudges]
        return gate, np.array(seed), h - self.h0

    def flows(self, events):
        gate, back, change = self.secants(events)
        for t in reversed(range(len(gate))):
            change[t], back = change[t] * back, (back * gate[t]) @ self.model.Wh
        return change

    def chains(self, lag, events=None):
        """weights[j_0, ..., j_lag] of every secant chain, by brute force."""
        (gate, seed, _), (Wx, Wh, *_) = self.secants(events), weights(self.model)
        first = len(gate) - 1 - lag
        chain = (Wx[:, self.actual[first]] - Wx[:, self.reference[first]]) * gate[first]
        for time in range(first + 1, len(gate)):
            chain = chain[..., None] * Wh.T * gate[time]
        return chain * seed
