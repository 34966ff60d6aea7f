"""The native model format. See docs/formats.md."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from satrnn._util.errors import FormatError
from satrnn.core._model import PARAMETER_NAMES, WEIGHT_NAMES, Model
from satrnn.core._sequences import Column, Sequences, assemble
from satrnn.core.vocabulary import MAX_SYMBOLS
from satrnn.formats import sealed
from satrnn.formats.migration import migrate_arguments

KIND = "satrnn"
_KEYS = {1: "names", 2: "model", 3: "model"}  # by version: the header's entry beside the checksum
VERSION = max(_KEYS)


def write(model: Model, path: str | os.PathLike[str]) -> None:
    tensors = {name: getattr(model, name) for name in WEIGHT_NAMES}
    facts: dict[str, Any] = {
        name: getattr(model, name) for name in ("names", "labels", "activation")
    }
    facts["task"] = model._task
    if isinstance(model.vocab, bytes):
        tensors["vocab"] = np.frombuffer(model.vocab, np.uint8)
    else:
        facts["vocab"] = model.vocab
    if model.h0 is not None:
        tensors["h0"] = model.h0
    if isinstance(data := model.data, Sequences):
        tensors |= {"inputs": data._inputs.codes, "starts": data._starts}
        facts["sequences"] = {"form": data._form, "inputs": data._inputs.table}
        if data._targets is not None:
            tensors["targets"] = data._targets.codes
            facts["sequences"]["targets"] = data._targets.table
    elif data is not None:
        tensors["data"] = data
    sealed.write(path, tensors, KIND, VERSION, _KEYS[VERSION], facts)


def read(path: Path) -> dict[str, Any]:
    """Model's arguments."""
    tensors, header = sealed.read(path, KIND, _KEYS)
    try:
        facts = {"names": header["names"]} if header["version"] == 1 else dict(header["model"])
        if "vocab" in tensors:
            facts["vocab"] = tensors.pop("vocab").tobytes()
        if "sequences" in facts:
            facts["data"] = _sequences(facts.pop("sequences"), tensors)
        arguments = tensors | facts
        if not {*WEIGHT_NAMES, "vocab"} <= set(arguments) <= set(PARAMETER_NAMES):
            raise ValueError(f"it holds {sorted(arguments)}")
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"its contents are not a model's ({error!s:.200})") from error
    return arguments if header["version"] == VERSION else migrate_arguments(arguments)


def _sequences(tables: dict[str, Any], tensors: sealed.Tensors) -> Sequences:
    """Checked, since the kernels trust these indices and a checksum does not make them right."""
    starts, length = tensors.pop("starts"), tensors["inputs"].size
    edges = np.append(starts, length)
    if (
        starts.dtype != np.int64
        or starts.ndim != 1
        or not length
        or edges[0]
        or np.diff(edges).min() < 1
    ):
        raise ValueError("its sequences' starts are out of order")

    def column(name: str, lowest: int) -> Column:
        codes, table = tensors.pop(name), None if tables[name] is None else tuple(tables[name])
        size = MAX_SYMBOLS if table is None else len(table)
        fits = codes.dtype == np.int32 and codes.shape == (length,)
        if not (fits and lowest <= codes.min() <= codes.max() < size):
            raise ValueError(f"its sequences' {name} are out of range")
        return Column(codes, table)

    inputs = column("inputs", 0)
    targets = column("targets", -1) if "targets" in tables else None
    return assemble(inputs, targets, starts, tables["form"], is_explicit=True)
