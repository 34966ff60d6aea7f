from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import F32

def run_without_mantissa(
    weights: PackedWeights, data: SequenceBatch, first: int, stop: int, start_state: F32
) -> F32: ...
