"""What is explained: the log-probability or logit of some outputs, a contrast, or a neuron."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

from satrnn._kernels.objective import ObjectiveKernel, ObjectiveKind, OutputPlaceholder
from satrnn._util import checks
from satrnn._util.arrays import Codes
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn.core._model import Model
from satrnn.core.network import is_sigmoid
from satrnn.core.vocabulary import Symbol

LOGPROB, LOGIT, NEURON, ODDS = map(int, ObjectiveKind)
OWN, OTHER = map(int, (OutputPlaceholder.TRUE_TARGET, OutputPlaceholder.OTHER_CLASS))
Score = Literal["logprob", "logit"]
SCORES = get_args(Score)


@dataclasses.dataclass(frozen=True)
class Neuron:
    """A neuron as a `target`, so that its pre-activation z is what is explained.

    Parameters
    ----------
    neuron : int
        Its index, from 0.

    See Also
    --------
    attribute : Trace it back to the symbols before it.
    chains : Trace it back through other neurons.

    Examples
    --------
    Which of the last 20 symbols does most to set neuron 8 at position 90?

    >>> model = satrnn.load()
    >>> result = satrnn.attribute(model, 90, depth=20, method="occlusion", target=satrnn.Neuron(8))
    >>> int(np.abs(result.alpha).argmax())
    6
    """

    neuron: int


Outputs = Symbol | Collection[Symbol]
Target = Outputs | Neuron
# As results give them: one output, or a tuple of several whose probabilities add.
Named = Symbol | tuple[Symbol, ...]


class Aim(NamedTuple):
    """A goal by indices. The kernels' Goal has the same fields."""

    kind: int
    targets: tuple[int, ...]  # outputs, or one neuron
    against: tuple[int, ...]

    @property
    def needs_target(self) -> bool:
        """Whether a position must have a target of its own."""
        return self.targets[0] == OWN

    def as_probability(self) -> Aim:
        """ln P of the same targets."""
        return Aim(LOGPROB, self.targets, ())

    def target(self, model: Model, own: int | None = None) -> Named | Neuron | None:
        """What is scored at a position whose own target is `own`."""
        if self.kind == NEURON:
            return Neuron(self.targets[0])
        if self.needs_target and own is not None:
            return model._outputs.symbol(own)
        return self.outputs(model)

    def outputs(self, model: Model, own: Codes | None = None) -> Named | None:
        """None for the positions' `own` targets, unless those are all the same."""
        if self.needs_target and own is not None and (own == own[0]).all():
            return model._outputs.symbol(own.item(0))
        return None if self.needs_target else _named(model, self.targets)

    def rival(self, model: Model) -> Named | None:
        return _named(model, self.against) if self.against and self.against[0] >= 0 else None


OWN_TARGET = Aim(LOGPROB, (OWN,), ())


@functools.lru_cache(256)
def goal_of(aim: Aim) -> ObjectiveKernel:
    return ObjectiveKernel(*aim)


def _named(model: Model, outputs: tuple[int, ...]) -> Named:
    symbols = tuple(map(model._outputs.symbol, outputs))
    return symbols[0] if len(symbols) == 1 else symbols


def aim_at(model: Model, target: Target | None, against: Outputs | None, score: Score) -> Aim:
    if target is None and against is None and score == "logprob":
        return OWN_TARGET
    checks.one_of("score", score, SCORES)
    if isinstance(target, Neuron):
        if against is not None:
            raise InputError(
                t"{Parameter('against')} names an output, so it cannot go with a neuron target"
            )
        if score != "logprob":
            raise InputError(
                t"a neuron has no logit, so {Parameter('score')} cannot go with a neuron target"
            )
        return Aim(NEURON, (model.check_neuron(target.neuron),), ())
    targets = (OWN,) if target is None else model._outputs.find_all("target", target)
    if against is not None:
        # The softmax's normaliser cancels in ln P(a) - ln P(b), leaving two logits.
        return Aim(LOGIT, targets, model._outputs.find_all("against", against))
    if score == "logprob":
        return Aim(LOGPROB, targets, ())
    if is_sigmoid(model) and len(targets) == 1:  # a label's logit is its log-odds
        return Aim(LOGIT, targets, (OTHER if target is None else 1 - targets[0],))
    return Aim(LOGIT, targets, ())
