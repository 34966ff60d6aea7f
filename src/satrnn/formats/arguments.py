"""What a file records and what the user adds, made into a Model."""

import os
from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from satrnn._util import checks
from satrnn._util.errors import FormatError, InputError
from satrnn._util.messages import ByInterface, Parameter
from satrnn.core._model import ACTIVATIONS, Activation, Model, select_task
from satrnn.core.task import CLASSIFICATION, Task
from satrnn.core.vocabulary import Labels, Vocab, parse_labels, parse_vocab
from satrnn.formats.vocabulary_files import listed

Listing = Vocab | Labels | os.PathLike[str]
Cell = Literal["elman"]

CHECK_OPTION = ByInterface("check=(inputs, logits)", "--check FILE.npz")
_UNRECORDED = (
    t"it does not record its activation: pass {Parameter('activation', 'tanh')} or 'relu'. Nor "
    t"can weights show mask_zero, go_backwards, max_norm, a temperature or a missing activation, "
    t"and with any of those satrnn would load another model; {CHECK_OPTION} makes sure"
)
_UNRECORDED_CELL = (
    t"it does not record its cell, and a hand-written one may have any update rule. If the rule is "
    t"exactly h = f(Wx x + Wh h + b), pass {Parameter('cell', 'elman')}; or pass {CHECK_OPTION} "
    t"to test it. A leaky cell, which keeps a fraction of h, is not supported"
)


def validate_cell(cell: object) -> None:
    if "leaky" in str(cell).lower():
        raise InputError(
            t"a leaky {Parameter('cell')} is not supported: satrnn explains Elman cells, "
            t"h = f(Wx x + Wh h + b)"
        )
    if cell is not None:
        checks.one_of("cell", cell, get_args(Cell))


def model_from(
    found: dict[str, Any],
    vocab: Listing | None,
    activation: Activation | None,
    labels: Listing | None,
    h0: ArrayLike | None,
    task: Task | None,
    *,
    is_elman: bool,
) -> Model:
    """`is_elman` says that the cell's equation is recorded, declared or about to be checked."""
    recorded = found.get("activation")
    if activation is not None:
        checks.one_of("activation", activation, ACTIVATIONS)
    if recorded is not None and recorded not in ACTIVATIONS:
        raise FormatError(f"it is a {recorded!r:.40} RNN, and satrnn explains tanh and ReLU ones")
    if not is_elman:
        if recorded is activation is None:
            raise FormatError(t"{_UNRECORDED_CELL}. Also, {_UNRECORDED}")
        raise FormatError(_UNRECORDED_CELL)
    if recorded is activation is None:
        raise FormatError(_UNRECORDED)
    if recorded and activation and recorded != activation:
        raise FormatError(f"it records the activation {recorded!r}, and not {activation!r}")
    given: dict[str, Any] = {"activation": recorded or activation}
    if vocab is not None:
        given["vocab"] = listed(vocab, found["Wx"].shape[-1], parse_vocab)
    if labels is not None:
        given["labels"] = listed(labels, max(found["by"].size, 2), parse_labels)
    labels = given.get("labels", found.get("labels"))
    given["task"] = task or select_task(found.get("task"), found.get("labels"), labels)
    if found["by"].size == 1 < found["Wx"].shape[-1] and labels is given["task"] is None:
        raise FormatError(
            t"it has one output, which could be a class's logit or a predicted value: pass "
            t"{CLASSIFICATION} or two {Parameter('labels')} for a classifier. Regression is not "
            t"supported"
        )
    if h0 is not None:
        given["h0"] = h0
    return Model(**found | given)
