"""Names for the array types that pass between layers, and a few operations that numpy lacks."""

from collections.abc import Sequence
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
WORKING_BYTES = 30 * 2**20  # just under glibc's largest threshold for mapping memory afresh


def keep_working_memory() -> None:
    """Once glibc has freed a block this large, it keeps the memory of one step's arrays for the next."""
    np.empty(WORKING_BYTES, np.uint8)


def triangle(matrix: Floats) -> Floats:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def log_mean(logs: Floats) -> Floats:
    """The log of the mean of exp(logs), along the last axis."""
    top = np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0)
    return np.log(np.exp(logs - top).mean(axis=-1)) + top[..., 0]


def combined_codes(codes: Sequence[Ints]) -> Ints:
    """Numbers the combinations of these codes that occur, in order."""
    places = np.zeros(len(codes[0]), dtype=np.int64)
    for each in codes:
        places = np.unique_inverse(places * (each.max(initial=0) + 1) + each)[1]
    return places


def positions_by_code(codes: Ints) -> list[Ints]:
    """For each code from zero up, the positions that have it."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
