"""The model that training starts from: its symbols and labels, and random weights."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from satrnn._util.arrays import Bytes
from satrnn._util.errors import InputError
from satrnn.core._model import Activation, Model, encoded_for, weight_shapes
from satrnn.core._sequences import Column, Sequences
from satrnn.core.encoded import Encoded
from satrnn.core.positions import need_predictions
from satrnn.core.task import CLASSIFICATION, Task
from satrnn.core.text import decode, too_short
from satrnn.core.tokenization import split_characters
from satrnn.core.vocabulary import (
    ALL_BYTES,
    Labels,
    Vocab,
    Vocabulary,
    name_of,
    parse_labels,
    parse_vocab,
)
from satrnn.training.label_names import unify_labels
from satrnn.training.recipes import Recipe
from satrnn.training.session import output_counts

CHARACTERS = "characters"  # as a vocab it can mean nothing else, since it repeats letters


def _values(column: Column) -> set[object]:
    used = np.unique(column.codes[column.codes >= 0]).tolist()
    if column.table is None:
        return set(range(max(used, default=-1) + 1))
    return {column.table[code] for code in used}


def _in_natural_order(values: Iterable[object]) -> list[str]:
    """Their names. Numbers go by their values, so that index i is named "i"."""
    listed = sorted({*map(name_of, values)})
    return (
        sorted(listed, key=int)
        if all(re.fullmatch(r"-?[0-9]{1,18}", n) for n in listed)
        else listed
    )


def _symbols(data: Bytes | Sequences) -> set[object]:
    if isinstance(data, Sequences):
        return _values(data._inputs)
    return set(split_characters(decode(data.tobytes(), "the text").removeprefix("\ufeff")))


def _vocabulary_for(vocab: Vocab | None, *data: Bytes | Sequences) -> Vocabulary:
    if vocab is None and not isinstance(data[0], Sequences):
        return ALL_BYTES
    if vocab is None or (isinstance(vocab, str) and vocab == CHARACTERS):
        vocab = _in_natural_order(set().union(*map(_symbols, data)))
        if not vocab:
            raise InputError(too_short(0, "character"))
    return parse_vocab(vocab)


def _outputs_for(labels: Labels | None, *data: Bytes | Sequences) -> Vocabulary:
    columns = [d._targets for d in data if isinstance(d, Sequences) and d._targets is not None]
    outputs = parse_labels(
        _in_natural_order(set().union(*map(_values, columns))) if labels is None else labels
    )
    if len(outputs) < 2:
        raise InputError(f"a classifier needs at least two labels, and there are {len(outputs)}")
    return outputs


def untrained_model(
    data: list[Bytes | Sequences],
    vocab: Vocab | None,
    labels: Labels | None,
    task: Task | None,
    recipe: Recipe,
    hidden: int,
    activation: Activation,
    seed: int,
    validate_size: Callable[[Encoded, int], None] | None = None,
) -> Model:
    """It carries data[0], and knows the symbols and labels of the held-out data too.

    Entries of `data` are replaced where their labels need unifying. `validate_size` is called with
    the encoded data and `hidden` before the weights are allocated.
    """
    inputs = _vocabulary_for(vocab, *data)
    has_labels = isinstance(data[0], Sequences) and data[0]._targets is not None
    task = task or ("classification" if has_labels else "next_symbol")
    if task == "classification" and not has_labels:
        raise InputError(t"{CLASSIFICATION} needs sequences with labels, and the data has none")
    if task == "classification" and labels is None:
        data[:] = unify_labels(data)
    outputs = inputs if task == "next_symbol" and labels is None else _outputs_for(labels, *data)
    shapes = weight_shapes(1, len(inputs), len(outputs))
    blank = Model(
        **{name: np.zeros(shape) for name, shape in shapes.items()},  # type: ignore[arg-type]
        data=data[0],
        vocab=inputs,
        labels=None if outputs is inputs else outputs,
        activation=activation,
        task=task,
    )
    need_predictions(encoded := encoded_for(blank, None))
    if validate_size is not None:
        validate_size(encoded, hidden)
    random = np.random.default_rng(seed)
    return blank.replace(**recipe.initial(random, hidden, encoded.counts, output_counts(encoded)))
