"""The top of a delimited file: its first rows, and the separator that they show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from bayesfit.data.layout import Row, likeliest_header
from bayesfit.data.records import Records, split
from bayesfit.errors import InputError

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# No text holds this, so a file split on it has one column.
NO_SEPARATOR = "\x1f"
_FILLED_LINE = re.compile(rb"[\s,;|]*+[^\r\n]++")


def split_top(content: bytes, given: str | None, lines: int) -> tuple[str, Records]:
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
        return given, split(top, given)
    # Ties go to the first: semicolons are there because the cells hold commas. Spaces are the last resort.
    for marks in ("\t;|,", " "):
        splits = {mark: split(top, mark) for mark in marks if mark.encode() in top}
        runs = {mark: _even_run(records.rows, mark, top) for mark, records in splits.items()}
        if any(runs.values()):
            return (best := max(runs, key=runs.__getitem__)), splits[best]
    return NO_SEPARATOR, split(top, NO_SEPARATOR)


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
