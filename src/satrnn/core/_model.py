"""The model: immutable f32 weights, its symbols and outputs, and optionally its data."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satrnn._util import checks
from satrnn._util.arrays import F32, Bytes, read_only
from satrnn._util.errors import InputError, InputTypeError, PositionError
from satrnn._util.messages import ByInterface, Parameter
from satrnn._util.spelling import Symbols, printable, shorten_token
from satrnn.core._sequences import Sequences
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data, encode
from satrnn.core.task import CLASSIFICATION, AmbiguousTaskError, Task, infer_task, validate_task
from satrnn.core.text import read_text
from satrnn.core.vocabulary import (
    ALL_BYTES,
    MAX_SYMBOLS,
    Labels,
    Vocab,
    Vocabulary,
    parse_labels,
    parse_vocab,
)

WeightName = Literal["Wx", "Wh", "bh", "Wy", "by"]
WEIGHT_NAMES: tuple[str, ...] = get_args(WeightName)
Activation = Literal["tanh", "relu"]
ACTIVATIONS = get_args(Activation)
MAX_START = 1000  # the size of an entry of h0


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Model:
    """An immutable Elman RNN with a linear readout, its symbols, and optionally its data.

    With H neurons, V symbols and O outputs, and starting from ``h = h0``::

        h[t] = f(Wx[:, x[t]] + Wh @ h[t - 1] + bh)
        P[t] = softmax(Wy @ h[t] + by)

    Each parameter becomes an attribute of the same name. Weights are kept as read-only float32
    copies, and must be finite and at most 1e30 in size.

    Parameters
    ----------
    Wx : array_like of shape (H, V)
        The input weights. A symbol's column is ``model.vocab.index(symbol)``.
    Wh : array_like of shape (H, H)
        The recurrent weights. ``Wh[i, j]`` leads from neuron j to neuron i.
    bh : array_like of shape (H,)
        The neurons' biases.
    Wy : array_like of shape (O, H)
        The readout. A single row is a sigmoid head: the logit of the second of two labels.
    by : array_like of shape (O,)
        The outputs' biases.
    data : bytes, path, ndarray or Sequences, optional
        What calls read when they are given no data. A `str` is a path. A text is kept as an
        array of uint8.
    vocab : bytes, str, list or dict, optional
        The V symbols in index order, or a mapping between symbols and indices. By default the
        256 bytes. It is kept as `bytes` if each entry is one byte, and otherwise as a tuple of
        characters or tokens.
    names : list of str, optional
        A name for each neuron.
    labels : list, optional
        The outputs in index order, where they are not the input symbols. They are kept as a tuple
        of `str`. A sigmoid head has two, by default "0" and "1".
    h0 : array_like of shape (H,), optional
        The state in which each sequence starts. By default zero.
    activation : {"tanh", "relu"}, default="tanh"
        The function f.
    task : {"next_symbol", "classification"}, optional
        What the outputs mean, and so what is scored on data without labels: each next symbol, or
        nothing. By default it follows from `labels` and `data`. If those leave it open, the
        attribute is None, and a call whose result depends on it raises an error.

    See Also
    --------
    load : Read a model from a file.
    from_torch : Make one from live PyTorch modules.
    train : Train one.

    Examples
    --------
    One neuron that turns on at an "a" and off at a "b", and so predicts the other:

    >>> model = satrnn.Model([[3, -3]], [[0]], [0], [[-2], [2]], [0, 0], b"ababab", vocab="ab")
    >>> model
    <satrnn.Model: 1 neuron, 2 symbols, a text of 6 bytes>
    >>> satrnn.run(model).accuracy
    1.0
    """

    Wx: F32
    Wh: F32
    bh: F32
    Wy: F32
    by: F32
    data: Bytes | Sequences | None
    vocab: Symbols
    names: tuple[str, ...] | None
    labels: tuple[str, ...] | None
    h0: F32 | None
    activation: Activation
    _task: Task | None

    if TYPE_CHECKING:  # derived from the fields, and so none themselves
        _inputs: Vocabulary
        _outputs: Vocabulary
        _encoded: Encoded | None
        _cache: dict[object, Any]

    def __init__(
        self,
        Wx: ArrayLike,
        Wh: ArrayLike,
        bh: ArrayLike,
        Wy: ArrayLike,
        by: ArrayLike,
        data: Data | None = None,
        vocab: Vocab | Vocabulary | None = None,
        names: Sequence[str] | None = None,
        labels: Labels | Vocabulary | None = None,
        h0: ArrayLike | None = None,
        activation: Activation = "tanh",
        task: Task | None = None,
    ) -> None:
        validate_task(task)
        checks.one_of("activation", activation, ACTIVATIONS)
        weights = _checked_weights(dict(zip(WEIGHT_NAMES, (Wx, Wh, bh, Wy, by), strict=True)))
        hidden, symbols = weights["Wx"].shape
        inputs = _fitting_vocab(vocab, symbols)
        output_count = len(weights["by"])
        if labels is None and task == "classification":
            labels = range(max(output_count, 2))
        outputs = _fitting_labels(labels, output_count, inputs)
        vars(self).update(
            weights,
            vocab=inputs.listed,
            names=_checked_names(names, hidden),
            labels=None if outputs is inputs else outputs.names,
            h0=None if h0 is None else _checked_start(h0, hidden),
            activation=activation,
            _task=task or infer_task(inputs, outputs, output_count == 1),
            _inputs=inputs,
            _outputs=outputs,
            _cache={},
        )
        self._carry(data)

    def _carry(self, data: Data | None) -> None:
        own = data if data is None or isinstance(data, Sequences) else read_text(data)
        encoded, task = None, self._task
        if own is not None and task is None:
            encoded, task = _encode_and_infer_task(own, self._inputs, self._outputs)
        elif own is not None:
            encoded = encode(own, self._inputs, self._outputs, task)
        vars(self).update(data=own, _encoded=encoded, _task=task)

    @property
    def task(self) -> Task | None:
        """What the outputs mean: "next_symbol" or "classification", or None if it is unknown."""
        return self._task or ("next_symbol" if self.labels is None else None)

    @property
    def hidden(self) -> int:
        """The number of neurons."""
        return len(self.bh)

    @property
    def n_weights(self) -> int:
        """The number of non-zero entries of Wx, Wh and Wy."""
        return sum(int(np.count_nonzero(matrix)) for matrix in (self.Wx, self.Wh, self.Wy))

    def replace(self, **changes: Any) -> Model:
        """Make a copy with some things changed.

        ``model.replace(data=text)`` lets several calls share one forward pass over that text.

        Parameters
        ----------
        **changes
            New values for any of the parameters of `Model`.

        Returns
        -------
        Model
            The changed copy.

        Examples
        --------
        >>> model = satrnn.load()
        >>> model.replace(data=b"<name>")
        <satrnn.Model: 128 neurons, 256 symbols, a text of 6 bytes>
        >>> forgetful = model.replace(Wh=np.zeros((128, 128)))
        >>> satrnn.bpc(forgetful) > satrnn.bpc(model)
        True
        """
        arguments = {name: getattr(self, name) for name in PARAMETER_NAMES}
        for name in changes:
            checks.one_of("what is replaced", name, arguments)
        arguments |= {"vocab": self._inputs, "labels": self.labels and self._outputs}
        arguments["task"] = select_task(self._task, self.labels, changes.get("labels", self.labels))
        arguments |= changes
        data = arguments.pop("data")
        model = Model(**arguments)
        if data is self.data and all(
            getattr(model, name) == getattr(self, name) for name in ("_inputs", "_outputs", "_task")
        ):
            vars(model).update(data=data, _encoded=self._encoded)
        else:
            model._carry(data)
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, in the format that its ending names.

        The native format holds everything, the data included. The exports leave out the data and
        the neurons' names. An existing file is replaced only once the new one is whole.

        Parameters
        ----------
        path : str or path
            The file. ``.pt``, ``.pth`` and ``.ckpt`` export a PyTorch state dict, ``.onnx`` an
            ONNX graph, and ``.bin`` the authors' raw weights. Keras's endings and ``.npz`` are
            refused. Any other, such as ``.safetensors``, gets the native format.

        See Also
        --------
        load : Read it back.

        Examples
        --------
        >>> satrnn.load().replace(data=None).save("weights.safetensors")
        >>> satrnn.load("weights.safetensors")
        <satrnn.Model: 128 neurons, 256 symbols, no text>
        """
        from satrnn.formats._save import save

        save(self, path)

    def label(self, neuron: int) -> str:
        """Name a neuron as results print it.

        Parameters
        ----------
        neuron : int
            Its index, from 0.

        Returns
        -------
        str
            Such as "h8", followed by the neuron's name in brackets if it has one.
        """
        name = self.names[neuron] if self.names else ""
        return f"h{neuron} ({printable(shorten_token(name))})" if name else f"h{neuron}"

    def check_neuron(self, neuron: int) -> int:
        """Raise an error unless the model has this neuron.

        Parameters
        ----------
        neuron : int
            Its index, from 0.

        Returns
        -------
        int
            The same index, as a plain `int`.
        """
        index = checks.whole("a neuron", neuron)
        if not 0 <= index < self.hidden:
            raise PositionError(
                f"there is no neuron {index}: the model has neurons 0 to {self.hidden - 1}"
            )
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def __repr__(self) -> str:
        parts = [
            f"{self.hidden}{' ReLU' * (self.activation == 'relu')} neuron{'s' * (self.hidden > 1)}"
        ]
        parts.append(f"{len(self.vocab):,} symbols")
        if self.labels is not None:
            parts.append(f"{len(self.labels):,} labels")
        if isinstance(self.data, Sequences):
            parts.append(f"{len(self.data):,} sequences")
        else:
            parts.append("no text" if self.data is None else f"a text of {len(self.data):,} bytes")
        return f"<satrnn.Model: {', '.join(parts)}>"


PARAMETER_NAMES = tuple(field.name.lstrip("_") for field in dataclasses.fields(Model))


def select_task(task: Task | None, old_labels: Any, new_labels: Any) -> Task | None:
    """Return `task` if it still holds with `new_labels`. A classifier's classes may be renamed."""
    if old_labels is None or new_labels is None:
        return task if old_labels is new_labels else None
    return task


def _encode_and_infer_task(
    data: Data, inputs: Vocabulary, outputs: Vocabulary
) -> tuple[Encoded, Task]:
    """The data that a model carries records a task that `infer_task` leaves open."""
    if isinstance(data, Sequences) and data._targets is not None:
        task: Task = "next_symbol" if outputs is inputs else "classification"
        return encode(data, inputs, outputs, None), task
    encoded = encode(data, inputs, outputs, "next_symbol")
    if not encoded.predicts_next:
        raise AmbiguousTaskError(
            t"the model records no task, and {encoded.why_unscored}: load it with "
            t"{CLASSIFICATION} if its labels are classes"
        )
    return encoded, "next_symbol"


def weight_shapes(hidden: int, symbols: int, outputs: int) -> dict[str, tuple[int, ...]]:
    shapes = (hidden, symbols), (hidden, hidden), (hidden,), (outputs, hidden), (outputs,)
    return dict(zip(WEIGHT_NAMES, shapes, strict=True))


def _checked_weights(given: dict[str, ArrayLike]) -> dict[str, F32]:
    arrays = {name: _real_array(name, value) for name, value in given.items()}
    for name in ("bh", "by"):  # hand-written networks keep their biases as columns
        if arrays[name].ndim == 2 and 1 in arrays[name].shape:
            arrays[name] = arrays[name].ravel()
    if arrays["Wx"].ndim != 2 or 0 in arrays["Wx"].shape:
        raise InputError(f"Wx must have shape (neurons, symbols), not {arrays['Wx'].shape}")
    (hidden, symbols), outputs = arrays["Wx"].shape, max(arrays["by"].size, 1)
    checks.whole("the hidden size", hidden, most=checks.MAX_HIDDEN)
    checks.whole("the number of symbols or outputs", max(symbols, outputs), most=MAX_SYMBOLS)
    for name, shape in weight_shapes(hidden, symbols, outputs).items():
        if arrays[name].shape != shape:
            raise InputError(
                f"{name} has shape {arrays[name].shape}, but Wx and by mean {hidden} neurons and "
                f"{outputs} outputs, which needs {shape}"
            )
    return {name: _bounded(name, array, checks.MAX_WEIGHT) for name, array in arrays.items()}


def _bounded(name: str, array: NDArray[Any], limit: float) -> F32:
    usable = np.abs(array) <= np.float64(limit)
    if not usable.all():
        place = np.argwhere(~usable)[0]
        value = array[tuple(place)]
        raise InputError(
            f"{name}{place.tolist()} is {'NaN' if np.isnan(value) else value}; it must be finite "
            f"and at most {limit:g} in size"
        )
    return read_only(np.array(array, np.float32, order="C"))


def _real_array(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputTypeError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise InputTypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _checked_start(h0: ArrayLike, hidden: int) -> F32:
    array = _real_array("h0", h0)
    if array.size != hidden or max(array.shape, default=1) != hidden:
        raise InputError(f"h0 has shape {array.shape}, but the model has {hidden} neurons")
    return _bounded("h0", array.ravel(), MAX_START)


def _fitting_vocab(vocab: Vocab | Vocabulary | None, symbols: int) -> Vocabulary:
    if vocab is None and symbols != 256:
        raise InputError(
            t"the model has {symbols} symbols, not 256 bytes: pass {Parameter('vocab')}, the "
            t"symbols in index order"
        )
    parsed = ALL_BYTES if vocab is None else parse_vocab(vocab)
    if len(parsed) != symbols:
        noun = "bytes" if parsed.is_bytes else "entries"
        raise InputError(f"vocab has {len(parsed)} {noun}, but the weights have {symbols} symbols")
    return ALL_BYTES if parsed == ALL_BYTES else parsed


def _fitting_labels(
    labels: Labels | Vocabulary | None, rows: int, inputs: Vocabulary
) -> Vocabulary:
    if labels is None and rows == len(inputs):
        return inputs
    if labels is None and rows > 1:
        raise InputError(
            t"the model reads {len(inputs)} symbols but has {rows} outputs: pass "
            t"{Parameter('labels')}, their names in index order"
        )
    parsed = parse_labels("01" if labels is None else labels)
    if len(parsed) != max(rows, 2):
        has = "one row, a sigmoid head, which means 2" if rows == 1 else f"{rows} rows"
        raise InputError(f"there are {len(parsed)} labels, but Wy has {has}")
    return parsed


def _checked_names(names: Sequence[str] | None, hidden: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    if len(listed) != hidden or not all(isinstance(name, str) for name in listed):
        raise InputError(f"names must be a list of {hidden} strings, one for each neuron")
    return listed


def check_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise InputTypeError(
            f"expected a satrnn.Model, not {type(model)}; satrnn.load(path) reads one from a file"
        )
    return model


def encoded_for(model: Model, data: Data | None) -> Encoded:
    """`data` in the model's indices; or else the model's own data."""
    if data is not None and data is not check_model(model).data:
        return encode(data, model._inputs, model._outputs, model._task)
    if (own := check_model(model)._encoded) is None:
        sources = ByInterface("data (bytes, a path or Sequences)", "--data, --sequences or --text")
        raise InputError(t"this model carries no text: pass {sources}")
    return own


def encode_inputs(model: Model, data: Data) -> Encoded:
    """Encode data of which only the states or logits are used, so that the task may be unknown."""
    return encode(data, model._inputs, model._outputs, model._task or "next_symbol")


def carrying(model: Model, data: Data | None) -> Model:
    """The model with `data` as its own, so that several calls can share one pass over it."""
    if data is not None and data is not check_model(model).data:
        if model.task is None:
            encoded_for(model, data)  # a call's data must not decide the task, as carried data does
        return model.replace(data=data)
    encoded_for(model, None)
    return model
