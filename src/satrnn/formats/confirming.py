"""`check=(inputs, logits)`: does a model do what the user's own code does?"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util.arrays import F64
from satrnn._util.errors import FormatError, InputError, InputTypeError
from satrnn.core._model import Model, encode_inputs
from satrnn.core._run import run
from satrnn.core._sequences import Sequences, convert_to_lists
from satrnn.core.controls import mirror
from satrnn.core.encoding import Data
from satrnn.core.network import is_sigmoid
from satrnn.core.readout import log_probabilities
from satrnn.formats.torch_pickles import as_array

Check = tuple[Any, ArrayLike]

_TOLERANCE = 2e-3  # in ln P, and a tenth of it for each nat between the likeliest and the least
_TRUSTED = 0.05  # of the tolerance: what another order of the sums may change


def _sequences(model: Model, inputs: Any) -> Data:
    if isinstance(inputs, Sequences | bytes):
        return inputs
    listed = convert_to_lists(inputs)
    if isinstance(listed, str) or not isinstance(listed, list | tuple) or not listed:
        raise InputTypeError(
            "check's inputs must be Sequences, bytes, or lists of symbols or indices"
        )
    items = listed if np.ndim(listed[0]) or isinstance(listed[0], str | bytes) else [listed]
    spelled = isinstance(items[0], str | bytes) or isinstance(next(iter(items[0]), 0), str | bytes)
    if spelled:
        return Sequences(items, vocab=model.vocab)
    return Sequences.from_indices(items, keep_padding=True)  # the user's code has read it too


def _rows(model: Model, given: Any) -> F64:
    """[row, O], from an array of any shape or a list of one for each sequence."""
    given = convert_to_lists(given) if hasattr(given, "batch_sizes") else given
    parts = given if isinstance(given, list | tuple) else [given]
    try:
        flat = [
            np.ravel(as_array(p) if hasattr(p, "detach") else np.asarray(p, np.float64))
            for p in parts
        ]
        return np.concatenate(flat).reshape(-1, len(model.by))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"check's logits must have {len(model.by)} numbers a row: {error}"
        ) from None


def _readings(model: Model, rows: F64) -> list[F64]:
    """The ln P that the rows stand for: as logits and, if they could be, as probabilities."""
    if is_sigmoid(model):
        logits, chances = np.hstack([0 * rows, rows]), np.hstack([1 - rows, rows])
    else:
        logits = chances = rows
    found = [logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)]
    if chances.min() >= 0 and np.allclose(chances.sum(1), 1, atol=1e-3):
        found.append(np.log(chances.clip(1e-300)))
    return found


def confirm(model: Model, check: Check) -> None:
    if not isinstance(check, tuple | list) or len(check) != 2:
        raise InputTypeError("check must be a pair: (inputs, the logits that your code gives)")
    data, rows = encode_inputs(model, _sequences(model, check[0])), _rows(model, check[1])
    if len(rows) not in (len(data), len(data.starts)) or not np.isfinite(rows).all():
        raise InputError(
            f"check has {len(rows):,} rows of logits, and needs finite ones for all {len(data):,} "
            f"positions, one sequence after another, or for the ends of the {len(data.starts):,} "
            "sequences"
        )
    t = np.arange(len(data)) if len(rows) == len(data) else data.ends - 1
    ours, again = (
        log_probabilities(m, run(m, data, positions=t).h) for m in (model, mirror(model))
    )
    allowed = _TOLERANCE * (1 + np.ptp(ours, axis=1) / 10)
    # The tolerance never grows. Instead, a sequence counts only until rounding starts to steer it.
    unsteady = np.abs(ours - again).max(1) > _TRUSTED * allowed
    parted = data.ends.copy()
    np.minimum.at(parted, data.sequences_of(t[unsteady]), t[unsteady])
    trusted = t < parted[data.sequences_of(t)]
    as_logits, *as_chances = _readings(model, rows)
    gaps = [np.abs(as_logits - ours).max(1)]
    # A probability has lost the digits of a small one's logarithm, or of 1 - P.
    gaps += [np.where(np.maximum(r, ours) > -7, np.abs(r - ours), 0).max(1) for r in as_chances]
    gap = min((each * trusted for each in gaps), key=lambda each: (each / allowed).max())
    if (gap > allowed).any():
        first = int(np.argmax(gap > allowed))
        raise FormatError(
            f"it does not give the logits in check: at position {data.where(int(t[first]))} ln P "
            f"differs by {gap[first]:.3g}. Look at the activation, h0, the vocabulary's order and "
            "the tensors' roles, and that check has a row of inputs for each sequence"
        )
    if not (trusted & (data.steps(t) > 0)).any():
        raise InputError(
            "check confirms nothing about the recurrence; give inputs of 2 to 20 symbols"
        )
