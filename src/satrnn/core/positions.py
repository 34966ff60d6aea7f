"""Choosing positions in the data."""

import bisect
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satrnn._util.arrays import Indices, Mask
from satrnn._util.errors import (
    InputError,
    InputTypeError,
    PositionError,
)
from satrnn._util.messages import Parameter
from satrnn.core.encoded import Encoded
from satrnn.core.text import too_short

Positions = Sequence[int] | Sequence[bool] | NDArray[Any] | slice
# Ascending positions. A range keeps "all of them" free of memory however long the text is.
Chosen = range | Indices
_MIN_VALUE_COUNT = 4  # in a shorter list, repeats are no sign of values


def sliced(count: int, part: slice) -> range:
    try:
        return range(count)[part]
    except ValueError, TypeError:
        raise InputError(
            f"cannot choose by {part!r:.80}; a slice takes whole numbers, and a step that is not 0"
        ) from None


def indices_or_mask(name: str, given: Any, mask_lengths: Container[int]) -> NDArray[Any]:
    """A flat array of whole numbers or of Booleans, from a list or any framework's array.

    Integers as many as a mask's entries, and mostly repeats, are values and not indices. A
    bootstrap sample of indices passes, since about 63% of its entries are distinct.
    """
    problem = f"{name} must be a flat list of whole numbers, a Boolean mask or a slice"
    try:
        array = np.asarray(list(given) if isinstance(given, Set | Iterator) else given)
    except ValueError, TypeError, RuntimeError:
        raise InputTypeError(f"{problem}, not {given!r:.60}".replace("\n", "")) from None
    if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise InputTypeError(f"{problem}, not {array.dtype} of shape {array.shape}")
    if array.dtype != bool and len(array) >= _MIN_VALUE_COUNT and len(array) in mask_lengths:
        distinct_count = len(np.unique(array))
        if 2 * distinct_count <= len(array):
            raise InputError(
                t"{Parameter(name)} has {len(array):,} integers, as many as a mask, but only "
                t"{distinct_count:,} distinct, so they look like values and not indices; pass a "
                t"Boolean mask such as values > 0, or each index once"
            )
    return array


def is_single(given: object) -> bool:
    """Whether this is one index, in any framework's type, and not a collection of them."""
    return getattr(given, "ndim", None) == 0 or not (
        given is None or isinstance(given, Iterable | slice)
    )


def as_indices(chosen: range | Indices) -> Indices:
    if isinstance(chosen, range):
        return np.arange(chosen.start, chosen.stop, chosen.step)
    return chosen


def within(chosen: Chosen, start: int, stop: int) -> Indices:
    return as_indices(chosen[bisect.bisect_left(chosen, start) : bisect.bisect_left(chosen, stop)])


def stretches(chosen: Chosen, gap: int) -> list[tuple[int, int]]:
    """The first and last position of each group in which none is more than `gap` from the next."""
    if isinstance(chosen, range) and chosen.step <= gap:
        return [(chosen[0], chosen[-1])]
    t = as_indices(chosen)
    cuts = np.flatnonzero(np.diff(t) > gap)
    return list(
        zip(t[np.append(0, cuts + 1)].tolist(), t[np.append(cuts, -1)].tolist(), strict=True)
    )


def ascending(chosen: range | Indices) -> tuple[Chosen, Indices | None]:
    """The positions sorted, and the row that each came from (None if they were in order)."""
    if isinstance(chosen, range) and chosen.step > 0:
        return chosen, None
    indices = as_indices(chosen)
    if np.all(indices[1:] >= indices[:-1]):
        return indices, None
    rows = np.argsort(indices, kind="stable")
    return indices[rows], rows


def distinct(chosen: range | Indices) -> tuple[Chosen, Indices | None]:
    """The positions sorted and without repeats, and where each given one is among those."""
    in_order, moved = ascending(chosen)
    if moved is None and (isinstance(in_order, range) or np.diff(in_order).all()):
        return in_order, None
    return np.unique(as_indices(chosen), return_inverse=True)


def check_position(t: int, data: Encoded, scored: bool = True) -> None:
    """That t is a position of the data and, if `scored`, has a target."""
    length = len(data.inputs)
    if 0 <= t < length:
        if not scored or data.targets.item(t) >= 0:
            return
        if data.predicts_next:
            whole = f"its {data.unit}" if data.unit else "the text"
            raise PositionError(
                t"position {data.where(t)} is the last {data.noun} of {whole} and has no next "
                t"{data.noun} to predict; choose an earlier position, or name a "
                t"{Parameter('target')}"
            )
        why = "choose one that has" if len(data.scored) else f"{data.why_unscored}; give labels"
        raise PositionError(
            t"position {data.where(t)} has no label: {why}, or name a {Parameter('target')}"
        )
    last = length - 1 - (scored and data.is_text)
    if last < 0:
        raise PositionError(f"position {t} is out of range: {too_short(length, data.noun)}")
    whole = "the sequences have" if data.unit else f"a text of {length} {data.noun}s has"
    raise PositionError(f"position {t} is out of range: {whole} positions 0 to {last}")


def need_predictions(data: Encoded) -> None:
    if data.is_text and len(data) < 2:
        raise InputError(too_short(len(data), data.noun))
    if not data.is_text and not len(data.scored):
        why = data.why_unscored or "each sequence has one symbol, and so no next one"
        raise InputError(f"there is nothing to score: {why}")


def choose(
    positions: Positions | None, data: Encoded, scored: bool = True, name: str = "positions"
) -> range | Indices:
    """The positions that indices, a mask or a slice select, in the order given.

    If they must be `scored`, a mask, a slice or a range leaves out those that are not. By default
    they are the scored ones, or in data that has none, each sequence's last. Errors call the
    parameter `name`.
    """
    if positions is None:
        if not (scored or data.is_text or len(data.scored)):
            return data.ends - 1
        need_predictions(data)
        return data.scored
    chosen: range | Indices
    if isinstance(positions, slice | range):
        span = len(data) - (data.is_text and (scored or not data.unit))
        chosen = sliced(span, positions) if isinstance(positions, slice) else positions
        for t in [chosen[0], chosen[-1]] if chosen else []:
            check_position(t, data, scored and data.is_text)
        if scored and not data.is_text:
            chosen = _with_targets(as_indices(chosen), data)
    elif (array := indices_or_mask(name, positions, (len(data), len(data.scored)))).dtype == bool:
        chosen = _marked(array, data)
        chosen = _with_targets(chosen, data) if scored else chosen
    elif len(chosen := array.astype(np.int64)):
        for t in (int(chosen.min()), int(chosen.max())):
            check_position(t, data, scored)
        check_position(int(chosen[data.targets[chosen].argmin()]), data, scored)
    if not len(chosen):
        raise InputError(
            t"{Parameter(name)} selects nothing; choose at least one that has a prediction"
        )
    return chosen


def _with_targets(positions: Indices, data: Encoded) -> Indices:
    need_predictions(data)
    return positions[data.targets[positions] >= 0]


def _marked(mask: Mask, data: Encoded) -> Indices:
    """A mask has an entry for each position, or for each scored one."""
    if len(mask) == len(data):
        return np.flatnonzero(mask)
    if len(mask) != len(data.scored):
        raise InputError(
            f"the positions mask has {len(mask)} entries, but there are {len(data)} positions and "
            f"{len(data.scored)} predictions; give one entry for each"
        )
    return as_indices(data.scored)[mask]


def each_once(positions: Positions | None, data: Encoded) -> Chosen:
    """The predictions that a summary is taken over: in order, and a repeat counting once."""
    return (
        data.scored
        if positions is None and len(data.scored)
        else distinct(choose(positions, data))[0]
    )


def each_state(positions: Positions | None, data: Encoded) -> Chosen:
    """The same for a summary of states. Among sequences it takes every step, labelled or not."""
    if data.is_text:
        return each_once(positions, data)
    return range(len(data)) if positions is None else distinct(choose(positions, data, False))[0]
