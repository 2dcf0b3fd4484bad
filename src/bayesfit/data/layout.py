"""Telling the data from what surrounds it in a file or a sheet: titles and the header."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from bayesfit.data import numerals
from bayesfit.data.cells import Cell, trim
from bayesfit.data.table import MISSING_LABELS, spell
from bayesfit.errors import InputError, Location

ROWS_SEARCHED = 100  # for the header, below any titles and notes


class Row(NamedTuple):
    """`line` is where the row starts, and `end` its last line, since a quoted cell may span several."""

    line: int
    end: int
    cells: Sequence[Cell]

    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if not isinstance(cell, str) or trim(cell)]

    def count_numbers(self) -> int:
        texts = [trim(cell) if isinstance(cell, str) else "0" for cell in self.cells]
        return sum(text in MISSING_LABELS or numerals.is_number(text) for text in texts)

    def is_comment(self) -> bool:
        """`sep=;` is Excel's hint at the separator."""
        return str(self.cells[0]).startswith(("# ", "sep="))

    def names(self) -> list[str]:
        """A name that wraps in its cell is joined by a space."""
        texts = (trim(cell) if isinstance(cell, str) else spell(cell) for cell in self.cells)
        return [" ".join(map(trim, text.splitlines())) for text in texts]


def likeliest_header(rows: Sequence[Row]) -> Row:
    """The fullest row above the first row of data, which is the first to be typically full and hold a number.

    `rows` are not empty. A title or a note fills at most half of the columns, or stands apart.
    """
    counts = [len(row.filled()) for row in rows]
    typical = sorted(counts)[len(counts) // 2]
    wide = [
        (row, count)
        for row, count in zip(rows, counts, strict=True)
        # R leaves the first of two columns unnamed.
        if 2 * count > typical or (len(row.cells) == 2 and row.cells[0] == "")
    ]
    data = next((i for i, (row, count) in enumerate(wide) if count >= typical and row.count_numbers()), 0)
    above = wide[:data] or wide[:1]
    above = [pair for pair in above if not pair[0].is_comment()] or above[-1:]
    most = max(count for _, count in above)
    fullest = [row for row, count in above if count == most]
    starts = {row.end + 1 for row in rows}
    return next((row for row in reversed(fullest) if row.line not in starts), fullest[0])


def find_header(rows: Sequence[Row], source: str, line: int | None) -> Row:
    """The row on `line` if the user gave one."""
    if not rows:
        raise InputError("the file is empty", Location(source))
    if line is not None:
        for row in rows:
            if row.line == line:
                return row
        raise InputError(f"data.header is {line}, but no row of names starts on that line", Location(source))
    header = likeliest_header(rows)
    if header.count_numbers() == len(header.filled()):
        raise InputError(
            "this row holds only numbers, where the columns' names should be",
            Location(source, header.line),
            "Add a row of names above it, or set data.header to the line that has the names.",
        )
    return header
