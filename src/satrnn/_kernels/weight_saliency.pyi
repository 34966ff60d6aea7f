from satrnn._kernels.packed_weights import PackedWeights
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, F64, Indices

class SaliencyMaxima:
    stacked: F32
    def __init__(self, weights: PackedWeights) -> None: ...

def count_salient_weights(
    states: StateBuffer,
    positions: Indices,
    gradient: F64,
    thresholds: F32,
    counts: Indices,
    maxima: SaliencyMaxima,
) -> None: ...
