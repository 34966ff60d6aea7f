from satrnn._kernels.batched_forward import BatchedForward
from satrnn._kernels.objective import ObjectiveKernel
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, F64, Codes, Indices

class PerturbationScorer:
    def __init__(
        self, objective: ObjectiveKernel, original: StateBuffer, first: int, positions: Indices
    ) -> None: ...
    def measure_effects(
        self, batch: BatchedForward, effect: F64, kl: F64, flips: Codes, per_neuron: bool
    ) -> F32 | None: ...
