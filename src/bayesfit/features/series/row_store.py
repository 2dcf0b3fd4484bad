"""The draws of each row, for a recursion that cannot go by chunks in any order. Many are kept on disk."""

from __future__ import annotations

import tempfile
import threading
import weakref

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric

HELD_CELLS = 2**24  # 128 MB, the most that is kept in memory


class RowFile:
    """Acts as an array of zeros (rows, draws), written a row at a time. Mapped memory would count as the process's."""

    def __init__(self, rows: int, draws: int) -> None:
        self.offsets, self.draws = np.arange(rows) * draws * 8, draws
        self.file, self.lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.truncate(rows * draws * 8)

    def __setitem__(self, row: int, values: Numeric) -> None:
        self.file.seek(self.offsets[row])
        self.file.write(np.full(self.draws, values, dtype=float).data)

    def __getitem__(self, rows: Ints | slice) -> Floats:
        found = np.empty((len(self.offsets[rows]), self.draws))
        with self.lock:
            for offset, row in zip(self.offsets[rows].tolist(), found, strict=True):
                self.file.seek(offset)
                self.file.readinto(row.data)
        return found


RowStore = Floats | RowFile


def row_store(rows: int, draws: int) -> RowStore:
    return np.zeros((rows, draws)) if rows * draws <= HELD_CELLS else RowFile(rows, draws)
