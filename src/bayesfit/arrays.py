"""Names for the array types that pass between layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
# A number, or an array that broadcasts to (draws, rows).
Numeric: TypeAlias = Any
# A result table: named columns of one length, in order.
Frame: TypeAlias = dict[str, Any]

# A (draws, rows) array of this many cells stays in a processor's cache.
CHUNK_CELLS = 2**18


def triangle(matrix: Floats) -> Floats:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))
