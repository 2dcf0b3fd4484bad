"""Averages under hundreds of levels, without working through every row for each level.

The changed columns must reach the prediction through one linear predictor. If that is the prediction, its average
is linear in the rows' columns. If each level shifts it by the same on all rows, the average is a smooth function
of the shift, which a few Chebyshev points pin down.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Column
from bayesfit.formula.tree import Name, names_in
from bayesfit.posterior.averages import Population, averages
from bayesfit.posterior.contrast import Counterfactuals
from bayesfit.posterior.dependence import columns_read, is_rowwise, upstream
from bayesfit.posterior.new_rows import conditions, grouping_columns
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.scenario import altered, as_scenario
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor

MANY_CELLS = 20  # with fewer, the plain way is as quick
STACKED_SHIFTS = 2**14  # rows at a time, over several cells
DEGREES = (8, 16, 32, 64, 128)  # doubling, so that each has the points of the one before
TOLERANCE = 1e-3  # of the posterior sd


def _partners(cells: Counterfactuals, terms: Sequence[Node]) -> tuple[set[str], set[str]]:
    """The columns that the changed ones interact with: those in which the terms are linear, and the rest."""
    model, moved = cells.model, set(cells.moved)
    varied = {change.name for change in cells.changes}
    linear, other = set[str](), set[str]()
    for term in terms:
        if (design := term.linear_design()) is None:
            other |= columns_read(model, [term])
            continue
        curved = [tree for tree, kind in design.variables.items() if kind is not None or not isinstance(tree, Name)]
        for product in [(), *design.products]:
            names = {*names_in(*product), *grouping_columns(term)}
            if names & moved:
                plain = sorted(names - moved - {*names_in(*curved), *grouping_columns(term)})[:1]
                linear.update(plain)
                other |= names.difference(plain)
    # A derived column may mix a changed one with others.
    other = (other | upstream(model.steps, moved - varied)) - moved
    return linear - other, {name for name in other if name in model.rows}


def _shifts(
    cells: Counterfactuals, population: Population, terms: Sequence[Node], linear: set[str], other: set[str]
) -> Floats:
    """What each cell adds to the average predictor, beyond the first: (draws, strata, cells, 1)."""
    table, weights = population.rows.table, population.weights[0]
    few, places = population.merged(sorted(name for name in other if name in table))
    totals = np.maximum(few.weights[0], np.finfo(float).tiny)
    means = {
        name: np.bincount(places, weights * cells.model.columns.on(table).finite(Name(name))) / totals
        for name in linear
    }
    step, parts = max(1, STACKED_SHIFTS // len(few.strata)), []
    part = Quantity("", lambda scope: sum(map(scope.of, terms)))
    for start in range(0, len(cells), step):
        some = np.arange(start, min(start + step, len(cells)))
        changed = cells.rows_in(few, some)
        at_means = changed.rows.table.with_columns({name: Column(np.tile(x, len(some))) for name, x in means.items()})
        found = averages(cells.model, cells.scope(replace(changed.rows, table=at_means)), [part], changed)
        parts.append(found.reshape(len(found), len(some), few.size, 1).swapaxes(1, 2))
    shifts = np.concatenate(parts, axis=2)
    return shifts - shifts[:, :, :1]


def _shifted(quantity: Quantity, predictor: Predictor, shift: Floats, scope: Scope) -> Numeric:
    known = {node: scope.of(node) for node in quantity.inputs if not node.is_data}
    return quantity(altered(scope, known=known | {predictor: scope.of(predictor) + shift[:, None]}))


def _interpolated(
    cells: Counterfactuals, population: Population, quantity: Quantity, predictor: Predictor, shifts: Floats
) -> Floats | None:
    """Interpolates the averages at `shifts` (draws, cells), or gives None. Each degree reuses earlier points."""
    middle, half = (shifts.max(axis=1) + shifts.min(axis=1)) / 2, np.maximum(np.ptp(shifts, axis=1) / 2, 1e-12)
    distinct = cells.distinct(population, [quantity])[0]
    first, known = cells.rows_in(distinct, np.zeros(1, dtype=int)), dict[float, Floats]()
    # A logistic curve needs about four points for each unit of the shifts' range.
    for degree in (each for each in DEGREES if min(2 * np.median(half), 64) < each < len(cells)):
        turns = [k / degree for k in range(degree + 1)]
        new = [turn for turn in turns if turn not in known]
        at = [
            replace(quantity, compute=partial(_shifted, quantity, predictor, middle + half * np.cos(np.pi * turn)))
            for turn in new
        ]
        found = averages(
            cells.model, cells.scope(first.rows), at, replace(first, weights=np.repeat(first.weights, len(new), axis=0))
        )
        known.update(zip(new, np.split(found, len(new), axis=2), strict=True))
        values = np.array([known[turn] for turn in turns])
        series = np.tensordot(np.linalg.inv(chebvander(np.cos(np.pi * np.array(turns)), degree)), values, 1)
        error = np.abs(series[-2:]).sum(axis=0).mean(axis=0)
        if (error <= np.maximum(TOLERANCE * values.std(axis=1).min(axis=0), 1e-12 * np.abs(values).max())).all():
            places = (shifts - middle[:, None]) / half[:, None]
            return np.asarray(chebval(places[:, None, :, None], series[:, :, :, None, :], tensor=False))
    return None


def _quickly(cells: Counterfactuals, population: Population, quantity: Quantity) -> Floats | None:
    model, moved, first = cells.model, set(cells.moved), np.zeros(1, dtype=int)
    reached = [
        node for node in ([quantity.node] if quantity.node else quantity.inputs) if columns_read(model, [node]) & moved
    ]
    if not reached:
        return np.repeat(cells.averages(population, [quantity], first), len(cells), axis=2)
    if len(reached) > 1 or not isinstance(predictor := reached[0], Predictor) or quantity.is_angle:
        return None
    terms = [term for term in predictor.terms if columns_read(model, [term]) & moved]
    linear, other = _partners(cells, terms)
    if quantity.node:
        return cells.averages(population, [quantity], first) + _shifts(cells, population, terms, linear, other)
    if linear or other:
        return None
    one_row = replace(population.take(first), strata=first, weights=np.ones((1, 1)))
    return _interpolated(
        cells, population, quantity, predictor, _shifts(cells, one_row, terms, linear, other)[:, 0, :, 0]
    )


def cell_averages(cells: Counterfactuals, population: Population, chosen: Sequence[Quantity]) -> Floats:
    """Returns what `Counterfactuals.averages` does, by the short ways where they apply."""
    model = cells.model
    if len(cells) < MANY_CELLS or any(change.values is None for change in cells.changes) or not is_rowwise(model):
        return cells.averages(population, chosen)
    scope = cells.scope(cells.rows_in(population, np.zeros(1, dtype=int)).rows)
    if as_scenario(scope).unknowns or set(conditions(model)).intersection(cells.moved):
        return cells.averages(population, chosen)
    parts = []
    for quantity, weights in zip(chosen, population.weights, strict=True):
        own = replace(population, weights=weights[None])
        found = _quickly(cells, own, quantity)
        parts.append(cells.averages(own, [quantity]) if found is None else found)
    return np.concatenate(parts, axis=3)
