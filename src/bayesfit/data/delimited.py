"""CSV and its kin: the separator that the first rows show, and the columns below the header."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from bayesfit.arrays import Ints
from bayesfit.data import records
from bayesfit.data.assemble import assemble
from bayesfit.data.cells import Cells
from bayesfit.data.layout import ROWS_SEARCHED, Row, find_header, likeliest_header
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.records import LABELS, WHOLE, Part, Records, RowBlock
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, Location, plural

SMALL_BYTES = 2**15  # below this, choosing the columns' types takes longer than it saves
# Parsing a slab at a time keeps Arrow's memory small, and confines the slow way to where it is needed.
SLAB_BYTES = 2**23
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# No text holds this, so a file split on it has one column.
NO_SEPARATOR = "\x1f"
_FILLED_LINE = re.compile(rb"[\s,;|]*+[^\r\n]++")


def read_delimited(content: bytes, source: str, options: ReadOptions) -> Table:
    """`content` is UTF-8."""
    separator, top = _split_top(content, options.separator, ROWS_SEARCHED + (options.header or 0))
    rows = top.rows
    if not rows and top.unclosed:
        raise _unclosed(source, top.unclosed)
    header = find_header(rows, source, options.header)
    sample = [row for row in rows if row.line > header.line]
    names = header.names()
    # Unless R's quotes are there, a surplus cell after a comma is likelier half of a number such as 2,5.
    if (separator != "," or content.startswith(b'"')) and _has_row_names(names, sample):
        names.insert(0, "")
    body = _Body(source, separator, names, header.line)
    if len(content) > SMALL_BYTES:
        body.plan(sample, options.decimal)
    breaks = islice(re.finditer(rb"\r\n?|\n", content), header.end - 1, None)
    contents, lines = body.read(content, next((found.end() for found in breaks), len(content)), header.end + 1)
    marks = {body.mark} if pa.float64() in body.types else set()
    found = (mark for cells in contents if isinstance(cells, Cells) for mark in cells.marks)
    if separator == ";" and not marks and not any(found):
        # Semicolons hint at decimal commas, enough to put `1.234` in doubt but not to settle `1,234`.
        marks = {".", ","}
    table = assemble(source, names, contents, lines, options, marks)
    # In a file of one column, an empty line is an empty cell, and so a gap.
    skips = len(names) > 1 and lines[-1] - lines[0] >= len(lines)
    return replace(table, row_numbers=np.arange(1, len(lines) + 1)) if skips else table


def _unclosed(source: str, line: int) -> InputError:
    return InputError(
        f"a quote in this row never closes, or a cell has over {records.MOST_CHARACTERS:,} characters",
        Location(source, line),
        'Close the quote. Inside a quoted cell, write a quote twice: "5"" nail".',
    )


def _has_row_names(names: Sequence[str], sample: Sequence[Row]) -> bool:
    """R's `write.table` starts each row with a distinct name, for which the header has no cell."""
    return (
        len({row.cells[0] for row in sample}) == len(sample)
        and all(len(row.cells) == len(names) + 1 for row in sample)
        and any(str(row.cells[-1]).strip() for row in sample)
    )


@dataclass
class _Body:
    """Reads the rows below the header. `types` says how Arrow is to read each column."""

    source: str
    separator: str
    names: list[str]
    header_line: int
    mark: str = "."
    types: list[pa.DataType] = field(default_factory=list)
    # The columns expected to hold plain numbers, each with the spelling that needs no label.
    plain: dict[int, str] = field(default_factory=dict)

    def plan(self, sample: Sequence[Row], decimal: str | None) -> None:
        """Chooses the columns' types. Many different plain numbers need no labels, so they skip the dictionary."""
        widths = [len(row.cells) for row in sample]
        width = max(set(widths), key=widths.count, default=0)
        if width < self.needed:
            return
        columns = [Cells.of(c) for c in zip(*(r.cells for r in sample if len(r.cells) == width), strict=True)]
        commas, points = (sum(cells.marks[mark] for cells in columns) for mark in ",.")
        self.mark = decimal or ("," if commas > points else ".")
        fraction = rf"{WHOLE}(?:[{self.mark}][0-9]+)?(?:[eE][+-]?[0-9]+)?"
        self.types = [LABELS] * width
        for index, cells in enumerate(columns[: len(self.names)]):
            spelling = fraction if cells.marks[self.mark] else WHOLE
            varied = len(cells.texts) > max(20, len(sample) // 2)
            if varied and all(map(re.compile(spelling).fullmatch, cells.texts)):
                self.plain[index] = spelling
                # Whole numbers are read as labels all the same, since a `007` may come later.
                self.types[index] = LABELS if spelling == WHOLE else pa.float64()

    @property
    def needed(self) -> int:
        """Rows may stop after the last column that has a name."""
        return max(index for index, name in enumerate(self.names, 1) if name)

    def read(self, content: bytes, start: int, line: int) -> tuple[list[Cells | Column], Ints]:
        piles = [_Pile() for _ in self.names]
        lines: list[Ints] = [np.empty(0, np.int64)]
        for slab in _slabs(content, start):
            found = records.split_plain(slab, self.separator, self.types, self.mark, line) if self.types else None
            found = found or records.split(bytes(slab), self.separator, line, len(self.types or self.names))
            self._check_widths(found.blocks, content)
            if found.unclosed:
                raise _unclosed(self.source, found.unclosed)
            line = found.next_line
            for block in found.blocks:
                lines.append(block.lines)
                unwritten = [Cells(np.zeros(len(block.lines), np.int32), [""])] * len(self.names)
                for index, (pile, part) in enumerate(zip(piles, block.columns + unwritten, strict=False)):
                    if index in self.plain and isinstance(part, Cells):
                        part = self._unlabelled(part, self.plain[index])
                    pile.add(part)
        every = np.concatenate(lines)
        # Rows of different widths came apart.
        order = np.argsort(every) if (np.diff(every) < 0).any() else slice(None)
        return [pile.whole(order) for pile in piles], every[order]

    def _check_widths(self, blocks: Sequence[RowBlock], content: bytes) -> None:
        ragged = [
            (int(line), len(block.columns))
            for block in blocks
            for line in block.lines[(len(block.columns) < self.needed) | ~block.are_empty(len(self.names))][:1]
        ]
        if not ragged:
            return
        line, width = min(ragged)
        text = next(islice(re.finditer(rb"([^\r\n]*)(?:\r\n?|\n|$)", content), line - 1, None))[1].decode().rstrip()
        fix = "Give it a cell for each column, or remove it if it is a note."
        if width > len(self.names):
            fix = "Put quotes around any cell that holds the separator."
        raise InputError(
            f"this row has {plural(width, 'cell')}, but the header on line {self.header_line} has {self.needed}",
            Location(self.source, line, text, 0, len(text)),
            f"{fix} If the header or the separator was mistaken, set data.header or data.separator.",
        )

    def _unlabelled(self, cells: Cells, spelling: str) -> Part:
        """Gives plain numbers if every cell has that spelling, so that one odd row does not label every column."""
        if not all(map(re.compile(spelling).fullmatch, cells.texts)):
            return cells
        numbers = {text: float(text.replace(",", ".")) for text in cells.texts}
        return np.array([numbers.get(str(value), np.nan) for value in cells.values])[cells.codes]


def _slabs(content: bytes, start: int) -> Iterator[memoryview]:
    """Runs of whole rows, without the empty lines that end the file."""
    tail = content[-4096:]
    stop = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    while start < stop:
        end = content.find(b"\n", start + SLAB_BYTES, stop) + 1 or stop
        quotes = content.count(b'"', start, end) if end < stop and content.find(b'"', start, end) >= 0 else 0
        # A cell of several lines is kept whole. A quote that stays open longer is a lone one, as in 5".
        reach = end
        while quotes % 2 and reach < min(stop, end + 2**17):
            further = content.find(b"\n", reach, stop) + 1 or stop
            quotes += content.count(b'"', reach, further)
            reach = further
        end = end if quotes % 2 else reach
        yield memoryview(content)[start:end]
        start = end


class _Pile:
    """One column, gathered slab by slab. Plain numbers grow in place, so they are never held twice."""

    def __init__(self) -> None:
        self.numbers = np.empty(0)
        self.codes: list[Ints] = []
        self.seen: dict[str | float, int] = {}

    def add(self, part: Part) -> None:
        if not isinstance(part, Cells) and not self.codes:
            self.numbers.resize(len(self.numbers) + len(part), refcheck=False)
            self.numbers[len(self.numbers) - len(part) :] = part
            return
        if len(self.numbers):
            earlier, self.numbers = self.numbers, np.empty(0)
            self.add(Cells.of_numbers(earlier))
        cells = part if isinstance(part, Cells) else Cells.of_numbers(part)
        codes = [self.seen.setdefault(value, len(self.seen)) for value in cells.values]
        self.codes.append(np.array(codes, np.int32)[cells.codes])

    def whole(self, order: Ints | slice) -> Cells | Column:
        return Cells(np.concatenate(self.codes)[order], list(self.seen)) if self.codes else Column(self.numbers[order])


def _split_top(content: bytes, given: str | None, lines: int) -> tuple[str, Records]:
    """The separator that splits the longest run of the first `lines` filled lines evenly, and those lines split.

    `csv.Sniffer` is misled by titles, decimal commas and files of one column.
    """
    end = 0
    for _ in range(lines):
        end = found.end() if (found := _FILLED_LINE.match(content, end)) else end
    top = content[:end]
    if given is not None:
        given = _NAMED.get(given, given)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            raise InputError(f'data.separator is "{given}"', None, 'Give one character, such as ";", or "tab".')
        return given, records.split(top, given)
    # Ties go to the first: semicolons are there because the cells hold commas. Spaces are the last resort.
    for marks in ("\t;|,", " "):
        splits = {mark: records.split(top, mark) for mark in marks if mark.encode() in top}
        runs = {mark: _even_run(found.rows, mark, top) for mark, found in splits.items()}
        if any(runs.values()):
            return (best := max(runs, key=runs.__getitem__)), splits[best]
    return NO_SEPARATOR, records.split(top, NO_SEPARATOR)


def _even_run(rows: Sequence[Row], separator: str, content: bytes) -> int:
    if all(len(row.cells) == 1 for row in rows):
        return 0
    header = likeliest_header(rows)
    if len(header.cells) == 1 or (separator == " " and not _is_spaced(rows, content)):
        return 0
    if header.count_numbers() == len(header.cells) and separator == "," and _is_one_column(rows):
        return 0
    runs = groupby(len(row.cells) for row in rows)
    return max(len(list(run)) for width, run in runs if width > 1)


def _is_one_column(rows: Sequence[Row]) -> bool:
    """A lone name above `1,5` and `2,25`, whose commas are decimal marks or group thousands."""
    lone = len(rows[0].cells) == 1
    joined = (Row(0, 0, [",".join(map(str, row.cells))]) for row in rows if len(row.cells) > 1)
    return lone and all(row.count_numbers() for row in joined)


def _is_spaced(rows: Sequence[Row], content: bytes) -> bool:
    """Words in one column have spaces too, so this takes an even table of numbers or quoted cells."""
    widths = [len(row.filled()) for row in rows]
    quoted = content.startswith(b'"')
    even = len(set(widths[1:])) == 1 and widths[1] - widths[0] in ((0, 1) if widths[0] > 1 else (0,))
    return even and (quoted or any(row.count_numbers() for row in rows))
