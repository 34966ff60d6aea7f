"""What only some models and data can do says so here."""

from typing import Any

from satrnn._util.arrays import Bytes
from satrnn._util.errors import InputError
from satrnn.core._model import Model, check_model, encoded_for
from satrnn.core._sequences import Sequences
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.text import read_text


def _need(holds: bool, what: str, needed: str, instead: str) -> None:
    if not holds:
        raise InputError(f"{what} needs {needed}, and {instead}")


def need_tanh(model: Model, what: str) -> None:
    _need(check_model(model).activation == "tanh", what, "a tanh network", "this one is ReLU")


def need_byte_model(model: Model, what: str) -> None:
    needed = "a model that reads bytes and predicts the next one"
    _need(isinstance(check_model(model).vocab, bytes), what, needed, "this one reads other symbols")
    _need(model.labels is None, what, needed, "this one has labels of its own")


def is_byte_text(data: Encoded) -> bool:
    return data.is_text and data.outputs.is_bytes


def byte_text(data: Any, what: str) -> Bytes:
    """`data`, in any of its forms, as one text of bytes."""
    if isinstance(data, Encoded) and is_byte_text(data):
        return read_text(data.vocabulary.symbols(data.inputs))
    _need(
        not isinstance(data, Sequences | Encoded),
        what,
        "one text of bytes",
        "this data has sequences, labels or other symbols",
    )
    return read_text(data)


def model_text(model: Model, data: Data | None, what: str) -> Bytes:
    """The text that a call on a byte model is about."""
    need_byte_model(model, what)
    return byte_text(encoded_for(model, data), what)
