"""Functions that look beyond a row: summaries by group, and lag()."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.evaluate import summary_of
from bayesfit.formula.functions import SHORTHANDS, SUMMARIES
from bayesfit.formula.tree import Binary, Call, ListOf, Tree, label, show, walk

if TYPE_CHECKING:
    from bayesfit.data.evaluate import Columns

MAX_LAG = 10_000  # in steps; only a slip asks for more


def _groups(columns: Columns, by: Tree | None) -> tuple[Ints, list[str]]:
    """Each row's group, or -1 if it has none, and the groups' labels. `by` is a column, `a:b` or a list."""
    pending, parts = [by] if by else [], list[Column]()
    while pending:
        if isinstance(tree := pending.pop(), ListOf) or (isinstance(tree, Binary) and tree.op == ":"):
            pending += tree.children()
        else:
            parts.insert(0, columns.column(tree))
    codes = np.zeros(len(columns.table), dtype=np.intp)
    for part in parts:
        own, levels = part.labelled
        codes = np.unique(codes * (len(levels) + 1) + own + 1, return_inverse=True)[1]
    first = np.unique(codes, return_index=True)[1]
    texts = [part.take(first).texts() for part in parts]
    labels = [json.dumps([text[k] for text in texts], ensure_ascii=False) for k in range(len(first))]
    return np.where(np.any([part.missing() for part in parts], axis=0), -1, codes), labels


def by_group(columns: Columns, call: Call) -> Floats:
    """A fitted group keeps the value that the fit learned. A new one has that of its new rows."""
    groups, labels = _groups(columns, dict(call.options)["by"])

    def computed() -> Floats:
        values, *rest = map(columns.number, call.arguments)
        order = np.argsort(groups, kind="stable")
        ends = np.searchsorted(groups[order], np.arange(len(labels)))
        parts = np.split(np.broadcast_to(values, len(groups))[order], ends)[1:]
        return np.array([summary_of(call, part, *rest) for part in parts])

    def learn() -> dict[str, float | None]:
        return {key: x if np.isfinite(x) else None for key, x in zip(labels, computed().tolist(), strict=True)}

    learned = columns.fitted_state.recall(columns.scope + label(call), learn)
    found = np.array([*(learned.get(key) for key in labels), None], dtype=float)[groups]
    if (is_new := np.array([*(key not in learned for key in labels), False])[groups]).any():
        held = columns.table.columns.get(columns.scope + label(call))
        found = np.where(is_new, computed()[groups] if not held or held.numbers is None else held.numbers, found)
    return found


def with_group_summaries(columns: Columns, trees: Iterable[Tree]) -> Table:
    """The table with a column for each summary by group, so that new groups keep their values in any chunk of rows."""
    calls = (part for tree in trees for part in walk(columns.spelled_out(tree)) if isinstance(part, Call))
    grouped = (call for call in calls if call.function in SUMMARIES and call.options)
    return columns.table.with_columns({label(call): Column(columns(call)) for call in grouped})


def lagged(columns: Columns, call: Call, are_first: Bools) -> tuple[Column, Bools]:
    """Each row's earlier value, and the rows that have none. `are_first` are those for a lag within this one."""
    given = Arguments(call, ("x", "n", "by", "time"))
    for part in (part for part in walk(call) if isinstance(part, Call) and part.function in (*SUMMARIES, *SHORTHANDS)):
        remedy = f"Turn it round: {part.function}(lag(x))."
        raise InputError(f"lag() comes before the rows are chosen, so it cannot take {show(part)}", part.where, remedy)
    steps, groups = given.whole("n", 1, 1, MAX_LAG), _groups(columns, given.get("by"))[0]
    if time := given.get("time"):
        times = np.broadcast_to(columns.number(time), len(groups))
    else:
        times = np.empty(len(groups))
        times[np.argsort(groups, kind="stable")] = np.arange(len(groups))
    # Complex numbers sort by their real part, and then by the other.
    keys = np.where((groups >= 0) & np.isfinite(times), groups + 1j * np.nan_to_num(times).round(9), -1)
    distinct, first, counts = np.unique(keys, return_index=True, return_counts=True)
    if time and (repeated := np.isin(keys, distinct[(counts > 1) & (distinct != -1)])).any():
        remedy = "Name the column that separates the series, as in lag(x, by = id, time = day)."
        raise InputError(f"{show(time)} repeats on {columns.table.place(repeated)}", time.where, remedy)
    wanted = keys.real + 1j * (keys.imag - steps).round(9)
    places = np.searchsorted(distinct, wanted).clip(max=len(distinct) - 1)
    is_first, found = distinct[places] != wanted, columns.column(given["x"]).take(first[places])
    numbers = None if found.numbers is None else np.where(is_first, np.nan, found.numbers)
    codes = None if found.codes is None else np.where(is_first, -1, found.codes)
    return replace(found, numbers=numbers, codes=codes, note=""), is_first | are_first[first[places]]
