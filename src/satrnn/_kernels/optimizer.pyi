from satrnn._kernels.bptt import BpttWorkspace
from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util.arrays import F32

class OptimizerKernel:
    l1: float
    grid: float
    second_moments: F32
    def __init__(
        self,
        weights: PackedWeights,
        workspaces: list[BpttWorkspace],
        is_adam: bool,
        max_norm: float,
        copy_count: float,
    ) -> None: ...
    def set_bounds(self, lower: F32, upper: F32, is_by_fixed: bool) -> None: ...
    def step(self, rate: float, gradient_scale: float) -> float: ...
