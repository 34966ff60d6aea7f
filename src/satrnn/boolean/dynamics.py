"""Running a model on signs alone."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satrnn._kernels.boolean_step import BooleanAutomaton
from satrnn._util.arrays import Codes, Indices
from satrnn._util.errors import InputError
from satrnn._util.threads import for_each
from satrnn.boolean.lookup_tables import build_automaton
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.encoded import Encoded
from satrnn.core.needs import need_tanh
from satrnn.core.network import network, start_state
from satrnn.core.positions import Chosen, Positions, as_indices, each_state, within
from satrnn.core.sampling import check_size

Signs = NDArray[np.int8]

PIECE = 8192
_PIECE_STATES = 1 << 20


def signs_of(values: NDArray[np.floating]) -> Signs:
    return 1 - 2 * (values < 0).view(np.int8)


@cached
def automaton(model: Model) -> BooleanAutomaton:
    need_tanh(model, "the Boolean automaton")
    return build_automaton(network(model))


def start_states(model: Model, start: ArrayLike | None) -> Signs:
    """[H] or [starts, H], from that, from one value for every neuron, or from the signs of h0."""
    need_tanh(model, "the Boolean automaton")
    if start is None:
        return np.sign(start_state(model)).astype(np.int8)
    given = np.asarray(start)
    shaped = given.ndim == 0 or (given.ndim <= 2 and given.shape[-1] == model.hidden and given.size)
    if not (shaped and given.dtype.kind in "fi" and np.all((given == 0) | (np.abs(given) == 1))):
        raise InputError(
            f"start must be -1, 0 or 1, or an array of those with {model.hidden} columns"
        )
    return np.full(given.shape or model.hidden, given, np.int8)


def one_start(model: Model, start: ArrayLike | None) -> Signs:
    if (state := start_states(model, start)).ndim != 1:
        raise InputError("this takes one start state; boolean.run takes many")
    return state


def endless(model: Model, inputs: Codes) -> Encoded:
    """Symbols to read on from a given state: no sequence begins among them."""
    unscored = np.full_like(inputs, -1)
    return Encoded(inputs, unscored, np.array([-1]), model._inputs, model._outputs, False)


def advance(
    model: Model,
    starts: Signs,
    data: Encoded,
    firsts: Indices | int,
    steps: int,
    fresh: Signs | None = None,
) -> Signs:
    """[row, k, H]: the state at position firsts[row] + k, from starts[row].

    Where a sequence begins it starts from fresh[row], by default its own start again.
    """
    kernel, fresh = automaton(model), starts if fresh is None else fresh
    out, offsets = kernel.allocate_states(len(starts), steps), np.full(len(starts), firsts)
    together = max(PIECE // max(steps, 1), 1)

    def work(first: int) -> None:
        rows = slice(first, first + together)
        for k in range(0, steps, PIECE):  # in pieces, so that Ctrl-C gets through
            start = out[rows, k - 1] if k else starts[rows]
            kernel.advance(
                start, fresh[rows], data.tape, offsets[rows] + k, out[rows, k : k + PIECE]
            )

    for_each(work, range(0, len(starts), together), math.ceil(len(starts) / together))
    return out


def pieces(model: Model, data: Encoded, stop: int, start: Signs) -> Iterator[tuple[int, Signs]]:
    """(first position, states) up to `stop`, in flat memory."""
    carried, size = start[None], min(PIECE, _PIECE_STATES // model.hidden)
    for first in range(0, stop, size):
        signs = advance(model, carried, data, first, min(size, stop - first), start[None])[0]
        yield first, signs
        carried = signs[-1:]


def count_distinct(signs: Signs) -> int:
    packed = np.packbits(signs < 0, axis=-1).reshape(-1, math.ceil(signs.shape[-1] / 8))
    return len(np.unique(packed.view(f"V{packed.shape[1]}")))


def transitions(positions: Positions | None, data: Encoded) -> Chosen:
    """The chosen positions from which there is a next step to take."""
    chosen = each_state(positions, data)
    if not data.is_text:
        chosen = as_indices(chosen)[data.is_followed(as_indices(chosen))]
    if not len(chosen):
        raise InputError("this measures the step after each position, and none chosen has one")
    return chosen


def visited(
    model: Model, data: Encoded, chosen: Chosen, start: ArrayLike | None
) -> tuple[Indices, Signs]:
    """The chosen positions, and the automaton's own states there."""
    check_size("the states", len(chosen), 26 * model.hidden)
    stretches = pieces(model, data, int(chosen[-1]) + 1, one_start(model, start))
    states = [
        signs[within(chosen, first, first + len(signs)) - first] for first, signs in stretches
    ]
    return as_indices(chosen), np.concatenate(states)
