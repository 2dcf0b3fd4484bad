"""Splitting delimited text into cells, with Arrow's reader, and knowing the line that each row starts on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pyarrow.csv import InvalidRow

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data import buffers
from bayesfit.data.cells import Cells
from bayesfit.data.layout import Row
from bayesfit.data.table import MISSING_LABELS
from bayesfit.errors import InputError

LABELS = pa.dictionary(pa.int32(), pa.string())
MOST_CHARACTERS = 2**17  # in a cell: a longer one is taken for a quote that never closes
MOST_COLUMNS = 100_000  # Arrow is slow to set up each column
MANY_LABELS = 10_000  # enough to repay importing pyarrow.compute
WHOLE = r"-?(?:0|[1-9][0-9]{0,14})"
# The apostrophe with which bayesfit, like other programs, keeps a spreadsheet from running text as a formula.
_GUARDED = re.compile(r"'+\s*[=+\-@\t\r]")

Part: TypeAlias = Cells | Floats


@dataclass(frozen=True)
class RowBlock:
    """Rows that have the same number of cells. A quoted cell may make a row end on a later line than it starts."""

    columns: list[Part]
    lines: Ints
    ends: Ints

    def are_empty(self, start: int = 0) -> Bools:
        """The rows that have nothing in the columns from `start` on."""
        empty = np.ones(len(self.lines), bool)
        for part in self.columns[start:]:
            empty &= part.are_empty() if isinstance(part, Cells) else np.isnan(part)
        return empty

    def take(self, rows: Bools) -> RowBlock:
        columns = [Cells(p.codes[rows], p.values) if isinstance(p, Cells) else p[rows] for p in self.columns]
        return RowBlock(columns, self.lines[rows], self.ends[rows])

    def rows(self) -> list[Row]:
        cells = [map(part.values.__getitem__, part.codes.tolist()) for part in self.columns if isinstance(part, Cells)]
        return list(map(Row, self.lines.tolist(), self.ends.tolist(), zip(*cells, strict=True)))


@dataclass(frozen=True)
class Records:
    blocks: list[RowBlock]  # without the empty rows
    next_line: int
    unclosed: int | None = None  # the line of a row whose quote stays open. The blocks end above it.

    @cached_property
    def rows(self) -> list[Row]:
        return sorted(row for block in self.blocks for row in block.rows())


def _count_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _parse(
    text: bytes | memoryview, separator: str, types: Sequence[pa.DataType], mark: str, uneven: list[InvalidRow] | None
) -> pa.Table:
    """Rows of another width go to `uneven`. Without it they are an error, and threads can share the work."""
    names = [str(index) for index in range(len(types))]

    def set_aside(row: InvalidRow) -> str:
        assert uneven is not None
        uneven.append(row)
        return "skip"

    block_size, handler = (None, None) if uneven is None else (len(text) + 1, set_aside)
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(use_threads=uneven is None, block_size=block_size, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=handler),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=["", *MISSING_LABELS],
            decimal_point=mark,
            check_utf8=False,
        ),
    )


def _cells(codes: Ints, labels: list[str]) -> Cells:
    return Cells.of_codes(codes, (text[1:] if text[:1] == "'" and _GUARDED.match(text) else text for text in labels))


def _many_whole_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as floats, if no spelling is lost and it has many labels."""
    labels = column.chunk(0).dictionary
    if len(labels) < MANY_LABELS:
        return column
    import pyarrow.compute as pc

    if not pc.all(pc.match_substring_regex(labels, f"^{WHOLE}$")).as_py():
        return column
    numbers = labels.cast(pa.float64())
    return pa.chunked_array([numbers.take(chunk.indices) for chunk in column.chunks])


def split_plain(text: memoryview, separator: str, types: Sequence[pa.DataType], mark: str, line: int) -> Records | None:
    """The quick way, which takes numbers as they come. None unless each line is one row of these types."""
    try:
        table = _parse(text, separator, types, mark, None)
    except pa.ArrowInvalid:
        return None
    columns: list[Part] = []
    for column in table.columns:
        if column.type == LABELS:
            column = _many_whole_numbers(column.unify_dictionaries())
        if column.type == pa.float64():
            columns.append(buffers.floats(column))
            continue
        codes, labels = buffers.codes_and_labels(column)
        if re.search('[\r\n]|\0 +"', "\0" + "\0".join(labels)):
            return None
        columns.append(_cells(codes, labels))
    lines = np.arange(line, line + len(table))
    block = RowBlock(columns, lines, lines)
    # An empty row cannot be told from one of NA, nor be dropped, once its cells are numbers.
    return None if block.are_empty().any() else Records([block], line + len(table))


def split(content: bytes, separator: str, line: int = 1, width: int = 1) -> Records:
    """Any text, as labels. `width` is the number of cells that most rows are expected to have."""
    content = _unpadded(content, separator) + (b"" if content.endswith((b"\n", b"\r")) else b"\n")
    # An empty last row, which a quote that is still open takes in.
    content += b'""' + separator.encode() * (width - 1) + b"\n"
    uneven: list[InvalidRow] = []
    table = _parse(content, separator, [LABELS] * width, ".", uneven)
    count = len(table) + len(uneven)
    tables = [(table, np.delete(np.arange(count), [row.number - 1 for row in uneven]))]
    by_width = defaultdict(list)
    for row in uneven:
        by_width[row.actual_columns].append(row)
    if (widest := max(by_width, default=0)) > MOST_COLUMNS:
        cause = f"a row has {widest:,} cells, and the limit is {MOST_COLUMNS:,}"
        raise InputError(cause, None, "Is this a table? If so, save only the columns that are needed.")
    for size, rows in by_width.items():
        text = "".join(row.text + "\n" for row in rows).encode()
        tables.append((_parse(text, separator, [LABELS] * size, ".", []), np.array([row.number - 1 for row in rows])))

    heights, is_long, groups = np.ones(count, np.int64), np.zeros(count, bool), []
    for table, places in tables:
        columns = [buffers.codes_and_labels(column) for column in table.columns]
        for codes, labels in columns:
            if len(joined := "".join(labels)) > MOST_CHARACTERS or "\n" in joined or "\r" in joined:
                heights[places] += np.array([*map(_count_breaks, labels)], np.int64)[codes]
                is_long[places] |= np.array([len(text) > MOST_CHARACTERS for text in labels], bool)[codes]
        groups.append(([_cells(*column) for column in columns], places))
    ends = line - 1 + np.cumsum(heights)
    lines = ends - heights + 1
    is_long[-1] |= heights[-1] > 1
    unclosed = int(lines[is_long][0]) if is_long.any() else None
    blocks = [RowBlock(list(cells), lines[places], ends[places]) for cells, places in groups]
    blocks = [block.take(~block.are_empty() & (block.lines < (unclosed or np.inf))) for block in blocks]
    return Records([block for block in blocks if len(block.lines)], int(lines[-1]), unclosed)


def _unpadded(content: bytes, separator: str) -> bytes:
    """Removes the spaces before a cell, where they would hide its quote or count as separators."""
    if separator != " " and b' "' not in content:
        return content
    starts_cell = rb"(?<![^%s\r\n])" % re.escape(separator.encode())
    padded = starts_cell + rb' *+("(?:[^"]++|"")*+"?)'
    return re.sub(padded + (b"|" + starts_cell + b" +" if separator == " " else b""), rb"\1", content)
