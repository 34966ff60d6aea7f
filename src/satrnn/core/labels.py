"""Matches the values that users give as labels or targets to a model's outputs."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from satrnn._util.errors import InputError
from satrnn._util.messages import Message
from satrnn._util.spelling import quote

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# Not three decimals: 1.000 may be a thousand.
_INTEGER_AS_FLOAT = re.compile(r"-?[0-9]{1,15}([.,](00?|0{4,})|(\.[0-9]+)?[eE]\+[0-9]{2})")
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}


def normalize_label(name: str) -> str:
    """Return the same string for "1" and "1.0", and for all Unicode normal forms."""
    if _INTEGER_AS_FLOAT.fullmatch(name) and (value := float(name.replace(",", "."))).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", name)


def index_by_value(names: Sequence[str]) -> dict[float, int]:
    """Map the value of each name that is a number, or one of two Booleans, to its index."""
    if {name.lower() for name in names} == _BOOLEAN_VALUES.keys():
        return {_BOOLEAN_VALUES[name.lower()]: index for index, name in enumerate(names)}
    return {float(name): index for index, name in enumerate(names) if _NUMBER.fullmatch(name)}


def is_integer(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and float(value).is_integer()


def resolve_integers(
    integers: Sequence[int],
    names: Sequence[str],
    indices_by_value: Mapping[float, int],
    subject: Message,
    remedy: Message,
) -> list[int]:
    """Return the index that each of `integers` selects, or -1.

    They are all indices or all names. An InputError, with `subject` and `remedy`, is raised if
    both are possible and select different outputs.
    """
    by_name = [indices_by_value.get(float(value), -1) for value in integers]
    if any(isinstance(value, bool | np.bool_) for value in integers):
        if -1 in by_name:
            raise InputError(
                t"{subject} {bool(integers[0])} is a Boolean, and the model's names for its "
                t"outputs do not say which is true; {remedy}"
            )
        return by_name
    by_index = [int(value) if 0 <= value < len(names) else -1 for value in integers]
    if -1 in by_name:
        return by_name if len(indices_by_value) == len(names) else by_index
    if -1 not in by_index:
        for named, indexed in zip(by_name, by_index, strict=True):
            if named != indexed:
                raise InputError(
                    t"{subject} {indexed} could be the name {quote(names[named])}, or the index of "
                    t"{quote(names[indexed]):.40}; {remedy}"
                )
    return by_name
