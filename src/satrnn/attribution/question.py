"""One attribution request, checked: the model, its pass over the data, and the options."""

import functools
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from satrnn._kernels.input_gradient import GradientInputs
from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util import checks
from satrnn._util.arrays import F32
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.goal import OWN_TARGET, Aim, Named, Neuron, Outputs, Score, Target, aim_at
from satrnn.core.network import network
from satrnn.core.positions import check_position
from satrnn.core.readout import logits_of
from satrnn.core.trajectory import Trajectory, trajectory

Convention = Literal["exact", "paper"]
Baseline = Literal["zero", "mean"]
CONVENTIONS = get_args(Convention)
BASELINES = get_args(Baseline)


class Columns:
    """The input columns, measured from a `baseline`: what takes an absent symbol's place."""

    def __init__(self, net: PackedWeights, baseline: F32) -> None:
        self._net, self.baseline = net, baseline
        self.of_symbol: F32 = net.stacked[: net.symbol_count] - baseline

    @functools.cached_property
    def for_kernels(self) -> GradientInputs:
        return GradientInputs(self._net, self.of_symbol)


@cached
def _from_zero(model: Model) -> Columns:
    return Columns(network(model), np.zeros(model.hidden, np.float32))


@cached
def _from_mean(path: Trajectory) -> Columns:
    shares, own = (
        path.data.counts / len(path.data),
        path.network.stacked[: path.network.symbol_count],
    )
    return Columns(path.network, (own * shares[:, None]).sum(0).astype(np.float32))


class Question(NamedTuple):
    model: Model
    path: Trajectory
    depth: int
    aim: Aim = OWN_TARGET
    convention: Convention = "exact"
    score: Score = "logprob"
    baseline: Baseline = "zero"

    @property
    def data(self) -> Encoded:
        return self.path.data

    @property
    def columns(self) -> Columns:
        return _from_zero(self.model) if self.baseline == "zero" else _from_mean(self.path)

    def position(self, t: int) -> int:
        t = checks.whole("the position", t)
        check_position(t, self.path.data, self.aim is OWN_TARGET or self.aim.needs_target)
        return t

    def target_at(self, t: int) -> Named | Neuron:
        target = self.aim.target(self.model, int(self.data.targets[t]))
        assert target is not None
        return target

    def __reduce__(self) -> tuple[Any, ...]:
        """The states are not sent along: they are computed again where they are needed."""
        return _asked_again, (self._asdict() | {"path": self.data},)


def own_choice(question: Question, t: int) -> Question:
    """The same question about the output that the model finds likeliest at t, `against` apart."""
    check_position(t, question.data, scored=False)
    states = question.path.states(t, t + 1)
    logits = logits_of(question.model, states.h[[t - states.origin]])[0]
    logits[[output for output in question.aim.against if output >= 0]] = -np.inf
    return question._replace(aim=question.aim._replace(targets=(int(logits.argmax()),)))


def with_a_target(question: Question, t: int) -> Question:
    """Where a classifier's data has no label, its own choice is what there is to explain."""
    t = checks.whole("the position", t)
    is_open = question.aim.needs_target and question.data.awaits_labels
    return own_choice(question, t) if is_open else question


def _asked_again(fields: dict[str, Any]) -> Question:
    return Question(**fields)._replace(path=trajectory(fields["model"], fields["path"]))


def ask(
    model: Model,
    data: Data | None,
    depth: int = 50,
    convention: Convention = "exact",
    target: Target | None = None,
    against: Outputs | None = None,
    score: Score = "logprob",
    baseline: Baseline = "zero",
) -> Question:
    path = trajectory(model, data)
    depth = checks.whole("depth", depth, 1, checks.MAX_DEPTH)
    if (convention, baseline) != ("exact", "zero"):
        checks.one_of("convention", convention, CONVENTIONS)
        checks.one_of("baseline", baseline, BASELINES)
    aim = aim_at(model, target, against, score)
    return Question(model, path, depth, aim, convention, score, baseline)
