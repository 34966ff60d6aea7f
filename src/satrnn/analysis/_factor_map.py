"""The factor map: is each neuron a function of the symbols at two lags?"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._kernels import counts as counting_kernel
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Bytes, Codes, Indices, Mask
from satrnn._util.errors import InputError, RangeError
from satrnn._util.progress import watched
from satrnn._util.statistics import defined_mean
from satrnn.analysis._census import census
from satrnn.analysis._neurons import predictions
from satrnn.core._model import Model
from satrnn.core._run import states_at
from satrnn.core.constancy import constant_neurons
from satrnn.core.controls import shuffled_network
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text, is_byte_text
from satrnn.core.positions import Positions, each_once
from satrnn.core.readout import readout_bits
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, check_size, sampled, usual_size
from satrnn.core.trajectory import Trajectory, trajectory
from satrnn.counting._greedy_offsets import usual_offsets

if TYPE_CHECKING:
    from satrnn.display.view import View

_TRACED_LAGS = 13
_USUAL_LAGS = 8
_SEARCHED_FOR_TAGS = 1 << 20
_SQUARABLE = 1e6  # ReLU states beyond this are scaled down, or their sums' squares overflow


@dataclasses.dataclass(frozen=True)
class Fit:
    """Each neuron's best table of mean states by the symbols at two lags.

    Attributes
    ----------
    pairs : ndarray of shape (H, 2)
        Each neuron's best pair of lags.
    r2 : ndarray of shape (H,)
        The share of its variance that the table explains (R^2), or NaN if it is constant.
    bpc : float
        The cost, in bits, when the readout gets the tables' states in place of the real ones.
    """

    pairs: Indices
    r2: F64
    bpc: float

    @property
    def mean_r2(self) -> float:
        """The mean of `r2` over the neurons that are not constant."""
        return defined_mean(self.r2)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FactorMap(Result):
    """Each state predicted by its mean over the positions with the same two symbols.

    Attributes
    ----------
    lags : tuple of int
        The lags from which the pairs were chosen.
    constant : ndarray of int
        The neurons whose variation is small and has no effect. Their R^2 is NaN, and no mean
        includes them.
    network_bpc : float
        The network's own cost at these positions, in bits.
    in_sample : Fit
        The fit on all the positions, which largely memorises.
    left_out : Fit
        The fit that chooses and scores without each position's own state.
    shuffled_states_r2, shuffled_weights_r2 : float
        Controls: the in-sample mean R^2 on states shuffled in time, and on a network with
        shuffled weights.
    features : dict of str to (float, float)
        The in-sample and the left-out bpc for a pair that includes the first of `lags` and, in a
        text of bytes, as the word's length and whether a tag is open are added to it.
    traced_lags : ndarray of int
        Those of `lags` that are below 13, in ascending order.
    share_at_own_lag : ndarray of shape (len(traced_lags),)
        The share of the gradient at that lag which is held by the neurons whose pair has it.
    share_elsewhere : ndarray of shape (len(traced_lags),)
        A control: the same neurons' mean share at the other lags below 13.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    """

    lags: tuple[int, ...]
    constant: Indices
    network_bpc: float
    in_sample: Fit
    left_out: Fit
    shuffled_states_r2: float
    shuffled_weights_r2: float
    features: dict[str, tuple[float, float]]
    traced_lags: Indices
    share_at_own_lag: F64
    share_elsewhere: F64
    sample: Sample | None
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.analysis import factor_map_view

        return factor_map_view(self)


class _Table:
    """The rows that share a key, made of one or more columns of indices."""

    def __init__(self, *columns: Codes | Bytes) -> None:
        from scipy.sparse import csr_array

        self.keys, firsts = np.zeros(len(columns[0]), np.int32), np.zeros(1, np.int32)
        for column in columns:
            # The kernel takes a byte at a time.
            for digits in (column, column >> 8) if column.max() > 255 else (column,):
                self.keys, firsts = counting_kernel.refine(
                    self.keys, digits.astype(np.uint8), len(firsts)
                )
        self.sizes = np.bincount(self.keys)
        bounds, rows = np.append(0, np.cumsum(self.sizes)), np.argsort(self.keys, kind="stable")
        self._members = csr_array((np.ones(len(rows), np.float32), rows, bounds))

    def explained(self, centred: F32) -> F64:
        """[j]: the sum of squares that the in-sample means account for."""
        sums = self._members @ centred
        return np.einsum("k,kj->j", 1 / self.sizes.astype(np.float32), sums * sums)

    def predict(self, centred: F32, left_out: bool) -> F32:
        sums, sizes = self._members @ centred, self.sizes[self.keys, None].astype(np.float32)
        if not left_out:
            return sums[self.keys] / sizes
        # Alone with its key, a row gets the mean of all the others.
        others = np.where(sizes > 1, sums[self.keys], 0) - centred
        others /= np.where(sizes > 1, sizes - 1, len(centred) - 1)
        return others


def _centred(h: F32) -> F32:
    return h - h.mean(0, np.float64).astype(np.float32)


def _r2(tables: Sequence[_Table], centred: F32, left_out: bool) -> F64:
    """[table, j]. A constant neuron has nothing to explain, and gets 0."""
    if (size := np.abs(centred).max(0)).max() > _SQUARABLE:
        centred = centred / size.clip(1)
    total = np.square(centred).sum(0, np.float64)
    if left_out:
        misses = (table.predict(centred, True) - centred for table in tables)
        explained = [total - np.einsum("tj,tj->j", miss, miss) for miss in misses]
    else:
        explained = [table.explained(centred) for table in tables]
    return np.array(explained) / np.where(total > 0, total, np.inf)


def _mean_r2(tables: Sequence[_Table], h: F32, constant: Mask) -> float:
    return defined_mean(_r2(tables, _centred(h), False).max(0)[~constant])


def _control_r2(tables: Sequence[_Table], untrained: Model, data: Encoded, t: Indices) -> float:
    path = Trajectory(untrained, data, keep=True)
    try:
        return _mean_r2(tables, states_at(path, t)[1], constant_neurons(untrained, path, t))
    except RangeError:  # shuffled ReLU weights may diverge, and then there is no such control
        return np.nan


def _predicted(tables: Sequence[_Table], choice: Indices, h: F32, left_out: bool) -> F32:
    centred = _centred(h)
    states = h - centred
    for index in np.unique(choice).tolist():
        states[:, choice == index] += tables[index].predict(centred[:, choice == index], left_out)
    return states


def _word_features(text: Bytes) -> tuple[Bytes, Bytes]:
    """At each position: the length of the word so far, up to 15, and whether a tag is open."""

    def latest(marks: bytes) -> Indices:
        return np.maximum.accumulate(np.where(np.isin(text, list(marks)), np.arange(len(text)), -1))

    length = np.minimum(np.arange(len(text)) - latest(b" \n\t"), 15)
    return length.astype(np.uint8), (latest(b"<") > latest(b">")).astype(np.uint8)


@watched("mapping factors")
def factor_map(
    model: Model,
    data: Data | None = None,
    *,
    lags: Sequence[int] | None = None,
    positions: Positions | None = None,
    max_positions: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> FactorMap:
    """Fit each neuron as a function of the symbols at two lags.

    Only the predictions that reach every lag are used.
    The command is ``satrnn analyse factor-map``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    lags : sequence of int, optional
        The 2 to 30 lags from which each neuron gets its best pair. By default those of the greedy
        offsets: the eight distances that, chosen one by one, say most about the text's next byte.
        Data that is no text of bytes has none, and gets the first eight lags that half of its
        predictions reach.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768, or fewer for a wide model.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    FactorMap
        Each neuron's pair and its R^2, in sample and left out, beside the controls.

    See Also
    --------
    satrnn.counting.greedy_offsets : The source of the default lags.

    Examples
    --------
    >>> found = satrnn.analysis.factor_map(satrnn.load(), lags=[0, 1, 2, 3])
    >>> round(found.in_sample.mean_r2, 2), round(found.left_out.mean_r2, 2)
    (0.87, 0.64)
    >>> round(found.shuffled_states_r2, 2)  # what memorising alone gives
    0.35
    """
    path = trajectory(model, data)
    data, usual = path.data, usual_size(model.hidden)
    chosen, sample = sampled(each_once(positions, data), max_positions, usual)
    check_size("a factor map", len(chosen), 40 * model.hidden + 1000)
    states, targets = predictions(path, model, chosen)
    steps, symbols = data.steps(states.positions), data.inputs
    text = byte_text(data, "") if is_byte_text(data) else None
    if lags is None and text is not None:
        lags = [offset - 1 for offset in usual_offsets(text)]
    elif lags is None:
        lags = range(min(max(int(np.median(steps)) + 1, 2), _USUAL_LAGS))
    lags = tuple(dict.fromkeys(checks.whole("a lag", lag, 0) for lag in lags))
    checks.whole("the number of lags", len(lags), most=30)
    usable = steps >= max(lags, default=0)
    if len(lags) < 2 or np.count_nonzero(usable) < 2:
        raise InputError("a factor map needs two lags, and two predictions that reach them all")
    t, h, targets = states.positions[usable], states.h[usable], targets[usable]
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    pairs = np.array(list(itertools.combinations(lags, 2)))
    tables = [_Table(symbols[t - a], symbols[t - b]) for a, b in pairs]

    def cost(some: Sequence[_Table], choice: Indices, left_out: bool) -> float:
        return float(readout_bits(model, _predicted(some, choice, h, left_out), targets).mean())

    def fit(r2: F64, left_out: bool) -> Fit:
        best = np.where(constant, np.nan, r2.max(0))
        return Fit(pairs[r2.argmax(0)], best, cost(tables, r2.argmax(0), left_out))

    constant = constant_neurons(model, path, t)

    r2 = _r2(tables, _centred(h), False)
    in_sample = fit(r2, False)
    added: dict[str, list[Bytes]] = {"pair": []}
    if text is not None:
        length, in_tag = (feature[t] for feature in _word_features(text[: t[-1] + 1]))
        added["+ word length"] = [length]
        if re.search(rb"</\w+>", text[:_SEARCHED_FOR_TAGS].tobytes()):
            added["+ word length, in tag"] = [length, in_tag]
        added["+ shuffled word length"] = [random.permutation(length)]
    features, second = {}, r2[: len(lags) - 1].argmax(0)
    for name, columns in added.items():
        wider = [_Table(symbols[t - lags[0]], symbols[t - lag], *columns) for lag in lags[1:]]
        features[name] = cost(wider, second, False), cost(wider, second, True)

    traced = np.array(sorted(lag for lag in lags if lag < _TRACED_LAGS), np.int64)
    mass = census(model, data, depth=_TRACED_LAGS, positions=states.positions, progress=progress)
    shares = mass.gradient_mass / np.maximum(mass.gradient_mass.sum(1, keepdims=True), 1e-300)
    having = (in_sample.pairs == traced[:, None, None]).any(2) & ~constant
    held = having @ shares.T  # [traced lag, lag]
    own = held[np.arange(len(traced)), traced]
    return FactorMap(
        lags=lags,
        constant=np.flatnonzero(constant),
        network_bpc=float(states.bits[usable].mean()),
        in_sample=in_sample,
        left_out=fit(_r2(tables, _centred(h), True), True),
        shuffled_states_r2=_mean_r2(tables, random.permutation(h), constant),
        shuffled_weights_r2=_control_r2(tables, shuffled_network(model, seed), data, t),
        features=features,
        traced_lags=traced,
        share_at_own_lag=own,
        share_elsewhere=(held.sum(1) - own) / max(np.count_nonzero(shares.any(1)) - 1, 1),
        sample=sample,
        backend=BACKEND,
    )
