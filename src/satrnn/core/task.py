"""What a model's outputs mean: the next symbol, or a class."""

from typing import Literal, get_args

from satrnn._util import checks
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn.core.tokenization import STANDARD_MARKER
from satrnn.core.vocabulary import ALL_BYTES, Vocabulary

Task = Literal["next_symbol", "classification"]
TASKS = get_args(Task)
_UNSUPPORTED_TASKS = ("regression", "multilabel")

NEXT_SYMBOL = Parameter("task", "next_symbol")
CLASSIFICATION = Parameter("task", "classification")


class AmbiguousTaskError(InputError):
    """The model records no task, and the data can be scored in two ways."""


def validate_task(task: object) -> None:
    if isinstance(task, str) and task in _UNSUPPORTED_TASKS:
        raise InputError(
            t"{Parameter('task', task)} is not supported: satrnn explains models that choose one "
            t"next symbol or one class"
        )
    if task is not None:
        checks.one_of("task", task, TASKS)


def infer_task(inputs: Vocabulary, outputs: Vocabulary, is_sigmoid: bool) -> Task | None:
    """Return the task that the symbols and labels alone determine, or None."""
    if outputs is inputs:
        # Any other model without labels may be a classifier with as many classes as symbols.
        return "next_symbol" if inputs is ALL_BYTES else None
    has_class_names = any(
        name not in inputs.index and not STANDARD_MARKER.fullmatch(name) for name in outputs.names
    )
    # A language model needs no labels that only repeat its vocabulary.
    is_classifier = is_sigmoid or has_class_names or outputs.names == inputs.names
    return "classification" if is_classifier else None
