from satrnn._kernels.masked_forward import MaskedForward
from satrnn._util.arrays import Mask

class TabuSearch:
    def __init__(
        self, runs: MaskedForward, expected: float, tolerance: float, best: Mask, seed: int
    ) -> None: ...
    def improve_set(self, max_work: float) -> None: ...
