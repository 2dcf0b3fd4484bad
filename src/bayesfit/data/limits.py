"""How far a packed file may unpack. Real tables shrink tenfold or so, and a constant one without bound."""

from __future__ import annotations

from bayesfit.errors import InputError, Location

MOST_UNPACKED_BYTES = 4 * 2**30  # the text is held in memory
MOST_RATIO = 200  # far more than real tables shrink by
ALWAYS_UNPACKED_BYTES = 2**26  # so little is harmless at any ratio
MOST_ROWS = 10**8  # a column of so many takes 800 MB
# A cell takes 8 bytes once it is read, so this is the ratio above. The second is 256 MB.
MOST_CELLS_A_BYTE, ALWAYS_READ_CELLS = 25, 2**25


def unpacked_limit(packed_bytes: int, most: int = MOST_UNPACKED_BYTES) -> int:
    return min(most, max(ALWAYS_UNPACKED_BYTES, MOST_RATIO * packed_bytes))


def too_large(limit: int, source: str, remedy: str) -> InputError:
    cause = f"this file unpacks to more than {limit // 2**20:,} MB, the limit for its size"
    return InputError(cause, Location(source), remedy)


def check_cells(rows: int, columns: int, packed_bytes: int, source: str) -> None:
    """Refuses a file that is too large by the counts that it states, before any row is read."""
    if rows > MOST_ROWS:
        cause = f"this file has {rows:,} rows, and the limit is {MOST_ROWS:,}"
        raise InputError(cause, Location(source), "Take a sample, or count equal rows and use weights().")
    if rows * columns > (most := max(ALWAYS_READ_CELLS, MOST_CELLS_A_BYTE * packed_bytes)):
        cause = f"this file has {rows * columns:,} cells, and the limit for its size is {most:,}"
        remedy = "Save only the columns that are needed, count equal rows and use weights(), or save it as CSV."
        raise InputError(cause, Location(source), remedy)
