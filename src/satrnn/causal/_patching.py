"""`patching`: what each single state of the actual run is worth to the reference run."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._kernels.forward_scores import score_batch
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.progress import progress_bar, watched
from satrnn._util.spelling import Symbols
from satrnn._util.threads import for_each
from satrnn.attribution.contrast import Contrast, Reference, asked_contrast, swaps_for
from satrnn.attribution.question import Question, ask
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.goal import NEURON, Named, Neuron, Outputs, Target, goal_of
from satrnn.core.positions import Positions
from satrnn.core.readout import scores, shift_scores
from satrnn.core.rerun import rerun
from satrnn.core.result import Result

if TYPE_CHECKING:
    from satrnn.display.view import View

_STEPS_A_TASK = 8000


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Patching(Result):
    """What each state of the actual run is worth to the reference run, as `patching` returns it.

    Effects are means over the pairs of runs, in nats of log-odds, or for a `Neuron` in units of
    its pre-activation. The `figure` is a heatmap of `effect`.

    Attributes
    ----------
    positions : ndarray of int, of shape (n_pairs,)
        The position of each pair of runs.
    actual : list of bytes, or of tuple of str
        For each pair, the last symbols up to that position.
    references : list of bytes, or of tuple of str
        For each pair, what stands in their place.
    target : bytes, str, tuple, Neuron or None
        What was scored; None if each position has its own, and they differ.
    against : bytes, str, tuple or None
        What the target was contrasted with.
    effect : ndarray of shape (n_lags, H)
        The score's gain when the reference run is given that one actual state. There are as many
        lags as the longest reference has symbols.
    whole : float
        The actual run's score less the reference's.
    earlier : Patching or None
        Where the default reference replaces the current symbol: the same for the strongest earlier
        one, which is what the recurrence carries.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    positions: Indices
    actual: list[Symbols]
    references: list[Symbols]
    target: Named | Neuron | None
    against: Named | None
    effect: F64
    whole: float
    earlier: Patching | None
    backend: str
    _question: Question

    def _view(self) -> View:
        from satrnn.display.views.circuits import patching_view

        return patching_view(self)


@watched("patching")
def patching(
    model: Model,
    t: int | Positions,
    data: Data | None = None,
    *,
    reference: Reference | Iterable[Reference] | None = None,
    target: Target | None = None,
    against: Outputs | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Patching:
    """Put each state of the actual run, alone, into a reference run, which then goes on freely.

    The score is the log-odds of the target against all other outputs, or against `against`. With
    a list of positions, the result is the mean over the pairs of runs, by lag.

    Parameters
    ----------
    model : Model
        The network.
    t : int, list of int, mask, range or slice
        The position: the prediction made after reading symbol t. Several are taken together.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    reference : bytes, str, list of str, or a list of those, optional
        What stands in place of the last ``len(reference)`` symbols, up to and including ``x[t]``.
        For several positions, give one or one for each. By default the symbol that supplies the
        most evidence is replaced, if possible by one that changes the model's choice.
    target : str, bytes, set or Neuron, optional
        What is scored: a symbol or label, a set of them whose probabilities add, or a neuron's
        pre-activation. By default the position's own target: the next symbol, or its label.
    against : str, bytes or set, optional
        An output, or a set of them. The question is then why the target rather than that.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Patching
        The ``effect[lag, neuron]`` of each state alone, and the `whole` effect. Its figure is a
        heatmap.

    See Also
    --------
    circuit : The few states that carry the effect together.
    Patch : Patch states of your own choice.

    Examples
    --------
    Ten steps back, neuron 8 alone holds the difference between ``<name>`` and ``<note>``:

    >>> result = satrnn.patching(satrnn.load(), 100, reference="ote>Heron Ridge</n")
    >>> result.effect.shape, int(result.effect[10].argmax())
    ((18, 128), 8)
    >>> round(float(result.effect[10, 8]), 1), round(result.whole, 1)
    (12.9, 12.9)
    """
    question = ask(model, data, target=target, against=against)
    contrasts = asked_contrast(question, t, reference, checks.whole("seed", seed, 0))
    return _patch_states(question, contrasts, progress)


def _patch_states(question: Question, contrasts: list[Contrast], progress: bool | None) -> Patching:
    """A second contrast gives `earlier`."""
    pairs, *others = contrasts
    model, aim, own = question.model, pairs.question.aim, pairs.own
    gains = np.zeros(pairs.h.shape)
    if aim.kind == NEURON:
        actual, unpatched = pairs.scores(pairs.z, pairs.h), pairs.scores(pairs.z0, pairs.h0)
    else:  # in the patched runs' own arithmetic, so that no change gives 0
        actual, unpatched = (scores(model, aim, h[:, 0], own) for h in (pairs.h, pairs.h0))
        shifted = shift_scores(model, aim, pairs.h0[:, 0], pairs.h[:, 0] - pairs.h0[:, 0], own)
        gains[:, 0] = shifted - unpatched[:, None]
    rows, lags, neurons = np.nonzero(pairs.h[:, 1:] != pairs.h0[:, 1:])
    lags = lags + 1
    # An even number of tasks, of equal work. A readout costs about two steps.
    work_before = np.cumsum(lags + 2) - lags - 2
    count = 2 * math.ceil(np.sum(lags + 2) / (2 * _STEPS_A_TASK))
    bounds = np.unique(work_before.searchsorted(np.linspace(0, np.sum(lags + 2), count + 1)))
    with progress_bar("patching", len(rows), progress) as advance:

        def work(some: slice) -> None:
            events = rows[some], lags[some], neurons[some]
            gains[events] = _patched_scores(pairs, *events) - unpatched[events[0]]
            advance(len(events[0]))

        for_each(work, map(slice, bounds[:-1], bounds[1:], strict=True), count)
    return Patching(
        positions=pairs.t,
        actual=pairs.spelled(pairs.inputs),
        references=pairs.spelled(pairs.references),
        target=aim.target(model) if aim.kind == NEURON else aim.outputs(model, own),
        against=aim.rival(model),
        effect=gains.mean(0),
        whole=float(np.mean(actual - unpatched)),
        earlier=_patch_states(question, others, progress) if others else None,
        backend=BACKEND,
        _question=question,
    )


def _patched_scores(pairs: Contrast, rows: Indices, lags: Indices, neurons: Indices) -> F64:
    question, starts = pairs.question, pairs.h0[rows, lags]
    starts[np.arange(len(rows)), neurons] = pairs.h[rows, lags, neurons]
    last = np.zeros(lags.sum(), bool)
    last[np.cumsum(lags) - 1] = True
    firsts, swaps = (
        pairs.t[rows] + 1 - lags,
        swaps_for(question, pairs.references[rows[0] : rows[-1] + 1], rows - rows[0], lags),
    )
    with rerun(question.model, question.data, firsts, lags, starts, swaps) as runs:
        return score_batch(runs, goal_of(question.aim), last)[0][last]
