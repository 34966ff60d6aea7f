"""Names for the array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Codes = NDArray[np.int32]  # indices of symbols or of outputs
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Shorts = NDArray[np.int16]
Signs = NDArray[np.int8]


def read_only[Array: NDArray[Any]](array: Array) -> Array:
    array.setflags(write=False)
    return array


def strongest(values: NDArray[Any], count: int) -> list[int]:
    """The indices of the largest non-zero magnitudes, the earlier first among equals."""
    sizes = np.abs(values)
    found = []
    for _ in range(min(count, sizes.size)):
        if not sizes[top := int(sizes.argmax())] > 0:
            break
        found.append(top)
        sizes[top] = 0
    return found
