from satrnn._kernels.gradient_pruning_bound import PruningBounds
from satrnn._kernels.input_gradient import GradientInputs
from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F64, Indices, Mask

class PrunedGradient:
    def __init__(
        self,
        inputs: GradientInputs,
        objective: ObjectiveKernel,
        states: StateBuffer,
        bounds: PruningBounds,
        lane_count: int,
    ) -> None: ...
    def fill_alpha(self, positions: Indices, alpha: F64) -> Mask: ...
