"""safetensors with one JSON metadata entry: a version, one value and a checksum."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from satrnn._util.atomic import replacing
from satrnn._util.errors import FormatError

Tensors = dict[str, NDArray[Any]]

_TYPES = {"U8": "u1", "I32": "<i4", "I64": "<i8", "F32": "<f4", "F64": "<f8"}


class OtherKindError(FormatError):
    """A sound safetensors file that satrnn did not write for this purpose."""


def _digest(tensors: Tensors, value: object) -> str:
    digest = hashlib.sha256(json.dumps(value).encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()


def write(
    path: str | os.PathLike[str], tensors: Tensors, kind: str, version: int, key: str, value: object
) -> None:
    header = {"version": version, key: value, "sha256": _digest(tensors, value)}
    with replacing(path) as draft:
        mode = draft.stat().st_mode
        try:
            safetensors.numpy.save_file(tensors, draft, {kind: json.dumps(header)})
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error
        draft.chmod(mode)  # safetensors makes its file private


def entries_of(path: Path) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Any safetensors file's raw tensors and metadata."""
    # Not safe_open: it maps the file, and a file cut short meanwhile would kill the process.
    content = path.read_bytes()
    try:
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    except (safetensors.SafetensorError, ValueError, RecursionError) as error:
        raise FormatError(f"it is truncated, damaged or of another format ({error})") from error
    return dict(entries), header.get("__metadata__") or {}


def read(path: Path, kind: str, keys: dict[int, str]) -> tuple[Tensors, dict[str, Any]]:
    """The tensors and the header. `keys` names its sealed value in each version that is known."""
    entries, metadata = entries_of(path)
    try:
        if kind not in metadata:
            raise OtherKindError(f"it is a safetensors file without the entry {kind!r}")
        header = json.loads(metadata[kind])
        if header["version"] not in keys:
            raise FormatError(
                f"it has format version {header['version']!r:.20}, and this satrnn reads "
                f"up to version {max(keys)}; upgrade satrnn"
            )
        tensors = {
            name: np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in entries.items()
        }
        value, digest = header[keys[header["version"]]], header["sha256"]
    except FormatError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(f"it is truncated, damaged or of another format ({error})") from error
    if digest != _digest(tensors, value):
        raise FormatError("it is damaged: its contents do not match their checksum")
    return tensors, header
