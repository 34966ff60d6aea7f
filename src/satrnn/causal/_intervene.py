"""`intervene`: edit states or cut weights, run the model again, and compare."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Codes, Indices, read_only
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar, watched
from satrnn.causal.edited_run import EditedRun
from satrnn.causal.edits import Edit, Plan, by_kind, plan, with_cuts
from satrnn.core._model import Model
from satrnn.core._run import mean_once
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.goal import LOGPROB, NEURON, Aim, Named, Outputs, aim_at
from satrnn.core.network import flipped
from satrnn.core.positions import Positions, as_indices, choose, distinct
from satrnn.core.readout import log_probabilities, readout_bits, scores, slabs, wide_scores
from satrnn.core.result import Result
from satrnn.core.trajectory import trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View


_KEPT_STATES = 1 << 22  # floats; a longer run is made again when its states are asked for


@dataclasses.dataclass(frozen=True, eq=False)
class _Runs:
    """The original and the edited run, at distinct, ascending positions `t`."""

    original: Model
    edited: Model
    data: Encoded
    firsts: Indices
    stops: Indices
    plans: list[Plan]
    t: Indices

    def _pieces(self) -> Iterator[tuple[slice, F32, F32]]:
        """Some rows of `t`, with their h before and after; one array, if the two are the same."""
        is_short = len(self.t) * self.original.hidden <= _KEPT_STATES
        return iter(self._kept) if is_short else self._run()

    @functools.cached_property
    def _kept(self) -> list[tuple[slice, F32, F32]]:
        return list(self._run())

    def _run(self) -> Iterator[tuple[slice, F32, F32]]:
        path = trajectory(self.original, self.data)
        edited = EditedRun(self.edited, path, self.firsts, self.stops, self.plans)
        for chunk in path.chunks(self.t, 4096):
            yield chunk.rows, (before := chunk.h), edited.states(chunk.positions, before)

    def fill[Filled: (F32, F64)](
        self, found: Filled, measure: Callable[[slice, F32, F32], ArrayLike]
    ) -> Filled:
        with progress_bar("rerunning", len(self.t), None) as advance:
            for rows, before, after in self._pieces():
                found[rows] = measure(rows, before, after)
                advance(len(before))
        return found


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Intervention(Result):
    """A run with edits beside the original one, as `intervene` returns it.

    Row i belongs to ``positions[i]``.

    Attributes
    ----------
    positions : ndarray of int, of shape (n_positions,)
        The predictions that were scored.
    target : bytes, str, tuple or None
        What was scored; None for each position's own target.
    against : bytes, str, tuple or None
        What the target was contrasted with.
    late_edits : int
        How many edits have no scored position after them in their sequence, and so can change
        nothing.
    effect : ndarray of shape (n_positions,)
        The drop in ``ln P(target)``, or in ``ln P(target) - ln P(against)``, in nats.
    bits_before : ndarray of shape (n_positions,)
        The cost of the target in the original run, in bits.
    bits : ndarray of shape (n_positions,)
        The same in the edited run.
    sign_changes : ndarray of int, of shape (n_positions,)
        How many neurons are on in one run and off in the other.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    positions: Indices
    target: Named | None
    against: Named | None
    late_edits: int
    effect: F64
    bits_before: F64
    bits: F64
    sign_changes: Indices
    backend: str
    _runs: _Runs
    _rows: Indices | slice  # where each of `positions` is among those of `_runs`
    _data: Encoded

    _derived = ("bpc_before", "bpc", "kl")

    @property
    def bpc_before(self) -> float:
        """The mean of `bits_before`. A repeated position counts once."""
        return mean_once(self.bits_before, self.positions)

    @property
    def bpc(self) -> float:
        """The mean of `bits`. A repeated position counts once."""
        return mean_once(self.bits, self.positions)

    @functools.cached_property
    def h(self) -> F32:
        """The edited run's states, of shape (n_positions, H)."""
        shape = len(self._runs.t), self._runs.edited.hidden
        size = 4 * shape[1] * (shape[0] + len(self.positions) * (not isinstance(self._rows, slice)))
        checks.fits_in_memory("these states", size, "choose fewer positions")
        return read_only(self._runs.fill(np.empty(shape, np.float32), lambda *x: x[2])[self._rows])

    @functools.cached_property
    def kl(self) -> F64:
        """KL(original || edited) over the outputs, in bits, of shape (n_positions,)."""
        runs = self._runs

        def divergence(_: slice, before: F32, after: F32) -> F64:
            found = np.zeros(len(before))
            if after is not before or runs.edited is not runs.original:
                for rows in slabs(runs.edited, len(after)):
                    logs = log_probabilities(runs.original, before[rows])
                    gaps = logs - log_probabilities(runs.edited, after[rows])
                    found[rows] = np.vecdot(np.exp(logs), gaps)
            return found

        return runs.fill(np.empty(len(runs.t)), divergence)[self._rows].clip(0) / np.log(2)

    def probability(self, byte: Outputs) -> F64:
        """Find the probability of an output in the edited run.

        Parameters
        ----------
        byte : str, bytes or set
            A symbol or label, or a set of them whose probabilities add.

        Returns
        -------
        ndarray of shape (n_positions,)
            Its probability at each position.
        """
        runs, aim = self._runs, Aim(LOGPROB, self._data.outputs.find_all("the output", byte), ())

        def score(rows: slice, _: F32, after: F32) -> F64:
            return wide_scores(runs.edited, aim, after, self._data.targets[runs.t[rows]])

        return np.exp(runs.fill(np.empty(len(runs.t)), score)[self._rows])

    def _view(self) -> View:
        from satrnn.display.views.intervention import intervention_view

        return intervention_view(self)


@watched("intervening")
def intervene(
    model: Model,
    edits: Edit | Iterable[Edit],
    data: Data | None = None,
    *,
    positions: Positions | None = None,
    target: Outputs | None = None,
    against: Outputs | None = None,
    progress: bool | None = None,
) -> Intervention:
    """Edit states or cut weights, run the model again, and compare.

    An edited state reaches the readout at its position and every later step of its sequence, and
    no further. A cut holds for the whole run.

    Parameters
    ----------
    model : Model
        The network.
    edits : Set, Zero, Flip, Patch, Cut, or a list of them
        What to change. They apply in the order given.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    target : str, bytes or set, optional
        What is scored: a symbol or label, or a set of them whose probabilities add. By default
        the position's own target: the next symbol, or its label.
    against : str, bytes or set, optional
        An output, or a set of them. The question is then why the target rather than that.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Intervention
        For each position, `bits_before` and `bits`, the `effect` in nats, `kl`, the edited state
        `h`, and the `probability` of any output.

    See Also
    --------
    Set, Zero, Flip, Patch : Edits of states.
    Cut : An edit of weights.
    sample : Generate with edits.

    Examples
    --------
    Flip the neuron that remembers ``<name>``, and the model closes the tag as ``</note>``:

    >>> result = satrnn.intervene(satrnn.load(), satrnn.Flip(90, 8), positions=[100])
    >>> result.bits_before.round(1), result.bits.round(1)
    (array([0.]), array([6.6]))
    >>> result.probability("o").round(2)
    array([0.98])
    """
    path = trajectory(model, data)
    aim = aim_at(model, target, against, "logprob")
    if aim.kind == NEURON:
        raise InputError("intervene scores an output; a neuron's edited state is in the result's h")
    cuts, changes = by_kind(edits)
    chosen = choose(positions, path.data, aim.needs_target)
    in_order, rows = distinct(chosen)
    t, late_edits = as_indices(in_order), 0
    plans = [plan(model, edit, path.data) for edit in changes]
    edited = with_cuts(model, cuts) if cuts else model

    # By sequence: its first edit starts the rerun, and its last scored position stops it.
    stops = path.data.starts.copy()
    np.maximum.at(stops, path.data.sequences_of(t), t + 1)
    firsts = (path.data.starts if cuts else stops).copy()
    for each in plans:
        times = each.times[each.times < stops[path.data.sequences_of(each.times)]]
        np.minimum.at(firsts, path.data.sequences_of(times), times)
        late_edits += not len(times)

    def score(by: Model, h: F32, own: Codes) -> list[F64]:
        bits = readout_bits(by, h, own, aim.as_probability())
        return [bits, scores(by, aim, h, own) if aim.against else -bits * np.log(2)]

    def measure(some: slice, before: F32, after: F32) -> F64:
        own = path.data.targets[t[some]]
        first = score(model, before, own)
        if after is before and not cuts:
            return np.transpose([first[0], first[0], *np.zeros((2, len(own)))])
        second, signs = score(edited, after, own), flipped(model, before, after).sum(1)
        return np.transpose([first[0], second[0], first[1] - second[1], signs])

    runs, given = _Runs(model, edited, path.data, firsts, stops, plans, t), slice(None)
    columns = runs.fill(np.empty((len(t), 4)), measure)[given if rows is None else rows].T
    return Intervention(
        positions=as_indices(chosen),
        target=aim.outputs(model),
        against=aim.rival(model),
        late_edits=late_edits,
        bits_before=columns[0],
        bits=columns[1],
        effect=columns[2],
        sign_changes=columns[3].astype(np.int64),
        backend=BACKEND,
        _runs=runs,
        _rows=given if rows is None else rows,
        _data=path.data,
    )
