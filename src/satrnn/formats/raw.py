"""The authors' .bin: Wx, Wh, bh, Wy and by as little-endian f32, 256 symbols, no header."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from satrnn._util.errors import FormatError, InputError
from satrnn.core._model import WEIGHT_NAMES, Model, weight_shapes
from satrnn.core.needs import need_byte_model, need_tanh
from satrnn.core.network import start_state


def _file_size(hidden: int) -> int:
    return 4 * sum(math.prod(shape) for shape in weight_shapes(hidden, 256, 256).values())


def encode(model: Model) -> bytes:
    need_byte_model(model, "a .bin file")
    need_tanh(model, "a .bin file")
    if start_state(model).any():
        raise InputError("a .bin file has no room for h0; save the model as .safetensors")
    if len(model.vocab) != 256:
        raise InputError(
            f"a .bin file has no room for this model's vocabulary of {len(model.vocab)} bytes; "
            "save it as .safetensors"
        )
    order = model._inputs.byte_table
    arrays = model.Wx[:, order], model.Wh, model.bh, model.Wy[order], model.by[order]
    return b"".join(array.astype("<f4").tobytes() for array in arrays)


def infer_hidden_size(file_size: int) -> int | None:
    """Return the H for which `file_size` is 4 (H^2 + 513 H + 256), if there is one."""
    hidden = (math.isqrt(513**2 - 1024 + file_size) - 513) // 2
    return hidden if hidden >= 1 and file_size == _file_size(hidden) else None


def read(path: Path) -> dict[str, Any]:
    """Model's arguments."""
    size = path.stat().st_size
    if (hidden := infer_hidden_size(size)) is None:
        raise FormatError(
            f"it is truncated or not in the authors' format: {size:,} bytes fit no hidden size "
            f"(128 neurons take {_file_size(128):,})"
        )
    shapes = weight_shapes(hidden, 256, 256).values()
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(np.fromfile(path, "<f4"), ends[:-1])
    return {n: p.reshape(s) for n, p, s in zip(WEIGHT_NAMES, parts, shapes, strict=True)}
