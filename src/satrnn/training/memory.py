"""Estimates the peak memory of training, so that too large a request fails before any work."""

import math

import numpy as np

from satrnn._util import checks
from satrnn._util.messages import Parameter
from satrnn.core.encoded import Encoded, tally
from satrnn.training.reading import SEQUENCES_PER_GROUP, STRETCHES_PER_GROUP

_MAX_CACHED_STATE_BYTES = 60 << 20  # what a scored model keeps of its pass over its own data
_SCRATCH_BYTES = 1 << 25  # batches of logits and of held-out states


def validate_memory(
    data: Encoded,
    hidden: int,
    window: int,
    streams: int,
    *,
    has_start: bool,
    has_mask: bool = False,
    is_constrained: bool = False,
) -> None:
    """Raise LimitError if training would exceed the memory limit.

    `is_constrained` stands for `fan_in` or `boolean`. Sizes are counted in rows of `hidden` floats.
    """
    symbol_count, output_count = len(data.vocabulary), len(data.outputs)
    trained_symbols = int(np.count_nonzero(data.counts))
    trained_outputs = output_count
    if not (has_start or has_mask):  # the outputs that never occur are trained as one
        trained_outputs = int(np.count_nonzero(tally(data.targets, output_count))) + 1
    is_text = len(data.starts) == 1
    streams, window = min(streams, len(data if is_text else data.starts)), min(window, data.longest)
    group_count = math.ceil(streams / (STRETCHES_PER_GROUP if is_text else SEQUENCES_PER_GROUP))

    def count_packed_rows(symbols: int, outputs: int) -> int:
        return 2 * symbols + 3 * hidden + 3 * outputs  # the layouts in kernels.Network

    # The optimizer holds a gradient for each group, Adam's two moments, and two bounds.
    buffer_count = group_count + 2 + 2 * (has_mask or is_constrained)
    weight_rows = buffer_count * (trained_symbols + hidden + trained_outputs)
    weight_rows += count_packed_rows(trained_symbols, trained_outputs)
    # The first, best and latest models, a temporary copy and the masks. Scoring packs a model.
    weight_rows += math.ceil((4.25 + is_constrained) * (symbol_count + hidden + output_count))
    weight_rows += (2 + has_start) * count_packed_rows(symbol_count, output_count)
    weight_rows += 2 * hidden * is_constrained  # the int64 indices that sort Wh
    # z, h and the gradient at each step; and with `boolean` the noise, in float64 too.
    activation_rows = (3 + 4 * is_constrained) * min(streams * window, 2 * len(data))
    cached_bytes = (2 + has_start) * min(12 * len(data) * hidden, _MAX_CACHED_STATE_BYTES)

    if activation_rows > weight_rows:
        remedy = t"lower {Parameter('window')} or {Parameter('streams')}"
    elif has_start:
        remedy = t"use a model with fewer neurons or symbols"
    else:
        remedy = t"lower {Parameter('hidden')}, or use fewer symbols"
    checks.fits_in_memory(
        f"training {hidden:,} neurons with {symbol_count:,} symbols and {output_count:,} outputs, "
        f"on {streams:,} streams over a window of {window:,},",
        4 * hidden * (weight_rows + activation_rows) + cached_bytes + _SCRATCH_BYTES,
        remedy,
    )
