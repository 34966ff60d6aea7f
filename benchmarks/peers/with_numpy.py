"""Each job in f32 NumPy, batched so that BLAS does the work."""

import numpy as np


def states(model, x):
    h = np.ascontiguousarray(model.Wx.T + model.bh)[x]
    previous, Wh = np.zeros(model.hidden, np.float32), model.Wh
    for row in h:
        row += Wh.dot(previous)
        previous = np.tanh(row, out=row)
    return h


def softmax(model, h):
    p = h @ model.Wy.T
    p += model.by
    p -= p.max(-1, keepdims=True)
    np.exp(p, out=p)
    p /= p.sum(-1, keepdims=True)
    return p


def bpc(model, x):
    p = softmax(model, states(model, x[:-1]))
    return -np.log2(p[np.arange(len(p)), x[1:]]).mean()


def attribute(model, h, x, t, depth=50):
    g = model.Wy[x[t + 1]] - softmax(model, h[t]) @ model.Wy
    deltas, Wh = 1 - h[t : t - depth : -1] ** 2, model.Wh
    for delta in deltas:
        delta *= g
        g = delta.dot(Wh)
    return np.vecdot(deltas, model.Wx.T[x[t : t - depth : -1]])


def sweep(model, x, depth=50):
    h = states(model, x[:-1])
    g = model.Wy[x[1:]] - softmax(model, h) @ model.Wy
    gates, columns = 1 - h * h, np.ascontiguousarray(model.Wx.T)[x[:-1]]
    alpha = np.zeros((depth, len(h)), np.float32)
    for lag in range(depth):
        g *= gates[: len(g)]
        np.vecdot(g, columns[: len(g)], out=alpha[lag, lag:])
        g = g[1:] @ model.Wh
    return alpha.T


def greedy_offsets(text, k=8, max_offset=30):
    """Contexts as dense numbers, and one sort for each candidate."""

    def n_log_n(counts):
        return counts @ np.log2(counts)

    contexts, chosen, text = np.zeros(len(text), np.int64), [], text.astype(np.int64)
    for _ in range(k):
        entropies = {}
        for d in (d for d in range(1, max_offset + 1) if d not in chosen):
            first = max([d, *chosen])
            keys = contexts[first:] << 16 | text[first - d : -d] << 8 | text[first:]
            pairs, counts = np.unique(keys, return_counts=True)
            totals = np.add.reduceat(counts, np.flatnonzero(np.diff(pairs >> 8, prepend=-1)))
            entropies[d] = (n_log_n(totals) - n_log_n(counts)) / len(keys)
        chosen.append(min(entropies, key=entropies.get))
        contexts = np.unique(contexts << 8 | np.roll(text, chosen[-1]), return_inverse=True)[1]
    return tuple(chosen)


def influence(model, x):
    """Negating bit j changes bit i where s'_i Wh[i, j] s_j exceeds half the margin."""
    s = np.where(states(model, x[:-1]) < 0, np.float32(-1), np.float32(1))
    z = model.Wx.T[x[1:]] + model.bh + s @ model.Wh.T
    counts, sizes = np.zeros(model.Wh.shape, np.int64), np.abs(model.Wh)
    negative, after, margins = model.Wh < 0, z < 0, np.abs(z) / 2
    for first in range(0, len(s), 16):  # small enough to stay in cache
        rows = slice(first, first + 16)
        supports = (after[rows, :, None] ^ (s[rows, None] < 0)) == negative
        supports &= sizes > margins[rows, :, None]
        counts += supports.view(np.uint8).sum(0, np.uint8)
    return counts / len(s)
