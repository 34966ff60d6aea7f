"""The Universal Model that is isomorphic to an RNN.

1. Neuron j becomes two events, hj+ and hj-, with P(hj+) = (1 + h_j) / 2.
2. As tanh z = 2 sigmoid(2 z) - 1, the support of hj+ less that of hj- must be 2 z_j. A weight w
   therefore becomes a pattern of strength 2 |w| into the event that has its sign.
3. An entry of Wh needs two patterns, one from each event of its source.
4. A pattern from Wy delivers w h + |w|, so each output's bias is lowered by its row's sum of |w|.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Indices, Mask
from satrnn._util.progress import watched
from satrnn._util.spelling import Symbols
from satrnn.core._bpc import bpc
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoding import Data
from satrnn.core.needs import need_tanh
from satrnn.core.network import start_state
from satrnn.core.positions import need_predictions
from satrnn.core.readout import slabs, wide_readout
from satrnn.core.result import Result
from satrnn.core.task import Task
from satrnn.um import sn

if TYPE_CHECKING:
    from satrnn.display.view import View

CLASSES = ("input", "recurrent", "output")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Inventory(Result):
    """How many patterns of each class are above a threshold. `len` gives their total.

    Attributes
    ----------
    threshold : float
        The size that a pattern's weight, half its strength, must be above.
    patterns : dict of str to int
        The number of "input", "recurrent", "output" and "bias" patterns.
    weights : dict of str to int
        The same for the RNN's weights, which count a recurrent pair of patterns once, as the first
        paper does.
    strengths : ndarray of float
        The strengths of those patterns, biases aside, the largest first.
    """

    threshold: float
    patterns: dict[str, int]
    weights: dict[str, int]
    strengths: F64

    def __len__(self) -> int:
        return sum(self.patterns.values())

    def _view(self) -> View:
        from satrnn.display.views.um import inventory_view

        return inventory_view(self)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Export(Result):
    """What was written to a folder of SN files.

    The three costs say what rounding does. They are None unless a network's export is rounded, and
    the network has data to score.

    Attributes
    ----------
    folder : str
        Where it was written.
    n_events, n_patterns : int
        The number of events, and of patterns.
    rounded : bool
        Whether the strengths were rounded to whole numbers.
    bpc_exact : float or None
        The cost before rounding, in bits.
    bpc_written : float or None
        The cost when the files' patterns are run as they stand.
    bpc_as_weights : float or None
        The cost when each is read back as a weight of its sign and half its strength.
    """

    folder: str
    n_events: int
    n_patterns: int
    rounded: bool
    bpc_exact: float | None = None
    bpc_written: float | None = None
    bpc_as_weights: float | None = None

    def _view(self) -> View:
        from satrnn.display.views.um import export_view

        return export_view(self)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class UniversalModel(Result):
    """A network as a Universal Model (UM): events, and the patterns by which they support others.

    Pattern i gives the event ``target[i]`` the support ``strength[i] * P(source[i])``. Events are
    numbered inputs first, then h0+, h0-, h1+ and so on, then outputs.

    Attributes
    ----------
    vocab : bytes or tuple of str
        The input symbols, as in a `Model`.
    hidden : int
        The number of neurons, H.
    source, target : ndarray of shape (n_patterns,)
        The events that each pattern leads from, and to.
    strength : ndarray of shape (n_patterns,)
        Each pattern's strength: twice the size of its weight.
    support : ndarray of shape (n_events,)
        The always-on patterns, one for each event: the biases.
    labels : tuple of str or None
        The outputs, if they are not the input symbols, as in a `Model`.
    h0 : ndarray of shape (H,) or None
        The start state, if there is one, as in a `Model`.
    """

    vocab: Symbols
    hidden: int
    source: Indices
    target: Indices
    strength: F64
    support: F64
    labels: tuple[str, ...] | None = None
    h0: F32 | None = None
    _model: Model | None = None
    _task: Task | None = None

    _derived = ("events",)

    @property
    def events(self) -> list[str]:
        """The events' names, in order. Neurons count from 0 here, and from 1 in SN files."""
        return event_names(self.vocab, self.labels, self.hidden, first=0)

    @property
    def spaces(self) -> list[range]:
        """The event spaces, as ranges of events. Exactly one event of each holds at a time."""
        inputs, outputs = len(self.vocab), self._outputs
        pairs = [range(first, first + 2) for first in range(inputs, outputs, 2)]
        return [range(inputs), *pairs, range(outputs, len(self.support))]

    @property
    def _outputs(self) -> int:
        return len(self.vocab) + 2 * self.hidden

    @functools.cached_property
    def kinds(self) -> Indices:
        """Each pattern's class: 0 for input, 1 for recurrent and 2 for output."""
        return np.where(self.source < len(self.vocab), 0, 1 + (self.target >= self._outputs))

    def patterns(self, threshold: float = 0.0) -> Iterator[tuple[str, str, float]]:
        """List the patterns, with their events by name.

        Parameters
        ----------
        threshold : float, default=0.0
            Only those whose weight, half their strength, is above this.

        Returns
        -------
        iterator of (str, str, float)
            The source, target and strength of each.
        """
        return self._named(self.events, self.strength > 2 * threshold)

    def _named(self, names: list[str], keep: Mask) -> Iterator[tuple[str, str, float]]:
        columns = (column[keep].tolist() for column in (self.source, self.target, self.strength))
        return ((names[a], names[b], strength) for a, b, strength in zip(*columns, strict=True))

    def inventory(self, threshold: float = 0.0) -> Inventory:
        """Count the patterns by class.

        Parameters
        ----------
        threshold : float, default=0.0
            Only those whose weight, half their strength, is above this.

        Returns
        -------
        Inventory
            The counts of patterns, and of the weights that they stand for.
        """
        bar = checks.positive("threshold", threshold, or_zero=True)
        above = self.strength > 2 * bar
        counts = np.bincount(self.kinds[above], minlength=3).tolist()
        patterns = dict(zip(CLASSES, counts, strict=True))
        model = self._model or self.to_model()
        weights = {
            name: int(np.count_nonzero(np.abs(array) > bar))
            for name, array in zip(CLASSES, (model.Wx, model.Wh, model.Wy), strict=True)
        }
        patterns["bias"] = int(np.count_nonzero(np.abs(self.support) > 2 * bar))
        weights["bias"] = int(np.count_nonzero(np.abs(np.append(model.bh, model.by)) > bar))
        return Inventory(bar, patterns, weights, np.sort(self.strength[above])[::-1])

    @functools.cached_property
    def _tables(self) -> tuple[F64, F64, F64]:
        """The patterns as [source, target] tables, by class."""
        symbols, neurons = range(len(self.vocab)), range(len(self.vocab), self._outputs)

        def table(kind: int, sources: range, targets: range) -> F64:
            mine, shape = self.kinds == kind, (len(sources), len(targets))
            cells = (
                (self.source[mine] - sources.start) * shape[1] + self.target[mine] - targets.start
            )
            return (
                np.bincount(cells, self.strength[mine], math.prod(shape))
                .astype(float)
                .reshape(shape)
            )

        outputs = range(self._outputs, len(self.support))
        return table(0, symbols, neurons), table(1, neurons, neurons), table(2, neurons, outputs)

    @watched("running the UM")
    def bpc(self, data: Data | None = None) -> float:
        """Score data by the UM's own forward pass, in float64.

        Parameters
        ----------
        data : bytes, path, ndarray or Sequences, optional
            What it reads. By default the data of the model that it came from; one that was read
            from SN files has none. A `str` is a path.

        Returns
        -------
        float
            The mean cost of a prediction, in bits.
        """
        from scipy.special import expit, log_softmax

        model = self._model or self.to_model()
        need_predictions(data := encoded_for(model, data))
        inputs, recurrent, outputs = self._tables
        start = (1 + np.outer(start_state(model).astype(np.float64), [1, -1]).ravel()) / 2
        chances, nats = start, 0.0
        # The softmax within a pair of events depends only on the gap between their supports.
        inputs = inputs + self.support[len(self.vocab) : self._outputs]
        from_input, from_events = (table[:, 0::2] - table[:, 1::2] for table in (inputs, recurrent))
        for rows in slabs(model, len(data)):
            gaps = from_input[data.inputs[rows]]
            hidden = np.empty((len(gaps), 2 * self.hidden))
            steps = data.steps(rows.start + np.arange(len(gaps))).tolist()
            for gap, row, step in zip(gaps, hidden, steps, strict=True):
                gap += (chances if step else start) @ from_events
                row[0::2], row[1::2], chances = expit(gap), expit(-gap), row
            scored = data.targets[rows] >= 0
            logs = log_softmax(hidden[scored] @ outputs + self.support[self._outputs :], axis=1)
            nats -= float(logs[np.arange(len(logs)), data.targets[rows][scored]].sum())
        return nats / math.log(2) / len(data.scored)

    def to_model(self) -> Model:
        """Convert it to the RNN that computes the same.

        Returns
        -------
        Model
            A tanh network.
        """
        inputs, recurrent, outputs = self._tables
        support = self.support[len(self.vocab) : self._outputs] + recurrent.sum(0) / 2
        return Model(
            _half_difference(inputs.T),
            _half_difference(_half_difference(recurrent).T),
            _half_difference(support),
            _half_difference(outputs).T,
            self.support[self._outputs :] + outputs.sum(0) / 2,
            None if self._model is None else self._model.data,
            self.vocab,
            labels=self.labels,
            h0=self.h0,
            task=self._task,
        )

    @watched("writing SN")
    def write_sn(self, folder: str | os.PathLike[str], rounded: bool = False) -> Export:
        """Write it as SN, the text files events.sn and patterns.sn.

        Parameters
        ----------
        folder : path
            Where to write. It is made if need be, and those two files in it are replaced.
        rounded : bool, default=False
            Write what the papers' authors do: whole strengths, no biases, and recurrent patterns
            from the + events only. That is not a working model. By default nothing is lost.

        Returns
        -------
        Export
            What was written and, with data at hand, what rounding costs.
        """
        written = self._rounded() if rounded else self
        names = event_names(self.vocab, self.labels, self.hidden, first=1)
        patterns = list(written._named(names, written.strength != 0))
        events = list(zip(names, written.support.tolist(), strict=True))
        if self.h0 is not None:
            events += [(sn.start_name(j), value) for j, value in enumerate(self.h0.tolist())]
        if self.labels is not None and self._task is not None:
            events.append((sn.format_task_record(self._task), 0))
        sn.write(folder, sn.Records(events, patterns))
        export = Export(os.fspath(folder), len(names), len(patterns), rounded)
        model = self._model
        if not rounded or model is None or model._encoded is None or not len(model._encoded.scored):
            return export
        weights = {
            name: np.sign(array) * np.floor(2 * np.abs(array, dtype=np.float64) + 0.5) / 2
            for name, array in [("Wx", model.Wx), ("Wh", model.Wh), ("Wy", model.Wy)]
        }
        return dataclasses.replace(
            export,
            bpc_exact=bpc(model),
            bpc_written=bpc(written.to_model()),
            bpc_as_weights=bpc(model.replace(**weights, bh=0 * model.bh, by=0 * model.by)),
        )

    def _rounded(self) -> UniversalModel:
        """Whole strengths, no biases, and recurrent patterns from the + events only."""
        keep = (self.kinds != 1) | ((self.source - len(self.vocab)) % 2 == 0)
        strength = np.floor(self.strength + 0.5) * keep
        return dataclasses.replace(self, strength=strength, support=0 * self.support)

    def _view(self) -> View:
        from satrnn.display.views.um import universal_model_view

        return universal_model_view(self)


def _half_difference(rows: F64) -> F64:
    return (rows[0::2] - rows[1::2]) / 2


def event_names(
    vocab: Symbols, labels: tuple[str, ...] | None, hidden: int, first: int
) -> list[str]:
    neurons = [f"h{j + first}{sign}" for j in range(hidden) for sign in "+-"]
    return [*map(sn.input_name, vocab), *neurons, *map(sn.output_name, labels or vocab)]


def from_model(model: Model, threshold: float = 0.0) -> UniversalModel:
    """Convert a network to the Universal Model (UM) that computes the same.

    A UM has events, and weighted patterns by which one supports another. Neuron j becomes the
    events hj+ and hj-, with ``P(hj+) = (1 + h[j]) / 2``. A weight w becomes a pattern of strength
    ``2 |w|``, and an entry of Wh two of them. The command is ``satrnn um``.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    threshold : float, default=0.0
        Leave out the entries of Wx, Wh and Wy that are this or less in size.

    Returns
    -------
    UniversalModel
        Its `events`, `spaces` and `patterns`. It can be scored, written and converted back.

    See Also
    --------
    read_sn : Read one from files.

    Examples
    --------
    >>> model = satrnn.load()
    >>> um = satrnn.um.from_model(model)
    >>> um.inventory(threshold=1).patterns
    {'input': 103, 'recurrent': 282, 'output': 272, 'bias': 259}
    >>> round(um.bpc(), 3) == round(satrnn.bpc(model), 3)
    True
    """
    need_tanh(model, "the Universal Model")
    bar = checks.positive("threshold", threshold, or_zero=True)
    Wx, Wh, Wy = (w.astype(np.float64) * (np.abs(w) > bar) for w in (model.Wx, model.Wh, model.Wy))
    kept = model.replace(Wx=Wx, Wh=Wh, Wy=Wy)
    Wy, by = wide_readout(kept)
    symbols, outputs = len(model.vocab), len(model.vocab) + 2 * model.hidden

    def event(neuron: Indices, negative: Mask | bool) -> Indices:
        return symbols + 2 * neuron + negative

    j, b = np.nonzero(Wx)
    parts = [(b, event(j, Wx[j, b] < 0), Wx[j, b])]
    j, k = np.nonzero(Wh)
    parts += [(event(k, off), event(j, (Wh[j, k] < 0) ^ off), Wh[j, k]) for off in (False, True)]
    o, j = np.nonzero(Wy)
    parts.append((event(j, Wy[o, j] < 0), outputs + o, Wy[o, j]))
    source, target, weight = map(np.concatenate, zip(*parts, strict=True))

    support = np.zeros(outputs + len(by))
    support[event(np.arange(model.hidden), model.bh < 0)] = 2 * np.abs(model.bh)
    support[outputs:] = by - np.abs(Wy).sum(1)
    support[outputs:] -= support[outputs:].min()  # a softmax ignores a shift; supports stay >= 0
    return UniversalModel(
        model.vocab,
        model.hidden,
        source,
        target,
        2 * np.abs(weight),
        support,
        model.labels,
        model.h0,
        kept,
        model._task,
    )
