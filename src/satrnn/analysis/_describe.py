"""`describe`: what each neuron responds to, or which neurons mark some positions."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util.arrays import F32, F64, Indices, Mask
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar, watched
from satrnn.causal.rules import Contexts, Rule
from satrnn.core._model import Model
from satrnn.core._run import states_at
from satrnn.core.constancy import StateRange, skip_transient
from satrnn.core.encoding import Data
from satrnn.core.network import is_off
from satrnn.core.positions import Positions, as_indices, choose
from satrnn.core.result import Result
from satrnn.core.sampling import sampled
from satrnn.core.text import too_short
from satrnn.core.trajectory import Trajectory, trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View

_MOST_POSITIONS = 65_536
_MOST_STATES = 1 << 24  # positions x H


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Description(Result):
    """What each neuron responds to, and which neurons mark the positions `where`.

    `auc`, `ranking` and `control_auc` are None unless `where` was given.

    Attributes
    ----------
    n : int
        The number of positions that were looked at.
    rules : tuple of (Rule or None)
        Each neuron's rule, with its held-out precision and recall, or None if none is good.
    constant : ndarray of int
        The neurons whose variation is small and has no effect. They get no rule.
    one_sided : ndarray of int
        The neurons that move, but are always on or always off. They get no rule either.
    auc : ndarray of shape (H,) or None
        The chance that a neuron's state is higher at a marked position than at another, or NaN if
        it is constant.
    ranking : ndarray of int or None
        The neurons that are not constant, starting with those whose `auc` is farthest from 0.5.
    control_auc : float or None
        The farthest that any gets with the marks shifted to other positions, as 0.5 or more.
    backend : str
        The back end that computed it.
    """

    n: int
    rules: tuple[Rule | None, ...]
    constant: Indices
    one_sided: Indices
    auc: F64 | None
    ranking: Indices | None
    control_auc: float | None
    backend: str
    _length: int
    _model: Model

    def _view(self) -> View:
        from satrnn.display.views.rules import description_view

        return description_view(self)


@watched("describing")
def describe(
    model: Model,
    data: Data | None = None,
    *,
    where: Positions | None = None,
    progress: bool | None = None,
) -> Description:
    """Say what each neuron responds to, as a short rule over the last few symbols.

    A rule predicts the neuron's rarer sign. It is chosen on half of the positions, and judged on
    the others. Data past 65,536 positions, or fewer for a wide model, is sampled in even stretches.
    The command is ``satrnn describe``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    where : list of int, mask, range or slice, optional
        Marks some positions. The neurons are then also ranked by how well they tell those from
        the rest. For a value at each position, give a mask such as ``depths > 2``.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Description
        The rules, the constant neurons, and with `where` the ranking.

    Examples
    --------
    >>> model = satrnn.load()
    >>> found = satrnn.analysis.describe(model, where=[byte == ord("<") for byte in model.data])
    >>> rule = found.rules[found.ranking[0]]  # of the neuron that marks "<" best
    >>> rule.event, rule.suffixes[0], rule.lag
    ('h50+', b'<', 0)
    """
    path = trajectory(model, data)
    length = len(path.data)
    if length < 2:
        raise InputError(too_short(length, path.data.noun))
    marks = None
    if where is not None:
        marks = np.unique(as_indices(choose(where, path.data, scored=False, name="where")))
    first = skip_transient(path, 0)
    most = min(_MOST_POSITIONS, _MOST_STATES // model.hidden)
    positions = as_indices(sampled(range(first, length), None, most)[0])
    h = np.empty((model.hidden, len(positions)), np.float32)
    # The pass goes through all the states anyway, and a sample could miss a neuron's rare moves.
    state_range = StateRange(path)
    with progress_bar("reading", length - first, progress) as advance:
        for chunk in path.chunks(range(first, length), 4096):
            state_range.add_chunk(chunk)
            start = int(chunk.positions[0])
            rows = slice(*positions.searchsorted([start, start + len(chunk.positions)]))
            h[:, rows] = chunk.h[positions[rows] - start].T
            advance(len(chunk.positions))
    constant, off = state_range.find_constant(model), is_off(model, h)
    one_sided = (is_off(model, state_range.low) == is_off(model, state_range.high)) & ~constant
    contexts, rules = Contexts(path.data, positions), []
    with progress_bar("describing", model.hidden, progress) as advance:
        for j in range(model.hidden):
            rules.append(contexts.rule(j, off[j]))
            advance()
    auc = ranking = control = None
    if marks is not None:
        auc, control = _markers(path, positions, h, marks, constant)
        ranking = np.argsort(-np.abs(auc - 0.5), kind="stable")[: np.count_nonzero(~constant)]
    return Description(
        n=len(positions),
        rules=tuple(rules),
        constant=np.flatnonzero(constant),
        one_sided=np.flatnonzero(one_sided),
        auc=auc,
        ranking=ranking,
        control_auc=control,
        backend=BACKEND,
        _length=length,
        _model=model,
    )


def _markers(
    path: Trajectory, positions: Indices, h: F32, marks: Indices, constant: Mask
) -> tuple[F64, float]:
    """The marked states are fetched on their own, since a sample could miss rare ones."""
    others = ~np.isin(positions, marks)
    if not others.any():
        raise InputError("where marks every position, so there is nothing to tell them from")
    some = marks[:: -(-len(marks) // len(positions))]
    shifted = (some + np.random.default_rng(0).integers(1, len(path.data))) % len(path.data)
    states = states_at(path, np.append(some, shifted))[1].T
    aucs = np.full((len(h), 2), np.nan)
    for j in np.flatnonzero(~constant):
        rest = np.sort(h[j, others])
        ranks = rest.searchsorted(states[j], "left") + rest.searchsorted(states[j], "right")
        aucs[j] = ranks.reshape(2, -1).mean(1) / (2 * len(rest))
    return aucs[:, 0], 0.5 + float(np.abs(aucs[~constant, 1] - 0.5).max(initial=0))
