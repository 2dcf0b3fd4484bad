"""From the named columns of any kind of file to a table."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.data import dates
from bayesfit.data.cells import Cells
from bayesfit.data.interpret import interpret
from bayesfit.data.missing_codes import likely_codes, without_codes
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.summary_rows import summary_rows
from bayesfit.data.table import Column, Table, Unsettled, spell
from bayesfit.errors import InputError, Location, listing

# `visit_date` and `VisitDate`, but neither `candidate` nor `cost_per_day`.
_NAMES_A_DATE = r"(?i)(?<![a-z])(birth|start|end|visit)?(date|datum|fecha|dob|timestamp)|(?-i:Date)|^(day|week|month)$"


def assemble(
    source: str,
    names: Sequence[str],
    contents: Sequence[Cells | Column],
    lines: Ints,
    options: ReadOptions,
    marks: Collection[str] = (),
    places: Sequence[int] = (),
) -> Table:
    """`marks` are decimal marks that the file is known to use. `places` number the columns, if some were skipped."""
    if not len(lines):
        raise InputError("there are no rows of data", Location(source))
    contents = [
        content.without(options.codes(name)) if isinstance(content, Cells) else content
        for name, content in zip(names, contents, strict=True)
    ]
    marks = {*marks, *(mark for cells in contents if isinstance(cells, Cells) for mark in cells.marks)}
    places = places or range(1, len(names) + 1)
    columns: dict[str, Column] = {}
    faults: dict[str, InputError] = {}
    for place, name, content in zip(places, names, contents, strict=True):
        if not name and _is_filler(content, place):
            continue
        if not name:
            name = f"column_{place}"
            while name in names:
                name += "_"
        if name in columns:
            columns[name] = Column(None, *columns[name].labelled)
            twins = listing(index for index, other in zip(places, names, strict=True) if other == name)
            cause = f'columns {twins} are all named "{name}"'
            faults[name] = InputError(cause, Location(source), "Give each its own name.")
            continue
        try:
            columns[name] = _column(name, content, options, marks)
        except Unsettled as unsettled:
            text, meanings, remedy = unsettled.args
            columns[name] = content.labelled() if isinstance(content, Cells) else Column(None, *content.labelled)
            line = int(lines[np.argmax(columns[name].holds([text]))])
            cause = f'column "{name}" holds "{text}", which {meanings}'
            faults[name] = InputError(cause, Location(source, line), remedy)
    summaries = summary_rows(columns.values(), len(lines))
    # A total would hide a code from view, by lying beyond it.
    observations = np.delete(np.arange(len(lines)), summaries) if len(summaries) else slice(None)
    for name, column in columns.items():
        if not options.lists_all_codes(name) and (found := likely_codes(column.take(observations))):
            columns[name] = replace(column, likely_codes=found)
    return Table(source, columns, lines, faults, summary_lines=tuple(lines[summaries].tolist()), is_whole=True)


def _is_filler(content: Cells | Column, place: int) -> bool:
    """Whether an unnamed column is empty, or is the row numbers that R and pandas write first."""
    if isinstance(content, Column):
        return place == 1 or bool(content.missing().all())
    numbering = place == 1 and content.is_numeric and len(content.values) >= len(content.codes)
    return numbering or all(value == "" for value in content.values)


def _column(name: str, content: Cells | Column, options: ReadOptions, marks: Collection[str]) -> Column:
    column = interpret(content, options, marks, options.convention(name)) if isinstance(content, Cells) else content
    column = without_codes(column, options.codes(name))
    if column.numbers is None or column.is_date or column.levels:
        return column
    if not column.convention and len(marks) == 1:  # Whole numbers show no decimal mark, but new rows for them may.
        column = replace(column, convention=next(iter(marks)))
    may_be_date = options.dates != "plain" and re.search(_NAMES_A_DATE, name)
    return _dates_if_serial(column, options) if may_be_date else column


def _dates_if_serial(column: Column, options: ReadOptions) -> Column:
    """A date that lost its format is a number like any other, but for the column's name and its range."""
    assert column.numbers is not None
    first, last = np.fmin.reduce(column.numbers), np.fmax.reduce(column.numbers)
    if not dates.are_serial_numbers(first, last):
        return column
    if options.dates != "serial":
        meanings = f"could be a number, or a spreadsheet's serial number for {dates.iso(dates.of_serial(first))}"
        raise Unsettled(spell(first), meanings, "Set data.dates to serial if it is a date, or to plain if it is not.")
    codes, labels = column.labelled
    numbers = np.full(len(labels) + 1, np.nan)
    numbers[codes] = column.numbers
    texts = (text if np.isnan(n) else dates.iso(dates.of_serial(n)) for text, n in zip(labels, numbers, strict=False))
    return interpret(Cells.of_codes(codes, texts), options, ())
