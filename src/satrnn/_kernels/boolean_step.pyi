from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32, Codes, Indices, Shorts, Signs

class BooleanAutomaton:
    def __init__(
        self,
        weights: PackedWeights,
        partial_sums: Shorts,
        input_projections: Shorts,
        bounds: Shorts,
        float_bounds: F32,
    ) -> None: ...
    def allocate_states(self, row_count: int, step_count: int) -> Signs: ...
    def advance(
        self,
        start_states: Signs,
        initial_states: Signs,
        data: SequenceBatch,
        start_positions: Indices,
        out: Signs,
    ) -> None: ...
    def count_influence(self, signs: Signs, inputs: Codes) -> Codes: ...
