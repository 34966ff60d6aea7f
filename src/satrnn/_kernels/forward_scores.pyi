from satrnn._kernels.batched_forward import BatchedForward
from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, F64, Mask

def score_batch(
    batch: BatchedForward,
    objective: ObjectiveKernel,
    mask: Mask,
    divisor: float = 1,
    original: StateBuffer | None = None,
) -> tuple[F64, F32]: ...
