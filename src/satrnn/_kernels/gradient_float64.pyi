from satrnn._kernels.input_gradient import GradientInputs
from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32, F64, Indices

class SparseRecurrence:
    def __init__(self, Wh: F32) -> None: ...

def compute_gradients_float64(
    recurrence: SparseRecurrence,
    inputs: GradientInputs,
    objective: ObjectiveKernel,
    is_exact: bool,
    data: SequenceBatch,
    positions: Indices,
    seeds: F64,
    derivatives: F64,
    origin: int,
    alpha: F64,
    gradient: F64 | None,
    masses: F64 | None,
) -> None: ...
