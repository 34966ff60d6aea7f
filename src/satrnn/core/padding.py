"""Detects padding in rows of indices, so that it is never read as data by accident."""

import re

import numpy as np

from satrnn._util.arrays import Codes, Indices
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn._util.spelling import is_word, quote
from satrnn.core.vocabulary import Vocabulary

_PADDING_NAME = re.compile(r"([<\[_]*pad(ding)?[>\]_]*)?", re.IGNORECASE)  # Keras names it ""
# Fewer rows or symbols than these often look padded by chance.
_MIN_ROW_COUNT, _MIN_SYMBOL_COUNT = 8, 3


def reject_padding(inputs: Codes, starts: Indices, vocabulary: Vocabulary) -> None:
    """Raise InputError if a row starts or ends with padding."""
    ends = np.append(starts[1:], len(inputs))
    padding = _find_named_padding(vocabulary) or _find_filler(inputs, starts)
    for positions, verb, remedy in [
        (ends - 1, "ends", t"pass {Parameter('lengths')} to Sequences.from_indices"),
        (starts, "starts", t"remove it from the start of each row"),
    ]:
        if len(rows := np.flatnonzero(np.isin(inputs[positions], padding))):
            index = int(inputs[positions[rows[0]]])
            raise InputError(
                t"sequence {rows[0]} {verb} with index {index} "
                t"({quote(vocabulary.names[index]):.40}), which looks like padding: {remedy}, or "
                t"pass {Parameter('keep_padding', True)} if the model should read it"
            )


def _find_named_padding(vocabulary: Vocabulary) -> list[int]:
    return [
        index
        for index, name in enumerate(vocabulary.names)
        if _PADDING_NAME.fullmatch(name)
        # In a vocabulary of words, "pad" is an ordinary word unless it comes first.
        and not (vocabulary.has_words and is_word(name) and name.isalpha() and index > 0)
    ]


def _find_filler(inputs: Codes, starts: Indices) -> list[int]:
    """Find an index that only fills rows up to their common length, on one side."""
    width = len(inputs) // len(starts)
    if len(starts) < _MIN_ROW_COUNT or (np.diff(starts, append=len(inputs)) != width).any():
        return []
    rows = inputs.reshape(-1, width)
    for oriented in (rows, rows[:, ::-1]):
        index = int(np.bincount(oriented[:, -1]).argmax())
        is_filler = oriented == index
        if (
            (is_filler[:, 1:] >= is_filler[:, :-1]).all()
            and len(np.unique(is_filler.sum(1))) > 2
            and np.count_nonzero(np.bincount(inputs)) >= _MIN_SYMBOL_COUNT
        ):
            return [index]
    return []
