from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util.arrays import F32, F64, Codes, Mask

class MaskedForward:
    def __init__(
        self,
        weights: PackedWeights,
        objective: ObjectiveKernel,
        true_targets: Codes,
        z: F32,
        h: F32,
        input_changes: F64,
    ) -> None: ...
    def compute_flows(self, mask: Mask) -> tuple[float, F32]: ...
