"""Numbers as people write them: either decimal mark, with or without thousands separators."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from math import nan

# What float() reads, less its underscores and the digits of other scripts.
_PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I | re.A)
MOST_LEVELS = 12  # more distinct values than this are measurements, not the levels of a design
_SPACERS = " \u00a0\u202f\u2009'’"
_TO_PLAIN = {".": str.maketrans("−–", "--", _SPACERS + ","), ",": str.maketrans("−–,", "--.", _SPACERS + ".")}


@cache
def _pattern(mark: str) -> re.Pattern[str]:
    other = "," if mark == "." else "."
    # The second form is the Indian 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{_SPACERS}{other}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}(?<![{mark}]...)"
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+\-−–]?(?:(?:{digits})(?:e[+\-−]?\d+)?|inf|infinity)", re.I | re.A)


def number(text: str, mark: str) -> float:
    """The value of `text` if `mark` is the decimal mark, or NaN."""
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    return float(text.translate(_TO_PLAIN[mark])) if _pattern(mark).fullmatch(text) else nan


def is_number(text: str) -> bool:
    return any(_pattern(mark).fullmatch(text) for mark in ".,")


def is_ambiguous(text: str) -> bool:
    """`1,234` and `1.234`: a number under either mark, but not the same one."""
    return text[-4:-3] in (".", ",") and all(_pattern(mark).fullmatch(text) for mark in ".,")


def decimal_mark(text: str) -> str | None:
    """The only mark under which `text` is a number, if there is just one."""
    if "." not in text and "," not in text:
        return None
    marks = [mark for mark in ".," if _pattern(mark).fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def is_identifier(text: str) -> bool:
    """Digits that a float would not give back: leading zeros, or more than it holds."""
    digits = text.lstrip("+-")
    return digits.isdigit() and ((len(digits) > 1 and digits[0] == "0") or len(digits) > 15)


def count_quantities(texts: Sequence[str], weights: Sequence[int]) -> int:
    """How many cells are a number with something attached: `<0.1`, `$1,200`, `45%`, `12 kg`.

    Units in letters count only when they come with many values, since `5 mg` and `10 mg` are fair levels.
    """
    figure = r"[+\-−]?[.,]?\d[\d.,'\s]*+"
    signed = re.compile(rf"[-(]?[<>≤≥~≈$€£¥₹]=?\s?{figure}\D{{0,12}}|\({figure}\)|{figure}[%‰$€£¥₹*-]")
    lettered = re.compile(rf"{figure}\D{{1,12}}[23]?|(?:USD|EUR|GBP|CHF|R\$|US\$)\s?{figure}")
    sure, likely = 0, []
    for text, weight in zip(texts, weights, strict=True):
        if signed.fullmatch(text):
            sure += weight
        elif lettered.fullmatch(text):
            likely.append(weight)
    return sure + (sum(likely) if are_many(likely) else 0)


def are_many(weights: Sequence[int]) -> bool:
    """Whether values that are held by so many rows each are measurements, not the levels of a design."""
    return len(weights) > MOST_LEVELS or (len(weights) > 3 and 2 * len(weights) > sum(weights))
