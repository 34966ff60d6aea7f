"""Questions about all of a model's predictions at once. Each statistic comes with its control.

Start with `describe`, which says what each neuron responds to, and `neurons`, which ranks them.
`offsets` and `alignment` ask which earlier symbols the model uses; `sparsity` and `backbone`, which
weights; `saturation`, `factor_map` and `fixed_points`, how its states behave. `ANALYSES` holds the
seven calls that ``satrnn analyse NAME`` runs, by that name.

In the shapes of results, H is the number of neurons.
"""

from collections.abc import Callable

from satrnn.analysis._alignment import Alignment, alignment
from satrnn.analysis._backbone import Backbone, backbone
from satrnn.analysis._describe import Description, describe
from satrnn.analysis._factor_map import FactorMap, Fit, factor_map
from satrnn.analysis._fixed_points import FixedPoints, Orbit, fixed_points
from satrnn.analysis._neurons import Neurons, neurons
from satrnn.analysis._offsets import Offsets, offsets
from satrnn.analysis._saturation import Saturation, saturation
from satrnn.analysis._sparsity import Sparsity, sparsity
from satrnn.core.result import Result

#: The calls that ``satrnn analyse NAME`` runs, by that name.
ANALYSES: dict[str, Callable[..., Result]] = {
    "sparsity": sparsity,
    "offsets": offsets,
    "neurons": neurons,
    "saturation": saturation,
    "factor-map": factor_map,
    "backbone": backbone,
    "alignment": alignment,
}

__all__ = [
    "ANALYSES",
    "Alignment",
    "Backbone",
    "Description",
    "FactorMap",
    "Fit",
    "FixedPoints",
    "Neurons",
    "Offsets",
    "Orbit",
    "Saturation",
    "Sparsity",
    "alignment",
    "backbone",
    "describe",
    "factor_map",
    "fixed_points",
    "neurons",
    "offsets",
    "saturation",
    "sparsity",
]
