"""Reading a text as bytes."""

import os
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satrnn._util import checks
from satrnn._util.arrays import Bytes, Indices
from satrnn._util.errors import (
    InputError,
    InputTypeError,
    MissingFileError,
    file_errors,
)
from satrnn._util.messages import Parameter

Text = bytes | bytearray | memoryview | Bytes | str | os.PathLike[str]

_BLOCK = 1 << 20
_SHORTENED = reprlib.Repr()
_SHORTENED.maxstring = 160


def read_text(data: object) -> Bytes:
    """`data` as a read-only array of bytes. A str is always a path."""
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    if isinstance(data, str | os.PathLike):
        return _read_file(data)
    if isinstance(data, bytearray | memoryview):
        data = np.asarray(data)
    if not isinstance(data, np.ndarray):
        raise InputTypeError(
            f"data must be bytes, a uint8 array, a path or satrnn.Sequences, not {type(data)}"
            + "; for a list of texts, pass satrnn.Sequences(texts)" * isinstance(data, list | tuple)
        )
    if data.dtype != np.uint8 or data.ndim != 1:
        raise InputTypeError(
            f"a text array must be one-dimensional uint8, not {data.dtype} of shape {data.shape}"
        )
    # Results read their text lazily, so one that the caller can still change is copied.
    if data.flags.c_contiguous and _immutable(data):
        return data
    return np.frombuffer(data.tobytes(), np.uint8)


def _immutable(array: NDArray[Any]) -> bool:
    owner: Any = array.base
    return _immutable(owner) if isinstance(owner, np.ndarray) else isinstance(owner, bytes)


def _read_file(name: str | os.PathLike[str]) -> Bytes:
    path = Path(name)
    if not os.path.exists(path):
        raise MissingFileError(
            f"there is no text file {_SHORTENED.repr(os.fspath(name))} (a str is always a path; "
            "to analyse a string itself, pass it as bytes, or in satrnn.Sequences)"
        )
    with file_errors("read the text", path):
        checks.text_size(path.stat().st_size)
        return np.frombuffer(path.read_bytes(), np.uint8)


def blocks[Array: NDArray[Any]](text: Array) -> Iterator[tuple[int, Array]]:
    """(start, piece) over a text, so that a pass over it needs little memory."""
    for start in range(0, len(text), _BLOCK):
        yield start, text[start : start + _BLOCK]


def byte_counts(text: Bytes) -> Indices:
    counts = np.zeros(256, np.int64)
    for _, piece in blocks(text):
        counts += np.bincount(piece, minlength=256)
    return counts


def split_point(split: int | None, length: int) -> int:
    """Fitting sees the bytes before the split; held-out targets are those after it."""
    if split is None:
        return length // 2
    if checks.whole("split", split, 1) > length - 2:
        raise InputError(
            t"{Parameter('split', split)} leaves no held-out target in a text of {length} bytes"
        )
    return int(split)


def decode(raw: bytes, source: str) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source} is not UTF-8: line {line} has the byte 0x{raw[error.start]:02X} at offset "
            f"{error.start}; save it as UTF-8"
        ) from None


def too_short(length: int, noun: str = "byte") -> str:
    return f"the text has {length} {noun}{'s' * (length != 1)}, and a prediction needs at least 2"
