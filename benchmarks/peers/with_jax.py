"""Each job in JAX: jitted whole, with weights already on the device and laid out for the job."""

import functools

import jax
import jax.numpy as jnp
import numpy as np


def weights_of(model):
    return {
        "input": jnp.array(model.Wx.T),
        "Wh": jnp.array(model.Wh),
        "WhT": jnp.array(model.Wh.T),
        "bh": jnp.array(model.bh),
        "Wy": jnp.array(model.Wy),
        "WyT": jnp.array(model.Wy.T),
        "by": jnp.array(model.by),
    }


def tokens_of(model, text):
    return jnp.array(np.array([model.vocab.index(byte) for byte in text], np.int32))


def _scan_states(w, x, h, unroll=1):
    def step(h, drive):
        h = jnp.tanh(drive + h @ w["WhT"])
        return h, h

    return jax.lax.scan(step, h, w["input"][x] + w["bh"], unroll=unroll)[1]


@jax.jit
def states(w, x):
    return _scan_states(w, x, jnp.zeros_like(w["bh"]))


def _log_likelihoods(w, h, y):
    logits = h @ w["WyT"] + w["by"]
    return jnp.take_along_axis(logits, y[:, None], 1)[:, 0] - jax.nn.logsumexp(logits, 1)


@jax.jit
def states_and_bpc(w, x):
    h = states(w, x)
    return h, -_log_likelihoods(w, h[:-1], x[1:]).mean() / jnp.log(2)


@functools.partial(jax.jit, static_argnames="depth")
def attribute(w, h, x, t, depth=50):
    """One position t >= depth - 1, with the states h known."""
    g = w["Wy"][x[t + 1]] - jax.nn.softmax(h[t] @ w["WyT"] + w["by"]) @ w["Wy"]
    gates = 1 - jax.lax.dynamic_slice_in_dim(h, t - depth + 1, depth) ** 2

    def step(g, gate):
        delta = gate * g
        return delta @ w["Wh"], delta

    deltas = jax.lax.scan(step, g, gates, reverse=True)[1]
    columns = w["input"][jax.lax.dynamic_slice_in_dim(x, t - depth + 1, depth)]
    return (deltas * columns).sum(1)[::-1]


@functools.partial(jax.jit, static_argnames="depth")
def sweep(w, x, depth=50):
    """All positions stepped back together, one matrix product a lag."""
    h = states(w, x[:-1])
    g = w["Wy"][x[1:]] - jax.nn.softmax(h @ w["WyT"] + w["by"]) @ w["Wy"]
    gates = jnp.pad(1 - h**2, ((depth, 0), (0, 0)))
    columns = jnp.pad(w["input"][x[:-1]], ((depth, 0), (0, 0)))

    def step(g, lag):
        delta = g * jax.lax.dynamic_slice_in_dim(gates, depth - lag, len(h))
        alpha = (delta * jax.lax.dynamic_slice_in_dim(columns, depth - lag, len(h))).sum(1)
        return delta @ w["Wh"], alpha

    return jax.lax.scan(step, g, jnp.arange(depth))[1].T


def trainable(model):
    return {name: w for name, w in weights_of(model).items() if name not in ("Wh", "Wy")}


@functools.partial(jax.jit, static_argnames="window")
def sgd_epoch(w, x, rate, window=50):
    """The authors' recipe: a clipped step per chunk on the summed loss, carrying the state."""

    def loss(w, h, inputs, targets):
        hs = _scan_states(w, inputs, h, unroll=True)  # only here does unrolling pay
        return -_log_likelihoods(w, hs, targets).sum(), hs[-1]

    def chunk(carry, pair):
        w, h = carry
        gradient, h = jax.grad(loss, has_aux=True)(w, h, *pair)
        norm = jnp.sqrt(sum((g**2).sum() for g in gradient.values()))
        stride = rate * jnp.minimum(1, 5 / norm)
        return (jax.tree.map(lambda v, g: v - stride * g, w, gradient), h), None

    whole = (len(x) - 1) // window * window
    pairs = x[:whole].reshape(-1, window), x[1 : whole + 1].reshape(-1, window)
    carry, _ = jax.lax.scan(chunk, (w, jnp.zeros_like(w["bh"])), pairs)
    if whole < len(x) - 1:
        carry, _ = chunk(carry, (x[whole:-1], x[whole + 1 :]))
    return carry[0]


@functools.partial(jax.jit, static_argnames="depth")
def occlusion(w, x, depth=50):
    """Every byte erased at once, each in its own row, and rerun for `depth` steps. Alpha only."""
    count = len(x) - 1
    h = states(w, x[:-1])
    original = jnp.pad(_log_likelihoods(w, h, x[1:]), (0, depth))
    drives = jnp.pad(w["input"][x[1:]] + w["bh"], ((0, depth), (0, 0)))
    targets = jnp.pad(x[1:], (0, depth))

    def step(carry, lag):
        rows, drive = carry
        rows = jnp.tanh(drive + rows @ w["WhT"])
        before, y = (jax.lax.dynamic_slice_in_dim(a, lag, count) for a in (original, targets))
        effect = before - _log_likelihoods(w, rows, y)
        effect = jnp.where(jnp.arange(count) < lag, 0, jnp.roll(effect, lag))
        return (rows, jax.lax.dynamic_slice_in_dim(drives, lag, count)), effect

    start = jnp.pad(h[:-1], ((1, 0), (0, 0))), jnp.broadcast_to(w["bh"], h.shape)
    return jax.lax.scan(step, start, jnp.arange(depth))[1].T


@jax.jit
def signs(w, x):
    def step(s, drive):
        s = jnp.where(drive + s @ w["WhT"] < 0, -1.0, 1.0)
        return s, s

    return jax.lax.scan(step, jnp.zeros_like(w["bh"]), w["input"][x] + w["bh"])[1]


@jax.jit
def signs_bpc(w, x):
    return -_log_likelihoods(w, signs(w, x[:-1]), x[1:]).mean() / jnp.log(2)


def _log_odds(w, h, y):
    logits = h @ w["WyT"] + w["by"]
    is_target = jnp.arange(logits.shape[-1]) == y[:, None, None]
    others = jax.nn.logsumexp(jnp.where(is_target, -jnp.inf, logits), -1)
    return jnp.take_along_axis(logits, y[:, None, None], -1)[..., 0] - others


@functools.partial(jax.jit, static_argnames="growing")
def patching(w, starts, actual, other, y, growing):
    """[lag, j], from [pair, step] symbols. One scan carries a row for every patch; or if `growing`,
    the loop is unrolled and a step's rows join only then."""
    h, h0 = (_scan_states(w, x.T, starts) for x in (actual, other))
    (steps, _, hidden), drives = h.shape, w["input"][other.T] + w["bh"]

    def patched(step):
        return jnp.where(jnp.eye(hidden, dtype=bool), h[step][:, None], h0[step][:, None])

    def advance(rows, step):
        rows = jnp.tanh(drives[step][:, None] + rows @ w["WhT"])
        if growing:
            return jnp.concatenate([rows, patched(step)], 1)
        return jax.lax.dynamic_update_slice_in_dim(rows, patched(step), step * hidden, 1), None

    if growing:
        rows = functools.reduce(advance, range(1, steps), patched(0))
    else:
        rows = jax.lax.scan(advance, jnp.tile(patched(0), (1, steps, 1)), jnp.arange(1, steps))[0]
    gains = _log_odds(w, rows, y) - _log_odds(w, h0[-1][:, None], y)
    return gains.mean(0).reshape(steps, hidden)[::-1]
