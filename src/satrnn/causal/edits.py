"""The edits that `intervene` and `sample` take."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util import checks
from satrnn._util.arrays import F32, Indices
from satrnn._util.errors import InputError, InputTypeError, PositionError
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.goal import Outputs
from satrnn.core.network import network
from satrnn.core.positions import (
    Positions,
    as_indices,
    ascending,
    choose,
    indices_or_mask,
    is_single,
    sliced,
)
from satrnn.core.trajectory import trajectory

Times = int | Positions | None
Neurons = int | Positions
Matrix = Literal["Wx", "Wh", "Wy"]


@dataclasses.dataclass(frozen=True)
class _StateEdit:
    """Changes h[t, neuron] before the readout and the next step see it. t=None is every t."""

    t: Times
    neuron: Neurons


@dataclasses.dataclass(frozen=True)
class Set(_StateEdit):
    """Set states to given values: ``h[t, neuron] = value``.

    An edit for `intervene` and `sample`. It reaches the readout at t, and every later step of its
    sequence.

    Parameters
    ----------
    t : int, list of int, mask, slice or None
        The positions to edit. None is every position.
    neuron : int, list of int, mask or slice
        The neurons to edit.
    value : float or array_like
        One number, one for each neuron, one for each position, or an array of shape
        (n_positions, n_neurons). A list that could be either is one for each neuron.

    Examples
    --------
    >>> edit = satrnn.Set(90, [8, 19], [1.0, -0.5])
    >>> satrnn.intervene(satrnn.load(), edit, positions=[90]).h[0, [8, 19]].tolist()
    [1.0, -0.5]
    """

    value: ArrayLike


@dataclasses.dataclass(frozen=True)
class Zero(_StateEdit):
    """Silence states: ``h[t, neuron] = 0``.

    An edit for `intervene` and `sample`. It reaches the readout at t, and every later step of its
    sequence.

    Parameters
    ----------
    t : int, list of int, mask, slice or None
        The positions to edit. None is every position.
    neuron : int, list of int, mask or slice
        The neurons to edit.

    Examples
    --------
    Knock neuron 8 out for the whole text:

    >>> result = satrnn.intervene(satrnn.load(), satrnn.Zero(None, 8))
    >>> round(result.bpc_before, 2), round(result.bpc, 2)
    (0.27, 0.31)
    """


@dataclasses.dataclass(frozen=True)
class Flip(_StateEdit):
    """Negate states: ``h[t, neuron] = -h[t, neuron]``.

    An edit for `intervene` and `sample`. It reaches the readout at t, and every later step of its
    sequence.

    Parameters
    ----------
    t : int, list of int, mask, slice or None
        The positions to edit. None is every position.
    neuron : int, list of int, mask or slice
        The neurons to edit.

    Examples
    --------
    One flip, ten steps earlier, turns ``</name>`` into ``</note>``:

    >>> result = satrnn.intervene(satrnn.load(), satrnn.Flip(90, 8), positions=[100])
    >>> result.probability("o").round(2)
    array([0.98])
    """


@dataclasses.dataclass(frozen=True)
class Patch(_StateEdit):
    """Take states from a run on other data.

    An edit for `intervene` and `sample`. It reaches the readout at t, and every later step of its
    sequence.

    Parameters
    ----------
    t : int, list of int, mask, slice or None
        The positions to edit. None is every position.
    neuron : int, list of int, mask or slice
        The neurons to edit.
    source : bytes, path, ndarray or Sequences
        The data of the other run. A `str` is a path.
    source_t : int, list of int, mask or slice, optional
        The positions in that run: one, or one for each of `t`. By default `t`.

    Examples
    --------
    Give neuron 8 the state that it would have after ``<note>``:

    >>> model = satrnn.load()
    >>> edit = satrnn.Patch(90, 8, model.data.tobytes().replace(b"<name>", b"<note>"))
    >>> satrnn.intervene(model, edit, positions=[100]).probability("o").round(2)
    array([0.98])
    """

    source: Data = dataclasses.field(repr=False)
    source_t: Times = None


@dataclasses.dataclass(frozen=True)
class Cut:
    """Set weights to zero, for the whole run.

    An edit for `intervene` and `sample`. Its forms are ``Cut("Wx", neuron, symbol)``,
    ``Cut("Wh", to_neuron, from_neuron)`` and ``Cut("Wy", output, neuron)``. Neurons are an index,
    a list, a mask or a slice. A symbol or an output is a `str`, `bytes`, or a set of them.

    Parameters
    ----------
    matrix : {"Wx", "Wh", "Wy"}
        The matrix to cut.
    row : int, list of int, mask, slice, str, bytes or set
        The neurons that the weights lead to; for "Wy", the outputs.
    column : int, list of int, mask, slice, str, bytes or set
        The neurons that they come from; for "Wx", the symbols.

    Examples
    --------
    Without its weight to itself, neuron 8 cannot hold which tag is open, and the model is no
    longer sure of ``</name>``:

    >>> result = satrnn.intervene(satrnn.load(), satrnn.Cut("Wh", 8, 8), positions=[100])
    >>> result.probability("a").round(2)
    array([0.64])
    """

    matrix: Matrix
    row: Neurons | Outputs
    column: Neurons | Outputs


Edit = Set | Zero | Flip | Patch | Cut


@dataclasses.dataclass(frozen=True)
class Plan:
    """h[times[i], neurons] = factor * h + values[i], at ascending times."""

    times: Indices
    neurons: Indices
    factor: float
    values: F32

    def between(self, start: int, stop: int) -> Plan:
        kept = slice(*self.times.searchsorted([start, stop]))
        return Plan(self.times[kept], self.neurons, self.factor, self.values[kept])


def cells(plans: list[Plan]) -> tuple[Indices, Indices, F32, F32]:
    """The time, neuron, factor and value of each entry: by time, and then in the order given."""
    columns: list[list[Any]] = [
        [np.empty(0, kind)] for kind in (np.int64, np.int64, np.float32, np.float32)
    ]
    for each in plans:
        columns[0].append(each.times.repeat(len(each.neurons)))
        columns[1].append(np.tile(each.neurons, len(each.times)))
        columns[2].append(np.full(each.values.size, each.factor, np.float32))
        columns[3].append(each.values.ravel())
    times, neurons, factors, values = map(np.concatenate, columns)
    order = np.argsort(times, kind="stable")
    return times[order], neurons[order], factors[order], values[order]


def by_kind(edits: Edit | Iterable[Edit]) -> tuple[list[Cut], list[Set | Zero | Flip | Patch]]:
    listed = list(edits) if isinstance(edits, Iterable) else [edits]
    if strangers := [edit for edit in listed if not isinstance(edit, Edit)]:
        raise InputTypeError(f"{strangers[0]!r:.60} is not a Set, Zero, Flip, Patch or Cut")
    cuts = [edit for edit in listed if isinstance(edit, Cut)]
    return cuts, [edit for edit in listed if not isinstance(edit, Cut)]


def _times(t: Times, data: Encoded) -> Indices:
    if t is None:
        return np.arange(len(data))
    listed: Any = [checks.whole("an edit's position", t)] if is_single(t) else t
    return as_indices(choose(listed, data, scored=False, name="t"))


def _neurons(model: Model, given: Any) -> list[int]:
    if is_single(given) or isinstance(given, bytes | str):
        return [model.check_neuron(given)]
    if isinstance(given, slice):
        given = sliced(model.hidden, given)
    array = indices_or_mask("neurons", given, [model.hidden])
    if array.dtype != bool:
        return [model.check_neuron(neuron) for neuron in array.tolist()]
    if len(array) != model.hidden:
        raise InputError(
            f"the mask has {len(array)} entries, but the model has {model.hidden} neurons"
        )
    return np.flatnonzero(array).tolist()


def plan(model: Model, edit: Set | Zero | Flip | Patch, data: Encoded) -> Plan:
    """With each position and neuron once: a repeat takes its last value."""
    times = _times(edit.t, data)
    neurons = _neurons(model, edit.neuron)
    values: ArrayLike = edit.value if isinstance(edit, Set) else 0
    if isinstance(edit, Patch):
        source = encoded_for(model, edit.source)
        taken = times if edit.source_t is None else _times(edit.source_t, source)
        if taken.max() >= len(source):
            raise PositionError(
                f"the patch's source has {len(source)} {source.noun}s, and so no position "
                f"{taken.max()}; choose one with source_t"
            )
        values = _taken_from(model, source, taken, neurons)
    try:
        table = np.asarray(values, np.float32)
        if table.shape == (len(times),) != (len(neurons),):
            table = table[:, None]
        np.broadcast_to(table, (len(times), len(neurons)))
    except ValueError, TypeError:
        raise InputError(
            f"an edit of {len(times)} positions and {len(neurons)} neurons cannot take the "
            f"values {values!r:.60}".replace("\n", "")
        ) from None
    if not np.all(np.abs(table) <= (limit := network(model).max_state)):
        raise InputError(f"a state can only be set to a finite value of at most {limit:g} in size")
    rows, columns = (
        len(each) - 1 - np.unique(each[::-1], return_index=True)[1] for each in (times, neurons)
    )
    # One value for many entries stays one value in memory.
    table = np.atleast_2d(table)
    table = table[rows] if len(table) > 1 else table
    table = table[:, columns] if table.shape[1] > 1 else table
    return Plan(
        times[rows],
        np.array(neurons, np.int64)[columns],
        -1 if isinstance(edit, Flip) else 0,
        np.broadcast_to(table, (len(rows), len(columns))),
    )


def _taken_from(model: Model, source: Encoded, times: Indices, neurons: list[int]) -> F32:
    remedy = "patch fewer positions or neurons"
    checks.fits_in_memory("this patch", 13 * len(times) * len(neurons), remedy)
    values = np.empty((len(times), len(neurons)), np.float32)
    in_order, rows = ascending(times)
    for chunk in trajectory(model, source).chunks(in_order, 4096):
        values[chunk.rows if rows is None else rows[chunk.rows]] = chunk.h[:, neurons]
    return values


def with_cuts(model: Model, cuts: list[Cut]) -> Model:
    matrices = {name: getattr(model, name).copy() for name in get_args(Matrix)}

    for cut in cuts:
        checks.one_of("a cut's matrix", cut.matrix, matrices)
        if cut.matrix == "Wy":  # both labels of a sigmoid head read its one row
            rows = [o % len(model.by) for o in model._outputs.find_all("a cut's output", cut.row)]
        else:
            rows = _neurons(model, cut.row)
        if cut.matrix == "Wx":
            columns = list(model._inputs.find_all("a cut's symbol", cut.column))
        else:
            columns = _neurons(model, cut.column)
        matrices[cut.matrix][np.ix_(rows, columns)] = 0
    return model.replace(**matrices)
