from satrnn._util.arrays import F32

class PackedWeights:
    hidden_size: int
    symbol_count: int
    output_count: int
    max_state: float
    active_threshold: float
    stacked: F32
    output_bias: F32
    def __init__(
        self, Wx: F32, Wh: F32, bh: F32, Wy: F32, by: F32, h0: F32, is_relu: bool, is_sigmoid: bool
    ) -> None: ...

def compute_logits(weights: PackedWeights, h: F32) -> F32: ...
