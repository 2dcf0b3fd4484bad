"""A column's cells, before it is known what they are."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property
from math import isnan, nan
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data import dates, numerals
from bayesfit.data.missing_codes import SHEET_ERRORS
from bayesfit.data.table import MISSING_LABELS, Column, spell

# Text to be interpreted, or a number that the file itself typed as one.
Cell: TypeAlias = str | float
# Stand-ins for a value. They are strays among numbers, however many there are.
_PLACEHOLDERS = frozenset({"n/a", "na", "n.a.", "nd", "n.d.", "null", "missing", "-", "--", "–", "—", ".", "?"})
LARGEST_WHOLE = 10**15  # past this, a float no longer tells whole numbers apart by their last digit
_PADDING = " \t\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029\u00a0\u202f\u3000\u200b\ufeff"


def trim(text: str) -> str:
    """An accent may be part of its letter or follow it. Both are the same text."""
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def is_placeholder(text: str) -> bool:
    return text.lower() in _PLACEHOLDERS or text in SHEET_ERRORS


def label(value: Cell) -> str:
    return value if isinstance(value, str) else spell(value)


def cell(value: object) -> Cell:
    """A value from a spreadsheet or from Python, as a cell."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float):
        return "" if isnan(value) else float(value)
    if isinstance(value, np.float32 | np.float16):  # 0.2 is 0.2, not 0.20000000298
        return cell(float(str(value)))
    if isinstance(value, np.datetime64 | np.timedelta64):
        return cell(value.astype(f"{value.dtype.char}8[us]").item())
    if isinstance(value, time | timedelta):
        return dates.Seconds.of(value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, Integral) and abs(int(value)) >= LARGEST_WHOLE:
        return str(value)
    if isinstance(value, Real):
        return cell(float(value))
    if isinstance(value, date):
        return dates.iso(value if isinstance(value, datetime) else datetime.combine(value, time()))
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Cells:
    """A column before it is interpreted: `codes` index the distinct `values`. An empty cell is ""."""

    codes: Ints
    values: Sequence[Cell]

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> Cells:
        seen: dict[Cell, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in cells], np.int32)
        return cls(codes, [trim(value) if isinstance(value, str) else value for value in seen])

    @classmethod
    def of_codes(cls, codes: Ints, values: Iterable[Cell]) -> Cells:
        """Makes cells from codes in which -1 is an empty cell."""
        distinct = cls.of([*values, ""])
        return cls(distinct.codes[codes], distinct.values)

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Cells:
        values, codes = np.unique(numbers, return_inverse=True)
        return cls(codes, [cell(value) for value in values.tolist()])

    def without(self, codes: Collection[str]) -> Cells:
        """The same cells, with those that are spelled as one of `codes` made empty."""
        return Cells(self.codes, ["" if value in codes else value for value in self.values]) if codes else self

    def are_empty(self) -> Bools:
        return np.array([value == "" for value in self.values], bool)[self.codes]

    @cached_property
    def weights(self) -> list[int]:
        return list(np.bincount(self.codes, minlength=len(self.values)).tolist())

    @cached_property
    def texts(self) -> dict[str, int]:
        """The cells that need interpreting, and how many rows hold each."""
        texts: dict[str, int] = {}
        for value, weight in zip(self.values, self.weights, strict=True):
            if weight and isinstance(value, str) and value and value not in MISSING_LABELS:
                texts[value] = texts.get(value, 0) + weight
        return texts

    @cached_property
    def stated(self) -> dict[str, int]:
        """The `texts` that are no placeholders for a missing value."""
        return {text: n for text, n in self.texts.items() if not is_placeholder(text)}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether half of the cells that say anything, or many different ones, are numbers or quantities."""
        others = {text: n for text, n in self.texts.items() if not numerals.is_number(text)}
        if not others:
            return True
        typed = [n for value, n in zip(self.values, self.weights, strict=True) if isinstance(value, float)]
        numbers = sum(typed) + sum(self.texts.values()) - sum(others.values())
        distinct = len(typed) + len(self.texts) - len(others)
        words = {text: n for text, n in others.items() if not is_placeholder(text)}
        quantities = numerals.count_quantities(list(words), list(words.values()))
        if distinct > max(numerals.MOST_LEVELS, len(others)):
            return True
        return numbers + quantities >= max(1, sum(words.values()) - quantities)

    @cached_property
    def marks(self) -> Counter[str]:
        """How many rows can only be read with each decimal mark."""
        marks: Counter[str] = Counter()
        for text, weight in self.texts.items() if self.is_numeric else ():
            if mark := numerals.decimal_mark(text):
                marks[mark] += weight
        return marks

    def labelled(self, labels: Iterable[str] | None = None) -> Column:
        """The cells as a column of text, with a label for each value. Equal labels merge."""
        seen: dict[str, int] = {}
        pairs = zip(labels or map(label, self.values), self.weights, strict=True)
        codes = [seen.setdefault(text, len(seen)) if text and n else -1 for text, n in pairs]
        return Column(None, np.array(codes, np.int32)[self.codes], tuple(seen))


def categorical(codes: Ints, values: Sequence[Cell], is_ordered: bool = False) -> Column:
    """Declared categories, in their order. `codes` index them, with -1 for an empty cell."""
    cells = Cells.of_codes(codes, values)
    levels = tuple(dict.fromkeys(filter(None, map(label, cells.values))))
    column = replace(cells.labelled(), levels=levels, is_ordered=is_ordered)
    numbers = np.array([numerals.number(text, ".") for text in column.labels])
    if not len(numbers) or np.isnan(numbers).any():
        return column
    return replace(column, numbers=np.append(numbers, nan)[column.codes])
