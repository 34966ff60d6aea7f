"""Keras 2 and 3: .keras archives, .h5 models and files of weights, read without Keras."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from satrnn._util import checks
from satrnn._util.errors import FormatError, SatrnnError, optional
from satrnn.formats.contents import Contents, Tensor, decode_bfloat16, gated, unsupported
from satrnn.formats.keras_layers import parse_loss, parse_model_config

_RECORDS = re.compile(
    r"(optimizer|optimizer_weights|_?metrics|_?compile_metrics)/|.*seed_generator"
)
# A layer's weights, by their names in the legacy format and their numbers in the newer ones.
_CELL = {"input": "kernel|vars/0", "rnn": "recurrent_kernel|vars/1", "rnn_bias": "bias|vars/2"}
_EMBEDDING = re.compile(
    r"(layers|_layer_checkpoint_dependencies)/embedding/vars/0|.*/embeddings(:0)?"
)


def _tensors(file: Any) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}

    def take(name: str, node: Any) -> None:
        if not hasattr(node, "shape") or _RECORDS.match(name):
            return
        if node.external or node.is_virtual:
            raise FormatError(f"its tensor {name!r:.80} is stored in another file")
        checks.model_file_size(node.nbytes + sum(array.nbytes for array in found.values()))
        found[name] = array = np.asarray(node[()])
        if array.dtype == "V2":  # HDF5 lacks bfloat16, so Keras stores opaque values
            found[name] = decode_bfloat16(array.tobytes()).reshape(array.shape)

    file.visititems(take)
    return found


def _is_simple_rnn(file: Any, cell: str) -> bool:
    """Whether the weights' path, or the name that Keras 3 stores, shows the built-in cell."""
    stored_name = file[f"{cell}vars"].attrs.get("name") if f"{cell}vars" in file else ""
    return bool(re.search(r"\bsimple_rnn(_cell)?(_\d+)*\b", f"{cell} {stored_name}"))


def _contents(file: Any, facts: dict[str, Any]) -> Contents:
    tensors = _tensors(file)
    shapes = {  # of each cell's recurrent matrix
        match[1] or match[2]: tensor.shape
        for name, tensor in tensors.items()
        if (match := re.fullmatch(r"(.*/)recurrent_kernel(?::0)?|(.*cell[^/]*/)vars/1", name))
    }
    cells = list(shapes)
    if len(cells) > 1:
        if "backward" in "".join(cells):
            raise unsupported("bidirectional")
        shape = shapes[cells[0]]
        is_gated = len(shape) == 2 and shape[1] > shape[0] > 0
        raise gated(shape[1] // shape[0]) if is_gated else unsupported("a stacked RNN")
    if cells and _is_simple_rnn(file, cells[0]):
        facts = facts | {"cell": "elman"}
    roles = {
        role: name
        for role, leaf in _CELL.items()
        for name in tensors
        if cells and re.fullmatch(rf"{re.escape(cells[0])}({leaf})(:0)?", name)
    }
    if len(tables := [name for name in tensors if _EMBEDDING.fullmatch(name)]) == 1:
        roles["embedding"] = tables[0]
    layers = {
        name: f"{match[1]}{'bias' if match[2] == 'kernel' else 'vars/1'}{match[3]}"
        for name in tensors
        if name not in roles.values()
        and (match := re.fullmatch(r"(.*/)(kernel|vars/0)(|:0)", name))
    }
    return Contents(tensors, roles, layers, facts, by_source=True)


def read(path: Path) -> Contents:
    h5py = optional("h5py", "keras")
    try:
        source: Path | io.BytesIO = path
        config = None
        if not h5py.is_hdf5(path):  # before 2.13, a .keras file was of the legacy format
            with zipfile.ZipFile(path) as archive:
                config = json.loads(archive.read("config.json"))
                source = io.BytesIO(archive.read("model.weights.h5"))
        with h5py.File(source, "r") as file:
            if config is None:
                config = json.loads(file.attrs.get("model_config", "{}"))
                config["compile_config"] = json.loads(file.attrs.get("training_config", "{}"))
            facts, final_activation = parse_model_config(config)
            contents = _contents(file, facts)
        record = parse_loss((config.get("compile_config") or {}).get("loss"))
        contents.task_record = record._replace(activation=final_activation)
        return contents
    except SatrnnError:
        raise
    except Exception as error:  # zipfile and h5py report damage by many unrelated types
        raise FormatError(f"it is a truncated or damaged Keras file ({error!r:.120})") from error
