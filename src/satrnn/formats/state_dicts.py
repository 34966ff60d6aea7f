"""PyTorch's state dicts, in its own files and in safetensors."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from satrnn._util.errors import FormatError
from satrnn.formats import sealed
from satrnn.formats.contents import DESCRIPTION, Contents, Tensor, decode_bfloat16, described
from satrnn.formats.detection import SAVE_STATE_DICT
from satrnn.formats.task_records import TaskRecord
from satrnn.formats.torch_pickles import ObjectStub, load_objects

# Beside a state dict, tensors under such names are records of the training.
_RECORD = re.compile(r"loss|epoch|step|acc|score|rng|perplexity|ppl|^lr$", re.IGNORECASE)
_LOSS_KEY = re.compile(r"loss(_?(fn|func|function|name|type))?|criterion")
_LIGHTNING_RECORDS = ("callbacks", "loops", "lr_schedulers")
_REPARAMETRISED = re.compile(r"weight\w*_(orig|g|v)$|\bparametrizations\.")
_EXPORTED = {
    *(f"rnn.{kind}_{pair}_l0" for kind in ("weight", "bias") for pair in ("ih", "hh")),
    *("head.weight", "head.bias"),
}


def contents_of(tensors: dict[str, Tensor], facts: dict[str, Any]) -> Contents:
    if derived := [name for name in tensors if _REPARAMETRISED.search(name)]:
        raise FormatError(
            f"its weights are pruned or normalised, as {derived[0]!r:.80} shows, and only the "
            "modules can compute them: load the state dict into those, and use satrnn.from_torch"
        )
    roles = {}
    for name in [name for name, array in tensors.items() if array.dtype == np.uint8]:
        prefix, dot, leaf = name.rpartition(".")
        if leaf not in ("vocab", DESCRIPTION):
            continue
        raw = tensors.pop(name).tobytes()
        facts = facts | ({"vocab": raw} if leaf == "vocab" else described(raw))
        if {prefix + dot + part for part in _EXPORTED} <= tensors.keys():  # it is our own export
            facts = {"activation": "tanh"} | facts
            roles = {"h0": f"{prefix}{dot}h0"}
    layers = {
        name: f"{match[1]}bias{match[2]}"
        for name in tensors
        if (match := re.fullmatch(r"(.*\b)weight(|_[ih]h(?:_l0)?)", name))
    }
    return Contents(tensors, roles, layers, facts)


def _float8_e4m3(raw: bytes) -> Tensor:
    code = np.frombuffer(raw, np.uint8).astype(np.int64)
    exponent, fraction = code >> 3 & 15, (code & 7) / 8
    size = np.ldexp(fraction + (exponent > 0), exponent.clip(1) - 7)
    return np.where(code & 127 == 127, np.nan, np.where(code > 127, -size, size))


def _decoded(entry: dict[str, Any]) -> Tensor:
    kind, raw = entry["dtype"], entry["data"]
    if kind == "BF16":
        flat = decode_bfloat16(raw)
    elif kind == "F8_E5M2":  # the upper half of a float16
        flat = (np.frombuffer(raw, np.uint8).astype(np.uint16) << 8).view(np.float16)
    elif kind == "F8_E4M3":
        flat = _float8_e4m3(raw)
    elif match := re.fullmatch(r"([FIU])(8|16|32|64)", kind):
        flat = np.frombuffer(raw, f"<{match[1].lower()}{int(match[2]) // 8}")
    else:  # it is listed like any other, but can have no role
        return np.broadcast_to(np.False_, entry["shape"])
    return flat.reshape(entry["shape"])


def read_safetensors(path: Path) -> Contents:
    entries, metadata = sealed.entries_of(path)
    tensors = {name: _decoded(entry) for name, entry in sorted(entries.items())}
    # Of tied weights, safetensors' save_model keeps one, and names the others in the metadata.
    twins = {name: tensors[kept] for name, kept in metadata.items() if kept in tensors}
    return contents_of(twins | tensors, {})


def _is_state_dict(saved: Mapping[Any, Any]) -> bool:
    return any(getattr(value, "ndim", 0) >= 2 for value in saved.values()) and not any(
        isinstance(value, Mapping) for value in saved.values()
    )


def _leaves(saved: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """All that a checkpoint holds, by dotted name, less its optimizers and recorded numbers."""
    if isinstance(saved, list):
        saved = dict(enumerate(saved))
    if not isinstance(saved, Mapping):
        yield prefix[:-1], saved
    elif "param_groups" not in saved:
        has_records, lightning = not _is_state_dict(saved), "pytorch-lightning_version" in saved
        for key, value in saved.items():
            is_record = has_records and _RECORD.search(str(key)) and not isinstance(value, Mapping)
            if isinstance(value, str | ObjectStub):
                yield f"{prefix}{key}", value
                yield from _leaves(getattr(value, "state", None), f"{prefix}{key}.state.")
            elif not (is_record or (lightning and key in _LIGHTNING_RECORDS)):
                yield from _leaves(value, f"{prefix}{key}.")


def _find_setting(leaves: Mapping[str, Any], key: str | re.Pattern[str]) -> str | None:
    """Return the string, or the name of the torch.nn class, that all entries named `key` hold."""
    settings = {
        value if isinstance(value, str) else value.global_name.rpartition(".")[2]
        for name, value in leaves.items()
        if re.fullmatch(key, name.rpartition(".")[2])
        and (isinstance(value, str) or getattr(value, "global_name", "").startswith("torch.nn."))
    }
    return settings.pop() if len(settings) == 1 else None


def read_checkpoint(path: Path) -> Contents:
    leaves = dict(_leaves(load_objects(path)))
    tensors = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, np.ndarray)}
    if not tensors and (stubs := [v for v in leaves.values() if isinstance(v, ObjectStub)]):
        raise FormatError(
            f"it holds a pickled {stubs[0].global_name!r:.80}, which is never loaded, and no "
            f"tensors. {SAVE_STATE_DICT}"
        )
    activation = _find_setting(leaves, "nonlinearity")
    contents = contents_of(tensors, {"activation": activation.lower()} if activation else {})
    contents.task_record = TaskRecord(loss=_find_setting(leaves, _LOSS_KEY))
    return contents
