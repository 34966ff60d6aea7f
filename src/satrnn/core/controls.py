"""Stand-ins for a model, to measure beside the real thing."""

import numpy as np

from satrnn.core._model import Model

LEAST_GAIN = 0.05  # bpc over a control, below which a share of the gain is noise


def shuffled_network(model: Model, seed: int) -> Model:
    """The same weights in random places: an untrained network of the same scale."""
    random = np.random.default_rng(seed)
    Wh = random.permutation(model.Wh.ravel()).reshape(model.Wh.shape)
    return model.replace(Wx=random.permutation(model.Wx), Wh=Wh)


def mirror(model: Model) -> Model:
    """The same function with its neurons in reverse order, so that only the rounding differs."""
    Wx, Wh, bh, Wy = model.Wx[::-1], model.Wh[::-1, ::-1], model.bh[::-1], model.Wy[:, ::-1]
    h0 = None if model.h0 is None else model.h0[::-1]
    return model.replace(Wx=Wx, Wh=Wh, bh=bh, Wy=Wy, h0=h0, names=None)
