"""A model as the arithmetic needs it."""

import numpy as np

from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util.arrays import F32, F64, Mask
from satrnn.core._model import Model
from satrnn.core.cache import cached


def is_sigmoid(model: Model) -> bool:
    return len(model.by) < len(model._outputs)


def start_state(model: Model) -> F32:
    return np.zeros(model.hidden, np.float32) if model.h0 is None else model.h0


@cached
def head(model: Model) -> tuple[F32, F32]:
    """Wy and by with a row for each output. A sigmoid is the softmax of 0 and its logit."""
    if not is_sigmoid(model):
        return model.Wy, model.by
    return np.pad(model.Wy, ((1, 0), (0, 0))), np.pad(model.by, (1, 0))


def network_with(model: Model, Wx: F32, Wy: F32, by: F32) -> PackedWeights:
    """The kernels' form of the model, over other symbols and outputs."""
    relu, h0 = model.activation == "relu", start_state(model)
    return PackedWeights(Wx, model.Wh, model.bh, Wy, by, h0, relu, is_sigmoid(model))


@cached
def network(model: Model) -> PackedWeights:
    return network_with(model, model.Wx, *head(model))


def unstacked(model: Model, stacked: F32) -> dict[str, F32]:
    """Wx, Wh, bh and Wy, from an array laid out like the kernels' weights."""
    Wx, Wh, bh, Wy = np.split(stacked, np.cumsum([len(model.vocab), model.hidden, 1]))
    return {"Wx": Wx.T, "Wh": Wh, "bh": bh[0], "Wy": Wy[-len(model.by) :]}


def gate_of(model: Model, z: F32 | F64) -> F64:
    """The activation's slope, in float64. For tanh it is taken from z: from h it would cancel."""
    if model.activation == "relu":
        return (z > 0).astype(np.float64)
    e = np.exp(-2 * np.abs(z, dtype=np.float64))
    return 4 * e / (1 + e) ** 2


def is_off(model: Model, h: F32) -> Mask:
    """Negative; or for a ReLU, silent. Either z or h may be given."""
    return h < np.float32(network(model).active_threshold)


def flipped(model: Model, a: F32, b: F32) -> Mask:
    """The neurons that are on in one state and off in the other."""
    return is_off(model, a) != is_off(model, b)
