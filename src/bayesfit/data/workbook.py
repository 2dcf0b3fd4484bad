"""Spreadsheets: xlsx, and the xls and ods that the same library reads."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError

from bayesfit.data import limits
from bayesfit.data.assemble import assemble
from bayesfit.data.cells import Cells, cell
from bayesfit.data.layout import ROWS_SEARCHED, Row, find_header
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, listing, suggest

MOST_UNPACKED_BYTES = 2**30  # lower than for other files, since a workbook's parts are held at once
# The library holds every cell up to the last row and the last column, at 32 bytes each, however few are filled.
SMALL_GRID, MOST_CELLS = 2**15, 2**25
_PLACE = re.compile(rb"(<(?:\w+:)?(?:c|row)\s[^>]*?\br=[\"'])([A-Z]*)(\d+)")


def read_workbook(content: bytes, source: str, options: ReadOptions) -> Table:
    try:
        book = _Book.of(content, source)
        rows = _sheet_rows(book, source, options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(
            f"this is no spreadsheet that can be read ({error})",
            Location(source),
            "If it is a zip archive, unpack it. Otherwise save it again as xlsx or CSV, without a password.",
        ) from None
    header = find_header(rows[: ROWS_SEARCHED + (options.header or 0)], source, options.header)
    rows = [row for row in rows if row.line > header.line]
    columns = [Cells.of(cells) for cells in zip(*(row.cells for row in rows), strict=True)]
    lines = np.array([row.line for row in rows])
    table = assemble(source, header.names(), columns, lines, options, places=book.columns[: len(columns)])
    return replace(table, row_numbers=np.arange(1, len(lines) + 1)) if len(table.columns) > 1 else table


@dataclass
class _Book:
    """`lines` and `columns` say where the library's rows and columns stand in the user's sheet."""

    workbook: CalamineWorkbook
    lines: Sequence[int] = range(1, 2**31)
    columns: Sequence[int] = range(1, 2**31)

    @classmethod
    def of(cls, content: bytes, source: str) -> _Book:
        if not content.startswith(b"PK"):
            return cls(CalamineWorkbook.from_filelike(io.BytesIO(content)))
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            limit = limits.unpacked_limit(len(content), MOST_UNPACKED_BYTES)
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise limits.too_large(limit, source, "Save the sheet as CSV or Parquet.")
            parts = {name: archive.read(name) for name in archive.namelist()}
        sheets = {name: text for name, text in parts.items() if "worksheets/" in name and name.endswith(".xml")}
        if not any(map(_is_sparse, sheets.values())):
            return cls(CalamineWorkbook.from_filelike(io.BytesIO(content)))
        sheets, lines, columns = _closed_up(sheets, source)
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, text in (parts | sheets).items():
                archive.writestr(name, text)
        return cls(CalamineWorkbook.from_filelike(io.BytesIO(packed.getvalue())), lines, columns)

    def rows(self, name: str) -> list[Row]:
        """The rows of a sheet that are not empty."""
        sheet = self.workbook.get_sheet_by_name(name, load_merged_cells=False)
        grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        every = (
            Row(line, line, [value.value if isinstance(value, CellError) else cell(value) for value in values])
            for line, values in zip(self.lines, grid, strict=False)
            if values.count("") < len(values)
        )
        return [row for row in every if row.filled()]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([65 + (number - 1) % 26]) if number else b""


def _is_sparse(sheet: bytes) -> bool:
    """Whether the sheet spans far more cells than its text could hold. Rows are stored in order."""
    width = max(map(_column_number, set(re.findall(rb" r=[\"']([A-Z]+)", sheet))), default=0)
    last = _PLACE.search(sheet, sheet.rfind(b"<", 0, max(sheet.rfind(b' r="'), sheet.rfind(b" r='"), 0)))
    return bool(last and width * int(last[3]) > max(SMALL_GRID, len(sheet) // 8))


def _closed_up(sheets: dict[str, bytes], source: str) -> tuple[dict[str, bytes], list[int], list[int]]:
    """The sheets without the rows and columns that none of them has, and the numbers of those that remain."""
    used = {name: [found[1:] for found in _PLACE.findall(text)] for name, text in sheets.items()}
    lines = sorted({int(digits) for places in used.values() for _, digits in places})
    columns = sorted({_column_number(letters) for places in used.values() for letters, _ in places} - {0})
    new_lines = {line: b"%d" % new for new, line in enumerate(lines, 1)}
    new_columns = {_column_letters(old): _column_letters(new) for new, old in enumerate([0, *columns])}
    sheets = {
        name: _PLACE.sub(lambda found: found[1] + new_columns[found[2]] + new_lines[int(found[3])], text)
        for name, text in sheets.items()
    }
    if len(lines) * len(columns) > MOST_CELLS and any(map(_is_sparse, sheets.values())):
        cause = f"this workbook's cells are scattered over {len(lines):,} rows and {len(columns):,} columns"
        raise InputError(cause, Location(source), "Copy the table alone to a new workbook, or save it as CSV.")
    # The stated size would be reserved.
    return {name: re.sub(rb"<(\w+:)?dimension [^>]*/>", b"", text) for name, text in sheets.items()}, lines, columns


def _sheet_rows(book: _Book, source: str, wanted: str | int | None) -> list[Row]:
    """The rows of the wanted sheet, or else of the only one that has any."""
    names = book.workbook.sheet_names
    if wanted is None:
        filled = (pair for pair in zip(names, map(book.rows, names), strict=True) if pair[1])
        first, rows = next(filled, ("", []))
        if others := [name for name, _ in filled]:
            cause = f"{1 + len(others)} sheets hold data: {listing([first, *others], 40)}"
            raise InputError(cause, Location(source), "Name one with data.sheet.")
        return rows
    if str(wanted) in names:
        return book.rows(str(wanted))
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return book.rows(names[int(wanted) - 1])
    remedy = suggest(str(wanted), names, "data.sheet takes a position from 1, or one of")
    raise InputError(f'no sheet named "{wanted}"', Location(source), remedy)
