"""`Model.save`."""

import importlib
import os
from pathlib import Path

import numpy as np

from satrnn._util import atomic, checks
from satrnn._util.errors import InputError
from satrnn.core._model import Model
from satrnn.formats import native

TORCH = (".pt", ".pth", ".ckpt")
KERAS = (".keras", ".h5", ".hdf5")
EXPORTS = {".bin": "raw", ".onnx": "onnx_export"} | dict.fromkeys(TORCH, "_to_torch")


def check_ending(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()) in (*KERAS, ".npz"):
        raise InputError(
            f"satrnn reads {suffix} files, but writes .safetensors, .bin, .pt and .onnx"
        )
    return suffix


def save(model: Model, path: str | os.PathLike[str]) -> None:
    atomic.check_writable(path)
    suffix = check_ending(path)
    length = 0 if model._encoded is None or suffix in EXPORTS else len(model._encoded)
    stored = len(model.data) if isinstance(model.data, np.ndarray) and length else 16 * length
    checks.model_file_size(4 * (model.Wx.size + model.Wh.size + model.Wy.size) + stored + 2**25)
    if suffix in EXPORTS:
        atomic.write_bytes(
            path, importlib.import_module(f"{__package__}.{EXPORTS[suffix]}").encode(model)
        )
    else:
        native.write(model, path)
