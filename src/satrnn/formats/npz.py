"""NumPy's .npz. Only the plain arrays are read; pickled members are never opened."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from satrnn._util.errors import FormatError
from satrnn.formats.contents import Contents, Tensor

_MIN_CHAR_RNN = {"input": "Wxh", "rnn": "Whh", "rnn_bias": "bh", "head": "Why", "head_bias": "by"}
# What that program saves beside its weights: Adagrad's sums, and the vocabulary in other forms.
_ITS_RECORDS = {
    *(f"m{name}" for name in _MIN_CHAR_RNN.values()),
    *("chars", "char_to_ix", "ix_to_char", "data_size", "vocab_size"),
}
# The other customary names, in any case. In them, a is the state.
_CUSTOMARY = {"input": "wax", "rnn": "waa", "rnn_bias": "ba?", "head": "wya", "head_bias": "by"}


def read(path: Path) -> Contents:
    tensors: dict[str, Tensor] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                content = io.BytesIO(archive.read(member))  # which checks its checksum
                tensors[member.removesuffix(".npy")] = _array(content)
    except Exception as error:  # zipfile and NumPy report damage by many unrelated types
        raise FormatError(f"it is a damaged .npz file ({error!r:.120})") from error
    if not {"Wxh", "Whh", "Why"} <= tensors.keys():
        roles = {
            role: names[0]
            for role, pattern in _CUSTOMARY.items()
            if len(names := [n for n in tensors if re.fullmatch(pattern, n, re.IGNORECASE)]) == 1
        }
        return Contents(tensors, roles)
    if missing := [name for name in _MIN_CHAR_RNN.values() if name not in tensors]:
        raise FormatError(
            f"it lacks min-char-rnn's {', '.join(missing)}; it holds {list(tensors)!r:.300}"
        )
    facts: dict[str, Any] = {"activation": "tanh", "cell": "elman"}
    if "chars" in tensors and tensors["chars"].dtype != object:
        symbols = tensors["chars"].tolist()
        # NumPy reads a NUL character back as an empty string.
        facts["vocab"] = [s or 0 for s in symbols] if isinstance(symbols, list) else symbols
    weights = {name: array for name, array in tensors.items() if name not in _ITS_RECORDS}
    return Contents(weights, dict(_MIN_CHAR_RNN), facts=facts)


def _array(content: io.BytesIO) -> Tensor:
    try:
        return np.lib.format.read_array(content, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return np.empty((), object)  # it is listed like any other, but can have no role
