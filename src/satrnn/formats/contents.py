"""What a reader finds in another framework's file, before its tensors are given roles."""

import dataclasses
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satrnn._util.errors import FormatError
from satrnn.core._model import Model
from satrnn.formats.task_records import TaskRecord

Tensor = NDArray[Any]

DESCRIPTION = "satrnn"  # what an export calls the JSON that says what its weights cannot
_DESCRIBED = ("vocab", "labels", "activation")


@dataclasses.dataclass
class Contents:
    tensors: dict[str, Tensor]
    # Role -> name, where the format itself says so.
    roles: dict[str, str] = dataclasses.field(default_factory=dict)
    # The matrices that belong to a layer, and the name that its bias would have.
    layers: dict[str, str] = dataclasses.field(default_factory=dict)
    # Arguments of Model that the file records, and "cell" if it shows the cell's equation.
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Whether its matrices are [from, to], as Keras keeps them.
    by_source: bool = False
    # What it records about its outputs. The task also depends on the head's size.
    task_record: TaskRecord = dataclasses.field(default_factory=TaskRecord)


def decode_bfloat16(content: bytes) -> Tensor:
    """NumPy lacks this type, which is the upper half of a float32."""
    return (np.frombuffer(content, "<u2").astype(np.uint32) << 16).view(np.float32)


def unsupported(what: str) -> FormatError:
    return FormatError(
        f"it is {what}; satrnn explains one forward tanh or ReLU RNN layer and a linear head"
    )


def gated(gates: int) -> FormatError:
    return unsupported({3: "a GRU", 4: "an LSTM"}.get(gates, "an LSTM or another gated network"))


def describe(model: Model) -> str | None:
    """Nothing for a tanh model of the next byte, of which the vocabulary says all."""
    if isinstance(model.vocab, bytes) and model.labels is None and model.activation == "tanh":
        return None
    vocab = list(model.vocab)
    return json.dumps(
        {name: getattr(model, name) for name in _DESCRIBED} | {"vocab": vocab, "task": model._task}
    )


def described(description: str | bytes) -> dict[str, Any]:
    try:
        facts = json.loads(description)
        return {name: facts[name] for name in _DESCRIBED} | {"task": facts.get("task")}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(f"its entry {DESCRIPTION!r} is damaged ({error!r:.80})") from error
