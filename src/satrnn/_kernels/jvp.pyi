from satrnn._kernels.batched_forward import BatchedForward
from satrnn._kernels.perturbation_metrics import PerturbationScorer
from satrnn._util.arrays import F32, F64

def add_directional_derivatives(
    scorer: PerturbationScorer, batch: BatchedForward, directions: F32, row_weights: F64, total: F64
) -> None: ...
