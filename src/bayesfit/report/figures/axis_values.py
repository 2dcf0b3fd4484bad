"""Where along a number a curve is worked out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.table import Table
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS
from bayesfit.formula.tree import Call, Name, Tree, names_in, walk
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import is_category
from bayesfit.terms.registry import ordinal_terms, series_terms

POINTS, AXIS_POINTS = 80, 200  # along a number, and along a model's own axis, where curves bend more
DESIGN_POINTS, PER_GAP = 20, 6  # the most values that are a design, and the least points from one to the next


def is_stepped(model: Model, name: str) -> bool:
    """Whether the column is a rank or a step of a series, with nothing between its values."""
    calls = [*ordinal_terms(*model.trees), *series_terms(*model.trees)]
    read = names_in(*(part for call in calls for part in call.children()[:1]))
    return not model.axis and name in {*read, *model.steps.sources(read)}


def evenly(size: int, count: int) -> Ints:
    """At most `count` places among `size`, evenly from the first to the last."""
    return np.unique(np.linspace(0, size - 1, count).astype(int))


def spaced(values: Floats, count: int, is_log: bool = False) -> Floats:
    """Points over sorted distinct values: even, through each of a design's, and closer where those crowd."""
    low, high = values[0], values[-1]
    if is_log and low > 0:
        return np.geomspace(low, high, count)
    if is_log and low == 0 < high:
        return np.r_[0, np.geomspace(values[1] / 3, high, count - 1)]
    even, is_design = np.linspace(low, high, count), len(values) <= DESIGN_POINTS
    knots = values if is_design else np.quantile(values, np.linspace(0, 1, DESIGN_POINTS // 2))
    parts = np.diff(knots) / (high - low) * (count - 1)
    if not is_design and parts.min() >= 1:
        return even
    parts = np.maximum(parts.round().astype(int), PER_GAP)
    gaps = (np.linspace(a, b, n, endpoint=False) for a, b, n in zip(knots, knots[1:], parts, strict=False))
    return np.concatenate([*gaps, [high]])


def is_defined(model: Model, rows: Table) -> Bools:
    """The rows on which every expression in the columns is a number, which `log(x)` is not at zero."""

    def is_numbers(node: Tree) -> bool:
        if isinstance(node, Name):
            return not is_category(model, node.name) if node.name in rows else node.name in CONSTANTS
        return not isinstance(node, Call) or node.function in (*FUNCTIONS, "ifelse")

    def expressions(tree: Tree) -> Iterator[Tree]:
        if isinstance(tree, Name | Call) and all(map(is_numbers, walk(tree))):
            yield tree
        else:
            yield from (found for child in tree.children() for found in expressions(child))

    columns, defined = model.columns.on(rows), np.ones(len(rows), dtype=bool)
    for expression in (found for tree in model.trees for found in expressions(tree)):
        defined &= np.isfinite(columns.number(expression))
    return defined
