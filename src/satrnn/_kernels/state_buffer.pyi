from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32, Indices

class StateBuffer:
    origin: int
    capacity: int
    state_count: int
    derivative_count: int
    z: F32
    h: F32
    carried: F32
    derivatives: F32
    def __init__(
        self,
        weights: PackedWeights,
        data: SequenceBatch,
        origin: int,
        capacity: int,
        start_state: F32 | None,
    ) -> None: ...
    def extend(self, stop: int, with_derivatives: bool) -> None: ...
    def gather_previous_states(self, positions: Indices) -> F32: ...
