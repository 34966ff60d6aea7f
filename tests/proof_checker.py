"""Checks a saved proof that a network follows a Mealy machine. It trusts nothing but the weights.

By induction on a word: the network starts in box 0, and from any box every word soon takes a
branch, which gives the machine's outputs all along and ends inside a box of the machine's state.

The words are those over the file's `alphabet`, or without one, over the whole vocabulary.

A set of states is centre + G e, for all e with entries from -1 to 1.
"""

import numpy as np

from tests.reference import weights

TANH_ERROR = 2.0**-21  # of f32's tanh; test_machine.py measures it


def rounding(W, size, fixed):
    """The most that an f32 sum of W h and fixed terms is off, in any order, for |h| <= size."""
    flushed = 2.0**-126 * (1 + np.abs(W).max() + size.max())  # a product, a state or a weight
    return 1.01 * (W.shape[1] + 2) * (2.0**-24 * (np.abs(W) @ size + fixed) + flushed)


def size_of(model, centre, G):
    size = np.abs(centre) + np.abs(G).sum(1)
    return size if model.activation == "relu" or not G.any() else np.minimum(size, 1)


def step(model, centre, G, symbol):
    Wx, Wh, bh, _, _ = weights(model)
    slack = rounding(Wh, size_of(model, centre, G), np.abs(Wx[:, symbol]) + np.abs(bh))
    z, G = Wh @ centre + Wx[:, symbol] + bh, Wh @ G
    low, high = z - np.abs(G).sum(1) - slack, z + np.abs(G).sum(1) + slack
    f = np.tanh if model.activation == "tanh" else lambda z: np.maximum(z, 0)
    slope = np.clip((f(high) - f(low)) / (high - low + 1e-300), 1e-300, 1)
    # f(z) - slope z is extreme at an end, at a ReLU's corner, or where tanh has that slope.
    turn = np.arccosh(slope**-0.5)
    gaps = [f(p) - slope * p for p in np.clip([low, high, 0 * z, turn, -turn], low, high)]
    top, bottom = np.max(gaps, 0), np.min(gaps, 0)
    error = (top - bottom) / 2 + slope * slack + TANH_ERROR * (model.activation == "tanh")
    return slope * z + (top + bottom) / 2, np.hstack([slope[:, None] * G, np.diag(error)])


def surely_gives(model, centre, G, label):
    *_, Wy, by = weights(model)
    if len(by) == 1 and model.labels:
        Wy, by = np.vstack([0 * Wy, Wy]), np.append(0, by)
    slack = rounding(Wy, size_of(model, centre, G), np.abs(by))
    lead = (Wy[label] - Wy) @ centre + by[label] - by - np.abs((Wy[label] - Wy) @ G).sum(1)
    return np.all(np.delete(lead - slack - slack[label], label) > 0)


def is_proof(model, path):
    proof = dict(np.load(path))
    states, centres, radii = proof["states"], proof["centres"], proof["radii"]
    axes = proof.get("axes", [np.eye(model.hidden)] * len(states))
    alphabet = proof.get("alphabet", np.arange(len(model.vocab)))
    if not len(alphabet) or alphabet.min() < 0 or alphabet.max() >= len(model.vocab):
        return False
    if min(proof[table][:, alphabet].min() for table in ("transitions", "outputs")) < 0:
        return False
    words = (tuple(word[word >= 0]) for word in proof["words"])
    ends = dict(zip(zip(proof["sources"], words, strict=True), proof["targets"], strict=True))

    def is_closed(box, word, state, centre, G):
        if word and (box, word) in ends:
            end = ends[box, word]
            inside = np.abs(np.linalg.solve(axes[end], np.column_stack([centre - centres[end], G])))
            return states[end] == state and np.all(inside.sum(1) <= radii[end])
        for symbol in alphabet:
            after, target = step(model, centre, G, symbol), proof["transitions"][state, symbol]
            if not (
                len(word) < proof["words"].shape[1]
                and surely_gives(model, *after, proof["outputs"][state, symbol])
                and is_closed(box, (*word, symbol), target, *after)
            ):
                return False
        return True

    starts_right = states[0] == 0 and np.all(centres[0] == (0 if model.h0 is None else model.h0))
    boxes = enumerate(zip(states, centres, axes * radii[:, None], strict=True))
    return starts_right and all(is_closed(box, (), *parts) for box, parts in boxes)
