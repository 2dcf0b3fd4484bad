"""Reading a column's cells as numbers, dates, times or text. Each distinct cell is looked at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from math import isnan, nan

import numpy as np

from bayesfit.data import dates, numerals
from bayesfit.data.cells import Cell, Cells, label
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.table import Column, Unsettled, spell

DATE_ORDERS = ("dmy", "mdy")


def interpret(cells: Cells, options: ReadOptions, marks: Collection[str], fitted: str = "") -> Column:
    """`marks` are the decimal marks of the whole file, and `fitted` is the convention of a fitted namesake."""
    if not cells.is_numeric:
        return _as_dates(cells, options.dates, fitted) or _as_times(cells, fitted) or cells.labelled()
    if any(isinstance(value, dates.Seconds) for value in cells.values):
        if plain := [value for value in cells.values if type(value) is float and value]:
            raise Unsettled(spell(plain[0]), "is a plain number among times", "Give all the cells one format.")
        return dates.counting_seconds(_as_numbers(cells, "."))
    if figures := _without_percent_signs(cells):
        column = interpret(figures, options, marks, fitted)
        note = "holds percentages, which are read as written: 50% is 50"
        return replace(cells.labelled(), numbers=column.numbers, convention=column.convention, note=note)
    mark = options.decimal or _decimal_mark(cells, marks, fitted)
    is_shown = options.decimal or cells.marks or any(map(numerals.is_ambiguous, cells.texts))
    return replace(_as_numbers(cells, mark), convention=mark if is_shown else "")


def _without_percent_signs(cells: Cells) -> Cells | None:
    """The cells' figures, or None unless every number has a sign: 0.5 beside 50% may be the same or a hundredth."""
    figures = {text: text[:-1].rstrip() for text in cells.texts if text.endswith("%")}
    figures = {text: figure for text, figure in figures.items() if numerals.is_number(figure)}
    if not figures or any(isinstance(value, float) or numerals.is_number(value) for value in cells.values):
        return None
    return Cells(cells.codes, [figures.get(str(value), value) for value in cells.values])


def _as_times(cells: Cells, fitted: str) -> Column | None:
    """A few times that recur, such as those of sessions, are labels."""
    texts = cells.stated
    found = {text: value for text in texts if ":" in text and (value := dates.seconds(text)) is not None}
    weights = [texts[text] for text in found]
    if 2 * sum(weights) <= sum(texts.values()) or not (fitted == dates.CLOCK or numerals.are_many(weights)):
        return None
    if text := dates.ambiguous_time(list(found)):
        raise Unsettled(text, "could be hours and minutes, or minutes and seconds", "Write each as h:mm:ss.")
    numbers = np.array([found.get(str(value), nan) for value in cells.values])
    return dates.counting_seconds(replace(cells.labelled(), numbers=numbers[cells.codes]))


def _decimal_mark(cells: Cells, in_file: Collection[str], fitted: str) -> str:
    """The column's own cells decide, and failing those the rest of the file, along with the fitted rows."""
    doubtful = [text for text in cells.texts if numerals.is_ambiguous(text)]
    if not doubtful:
        return "," if cells.marks[","] > cells.marks["."] else "."
    known = set(cells.marks or in_file)
    if fitted in (".", ",") and (not known or fitted in known) and len(cells.marks) < 2:
        return fitted
    if fitted in (".", ",") and not cells.marks:
        known.add(fitted)
    pointed = [text for text in doubtful if "." in text]
    if known == {"."} or (not known and pointed == doubtful):
        return "."
    # One `2,5` typed among the likes of `1.234` must not multiply them by a thousand: it takes a `1.234,5`.
    grouped = any("." in text and numerals.decimal_mark(text) == "," for text in cells.texts)
    if known == {","} and (grouped or not pointed):
        return ","
    text = (pointed or doubtful)[0]
    point, comma = (spell(numerals.number(text, mark)) for mark in ".,")
    remedy = f'Set data.decimal to "." if it is {point}, or to "," if it is {comma}.'
    raise Unsettled(text, f"could be {point} or {comma}", remedy)


def _as_numbers(cells: Cells, mark: str) -> Column:
    parsed = {text: numerals.number(text, mark) for text in cells.texts}
    numbers = [parsed.get(value, nan) if isinstance(value, str) else value for value in cells.values]
    # `1.10` beside `1.1` are two labels, but `7.0` is always `7`.
    spellings = Counter(number for number in parsed.values() if not number.is_integer())
    verbatim = {
        text
        for text, number in parsed.items()
        if isnan(number) or numerals.is_identifier(text) or spellings.get(number, 0) > 1
    }
    column = Column()
    if verbatim:
        column = cells.labelled(
            str(value) if value in verbatim or isnan(number) else spell(number)
            for value, number in zip(cells.values, numbers, strict=True)
        )
    return replace(column, numbers=np.array(numbers, np.float64)[cells.codes])


def _as_dates(cells: Cells, given: str | None, fitted: str) -> Column | None:
    texts = cells.stated
    orders = [given] if given in DATE_ORDERS else DATE_ORDERS
    readings = {order: {text: time for text in texts if (time := dates.moment(text, order))} for order in orders}
    first, last = readings.get("dmy", {}), readings.get("mdy", {})
    if 2 * sum(texts[text] for text in first | last) < max(1, sum(texts.values())):
        return None
    # The order that reads more cells wins, provided that it reads all that the other does.
    order = "dmy" if len(first) >= len(last) else "mdy"
    if first.keys() == last.keys() and fitted in DATE_ORDERS:
        order = fitted
    elif first != last and not (first.keys() < last.keys() or last.keys() < first.keys()):
        text = next(text for text in texts if first.get(text) != last.get(text))
        meanings = "could have the day or the month first"
        if first.keys() != last.keys():
            meanings = "has day and month in another order than other cells"
        raise Unsettled(text, meanings, "Set data.dates to dmy (day first) or mdy (month first).")
    found: dict[Cell, datetime] = dict(readings[order].items())
    if _are_seasons(texts):
        return None
    numbers = np.array([dates.days(found[value]) if value in found else nan for value in cells.values])
    column = cells.labelled(dates.iso(found[value]) if value in found else label(value) for value in cells.values)
    return replace(column, numbers=numbers[cells.codes], is_date=True, convention="" if first == last else order)


def _are_seasons(texts: Iterable[str]) -> bool:
    """`2009-10`, `2010-11`: school years, not months."""
    return all(text[:4].isdecimal() and text[4:] == f"-{(int(text[:4]) + 1) % 100:02}" for text in texts)
