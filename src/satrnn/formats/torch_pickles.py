"""Reads the objects in a PyTorch file without running any code that the file names.

`weights_only` rejects a whole checkpoint for one NumPy scalar or argparse.Namespace in it. Each
such global is therefore bound to a stub that only stores its arguments. The real ones are never
allowed: NumPy's constructors can build object arrays from raw pointers.
"""

import pickle
import threading
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from satrnn._util.errors import FormatError, MissingPackageError, optional
from satrnn.formats.contents import Tensor
from satrnn.formats.detection import SAVE_STATE_DICT

_SAFE_TORCH = "2.10"  # CVE-2025-32434 and CVE-2026-24747
_SAFE_GLOBALS_LOCK = threading.Lock()  # PyTorch has one allowlist for the whole process


class ObjectStub:
    """Replaces a call of the class or function `global_name`."""

    global_name: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        stub = super().__new__(cls)
        stub.arguments = arguments
        return stub

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __repr__(self) -> str:
        return f"{self.global_name}(...)"


def _create_stub_type(global_name: str) -> Any:
    if global_name == "collections.defaultdict":  # the unpickler sets items on plain dicts only
        return lambda *arguments: {}
    return type("Stub", (ObjectStub,), {"global_name": global_name})


def as_array(tensor: Any) -> Tensor:
    tensor = tensor.detach().cpu()
    tensor = tensor.int_repr() if tensor.is_quantized else tensor.to_dense()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def _decode_numpy_array(stub: ObjectStub) -> Tensor | None:
    """Return None for an array that is empty or not numeric, and so holds no weights."""
    _, shape, dtype, is_fortran, content = stub.state
    type_code, byte_order = dtype.arguments[0], dtype.state[1]
    if type_code[0] not in "fiub" or not isinstance(content, bytes):
        return None
    flat = np.frombuffer(content, byte_order + type_code)
    return flat.reshape(shape, order="F" if is_fortran else "C")


def _convert_objects(value: Any, torch: Any, owner: str | None = None) -> Any:
    """Return `value` with arrays for tensors. `owner` names the stub that contains it."""
    if torch.is_tensor(value):
        if owner is not None:  # such as a whole module, whose code gives its weights their meaning
            raise FormatError(
                f"it holds a pickled {owner!r:.80}, which is never loaded. {SAVE_STATE_DICT}"
            )
        return as_array(value)
    if isinstance(value, list | tuple):
        return [_convert_objects(item, torch, owner) for item in value]
    if isinstance(value, Mapping):
        return {key: _convert_objects(item, torch, owner) for key, item in value.items()}
    if isinstance(value, ObjectStub):
        if value.global_name.endswith("multiarray._reconstruct"):
            return _decode_numpy_array(value)
        owner, converted = owner or value.global_name, type(value)()
        state, value.state = value.state, None  # it may refer back to its object
        _convert_objects(value.arguments, torch, owner)
        converted.state, value.state = _convert_objects(state, torch, owner), state
        return converted
    return value


def load_objects(path: Path) -> Any:
    """Return the saved object as nested dicts and lists of arrays, ObjectStubs and plain values."""
    torch = optional("torch", "torch")
    if torch.__version__ < _SAFE_TORCH:  # a TorchVersion, which compares by number
        raise MissingPackageError(
            f"a crafted file can run code in PyTorch {torch.__version__}, even with weights_only; "
            f"upgrade to {_SAFE_TORCH} or later, or save the state dict as .safetensors"
        )
    try:
        with _SAFE_GLOBALS_LOCK, warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            file.seek(0)
            with torch.serialization.safe_globals([(_create_stub_type(n), n) for n in names]):
                saved = torch.load(file, map_location="cpu", weights_only=True)
        return _convert_objects(saved, torch)
    except FormatError:
        raise
    except Exception as error:  # torch reports a bad file by many unrelated types
        raise FormatError(_diagnose_failure(path, error)) from error


def _diagnose_failure(path: Path, error: Exception) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                return f"it is damaged: its member {member!r:.80} does not match its checksum"
            name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            header = archive.read(name)[:2]
    except Exception as zip_error:  # so does zipfile
        return f"it is damaged ({zip_error!r:.120})"
    protocol = header[1] if header.startswith(pickle.PROTO) else "0 or 1"
    if protocol != 2:
        return (
            f"it uses pickle protocol {protocol}, and PyTorch reads only protocol 2 safely. If "
            "you trust the file, write torch.save(torch.load(FILE, weights_only=False), 'new.pt')"
        )
    reason = " ".join(str(error.__context__ or error).split())
    return f"it holds a pickled object that weights_only rejects ({reason:.160}). {SAVE_STATE_DICT}"
