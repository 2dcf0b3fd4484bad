"""The top of a delimited file: its first rows, and the separator that they show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from bayesfit.data.layout import ROWS_SEARCHED, Row, likeliest_header
from bayesfit.data.records import split
from bayesfit.errors import InputError

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# No text holds this, so a file split on it has one column.
NO_SEPARATOR = "\x1f"
_FILLED_LINE = re.compile(rb"[\s,;|]*+[^\r\n]++")


def top_of(content: bytes, lines: int = ROWS_SEARCHED) -> bytes:
    """That many lines, not counting the empty ones."""
    ends = [0]
    while len(ends) <= lines and (found := _FILLED_LINE.match(content, ends[-1])):
        ends.append(found.end())
    return content[: ends[-1]]


def find_separator(content: bytes, given: str | None) -> str:
    """The separator that splits the longest run of rows evenly.

    `csv.Sniffer` is misled by titles, decimal commas and files of one column.
    """
    if given is not None:
        given = _NAMED.get(given, given)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            raise InputError(f'data.separator is "{given}"', None, 'Give one character, such as ";", or "tab".')
        return given
    # Ties go to the first: semicolons are there because the cells hold commas.
    top = top_of(content)
    runs = {mark: _even_run(top, mark) for mark in "\t;|," if mark.encode() in top}
    if not any(runs.values()) and b" " in top:
        runs[" "] = _even_run(top, " ")
    return max(runs, key=runs.__getitem__) if any(runs.values()) else NO_SEPARATOR


def _even_run(content: bytes, separator: str) -> int:
    rows = split(content, separator).rows()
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
