"""The exact derivative of a prediction in one column, and the rows that have none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.data.table import Column, Table
from bayesfit.formula.dual import Dual, slope_of, value_of
from bayesfit.model.model import Model
from bayesfit.posterior.chunks import by_row
from bayesfit.posterior.integration import evaluate
from bayesfit.posterior.new_rows import Rows, is_derived, with_values
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.scenario import altered
from bayesfit.terms.node import Scope

# Jumps and corners lie where the data put them, so a few draws show them.
TRIAL_DRAWS = 4
# Relative. They allow for the error of an ODE solver.
SAME_VALUE, SAME_SLOPE = 1e-6, 1e-4


def shifted(model: Model, rows: Rows, name: str, shift: Numeric) -> Column:
    """A column of these rows plus a shift, on the scale that a grid gives it in."""
    table = rows.given if name in rows.given and not is_derived(model, name) else rows.table
    return Column(table.numbers(name) + shift, is_date=table.column(name).is_date)


def sloped_rows(model: Model, rows: Rows, name: str, direction: float = 1.0) -> Table:
    """The rows in which this column, and all that derives from it, carries its slope."""
    return with_values(model, rows, {name: shifted(model, rows, name, Dual(0.0, direction))}).table


def _along(sloped: Table, quantity: Quantity, chunk: Scope) -> Numeric:
    return evaluate(quantity, altered(chunk, rows=sloped.take(chunk.positions)))


def slopes(sloped: Table, quantity: Quantity, chunk: Scope) -> Floats:
    return np.asarray(slope_of(_along(sloped, quantity, chunk)))


def _differ(first: Floats, second: Floats, tolerance: float) -> Bools:
    """Marks the rows that differ. Slopes that cancel to nothing are judged by those of other rows."""
    floor = 1e-9 * np.abs(first).max(where=np.isfinite(first), initial=0)
    return np.asarray(
        ~np.isclose(first, second, tolerance, floor).swapaxes(0, 1).reshape(first.shape[1], -1).all(axis=1)
    )


def without_slope(model: Model, rows: Rows, scope: Scope, chosen: Sequence[Quantity], name: str) -> Bools:
    """Where the prediction jumps or has a corner: the derivatives from the left and the right must agree."""
    sides = [sloped_rows(model, rows, name, direction) for direction in (1.0, -1.0)]

    def work(quantity: Quantity, chunk: Scope) -> Floats:
        right, left = (_along(side, quantity, chunk) for side in sides)
        here = evaluate(quantity, replace(chunk, known={}))
        jumps = _differ(here, value_of(right), SAME_VALUE) | _differ(here, value_of(left), SAME_VALUE)
        return jumps | _differ(slope_of(right), -slope_of(left), SAME_SLOPE)

    return np.any([by_row(model, scope, partial(work, quantity)) for quantity in chosen], axis=0)
