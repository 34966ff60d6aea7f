"""From a file's tensors to a model's five arrays, by one rule.

Every tensor has a role, or the user has named it as one to ignore, or the load fails and lists it.
A role comes from the user, else from the format, else from a shape that allows only one reading.
"""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from satrnn._util import checks
from satrnn._util.errors import FormatError, InputTypeError
from satrnn._util.messages import Parameter
from satrnn.formats.contents import Contents, Tensor, gated, unsupported
from satrnn.formats.task_records import infer_recorded_task

Names = Mapping[str, str | Iterable[str]]

_JOINED = ("input_then_state", "state_then_input")
_BIASES = {
    "embedding": "embedding_bias",
    "input": "input_bias",
    **dict.fromkeys(("rnn", *_JOINED), "rnn_bias"),
    "head": "head_bias",
}
ROLES = (*_BIASES, *dict.fromkeys(_BIASES.values()), "h0", "ignore")
# Where shapes tie, these customary names of a hand-written cell's layers decide.
_CUSTOMARY = {"input": "[ix]2h", "rnn": "h2h", "head": "h2[oy]"}
_TORCH_RECURRENT_MATRIX = re.compile(r"\bweight_hh(_l0)?$")  # of nn.RNN and nn.RNNCell
_TRANSPOSED = ".T"
_LISTED = 30


def _is_customary(role: str, name: str) -> bool:
    return role in _CUSTOMARY and bool(re.search(rf"\b{_CUSTOMARY[role]}\b", name))


class _Reading:
    """The roles given out so far. A role's name may end in .T."""

    def __init__(self, contents: Contents, named: Names) -> None:
        self.contents, self.roles = contents, {}
        self.tensors = dict(contents.tensors)
        if not isinstance(named, Mapping):
            raise InputTypeError("tensors must be a dict from a role to a tensor's name")
        for role, given in named.items():
            checks.one_of("a role in tensors", role, ROLES)
            if role == "ignore":
                self._ignore(given)
            elif not isinstance(given, str):
                raise InputTypeError(f"the role {role!r} takes one tensor's name")
            else:
                self.roles[role] = given
        for name in self.roles.values():
            if self.stored(name) not in self.tensors:
                raise self.question(f"it has no tensor {name!r:.80} to use")
        taken, joined = self.taken(), self.roles.keys() & _JOINED
        for role, name in contents.roles.items():
            displaced = role in self.roles or (joined and role in ("input", "rnn"))
            if not displaced and self.stored(name) in self.tensors.keys() - taken:
                self.roles[role] = name

    def _ignore(self, patterns: str | Iterable[str]) -> None:
        for pattern in (
            map(str, patterns) if isinstance(patterns, list | tuple | set) else [str(patterns)]
        ):
            every = self.contents.tensors
            if not (names := [pattern] if pattern in every else fnmatch.filter(every, pattern)):
                raise self.question(f"it has no tensor {pattern!r:.80} to ignore")
            for name in names:
                self.tensors.pop(name, None)

    def stored(self, name: str) -> str:
        return name if name in self.contents.tensors else name.removesuffix(_TRANSPOSED)

    def taken(self) -> set[str]:
        return set(map(self.stored, self.roles.values()))

    def shape(self, name: str, role: str = "") -> tuple[int, ...]:
        return self._oriented(name, role).shape

    def _oriented(self, name: str, role: str) -> Tensor:
        """A matrix as [to, from], and an embedding as [symbol, feature]."""
        turned = (name != self.stored(name)) ^ (self.contents.by_source and role != "embedding")
        return self.tensors[self.stored(name)].T if turned else self.tensors[self.stored(name)]

    def get(self, role: str) -> Tensor | None:
        if (name := self.roles.get(role)) is None:
            return None
        array = self._oriented(name, role)
        if array.dtype.kind != "f":
            kind = "quantised to integers" if array.dtype.kind in "iu" else f"of type {array.dtype}"
            raise FormatError(f"its {role} {name!r:.80} is {kind}; save the weights as floats")
        if role in _BIASES and (array.ndim != 2 or not array.size):
            raise self.question(f"the {role} must be a matrix, and {name!r:.80} is not")
        return array.astype(np.float64) if role in _BIASES else array.astype(np.float64).ravel()

    def free_layers(self) -> list[str]:
        free = self.tensors.keys() - self.taken()
        return [
            name for name in self.contents.layers if name in free and self.tensors[name].ndim == 2
        ]

    def has_bias(self, name: str) -> bool:
        return self.contents.layers.get(self.stored(name)) in self.tensors

    def choose(self, role: str, names: list[str]) -> None:
        customary = [n for n in names if _is_customary(role, n)]
        names = customary if len(customary) == 1 else names
        if len(names) != 1:
            count = len(names) or "none"
            raise self.question(f"{count} of its tensors could be the {role}", {role: "NAME"})
        self.roles[role] = names[0]

    def question(self, cause: str, example: dict[str, Any] | None = None) -> FormatError:
        shapes = [f"{name!r:.80} {list(a.shape)}" for name, a in self.contents.tensors.items()]
        shapes[_LISTED:] = [f"and {len(shapes) - _LISTED} more"] * (len(shapes) > _LISTED)
        advice = t""
        if example:
            shortened = {role: f"{name:.200}" for role, name in example.items()}
            advice = t" Name it with {Parameter('tensors', shortened)}."
        return FormatError(
            t"{cause}.{advice} It holds {', '.join(shapes) or 'no tensors'}. The roles are "
            t"{', '.join(ROLES)}; NAME.T is a matrix transposed"
        )


def _find_cell(reading: _Reading) -> None:
    roles = reading.roles
    if roles.keys() & _JOINED:
        return
    if "rnn" not in roles:
        layers = reading.free_layers()
        whole_cells = [name for name in layers if _TORCH_RECURRENT_MATRIX.search(name)]
        customary = [name for name in layers if _is_customary("rnn", name)]
        if not (whole_cells or customary):
            _refuse_if_joined(reading, layers)
        square = [name for name in layers if len(set(reading.shape(name))) == 1]
        if not (whole_cells or customary or square):
            raise _build_missing_cell_error(reading)
        reading.choose("rnn", whole_cells or customary or square)
    recurrent = reading.stored(roles["rnn"])
    prefix, is_whole, suffix = recurrent.rpartition("weight_hh")
    if is_whole and f"{recurrent}_reverse" in reading.tensors:
        raise unsupported("bidirectional")
    shape = reading.shape(roles["rnn"])
    if len(shape) == 2 and shape[0] > shape[1] > 0:
        raise gated(shape[0] // shape[1])
    if is_whole and f"{prefix}weight_hh_l1" in reading.tensors:
        raise unsupported("a stacked RNN")
    if "input" not in roles and is_whole:
        reading.choose("input", [n for n in reading.tensors if n == f"{prefix}weight_ih{suffix}"])
    elif "input" not in roles:
        reading.choose(
            "input", [n for n in reading.free_layers() if reading.shape(n)[:1] == shape[:1]]
        )


def _build_missing_cell_error(reading: _Reading) -> FormatError:
    shapes = [tensor.shape for tensor in reading.tensors.values()]
    if any(len(shape) == 2 and shape[0] == shape[1] for shape in shapes):
        cause = "its tensors' names do not show which is the rnn, if it has a recurrent layer"
    else:
        cause = "it has no square matrix, and so no recurrent layer or one with a joined matrix"
    return reading.question(cause, {"rnn": "NAME"})


def _refuse_if_joined(reading: _Reading, layers: list[str]) -> None:
    """A wide layer that reads the input and the state together could take them in either order."""
    for name in layers:
        hidden, width = reading.shape(name)
        readers = {reading.shape(other)[1] for other in layers if other != name}
        is_cell = _is_customary("input", name) or len(layers) < 3
        if width > hidden and is_cell and hidden in readers:
            raise reading.question(
                f"{name!r:.80} seems to read the input and the state joined, and their order "
                f"cannot be seen. Its role is {_JOINED[0]} for cat((input, state)), and "
                f"{_JOINED[1]} for the other order",
                {_JOINED[0]: name},
            )
        if width > hidden and is_cell and width in readers:
            raise unsupported("a network whose head reads the input as well as the state")


def _find_ends(reading: _Reading, hidden: int, features: int) -> None:
    roles = reading.roles
    if guessed := "head" not in roles:
        heads = [name for name in reading.free_layers() if reading.shape(name)[1] == hidden]
        heads = [name for name in heads if reading.has_bias(name)] or heads  # no embedding has one
        tied = all(np.array_equal(reading.tensors[n], reading.tensors[heads[0]]) for n in heads)
        reading.choose(
            "head", heads[:1] if tied and not any(map(reading.has_bias, heads)) else heads
        )
    tables = [
        name
        for name in reading.free_layers()
        if reading.shape(name, "embedding")[1] == features and not reading.has_bias(name)
    ]
    may_be_tied = guessed and features == hidden and not reading.has_bias(roles["head"])
    if may_be_tied and not tables and "embedding" not in roles:
        raise reading.question(
            f"{roles['head']!r:.80} could be the head alone, or the embedding too. Give it the "
            "role of head and, if the two are tied, that of embedding",
            dict.fromkeys(("head", "embedding"), roles["head"]),
        )
    if "embedding" in roles or not tables:
        return
    reading.choose("embedding", tables)
    if len(set(reading.shape(name := roles["embedding"]))) == 1:
        on_one_hots = (
            "" if reading.contents.by_source else f", or {name}.T if it is a Linear on one-hots"
        )
        raise reading.question(
            f"{name!r:.80} is square, so it could be an embedding or some other layer. Only a "
            f"table before the RNN can be the embedding: give its name{on_one_hots}",
            {"embedding": name},
        )


def _refuse_strays(reading: _Reading) -> None:
    if not (strays := [name for name in reading.tensors if name not in reading.taken()]):
        return
    listed = ", ".join(
        f"{name!r:.80} {list(reading.tensors[name].shape)}" for name in strays[:_LISTED]
    )
    raise FormatError(
        t"no role is left for {listed}{', ...' * (len(strays) > _LISTED)}. A start state is named "
        t"with {Parameter('tensors', {'h0': 'NAME'})}, and a Linear on one-hots with the role "
        t"embedding and NAME.T. What the forward pass never uses goes in "
        t"{Parameter('tensors', {'ignore': ['NAME']})}. Any other layer cannot be explained, and "
        t"ignoring it would give another model"
    )


def fold(contents: Contents, named: Names) -> dict[str, Any]:
    """Model's arguments. The embedding goes into Wx and the biases are summed, in float64."""
    reading = _Reading(contents, named)
    _find_cell(reading)
    Wx, Wh = _cell(reading)
    hidden = len(Wh)
    _find_ends(reading, hidden, Wx.shape[1])
    for role, name in list(reading.roles.items()):
        bias = contents.layers.get(reading.stored(name))
        if role in _BIASES and bias in reading.tensors.keys() - reading.taken():
            reading.roles.setdefault(_BIASES[role], bias)
    table, Wy = reading.get("embedding"), reading.get("head")
    assert Wy is not None
    task = infer_recorded_task(contents.task_record, len(Wy))
    _refuse_strays(reading)

    def fitting(role: str, actual: int, needed: int) -> None:
        if actual != needed:
            name = reading.roles[role]
            raise reading.question(
                f"its {role} {name!r:.80} has {actual} entries where the RNN needs {needed}"
            )

    def vector(role: str, size: int) -> Tensor:
        found = reading.get(role)
        fitting(role, size if found is None else len(found), size)
        return np.zeros(size) if found is None else found

    fitting("head", Wy.shape[1], hidden)
    bh = vector("input_bias", hidden) + vector("rnn_bias", hidden)
    bh += Wx @ vector("embedding_bias", Wx.shape[1])
    if table is not None:
        fitting("embedding", table.shape[1], Wx.shape[1])
        checks.model_file_size(8 * hidden * len(table))
        Wx = Wx @ table.T
    start = {"h0": vector("h0", hidden)} if "h0" in reading.roles else {}
    weights = {"Wx": Wx, "Wh": Wh, "bh": bh, "Wy": Wy, "by": vector("head_bias", len(Wy))}
    facts = contents.facts | ({"task": task} if task else {})
    if _TORCH_RECURRENT_MATRIX.search(reading.roles.get("rnn", "")):
        facts["cell"] = "elman"
    return weights | start | facts


def _cell(reading: _Reading) -> tuple[Tensor, Tensor]:
    given = {
        role: matrix
        for role in ("input", "rnn", *_JOINED)
        if (matrix := reading.get(role)) is not None
    }
    if given.keys() == {"input", "rnn"}:
        Wx, Wh = given["input"], given["rnn"]
    elif len(given) == 1:
        ((order, joined),) = given.items()
        state_first = order == _JOINED[1]
        parts = np.hsplit(joined, [len(joined) if state_first else -len(joined)])
        Wx, Wh = parts[::-1] if state_first else parts
    else:
        raise reading.question("a cell has an input and an rnn matrix, or one joined matrix")
    if Wh.shape != (len(Wx), len(Wx)) or not Wx.size:
        raise reading.question(
            f"an input matrix of {list(Wx.shape)} and a recurrent one of {list(Wh.shape)} do not "
            "fit; matrices are taken as [to, from]"
        )
    return Wx, Wh
