"""Infers the task from the loss and the final activation that a file records."""

import re
from typing import Literal, NamedTuple

from satrnn._util.errors import FormatError
from satrnn.core.task import Task

type FinalActivation = Literal["linear", "softmax", "sigmoid"]

# Names in Keras and PyTorch, in lower case, without separators and without the suffix "loss".
_REGRESSION_LOSS = re.compile(
    r"r?mse|mae|mape|msle|mean(squared|absolute)\w*error|(smooth)?l1|huber|logcosh|poisson(nll)?"
    r"|gaussiannll|cosine(similarity|proximity)?"
)
_BINARY_LOSS = re.compile(r"bce\w*|binary(focal)?crossentropy\w*|multilabel\w*")
_CATEGORICAL_LOSS = re.compile(r"(sparse)?categorical\w*crossentropy|kld(ivergence)?|kullback\w*")
_SUPPORTED = "satrnn explains models that choose one next symbol or one class"
_REMEDY = "If its last layer does compute class logits, save the weights alone and load those"


class TaskRecord(NamedTuple):
    """A field is None where the file does not record it."""

    activation: FinalActivation | None = None
    loss: str | None = None
    from_logits: bool | None = None


def infer_recorded_task(record: TaskRecord, output_count: int) -> Task | None:
    """Return the task that `record` determines. Raise FormatError for an unsupported one."""
    if record.activation == "softmax":  # the outputs are a distribution, whatever the loss
        if output_count == 1:
            raise FormatError("it applies a softmax to a single output, which is always 1")
        return None
    loss = re.sub(r"[\W_]|loss", "", (record.loss or "").lower())
    evidence = f"its loss is {record.loss!r:.60}"
    if _REGRESSION_LOSS.fullmatch(loss):
        raise FormatError(f"it is a regression model ({evidence}); {_SUPPORTED}. {_REMEDY}")
    is_binary = record.activation == "sigmoid" or _BINARY_LOSS.fullmatch(loss)
    if is_binary and output_count > 1:
        if record.activation == "sigmoid":
            evidence = f"each of its {output_count} outputs has a sigmoid"
        remedy = "" if record.activation else f". {_REMEDY}"  # it may end in an unrecorded softmax
        raise FormatError(f"it is a multi-label model ({evidence}); {_SUPPORTED}{remedy}")
    is_cross_entropy = is_binary or _CATEGORICAL_LOSS.fullmatch(loss)
    if is_cross_entropy and record.activation == "linear" and record.from_logits is False:
        raise FormatError(
            f"its linear outputs were trained as probabilities ({evidence}, without "
            f"from_logits=True), and satrnn would read them as logits. {_REMEDY}"
        )
    return "classification" if is_binary else None
