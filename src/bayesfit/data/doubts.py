"""Refuses the rows and cells that have two readings, once it is known that a fit would use them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayesfit.data.missing_codes import SHEET_ERRORS
from bayesfit.data.numerals import is_number
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, Mistakes, listing
from bayesfit.formula.tree import Name, Number, Text, Tree, spell, walk


def refuse_summary_rows(table: Table) -> None:
    rows = np.isin(table.lines, table.summary_lines)
    if not rows.any():
        return
    first = table.take(np.flatnonzero(rows)[:1])
    cells = listing((text for column in first.columns.values() if (text := column.texts()[0])), 4)
    cause = f"this row ({cells}) looks like a total, a mean or another summary of the other rows"
    remedy = "Set data.summary_rows to drop to leave such rows out, or to keep if they are observations."
    if rows.sum() > 2:
        remedy = f"So do {table.place(rows & (table.lines != first.lines[0]))}. {remedy}"
    elif rows.sum() == 2:
        remedy = f"So does line {table.lines[rows][1]}. {remedy}"
    raise InputError(cause, Location(table.source, int(first.lines[0])), remedy)


def literals_in(tree: Tree) -> set[str]:
    """The texts and numbers in an expression, the numbers with either sign."""
    numbers = {spell(sign * node.value) for node in walk(tree) if isinstance(node, Number) for sign in (1, -1)}
    return numbers | {node.value for node in walk(tree) if isinstance(node, Text)}


def refuse_likely_codes(table: Table, meant: Mapping[str, Sequence[str]], places: Mapping[str, Name]) -> None:
    """`meant` holds the columns to check, each with the values that are known to be real."""
    mistakes = Mistakes()
    for name, real in meant.items():
        column = table.columns[name]
        if codes := [code for code in column.likely_codes if code not in real and column.holds([code]).any()]:
            mistakes.found.append(_explain(table, name, codes, places[name].where if name in places else None))
    mistakes.check()


def refuse_new_codes(given: Table, fitted: Table, names: Iterable[str]) -> None:
    """Refuses likely codes for missing values in these columns of new rows. A value that was fitted is real."""
    shared = (name for name in names if name in given and name in fitted and name not in given.faults)
    meant = {n: [c for c in given.columns[n].likely_codes if fitted.columns[n].holds([c]).any()] for n in shared}
    refuse_likely_codes(given, meant, {})


def _explain(table: Table, name: str, codes: list[str], where: Location | None) -> InputError:
    quoted = listing(json.dumps(code, ensure_ascii=False) for code in codes)
    written = listing(code if is_number(code) else json.dumps(code, ensure_ascii=False) for code in codes)
    cause = f'column "{name}" holds {quoted} on {table.place(table.columns[name].holds(codes))}, which '
    if SHEET_ERRORS.issuperset(codes):
        remedy = f"Correct the formula. If those cells are to count as missing, set data.na to [{written}]."
        return InputError(cause + "is a spreadsheet's error", where, remedy)
    key = json.dumps(name, ensure_ascii=False) if not name.isidentifier() else name
    remedy = f"If so, set data.na to [{written}]. If the column has no such codes, set data.na to {{{key}: []}}."
    return InputError(cause + "may stand for a missing value", where, remedy)
