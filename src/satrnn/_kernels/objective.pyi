from enum import IntEnum

from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util.arrays import F32, F64, Codes

class ObjectiveKind(IntEnum):
    LOGPROB = ...
    LOGIT = ...
    NEURON = ...
    ODDS = ...

class OutputPlaceholder(IntEnum):
    TRUE_TARGET = ...
    OTHER_CLASS = ...

class ObjectiveKernel:
    def __init__(self, kind: int, targets: tuple[int, ...], against: tuple[int, ...]) -> None: ...

def score_states(
    weights: PackedWeights,
    objective: ObjectiveKernel,
    h: F32,
    true_targets: Codes,
    divisor: float,
    out: F64,
) -> None: ...
def score_shifts(
    weights: PackedWeights,
    objective: ObjectiveKernel,
    h: F32,
    shifts: F32,
    true_targets: Codes,
    out: F64,
) -> None: ...
