from satrnn._kernels.input_gradient import GradientInputs
from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F64, Indices, Mask

class MixedModeGradient:
    def __init__(
        self, inputs: GradientInputs, objective: ObjectiveKernel, states: StateBuffer
    ) -> None: ...
    def fill_alpha(self, positions: Indices, alpha: F64) -> Mask: ...
