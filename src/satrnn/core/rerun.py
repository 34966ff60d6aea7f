"""The one rerun: a batch of runs with some inputs swapped and some states held."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from satrnn._kernels.batched_forward import BatchedForward
from satrnn._util.arrays import F32, Codes, Indices
from satrnn._util.threads import give_up_if_dismissed
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.network import network
from satrnn.core.trajectory import overflow_error


class Swaps(NamedTuple):
    """Where which[row, step] >= 0, that row of `columns` takes the place of the input's column."""

    which: Codes
    columns: F32


class Holds(NamedTuple):
    """h[neuron] = factor * h[neuron] + value after that step of that row, in the order listed."""

    rows: Indices
    steps: Indices
    neurons: Indices
    factors: F32
    values: F32


@contextlib.contextmanager
def rerun(
    model: Model,
    data: Encoded,
    firsts: Indices,
    lengths: Indices,
    starts: F32,
    swaps: Swaps | None = None,
    holds: Holds | None = None,
) -> Iterator[BatchedForward]:
    """Row r reads lengths[r] symbols from position firsts[r] on, from the state starts[r].

    The block takes from it the states, the costs, or a comparison with the original run.
    """
    give_up_if_dismissed()
    batch = BatchedForward(network(model), data.tape, firsts, lengths, starts)
    if swaps is not None:
        batch.override_inputs(swaps.which, swaps.columns + model.bh)
    if holds is not None:
        order = np.lexsort((holds.steps, holds.rows))
        places = np.stack([holds.rows, holds.steps, holds.neurons], axis=1)
        batch.override_states(places[order], np.stack([holds.factors, holds.values], axis=1)[order])
    try:
        yield batch
    except OverflowError as error:
        raise overflow_error(data, error) from None
