"""Write-back: a readout on features of the bytes at a few offsets. It is not an RNN."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Bytes, Indices
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar, watched
from satrnn._util.threads import quiet_blas
from satrnn.construct.softmax import Linear, Problem, Schedule, descend, prior, to_probabilities
from satrnn.core.encoding import Data, encode
from satrnn.core.needs import byte_text
from satrnn.core.positions import Positions, as_indices, each_once
from satrnn.core.sampling import USUAL, Sample, check_size, sampled
from satrnn.core.text import byte_counts
from satrnn.core.vocabulary import ALL_BYTES
from satrnn.counting._greedy_offsets import usual_offsets
from satrnn.counting._pmi import pair_counts
from satrnn.counting.levels import checked_offsets, countable

Features = Literal["hash", "log-ratio"]
WriteBackReadout = Literal["linear", "mlp"]

_FEATURES = 16  # for each offset
_MLP_UNITS = 256
_BATCH = 1024  # the authors' text, on which each step is a full one
_SCHEDULES = {
    "hash": Schedule(1000, 0.5, 0.5, (300, 600, 800)),
    "log-ratio": Schedule(500, 0.5),
    "mlp": Schedule(2000, 0.1, 0.5, (500, 1000, 1500)),
}


def _c_random(seed: int, count: int) -> Indices:
    """The sequence of glibc's rand(), which the authors' tables are drawn from."""
    state = [seed]
    for _ in range(30):
        state.append(16807 * state[-1] % 2147483647)
    state += state[:3]
    for _ in range(310 + count):
        state.append((state[-31] + state[-3]) % 2**32)
    return np.array(state[344:]) >> 1


def _log_ratio_table(text: Bytes, offset: int) -> F64:
    """[byte, k]: how much likelier the k-th commonest byte is, `offset` after this one."""
    singles, pairs = byte_counts(text), pair_counts(text, offset)
    sources = pairs.sum(1, keepdims=True)
    ratios = (pairs + 0.001) / (sources + 0.256) / ((singles + 0.001) / (len(text) + 0.256))
    commonest = np.argsort(-singles, kind="stable")[:_FEATURES]
    return np.where(sources > 0, np.log(ratios), 0)[:, commonest].clip(-3, 3)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class WriteBack:
    """A readout on features of the bytes at a few offsets. It is not an RNN.

    Attributes
    ----------
    offsets : tuple of int
        The distances before the target at which it reads; offset 1 is the previous byte.
    tables : ndarray of shape (len(offsets), 256, 16)
        ``tables[i, byte]`` holds the features of that byte at ``offsets[i]``.
    layers : tuple of Linear
        The readout, after the MLP's ReLU layer if there is one.
    sample : Sample or None
        How many of the positions it was fitted on, if not all.
    """

    offsets: tuple[int, ...]
    tables: F32
    layers: tuple[Linear, ...]
    sample: Sample | None = None

    def features(self, text: Bytes, t: Indices) -> F32:
        """Look up the features that some positions' predictions are made from.

        Parameters
        ----------
        text : ndarray of uint8
            The text.
        t : ndarray of shape (n,)
            Positions that have every offset, as `usable` gives them.

        Returns
        -------
        ndarray of shape (n, 16 * len(offsets))
            The features, offset by offset.
        """
        sources = t[:, None] + 1 - np.array(self.offsets)
        return self.tables[np.arange(len(self.offsets)), text[sources]].reshape(len(t), -1)

    def usable(self, text: Bytes, positions: Positions | None) -> Indices:
        """Select the positions that have every offset.

        Parameters
        ----------
        text : ndarray of uint8
            The text.
        positions : list of int, mask, range, slice or None
            The predictions to select from, or None for all.

        Returns
        -------
        ndarray of int
            Those that reach back far enough, in ascending order.
        """
        t = as_indices(each_once(positions, encode(text, ALL_BYTES, ALL_BYTES, "next_symbol")))
        if not len(t := t[t + 1 >= max(self.offsets)]):
            raise InputError(f"no chosen position reaches back {max(self.offsets)} bytes")
        return t

    @watched("scoring")
    def bpc(self, data: Data, *, positions: Positions | None = None) -> float:
        """Score a text, at the positions that have every offset.

        Parameters
        ----------
        data : bytes, path or ndarray
            One text of bytes. A `str` is a path.
        positions : list of int, mask, range or slice, optional
            The predictions to use. By default all.

        Returns
        -------
        float
            The mean cost of a prediction, in bits.
        """
        text = byte_text(data, "write-back")
        chosen, total = self.usable(text, positions), 0.0
        for first in range(0, len(chosen), _BATCH):
            t = chosen[first : first + _BATCH]
            values = self.features(text, t)
            for layer in self.layers[:-1]:
                values = np.maximum(values @ layer.W.T + layer.b, 0).astype(np.float32)
            total += float(self.layers[-1].bits(values, text[t + 1]).sum())
        return total / len(chosen)

    def __repr__(self) -> str:
        fitted = (
            f", fitted on {self.sample.n:,} of {self.sample.total:,} positions"
            if self.sample
            else ""
        )
        return f"<satrnn write-back on offsets {self.offsets}, {len(self.layers)} layers{fitted}>"


def _train_mlp(
    X: F32, targets: Bytes, bias: F64, schedule: Schedule, advance: Callable[[], object]
) -> tuple[Linear, Linear]:
    """More than a batch of rows are dealt out, and each step takes the next batch."""
    count = -(-len(X) // _BATCH)
    batches = itertools.cycle([(X[i::count].copy(), targets[i::count]) for i in range(count)])
    shapes = (_MLP_UNITS, X.shape[1]), (256, _MLP_UNITS)
    draws = _c_random(123, _MLP_UNITS * (X.shape[1] + 256)) / (2**31 - 1) * 2 - 1
    first, second = (
        (part.reshape(shape) * np.sqrt(2 / sum(shape))).astype(np.float32)
        for part, shape in zip(np.split(draws, [_MLP_UNITS * X.shape[1]]), shapes, strict=True)
    )
    inner, outer = np.zeros(_MLP_UNITS, np.float32), bias.astype(np.float32)
    for rate in schedule.rates():
        X, targets = next(batches)
        hidden = first @ X.T
        hidden += inner[:, None]
        np.maximum(hidden, 0, out=hidden)
        errors = second @ hidden
        errors += outer[:, None]
        to_probabilities(errors, targets)
        errors[targets, np.arange(len(X))] -= 1
        back = second.T @ errors
        back *= hidden > 0
        stride = np.float32(rate / len(X))
        second -= stride * (errors @ hidden.T)
        outer -= stride * errors.sum(1)
        first -= stride * (back @ X)
        inner -= stride * back.sum(1)
        advance()
    return Linear(first.astype(float), inner.astype(float)), Linear(
        second.astype(float), outer.astype(float)
    )


@watched("writing back")
def write_back(
    data: Data,
    *,
    features: Features = "log-ratio",
    readout: WriteBackReadout = "linear",
    offsets: Sequence[int] | None = None,
    schedule: Schedule | None = None,
    positions: Positions | None = None,
    max_positions: int | None = None,
    progress: bool | None = None,
) -> WriteBack:
    """Fit a readout on features of the bytes at a few offsets, by gradient descent.

    This writes what a skip-gram knows back into weights. The result is not an RNN, but it has
    ``bpc(data)``, so `compare` can score it.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    features : {"hash", "log-ratio"}, default="log-ratio"
        The 16 features of a byte at an offset: fixed random signs, or the log-ratios by which it
        makes each of the 16 commonest bytes likelier as the target.
    readout : {"linear", "mlp"}, default="linear"
        A softmax on the features, or on a layer of 256 ReLUs over them.
    offsets : sequence of int, optional
        The distances before the target to read; offset 1 is the previous byte. By default the
        greedy offsets: the eight that, chosen one by one, say most about the text's next byte.
    schedule : Schedule, optional
        The gradient steps. By default those of the papers' authors: 500 on log-ratios, 1000 on
        hashes, and 2000 for the MLP, whose batches hold at most 1024 positions.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    WriteBack
        The features and the fitted layers.

    See Also
    --------
    write_backs : Compare all four kinds.

    Examples
    --------
    >>> text = satrnn.load().data
    >>> steps = satrnn.construct.Schedule(200, 0.05)
    >>> built = satrnn.construct.write_back(text[:512], offsets=[1, 2, 3], schedule=steps)
    >>> round(built.bpc(text[:512]), 1), round(built.bpc(text[512:]), 1)  # in sample, and held out
    (1.3, 3.2)
    """
    checks.one_of("features", features, get_args(Features))
    checks.one_of("readout", readout, get_args(WriteBackReadout))
    text = countable(data)
    if offsets is None:
        offsets = usual_offsets(text)
    if not (offsets := checked_offsets(offsets, len(text))):
        raise InputError("write-back needs at least one offset")
    if features == "hash":
        table = _c_random(42, 256 * _FEATURES).reshape(_FEATURES, 256).T % 2 * 2.0 - 1
        tables = [table] * len(offsets)
    else:
        tables = [_log_ratio_table(text, offset) for offset in offsets]
    built = WriteBack(offsets, np.array(tables, np.float32), ())
    chosen, sample = sampled(built.usable(text, positions), max_positions, USUAL)
    check_size("write-back", len(t := as_indices(chosen)), 16 * _FEATURES * len(offsets) + 100)
    built = dataclasses.replace(built, sample=sample)
    X, targets, bias = built.features(text, t), text[t + 1], prior(text)
    schedule = schedule or _SCHEDULES[readout if readout == "mlp" else features]
    with progress_bar("descending", schedule.steps, progress) as advance:
        if readout == "mlp":
            return dataclasses.replace(
                built, layers=_train_mlp(X, targets, bias, schedule, advance)
            )
        with quiet_blas:  # the axes, and so the descent's rounding, must not depend on its threads
            problem = Problem(X, targets, Linear(np.zeros((256, X.shape[1])), bias))
        return dataclasses.replace(
            built, layers=(problem.linear(descend(problem, schedule, advance)),)
        )
