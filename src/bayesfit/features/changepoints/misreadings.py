"""Refuses terms that look like a segment's slope and are not: only the axis and its powers bend at a change point."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.evaluate import Columns
from bayesfit.errors import InputError
from bayesfit.features.changepoints.design import LocalDesign, power_of
from bayesfit.formula.expand import Terms
from bayesfit.formula.tree import Call, Name, Tree, names_in, show

EXACT = 1e-9  # a correlation this near to 1 is a straight line, but for rounding
FEWEST_VALUES = 4  # with fewer, any term may be a straight line in the axis


def _trends(tree: Tree, values: Floats, x: Floats, axis: Name) -> tuple[bool, bool]:
    """Whether a term is a line or a polynomial in the axis, and whether it is any trend along it."""
    if len(np.unique(values)) < FEWEST_VALUES:
        return False, False
    is_line = abs(np.corrcoef(values, x)[0, 1]) > 1 - EXACT
    steps = np.diff(values[np.argsort(x)])
    return is_line, is_line or (names_in(tree).keys() == {axis.name} and bool((steps >= 0).all() or (steps <= 0).all()))


def refuse_false_slopes(terms: Mapping[int, Terms], axis: Name, columns: Columns) -> None:
    """`terms` are one parameter's, by segment."""
    x, running = columns.finite(axis), list[Tree]()
    powers = (
        f"Write {axis.name} or I({axis.name}^2), which count from the change point. For other units, derive the axis."
    )
    for segment, written in terms.items():
        design = LocalDesign(written, axis, columns)
        running = [] if written.intercept else running
        if running and any(map(design.degree, written.products)):
            cause = f"{show(running[0])} would go on beneath the slope of segment {segment + 1}"
            raise InputError(cause, running[0].where, powers)
        for tree in (tree for product in written.products for tree in product if not power_of(tree, axis)):
            if isinstance(tree, Call) and tree.function in ("poly", "bs", "ns"):
                is_trend = tree.arguments[:1] == (axis,)
                is_line = is_trend and tree.function == "poly"
            elif design.variables[tree] is None:
                is_line, is_trend = _trends(tree, columns.finite(tree), x, axis)
            else:
                continue
            if is_trend and segment and not written.intercept:
                term = show(tree)
                cause = f"0 + {term} would not join segment {segment + 1} to the one before, but jump by its value"
                raise InputError(cause, tree.where, f"{powers} For a jump, write 1 + {term}.")
            running += [tree] if is_line else []
