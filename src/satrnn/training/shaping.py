"""Training towards a sparse or a Boolean network.

Sparse: Wh is pruned by size, on a cubic schedule.
Boolean: states move from tanh z to the sign of a noisy z, and the noise fades. At last the weights
are rounded to a grid, with bh half a step off it. No z is then within half a step of zero, so
scaling the weights up makes every state exactly +1 or -1, on any input.
"""

import numpy as np

from satrnn._util.arrays import F32, Mask
from satrnn.core._model import Model
from satrnn.training.masks import top
from satrnn.training.session import Session

# As shares of the training.
_PRUNED_BY, _HARDENING_FROM, _HARDENED_BY = 0.6, 0.1, 0.7
_PRUNINGS = 100
_GATE_PENALTY = 0.3
_GRID = np.float32(1 / 32)
_SCALED_GRID = 32  # tanh 16 is 1 in f32
# A sparse network seldom finds a long memory unless some neurons start out holding their state.
_LATCH_SHARE, _LATCH_WEIGHT, _LATCH_INPUTS = 1 / 8, 1.2, 0.1


class Shaping:
    """With neither a `fan_in` nor `boolean` it changes nothing. `masks` are the user's."""

    def __init__(self, fan_in: int | None, boolean: bool, masks: dict[str, Mask]) -> None:
        self._fan_in, self._boolean, self._masks, self._prunings = fan_in, boolean, masks, 0
        self.is_active = fan_in is not None or boolean
        self.settled_by = max(_PRUNED_BY * (fan_in is not None), _HARDENED_BY * boolean)

    def beginning(self, model: Model, untrained: bool) -> Model:
        if untrained and self._fan_in is not None:
            latches = np.arange(model.hidden)[:, None] < int(_LATCH_SHARE * model.hidden)
            Wx, Wh = (np.where(latches, _LATCH_INPUTS * w, w) for w in (model.Wx, model.Wh))
            return model.replace(Wx=Wx, Wh=np.where(np.diagflat(latches), _LATCH_WEIGHT, Wh))
        if self._boolean and model.h0 is not None:
            model = model.replace(h0=np.sign(model.h0))
        if self._boolean and _is_on_the_grid(model):  # as it is, no gradient would get through
            scale = _GRID / _SCALED_GRID
            return model.replace(Wx=scale * model.Wx, Wh=scale * model.Wh, bh=scale * model.bh)
        return model

    def prepare(self, session: Session, done: float) -> None:
        """For the step at which that share of the training is done."""
        due = min(int(_PRUNINGS * done / _PRUNED_BY), _PRUNINGS)
        if self._fan_in is not None and due > self._prunings:
            self._prunings, Wh = due, session.model().Wh
            excess = (1 - due / _PRUNINGS) ** 3 * (len(Wh) - self._fan_in)
            session.keep_only(self._masks | {"Wh": _largest(Wh, self._fan_in + excess)})
        if self._boolean:
            beta = min(max((done - _HARDENING_FROM) / (_HARDENED_BY - _HARDENING_FROM), 0), 1)
            grid = float(_GRID) if beta == 1 else 0
            session.harden(min(2 * beta, 1), min(2 - 2 * beta, 1), _GATE_PENALTY * beta, grid)

    def finished(self, model: Model) -> Model:
        """The weights as they stand, in their final form."""
        if self._fan_in is not None:
            model = model.replace(Wh=np.where(_largest(model.Wh, self._fan_in), model.Wh, 0))
        if not self._boolean:
            return model
        with_inputs = model.Wx + model.bh[:, None]
        bh, drives = (np.rint(each / _GRID - 0.5) + 0.5 for each in (model.bh, with_inputs))
        steps = {"Wx": drives - bh[:, None], "Wh": np.rint(model.Wh / _GRID), "bh": bh}
        return model.replace(**{name: _SCALED_GRID * each for name, each in steps.items()})


def _is_on_the_grid(model: Model) -> bool:
    arrays = model.Wx, model.Wh, model.bh + _SCALED_GRID / 2
    return not any((array % _SCALED_GRID).any() for array in arrays)


def _largest(Wh: F32, fan_in: float) -> Mask:
    return top(np.abs(Wh).ravel(), round(fan_in * len(Wh))).reshape(Wh.shape)
