"""Many short sequences: padded in JAX and packed in PyTorch, prepared before the clock starts."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence

from benchmarks.peers.with_jax import trainable, weights_of


def padded(rows, steps):
    """Inputs and targets as [step, sequence], with -1 for no target."""
    x, y = np.zeros((steps, len(rows)), np.int32), np.full((steps, len(rows)), -1, np.int32)
    for i, row in enumerate(rows):
        x[: len(row) - 1, i], y[: len(row) - 1, i] = row[:-1], row[1:]
    return x, y


def in_blocks(rows, size):
    """[block, step, sequence]. Blocks that fit the cache are faster than one large batch."""
    steps = max(map(len, rows)) - 1
    rows = [*rows, *[[0]] * (-len(rows) % size)]
    blocks = [padded(rows[first : first + size], steps) for first in range(0, len(rows), size)]
    return tuple(jnp.array(np.stack(part)) for part in zip(*blocks, strict=True))


def _states(w, x):
    def step(h, symbols):
        h = jnp.tanh(w["input"][symbols] + w["bh"] + h @ w["WhT"])
        return h, h

    return jax.lax.scan(step, jnp.zeros((x.shape[1], len(w["bh"]))), x)[1]


def _nats(w, x, y):
    logits = _states(w, x) @ w["WyT"] + w["by"]
    own = jnp.take_along_axis(logits, y.clip(0)[..., None], -1)[..., 0]
    return jnp.where(y >= 0, jax.nn.logsumexp(logits, -1) - own, 0).sum()


@jax.jit
def _jax_bpc(w, x, y):
    return jax.lax.map(lambda pair: _nats(w, *pair), (x, y)).sum() / (y >= 0).sum() / jnp.log(2)


@jax.jit
def _jax_sweep(w, x, y):
    """alpha[block, step, sequence, lag]. Each lag leaves out the steps that it cannot reach."""

    def block(pair):
        x, y = pair
        h = _states(w, x)
        g = w["Wy"][y] - jax.nn.softmax(h @ w["WyT"] + w["by"]) @ w["Wy"]
        gates, columns, alphas = 1 - h**2, w["input"][x], []
        for lag in range(len(x)):
            delta = g * gates[: len(x) - lag]
            alphas.append(jnp.pad((delta * columns[: len(x) - lag]).sum(-1), ((lag, 0), (0, 0))))
            g = delta[1:] @ w["Wh"]
        return jnp.stack(alphas, -1)

    return jax.lax.map(block, (x, y))


@jax.jit
def _jax_epoch(w, x, y, rate):
    """Adam on the clipped mean loss of each batch."""

    def step(carry, batch):
        w, means, squares, count = carry
        gradient = jax.grad(_nats)(w, *batch)
        norm = jnp.sqrt(sum((g**2).sum() for g in gradient.values())) / x.shape[2]
        gradient = jax.tree.map(lambda g: g / x.shape[2] * jnp.minimum(1, 5 / norm), gradient)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradient)
        squares = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, squares, gradient)
        stride = rate * jnp.sqrt(1 - 0.99**count) / (1 - 0.9**count)
        w = jax.tree.map(lambda v, m, s: v - stride * m / (jnp.sqrt(s) + 1e-8), w, means, squares)
        return (w, means, squares, count + 1), None

    zeros = jax.tree.map(jnp.zeros_like, w)
    return jax.lax.scan(step, (w, zeros, zeros, 1.0), (x, y))[0][0]


class Jax:
    def __init__(self, model, rows, batch):
        self.w, self.trainable = weights_of(model), trainable(model)
        self.blocks = functools.cache(functools.partial(in_blocks, rows))
        self.batch = batch

    def bpc(self):
        return float(_jax_bpc(self.w, *self.blocks(1000)))

    def sweep(self):
        return _jax_sweep(self.w, *self.blocks(250)).block_until_ready()

    def first_word(self, alpha):
        return np.asarray(alpha[0, :, 0])

    def epoch(self):
        return jax.block_until_ready(_jax_epoch(self.trainable, *self.blocks(self.batch), 0.003))


class Torch:
    """Looking the inputs up and stepping by hand is faster here than nn.RNN on embedded rows."""

    def __init__(self, model, rows, batch):
        arrays = model.Wx.T, model.Wh, model.bh, model.Wy, model.by
        self.weights = [torch.tensor(array.copy(), requires_grad=True) for array in arrays]
        self.optimizer = torch.optim.Adam(self.weights, 0.003, (0.9, 0.99), fused=True)
        self.rows, self.batch = [torch.tensor(row) for row in rows], batch

    @functools.cache  # noqa: B019 (there are few of these, and they live as long as the run)
    def blocks(self, size):
        groups = (self.rows[first : first + size] for first in range(0, len(self.rows), size))
        return [
            tuple(
                pack_sequence([row[cut] for row in group], False)
                for cut in (slice(-1), slice(1, None))
            )
            for group in groups
        ]

    def _states(self, x):
        columns, Wh, bh, _, _ = self.weights
        states = []
        for drive in functional.embedding(x.data, columns + bh).split(x.batch_sizes.tolist()):
            z = torch.addmm(drive, states[-1][: len(drive)], Wh.T) if states else drive
            states.append(z.tanh())
        return torch.cat(states)

    def _nats(self, x, y):
        logits = functional.linear(self._states(x), *self.weights[3:])
        return functional.cross_entropy(logits, y.data, reduction="sum")

    @torch.no_grad()
    def bpc(self):
        blocks = self.blocks(1000)
        return (
            float(sum(self._nats(*b) for b in blocks))
            / sum(len(y.data) for _, y in blocks)
            / np.log(2)
        )

    @torch.no_grad()
    def sweep(self):
        """For each block: its order, and for each step alpha[sequence, lag]."""
        columns, Wh, _, Wy, by = self.weights
        found = []
        for x, y in self.blocks(1000):
            sizes, h = x.batch_sizes.tolist(), self._states(x)
            seeds = Wy[y.data] - functional.linear(h, Wy, by).softmax(1) @ Wy
            gates = 1 - h * h
            entries, gates, steps = (gates * columns[x.data]).split(sizes), gates.split(sizes), []
            for step, g in enumerate(seeds.split(sizes)):
                alphas = []
                for time in range(step, -1, -1):
                    alphas.append(torch.linalg.vecdot(g, entries[time][: len(g)]))
                    g = (g * gates[time][: len(g)]) @ Wh if time else g
                steps.append(torch.stack(alphas, 1))
            found.append((x.unsorted_indices, steps))
        return found

    def first_word(self, alpha):
        order, steps = alpha[0]
        rows = [step[order[0]].numpy() for step in steps if order[0] < len(step)]
        return np.array([np.pad(row, (0, len(rows) - len(row))) for row in rows])

    def epoch(self):
        for x, y in self.blocks(self.batch):
            self.optimizer.zero_grad()
            (self._nats(x, y) / self.batch).backward()
            torch.nn.utils.clip_grad_norm_(self.weights, 5, foreach=True)
            self.optimizer.step()
