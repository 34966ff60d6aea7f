"""`sweep`: every prediction, traced back at once."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import shutil
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels import BACKEND, BATCH_ROW_COUNT
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.atomic import replacing
from satrnn._util.errors import InputError, LimitError
from satrnn._util.messages import Parameter
from satrnn._util.progress import progress_bar
from satrnn._util.threads import for_each
from satrnn.attribution import counterfactual
from satrnn.attribution.context import shares
from satrnn.attribution.counterfactual import Method
from satrnn.attribution.gradient import fill_gradients, split_by_neuron
from satrnn.attribution.question import Baseline, Convention, Question, ask
from satrnn.attribution.short_cuts import fill_alpha, skipping_pays
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.goal import Named, Neuron, Outputs, Score, Target
from satrnn.core.positions import Chosen, Positions, as_indices, choose, distinct
from satrnn.core.result import Result
from satrnn.core.trajectory import Chunk
from satrnn.core.vocabulary import Symbol

if TYPE_CHECKING:
    from satrnn.display.view import View

_SKIPPED_TOGETHER = 1000
_ASK_FOR_LESS = t"ask for less with {Parameter('positions')} or {Parameter('depth')}"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sweep(Result):
    """The attributions of many predictions, as `sweep` returns them.

    Row i belongs to ``positions[i]``, and lags that reach before its sequence are 0. The arrays
    are those of `Attribution`, with the position first. What the method does not give is None.

    Attributes
    ----------
    alpha : ndarray of shape (n_positions, depth)
        The share of the symbol at each lag in the score, in nats.
    method : str
        The method that was used.
    convention : str
        Either "exact" or "paper".
    score : str
        Either "logprob" or "logit".
    baseline : str
        Either "zero" or "mean".
    target : bytes, str, tuple, Neuron or None
        What was scored; None for each position's own target.
    against : bytes, str, tuple or None
        What the target was contrasted with.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    per_neuron : ndarray of shape (n_positions, depth, H) or None
        If asked for: the part of `alpha` that enters through each neuron, in nats.
    gradient : ndarray of shape (n_positions, depth, H) or None
        If asked for: the score's gradient in the state at each lag.
    kl : ndarray of shape (n_positions, depth) or None
        From occlusion, substitution and integrated gradients: KL(original || changed) over the
        outputs, in bits.
    sign_changes : ndarray of int, of shape (n_positions, depth), or None
        From the same methods: how many neurons at the position turn on or off.
    residual : ndarray of shape (n_positions, depth) or None
        From integrated gradients: `alpha` less the occlusion that it should equal, in nats.
    standard_error : ndarray of shape (n_positions, depth) or None
        From context: that of each share, in nats.
    usual : ndarray of shape (n_positions,) or None
        From context: the mean score in states that the model has elsewhere, in nats.
    remainder : ndarray of shape (n_positions,) or None
        From context: what earlier symbols add, or the start state if there are none, in nats.
    """

    alpha: F64
    method: Method
    convention: Convention
    score: Score
    baseline: Baseline
    target: Named | Neuron | None
    against: Named | None
    backend: str
    _chosen: range | Indices
    _data: Encoded
    per_neuron: F64 | None = None
    gradient: F64 | None = None
    kl: F64 | None = None
    sign_changes: NDArray[np.int32] | None = None
    residual: F64 | None = None
    standard_error: F64 | None = None
    usual: F64 | None = None
    remainder: F64 | None = None

    _derived = ("positions",)

    @functools.cached_property
    def positions(self) -> Indices:
        """The position of each row, of shape (n_positions,)."""
        return as_indices(self._chosen)

    @property
    def mean_abs_alpha(self) -> F64:
        """The mean size of `alpha` over the positions that have each lag, of shape (depth,)."""
        total, having = np.zeros((2, self.alpha.shape[1]))
        for rows in _slabs(*self.alpha.shape):
            total += np.abs(self.alpha[rows]).sum(0)
            having += self._data.having(as_indices(self._chosen[rows]), len(having))
        return total / np.maximum(having, 1)

    def _view(self) -> View:
        from satrnn.display.views.attribution import sweep_view

        return sweep_view(self)


def _slabs(count: int, depth: int) -> Iterator[slice]:
    size = BATCH_ROW_COUNT * max(20_000 // depth, 1)
    return (slice(first, first + size) for first in range(0, count, size))


def chunk_size(question: Question, count: int) -> int:
    """Positions per task: whole batches of the kernel, enough to outweigh the hand-over."""
    hidden = question.model.hidden
    per_position = hidden * (hidden + 32) * question.depth  # multiply-adds, with the overhead
    batches = max(min(count // BATCH_ROW_COUNT // 32, 8), math.ceil(500_000 / per_position))
    return question.path.chunk_size(BATCH_ROW_COUNT * min(batches, 64))


def sweep(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 50,
    positions: Positions | None = None,
    method: Method = "gradient",
    convention: Convention = "exact",
    target: Target | None = None,
    against: Outputs | None = None,
    score: Score = "logprob",
    baseline: Baseline = "zero",
    replacement: Symbol | None = None,
    seed: int = 0,
    steps: int | None = None,
    per_neuron: bool = False,
    gradient: bool = False,
    out: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Sweep:
    """Share out every prediction among the symbols before it.

    Each row is what `attribute` gives at that position.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    method : {"gradient", "occlusion", "substitution", "integrated", "context"}, default="gradient"
        How a symbol's share is measured, as in `attribute`.
    convention : {"exact", "paper"}, default="exact"
        For gradients: "paper" leaves out the entry gate, as equation 6 of the first paper does.
    target : str, bytes, set or Neuron, optional
        What is scored: a symbol or label, a set of them whose probabilities add, or a neuron's
        pre-activation. By default the position's own target: the next symbol, or its label.
    against : str, bytes or set, optional
        An output, or a set of them. The question is then why the target rather than that.
    score : {"logprob", "logit"}, default="logprob"
        The target's ln P, or its logit, which skips the softmax. A set's logit is its
        log-sum-exp, and a sigmoid label's is its log-odds.
    baseline : {"zero", "mean"}, default="zero"
        What an absent symbol is: no input, or the data's mean input column.
    replacement : str or bytes, optional
        For "substitution": the symbol to put in. By default another is drawn from the data.
    seed : int, default=0
        Fixes every random choice.
    steps : int, optional
        For "integrated": at how many points the gradient is taken. By default 32.
    per_neuron : bool, default=False
        For "gradient": also keep the part of each share that enters through each neuron.
    gradient : bool, default=False
        For "gradient": also keep the score's gradient in the state at each lag.
    out : str or path, optional
        A ``.npy`` file that takes `alpha` instead of memory. The result then maps that file, and
        has no other arrays.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Sweep
        The shares as ``alpha[row, lag]``, in nats, with the `positions` of the rows.

    See Also
    --------
    attribute : One prediction.
    census : A summary of all predictions, in flat memory.

    Examples
    --------
    >>> model = satrnn.load()
    >>> result = satrnn.sweep(model, depth=20)
    >>> result.alpha.shape
    (1023, 20)
    >>> np.allclose(result.alpha[42], satrnn.attribute(model, 42, depth=20).alpha, atol=1e-5)
    True
    """
    question = ask(model, data, depth, convention, target, against, score, baseline)
    change = counterfactual.change_for(question, method, replacement, seed, steps)
    wide = [name for name, wanted in [("gradient", gradient), ("per_neuron", per_neuron)] if wanted]
    if wide and change is not None:
        raise InputError(t"{Parameter(wide[0])} goes with {Parameter('method', 'gradient')} only")
    chosen = choose(positions, question.data, question.aim.needs_target)
    if out is None:
        checks.fits_in_memory(
            f"{'per-neuron output' if wide else 'a sweep'} for {len(chosen):,} positions at "
            f"depth {question.depth}",
            len(chosen) * _bytes_a_position(question, method, len(wide), chosen),
            _ASK_FOR_LESS + (t"" if wide else t", or write it to disk with {Parameter('out')}"),
        )
    elif wide:
        raise InputError(
            t"{Parameter('out')} takes alpha alone, so it cannot go with {Parameter(wide[0])}"
        )
    with progress_bar("attributing", len(chosen), progress) as advance:
        compute = functools.partial(_arrays, question, change, wide, advance)
        arrays = compute(chosen) if out is None else _to_disk(compute, chosen, question.depth, out)
    return Sweep(
        method=method,
        convention=convention,
        score=score,
        baseline=baseline,
        target=question.aim.target(model),
        against=question.aim.rival(model),
        backend=BACKEND,
        _chosen=chosen,
        _data=question.data,
        **arrays,
    )


def _bytes_a_position(question: Question, method: str, wide: int, chosen: range | Indices) -> int:
    per_lag = {"gradient": 8, "integrated": 29, "context": 32}.get(method, 20)
    copies = 1 if distinct(chosen)[1] is None else 2
    return copies * (question.depth * (per_lag + 8 * wide * question.model.hidden) + 24)


def _arrays(
    question: Question,
    change: counterfactual.Change | None,
    wide: list[str],
    advance: Callable[[int], None],
    chosen: range | Indices,
) -> dict[str, Any]:
    in_order, rows = distinct(chosen)
    if change is None:
        arrays = _gradients(question, in_order, wide, advance)
    elif change.method == "context":
        arrays = shares(question, change.seed, in_order, advance)._asdict()
    else:
        found = counterfactual.effects(question, change, in_order, advance)
        arrays = {name: array for name, array in found._asdict().items() if array is not None}
    return arrays if rows is None else {name: array[rows] for name, array in arrays.items()}


def _to_disk(
    compute: Callable[[range | Indices], dict[str, Any]],
    chosen: range | Indices,
    depth: int,
    path: str | os.PathLike[str],
) -> dict[str, Any]:
    """Plain writes, not a writable map: a full disk is then an error, not a crash."""
    size = 8 * len(chosen) * depth
    with replacing(path) as draft, draft.open("wb") as file:
        if size > (free := shutil.disk_usage(draft).free):
            raise LimitError(
                t"{os.fspath(path)!r} would take {size / 1e9:,.1f} GB, and its disk has "
                t"{free / 1e9:,.1f} GB free; {_ASK_FOR_LESS}"
            )
        header = {"descr": "<f8", "fortran_order": False, "shape": (len(chosen), depth)}
        np.lib.format.write_array_header_1_0(file, header)
        for rows in _slabs(len(chosen), depth):
            file.write(compute(chosen[rows])["alpha"].data)
    return {"alpha": np.load(path, mmap_mode="r")}


def _gradients(
    question: Question, chosen: Chosen, wide: list[str], advance: Callable[[int], None]
) -> dict[str, Any]:
    alpha = np.zeros((len(chosen), question.depth))
    arrays = {name: np.zeros((*alpha.shape, question.model.hidden)) for name in wide}

    def work(chunk: Chunk) -> None:
        if wide:
            # Where only per_neuron is wanted, the gradient passes through its memory.
            found = arrays[wide[0]][chunk.rows]
            fill_gradients(question, chunk.states, chunk.positions, alpha[chunk.rows], found)
        else:
            fill_alpha(question, chunk.states, chunk.positions, alpha[chunk.rows], skipping)
        if "per_neuron" in arrays:
            parts = arrays["per_neuron"][chunk.rows]
            split_by_neuron(question, chunk.states, chunk.positions, found, parts)
        advance(len(chunk.positions))

    size, skipping = chunk_size(question, len(chosen)), not wide and skipping_pays(question, chosen)
    if skipping:  # a chunk's first and last `depth` times serve few positions
        size = max(size, min(max(len(chosen) // 8, 4 * question.depth), _SKIPPED_TOGETHER))
    chunks = question.path.chunks(chosen, size, question.depth - 1, gates=True)
    for_each(work, chunks, math.ceil(len(chosen) / size))
    return {"alpha": alpha, **arrays}
