"""The second paper's sign-flip tree: the neurons a prediction leans on, and what drove them."""

import dataclasses

import numpy as np

from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, Indices, strongest
from satrnn.attribution._chains import event, strength
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.goal import Aim
from satrnn.core.network import is_off
from satrnn.core.readout import shift_costs
from satrnn.core.trajectory import Trajectory

NEURONS, STEPS_BACK, SOURCES = 5, 3, 3


@dataclasses.dataclass(frozen=True)
class Source:
    """A neuron one step earlier, in a `Branch`.

    Attributes
    ----------
    neuron : int
        Its index.
    event : str
        The neuron with its sign, such as "h8-".
    strength : float
        That of its pattern into the later neuron.
    push : float
        Its term ``Wh[later, neuron] * h[neuron]`` in the later neuron's z.
    """

    neuron: int
    event: str
    strength: float
    push: float


@dataclasses.dataclass(frozen=True)
class Branch:
    """A neuron that a prediction leans on, and what drove it.

    Attributes
    ----------
    neuron : int
        Its index.
    event : str
        The neuron with its sign, such as "h8-".
    bits : float
        What negating it in the readout, or silencing a ReLU, adds to the cost.
    z : float
        Its pre-activation: `bias` plus `input_weight` plus all pushes.
    bias : float
        Its entry of bh.
    input_weight : float
        Its entry of Wx for the symbol just read.
    sources : tuple of Source
        The largest pushes.
    sources_share : float
        Their share of the summed sizes of all pushes.
    route : tuple of Source
        The largest push, followed back step by step.
    """

    neuron: int
    event: str
    bits: float
    z: float
    bias: float
    input_weight: float
    sources: tuple[Source, ...]
    sources_share: float
    route: tuple[Source, ...]


def flip_factor(model: Model) -> float:
    """The multiple of its state by which a neuron changes when it is flipped."""
    return -2.0 if model.activation == "tanh" else -1.0


def pushes_into(
    model: Model, data: Encoded, states: StateBuffer, times: Indices, back: int, neurons: Indices
) -> F32:
    """[row, i, k]: neuron k's term in z of neurons[row, i], `back` steps before times[row]."""
    exists = data.steps(times) >= back
    if exists.all():
        return model.Wh[neurons] * states.gather_previous_states(times - back)[:, None]
    earlier = states.gather_previous_states(np.where(exists, times - back, times)) * exists[:, None]
    return model.Wh[neurons] * earlier[:, None]


def trace_routes(
    model: Model, data: Encoded, states: StateBuffer, times: Indices, neurons: Indices
) -> Indices:
    """[row, i, back]: each neuron, then its largest source at each step back, or -1 for none."""
    steps = [neurons]
    for back in range(STEPS_BACK):
        sizes = np.abs(pushes_into(model, data, states, times, back, steps[-1]))
        steps.append(np.where((steps[-1] >= 0) & sizes.any(-1), sizes.argmax(-1), -1))
    return np.stack(steps, axis=-1)


def flip_tree(model: Model, path: Trajectory, t: int, aim: Aim) -> tuple[Branch, ...]:
    data, times = path.data, np.array([t])
    lags = data.lags(t, STEPS_BACK)
    states = path.states(t + 1 - lags, t + 1)
    z, h = states.z[t - states.origin], states.h[times - states.origin]
    earlier = states.gather_previous_states(t - np.arange(lags))
    costs = shift_costs(model, h, flip_factor(model) * h, data.targets[times], aim)[0]
    leaders = np.array([strongest(costs, NEURONS)], np.int64)
    off, was_off = is_off(model, z), is_off(model, earlier)

    def source(neuron: int, into: int, back: int) -> Source:
        weight, value = model.Wh.item(into, neuron), earlier.item(back - 1, neuron)
        name = event(neuron, was_off.item(back - 1, neuron))
        return Source(neuron, name, strength(model, weight), weight * value)

    def branch(route: list[int]) -> Branch:
        j, pushes = route[0], model.Wh[route[0]] * earlier[0]
        nearest = tuple(source(k, j, 1) for k in strongest(pushes, SOURCES))
        return Branch(
            neuron=j,
            event=event(j, off[j]),
            bits=costs.item(j),
            z=z.item(j),
            bias=model.bh.item(j),
            input_weight=model.Wx.item(j, data.inputs.item(t)),
            sources=nearest,
            sources_share=sum(abs(s.push) for s in nearest) / (float(np.abs(pushes).sum()) or 1),
            route=tuple(source(k, route[i], i + 1) for i, k in enumerate(route[1:]) if k >= 0),
        )

    return tuple(map(branch, trace_routes(model, data, states, times, leaders)[0].tolist()))
