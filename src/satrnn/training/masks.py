"""Which weights may be other than zero."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Mask
from satrnn._util.errors import InputError, InputTypeError
from satrnn.core._model import Model

# The second paper's redux: so many neurons in the readout, and this share of Wh.
READOUT_NEURONS, READOUT_SHARE = 20, 0.36


def top(scores: NDArray[Any], count: int) -> Mask:
    """The `count` highest scores, of those above zero."""
    keep = np.zeros(len(scores), bool)
    keep[np.argsort(-scores, kind="stable")[:count]] = True
    return keep & (scores > 0)


def readout_masks(
    model: Model, worth: F64 | F32, neurons: int = READOUT_NEURONS, share: float = READOUT_SHARE
) -> dict[str, Mask]:
    """The columns of Wy of the neurons that are worth most, and the largest share of Wh."""
    read = np.argsort(np.argsort(-worth)) < neurons
    largest = top(np.abs(model.Wh).ravel(), round(share * model.Wh.size))
    return {"Wh": largest.reshape(model.Wh.shape), "Wy": np.tile(read, (len(model.by), 1))}


def full_masks(given: Mapping[str, ArrayLike], model: Model) -> dict[str, Mask]:
    if not isinstance(given, Mapping):
        raise InputTypeError("mask must be a dict from 'Wx', 'Wh' or 'Wy' to a Boolean array")
    masks = {name: np.ones(getattr(model, name).shape, bool) for name in ("Wx", "Wh", "Wy")}
    for name, keep in given.items():
        checks.one_of("a key of mask", name, masks)
        if np.shape(keep) != masks[name].shape:
            raise InputError(
                f"the mask of {name} has shape {np.shape(keep)}, not {masks[name].shape}"
            )
        masks[name] = np.asarray(keep, bool)
    return masks
