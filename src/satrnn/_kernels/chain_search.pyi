from satrnn._util.arrays import F32, F64, Indices, Shorts

class EdgeWeights:
    def __init__(self, Wh: F32) -> None: ...

class ChainSearch:
    overflow_lag: int
    def __init__(
        self,
        edges: EdgeWeights,
        slopes: F64,
        columns: F32,
        seed: F64,
        is_exact: bool,
        lag_count: int,
    ) -> None: ...
    def find_heaviest(
        self, first_lag: int, threshold: float, paths: Shorts, lags: Indices, weights: F64
    ) -> tuple[int, bool]: ...
