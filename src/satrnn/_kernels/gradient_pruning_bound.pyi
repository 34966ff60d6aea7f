from satrnn._kernels.packed_weights import PackedWeights

class PruningBounds:
    def __init__(self, weights: PackedWeights) -> None: ...
