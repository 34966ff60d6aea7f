from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, F64, Indices, Mask

class GradientInputs:
    weight_underflow_bound: float
    def __init__(self, weights: PackedWeights, columns: F32) -> None: ...

def compute_input_gradients(
    inputs: GradientInputs,
    objective: ObjectiveKernel,
    is_exact: bool,
    states: StateBuffer,
    positions: Indices,
    alpha: F64,
    gradient: F64 | None,
    masses: F64 | None,
    allows_blocking: bool,
) -> list[int]: ...
def compute_seeds(
    inputs: GradientInputs, objective: ObjectiveKernel, states: StateBuffer, positions: Indices
) -> tuple[F64, Mask]: ...
def compute_log_growth(states: StateBuffer, start: int, stop: int, direction: F64) -> float: ...
