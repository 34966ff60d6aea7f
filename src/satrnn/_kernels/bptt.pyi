from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32, Codes, Indices

class BpttWorkspace:
    states: F32
    def __init__(
        self,
        weights: PackedWeights,
        data: SequenceBatch,
        input_map: Codes,
        output_map: Codes,
        max_stream_count: int,
        row_count: int,
    ) -> None: ...
    def assign_streams(self, start_positions: Indices, lengths: Indices) -> None: ...
    def set_noise(self, noise: F32) -> None: ...
    def set_binarization(self, hardness: float, noise_scale: float, penalty: float) -> None: ...
    def backpropagate(self, offset: int, window: int, noise_row: int) -> float: ...
