"""Expressions over a table's columns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.across_rows import by_group
from bayesfit.data.dates import SECONDS_A_DAY
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.evaluate import Evaluator, is_text
from bayesfit.formula.functions import CONSTANTS, SHORTHANDS, SUMMARIES
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, ListOf, Name, Text, Tree, label, show, spell, substitute
from bayesfit.frozen import Frozen

TRUTH = {"true": 1.0, "false": 0.0}


class Columns(Evaluator, Frozen):
    """`scope` keeps apart what `fitted_state` learns before and after a column is overwritten."""

    def __init__(
        self,
        table: Table,
        fitted_state: FittedState | None = None,
        factors: Mapping[str, Sequence[str]] | None = None,
        scope: str = "",
        contrasts: str | Mapping[str, str] = "treatment",
    ) -> None:
        super().__init__()
        self.table, self.fitted_state, self.scope = table, fitted_state or FittedState(), scope
        self.factors, self.contrasts = factors or {}, contrasts

    def on(self, table: Table) -> Columns:
        return Columns(table, self.fitted_state, self.factors, self.scope, self.contrasts)

    def spelled_out(self, tree: Tree) -> Tree:
        """Rewrites `scale(x, by = g)` and its kin in terms of summaries by group."""
        if not (_is_by_group(tree) and isinstance(tree, Call) and tree.function in SHORTHANDS):
            return tree.map(self.spelled_out)

        def grouped(part: Tree) -> Tree:
            is_summary = isinstance(part, Call) and part.function in SUMMARIES
            return replace(part, options=tree.options) if isinstance(part, Call) and is_summary else part.map(grouped)

        return substitute(grouped(template(SHORTHANDS[tree.function])), {"x": self.spelled_out(tree.arguments[0])})

    def call(self, call: Call) -> Numeric:
        if call.function == "cut":
            return self.column(call).texts()
        if _is_by_group(call):
            return by_group(self, call) if call.function in SUMMARIES else self.value(self.spelled_out(call))
        return super().call(call)

    def name(self, node: Name) -> Numeric:
        if node.name in CONSTANTS and node.name not in self.table:
            return super().name(node)
        column = self.table.column(node.name, node.where)
        return self.texts(node) if column.numbers is None else self.table.numbers(node.name, node.where)

    def texts(self, node: Name) -> Numeric:
        column = self.table.column(node.name, node.where)
        texts = column.texts()
        texts[column.missing(tuple(self.factors.get(node.name, ())))] = ""
        return texts

    def number(self, tree: Tree) -> Numeric:
        if isinstance(tree, Name) and tree.name in self.table:
            column = self.table.column(tree.name, tree.where)
            if column.numbers is None and {text.lower() for text in column.labels} <= {*TRUTH, "na"}:
                return np.array([*(TRUTH.get(text.lower(), np.nan) for text in column.labels), np.nan])[column.codes]
            return self.table.numbers(tree.name, tree.where)
        return super().number(tree)

    def summary(self, call: Call, compute: Callable[[], float]) -> float:
        value = self.fitted_state.recall(self.scope + label(call), lambda: x if np.isfinite(x := compute()) else None)
        return np.nan if value is None else value

    def pair(self, left: Tree, right: Tree) -> tuple[Numeric, Numeric]:
        if isinstance(left, Text) and isinstance(right, Name):
            return self.pair(right, left)[::-1]
        if not (isinstance(left, Name) and left.name in self.table):
            return super().pair(left, right)
        column = self.table.column(left.name, left.where)
        if isinstance(right, Text) and column.is_date:
            return self.number(left), _date(right)
        if isinstance(right, Text):
            return (column.texts() if right.value in column.labels else self.texts(left)), right.value
        if isinstance(right, Name) and right.name not in self.table and right.name in column.labels:
            if right.name.lower() in TRUTH:
                return self.texts(left), right.name
            remedy = f'Put text in quotes: {show(left)} == "{right.name}"'
            raise InputError(f'no column named "{right.name}"', right.where, remedy)
        other = self.value(right)
        return (self.value(left) if is_text(other) else self.number(left)), other

    def column(self, tree: Tree) -> Column:
        if isinstance(tree, Name) and (tree.name in self.table or tree.name not in CONSTANTS):
            return self.table.column(tree.name, tree.where)
        if isinstance(tree, Call) and tree.function == "cut":
            return _cut(tree, self)
        value = self(tree)
        if not is_text(value):
            return Column(np.broadcast_to(value * 1.0, len(self.table)))
        labels, codes = np.unique(np.broadcast_to(value, len(self.table)).astype(str), return_inverse=True)
        return Column(None, np.where(labels[codes] == "", -1, codes), tuple(labels.tolist()))

    def finite(self, tree: Tree, allow: Callable[[Floats], Numeric] | None = None) -> Floats:
        """A number for every row. `allow` marks rows where it need not be finite."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self.number(tree), len(self.table))
        bad = ~np.isfinite(values)
        if bad.any() and (bad := bad if allow is None else bad & ~allow(values)).any():
            kind = "infinite" if np.isinf(values[bad]).any() else "missing" if isinstance(tree, Name) else "undefined"
            remedy = "Correct those rows, or leave them out with data.filter."
            raise InputError(f"{show(tree)} is {kind} on {self.table.place(bad)}", tree.where, remedy)
        return values


def _is_by_group(tree: Tree) -> bool:
    if not (isinstance(tree, Call) and tree.function in (*SUMMARIES, *SHORTHANDS)):
        return False
    return [key for key, _ in tree.options] == ["by"] and len(tree.arguments) == 1 + (tree.function == "quantile")


def _date(text: Text) -> Numeric:
    try:
        return np.float64(np.datetime64(text.value, "s").astype(float) / SECONDS_A_DAY)
    except ValueError:
        raise InputError(f'"{text.value}" is not a date', text.where, 'Write it as "2020-12-31".') from None


def _cut(call: Call, columns: Columns) -> Column:
    """The interval that holds each number. There is one beyond each outer break, and empty ones are no levels."""
    given = Arguments(call, ("x", "breaks", "labels", "right"), 2)
    breaks, is_right = given.numbers("breaks", columns), given.flag("right", True)
    if not (isinstance(given["breaks"], ListOf) and breaks and np.all(np.diff(breaks) > 0)):
        raise given.wrong("breaks", "a list of rising numbers, such as [18, 65]")
    ends = list(dict.fromkeys([-np.inf, *breaks, np.inf]))
    form = "({},{}]" if is_right else "[{},{})"
    names = [form.format(*(spell(float(f"{end:.12g}")) for end in pair)) for pair in itertools.pairwise(ends)]
    if labels := given.get("labels"):
        texts = [item.value for item in labels.children() if isinstance(item, Text)]
        if len(set(texts)) != len(texts) or len(texts) not in (len(names), len(breaks) - 1):
            raise given.wrong("labels", f"a list of {len(names)} different texts, one for each interval")
        start = 0 if len(texts) == len(names) else ends.index(breaks[0])
        names[start : start + len(texts)] = texts
    x = np.broadcast_to(columns.number(given["x"]), len(columns.table))
    codes = np.where(np.isnan(x), -1, np.searchsorted(ends[1:-1], x, "left" if is_right else "right"))
    return Column(None, codes, tuple(names), levels=tuple(names), is_ordered=True).compacted()
