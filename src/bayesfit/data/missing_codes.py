"""Codes for missing values: emptying those that the user lists, and finding those that may have been forgotten."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import numerals
from bayesfit.data.table import Column, spell

SHEET_ERRORS = frozenset(
    {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#FIELD!", "#ERROR!"}
)
# Among labels. `None`, `null`, `ND` and `Na` are left out, since they name treatments, genotypes, states and elements.
_WORDS = re.compile(r"(?i:n/a|n\.a\.?|missing|<na>)|na|NULL|\\N|\.\.?|\?|-{1,3}|[–—]|-9{2,}")
_NINES = re.compile(r"-?9{2,}(\.9+)?")
# 97 and 98 for "refused" and "don't know", 77 and 88 likewise, and the ends of 16-bit and 32-bit integers.
_OTHERS = re.compile(r"-?(9+[678]|6{2,}|7{2,}|8{2,})|-999\.25|-3276[78]|-214748364[78]")
# A 9 is left out: too many real scales and counts skip to it.
_SMALL = (-1, -7, -8, -9)
# Fewer rows than this say too little about what is usual.
LEAST_OTHER_ROWS = 5


def without_codes(column: Column, codes: Collection[str]) -> Column:
    """The column with the cells that hold these codes made empty. A number matches every spelling of it."""
    if not codes:
        return column
    coded = column.holds(codes)
    emptied = replace(
        column,
        numbers=None if column.numbers is None else np.where(coded, np.nan, column.numbers),
        codes=None if column.codes is None else np.where(coded, -1, column.codes),
        levels=tuple(level for level in column.levels if level not in codes),
    )
    return emptied.compacted()


def likely_codes(column: Column) -> tuple[str, ...]:
    """The cells that may stand for a missing value. A declared category stands for itself."""
    found = [label for label in column.labels if label in SHEET_ERRORS or (len(label) < 9 and _WORDS.fullmatch(label))]
    if found and any(label and not label.strip("+") for label in column.labels):  # grades, from - to +++
        found = [label for label in found if label.strip("-–—")]
    if column.numbers is not None and not column.is_date:
        found = [label for label in found if not numerals.is_number(label)]
        found += map(spell, _outlying_codes(column.numbers))
    return tuple(text for text in found if text not in column.levels)


def _is_code(value: float) -> bool:
    return value in _SMALL or any(pattern.fullmatch(spell(value)) for pattern in (_NINES, _OTHERS))


def _outlying_codes(numbers: Floats) -> list[float]:
    """The least and the greatest values, if they are spelled like codes and lie apart from the rest."""
    if not len(numbers) or not any(_is_code(end.reduce(numbers)) for end in (np.fmin, np.fmax)):
        return []
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    low = next((i for i, value in enumerate(values) if value > 0 or not _is_code(value)), len(values))
    high = next((i for i in range(len(values), low, -1) if values[i - 1] < 0 or not _is_code(values[i - 1])), low)
    rest = values[low:high]
    if len(rest) < 2 or counts[low:high].sum() < LEAST_OTHER_ROWS:
        return []
    # From the inside out, since a value that is no code widens the range: ages up to 88, and then 99.
    for inward in (range(low - 1, -1, -1), range(high, len(values))):
        for index in inward:
            if _lies_apart(values[index], counts[index], values[low:high]):
                break
            low, high = min(low, index), max(high, index + 1)
    return [*values[:low].tolist(), *values[high:].tolist()]


def _lies_apart(value: float, count: int, rest: Floats) -> bool:
    gap, span = max(rest[0] - value, value - rest[-1]), rest[-1] - rest[0]
    is_only_negative = value < 0 <= rest[0]
    if value in _SMALL:
        return is_only_negative and gap >= 2 and (count >= 2 or gap > span / 2)
    if _NINES.fullmatch(spell(value)):
        return is_only_negative or gap > span
    # Two digits are as likely an outlier as a code, unless they recur.
    return (gap > 2 * span and (count >= 2 or abs(value) > 100)) or (is_only_negative and count >= 2)
