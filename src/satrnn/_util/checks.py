"""Stated limits, and checks on plain arguments."""

import contextlib
import math
import numbers
import operator
import os
from collections.abc import Collection
from typing import Any

from satrnn._util import cgroups
from satrnn._util.errors import InputError, InputTypeError, LimitError
from satrnn._util.messages import Message, Parameter

MAX_HIDDEN = 8192
MAX_DEPTH = 100_000
MAX_OUTPUT_BYTES = 2**32
SURELY_FITS = 2**28
MAX_FILE_BYTES = 2**32
MAX_WEIGHT = 1e30  # a sum over MAX_HIDDEN such weights still fits f32


def _describe(name: str) -> Parameter | str:
    """`name` is a parameter's name, or a phrase for a derived value."""
    return Parameter(name) if name.isidentifier() else name


def whole(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    """`value` as an int, at least `least` and within the limit `most`."""
    number = value if type(value) is int else _as_int(name, value)
    if least is not None and number < least:
        raise InputError(t"{_describe(name)} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise LimitError(t"{_describe(name)} {number:,} is above the limit of {most:,}")
    return number


def _as_int(name: str, value: Any) -> int:
    # True would pass for 1, and a mask for a list of ones and zeros.
    if "bool" not in str(getattr(value, "dtype", type(value))):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise InputTypeError(t"{_describe(name)} must be a whole number, not {value!r:.60}")


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    if not isinstance(value, numbers.Real):
        raise InputTypeError(t"{_describe(name)} must be a number, not {value!r:.60}")
    number = float(value)
    if not (math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        kind = "zero or more" if or_zero else "above zero"
        raise InputError(t"{_describe(name)} must be a finite number, {kind}, not {number}")
    return number


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(t"{_describe(name)} must be one of {listed}, not {value!r:.60}")


def only_with(condition: Message, **options: object) -> None:
    """Refuse the options that were given, since `condition` does not hold."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(t"{Parameter(name)} goes with {condition} only")


def _machine_memory() -> int:
    physical_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(min(physical_memory, cgroups.get_memory_limit()))


def fits_in_memory(what: str, size: int, remedy: Message) -> None:
    """`size` is the call's peak, with all that it holds on the way."""
    if size > SURELY_FITS and size > (limit := min(MAX_OUTPUT_BYTES, _machine_memory() // 2)):
        raise LimitError(
            t"{what} would take {size / 1e9:,.1f} GB, above the limit of {limit / 1e9:.1f} GB; "
            t"{remedy}"
        )


def text_size(size: int) -> None:
    memory = _machine_memory()
    if size > memory // 8:  # with its indices, a text takes five times its size
        raise LimitError(
            f"a text of {size / 1e9:,.1f} GB is above the limit of an eighth of this machine's "
            f"memory, {memory / 8e9:,.1f} GB; pass a part of it"
        )


def model_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"a model file of {size / 1e9:,.1f} GB is above the limit of "
            f"{MAX_FILE_BYTES / 1e9:.1f} GB; keep a long text apart, with model.replace(data=None)"
        )
