"""Identifies a model file's format by its content, since file extensions are often wrong."""

import os
import re
import zipfile
from pathlib import Path
from typing import Literal

from satrnn._util import checks
from satrnn._util.errors import FormatError
from satrnn.formats import raw

type FileFormat = Literal["safetensors", "bin", "torch", "keras", "onnx", "npz"]

SAVE_STATE_DICT = (
    "If you trust the file, load it in your own code, and there either call satrnn.from_torch "
    "or write torch.save(module.state_dict(), 'weights.pt')"
)
_SAVE_ARRAYS = (
    "write its five arrays with numpy.savez('model.npz', Wax=..., Waa=..., ba=..., Wya=..., "
    "by=...), or pass them to satrnn.Model"
)
_HEADER_SIZE = 512
_TEXT = rb"[^\x00-\x08\x0e-\x1a]*\Z"
_ONNX = re.compile(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")  # ir_version, then a field
# Regular expressions for the first bytes of unsupported formats. The first match counts.
_CAUSES_BY_SIGNATURE = {
    rb".{0,8}\Z": "empty or truncated: it has at most 8 bytes",
    rb"\x93NUMPY": f"a single array, and a model has five: {_SAVE_ARRAYS}",
    rb"\x80[\x02-\x05].{0,9}\x8a\x0al\xfc\x9cF": (
        "not in PyTorch's zip format, the only one that can be read safely. If you trust the "
        "file, write torch.save(torch.load(FILE, weights_only=False), 'new.pt')"
    ),
    rb"\x80[\x02-\x05]|\([dl]p\d|[\]}]q[\x00\x01]|c(copy_reg|numpy[\w.]*)\n": (
        "a Python pickle, which is never loaded. If you trust the file, load it in your own code "
        f"and {_SAVE_ARRAYS}"
    ),
    rb"\x1f\x8b\x08|BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd": "a compressed file: decompress it first",
    rb".{257}ustar|7z\xbc\xaf|Rar!\x1a": "an archive: extract the model from it first",
    rb"\x08\x01\x12": "a TensorFlow SavedModel: save the model in Keras as .keras or .h5",
    rb"....TFL3": "a TensorFlow Lite model: load the Keras file that it was converted from",
    rb"GGUF": f"a GGUF file, which satrnn does not read: {_SAVE_ARRAYS}",
    rb"MATLAB \d": f"a MATLAB file, which satrnn does not read: {_SAVE_ARRAYS}",
    rb"[\x81-\x8f][\xa1-\xbf]\w{4}": f"a MessagePack file, as Flax writes: {_SAVE_ARRAYS}",
    rb"#(Lookup)?Parameter# ": f"a DyNet text model, which satrnn does not read: {_SAVE_ARRAYS}",
    rb"version https://git-lfs": "a Git LFS pointer: fetch the model with `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)": "an HTML page: download the raw file instead",
    rb"(\xef\xbb\xbf)?\s*[\[{]" + _TEXT: (
        f"JSON, from which satrnn reads no weights. If it holds some, {_SAVE_ARRAYS}"
    ),
    _TEXT: f"text, from which satrnn reads no weights. If it holds some, {_SAVE_ARRAYS}",
}


def detect_format(path: Path) -> FileFormat:
    """Raise FormatError, with the format's name, if satrnn has no reader for it."""
    with path.open("rb") as file:
        checks.model_file_size(size := os.fstat(file.fileno()).st_size)
        header = file.read(_HEADER_SIZE)
    if header.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _detect_archive_format(path)
    if header.startswith(b"\x89HDF\r\n\x1a\n"):
        return "keras"
    if re.match(rb'.{4}\x00{4}\{\s*["}]', header, re.DOTALL):  # the header's length, then its JSON
        return "safetensors"
    is_bin = path.suffix.lower() == ".bin"
    if is_bin and raw.infer_hidden_size(size):  # it has no header, so any signature is a weight
        return "bin"
    if _ONNX.match(header):
        return "onnx"
    for signature, cause in _CAUSES_BY_SIGNATURE.items():
        if re.match(signature, header, re.DOTALL):
            raise FormatError(f"it is {cause}")
    if is_bin:
        return "bin"
    if path.suffix.lower() == ".onnx":  # protobuf allows any order of fields
        return "onnx"
    raise FormatError(
        f"it is truncated, damaged or of an unknown format: its {size:,} bytes start with "
        f"{header[:8]!r}. satrnn reads safetensors, PyTorch, Keras, ONNX, .npz and .bin files"
    )


def _detect_archive_format(path: Path) -> FileFormat:
    try:
        with zipfile.ZipFile(path) as archive:
            checks.model_file_size(sum(member.file_size for member in archive.infolist()))
            members = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise FormatError(f"it is a truncated or damaged zip archive ({error!r:.120})") from error
    records = {name.partition("/")[2] for name in members}  # PyTorch adds a root directory
    if "archive_format" in records or "serialized_exported_program.json" in members:
        raise FormatError(
            f"it is a torch.export program (.pt2), which is never loaded. {SAVE_STATE_DICT}"
        )
    if "constants.pkl" in records:
        raise FormatError(f"it is a TorchScript program, which is never loaded. {SAVE_STATE_DICT}")
    if "data.pkl" in records:
        return "torch"
    if {"config.json", "model.weights.h5"} <= set(members):
        return "keras"
    if all(name.endswith(".npy") for name in members):
        return "npz"
    raise FormatError(
        f"it is a zip archive of {members!r:.200}, and not a PyTorch, Keras or NumPy file: "
        "extract the model from it first"
    )
