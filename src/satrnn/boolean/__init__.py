"""The Boolean automaton that is left when tanh becomes a sign, and how well it fits.

Its state is one bit for each neuron, and its step is ``s = sgn(Wx[:, x] + Wh @ s + bh)``, with
sgn 0 = +1. Start with `assess`, which says whether a model is such an automaton, and makes all the
other measurements. `run` and `bpc` run the automaton. All but `lyapunov` need a tanh network of at
most 4,096 neurons.

In the shapes of results, H is the number of neurons and N that of positions.
"""

from satrnn.boolean._assess import Assessment, assess
from satrnn.boolean._attractors import Attractors, attractors
from satrnn.boolean._cascades import Cascades, cascades
from satrnn.boolean._influence import Influence, Sensitivity, influence, sensitivity
from satrnn.boolean._lyapunov import Lyapunov, lyapunov
from satrnn.boolean._margins import Margins, margins
from satrnn.boolean._run import BooleanRun, bpc, run

__all__ = [
    "Assessment",
    "Attractors",
    "BooleanRun",
    "Cascades",
    "Influence",
    "Lyapunov",
    "Margins",
    "Sensitivity",
    "assess",
    "attractors",
    "bpc",
    "cascades",
    "influence",
    "lyapunov",
    "margins",
    "run",
    "sensitivity",
]
