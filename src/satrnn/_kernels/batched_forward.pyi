from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32, Codes, Indices

class BatchedForward:
    def __init__(
        self,
        weights: PackedWeights,
        data: SequenceBatch,
        start_positions: Indices,
        lengths: Indices,
        start_states: F32,
    ) -> None: ...
    def override_inputs(self, indices: Codes, projections: F32) -> None: ...
    def override_states(self, indices: Indices, values: F32) -> None: ...
    def compute_states(self, skipped_count: int) -> tuple[F32, F32]: ...
