"""Averages and contrasts of a run's predictions, from the options as a user gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesfit.api.rows import Query
from bayesfit.api.tables import listed
from bayesfit.errors import InputError, listing, plural
from bayesfit.formula.tree import names_in
from bayesfit.posterior.averages import Population, check_size, population_of, weights_tree
from bayesfit.posterior.changes import AVERAGE, CoefficientsLike, Comparison, read_changes
from bayesfit.posterior.contrast import Counterfactuals
from bayesfit.posterior.estimands import Estimands, estimands
from bayesfit.posterior.many_levels import cell_averages
from bayesfit.posterior.mediators import passing_on
from bayesfit.posterior.new_rows import conditions, read_grid
from bayesfit.posterior.predict import notes_on
from bayesfit.posterior.quantities import Quantity, averageable
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import with_all_columns, with_columns
from bayesfit.posterior.statement import statement

LEADS = {"difference": "differences in", "ratio": "ratios of", "odds": "odds ratios of", AVERAGE: ""}


def _with_asked_columns(run: Run, query: Query) -> Run:
    """The run with the columns of `by` and `weights`, since it stores only those that its model reads."""
    if not query.is_of_fitted_rows:
        return run
    run = with_columns(run, listed(query.by), "--by")
    if query.weights is None or query.weights in run.model.rows:
        return run
    run = with_all_columns(run)
    return with_columns(run, names_in(weights_tree(query.weights, run.model.rows.columns)), "--weights")


def _described(
    found: Estimands, cells: Counterfactuals, population: Population, chosen: Sequence[Quantity], lead: str = ""
) -> Estimands:
    """The results with their statement and notes."""
    model, varied = cells.model, [change.name for change in cells.changes]
    first = cells.rows_in(population, np.zeros(1, dtype=int)).rows
    scope = cells.scope(first)
    notes = notes_on(model, first, scope)
    if any(change.values is not None for change in cells.changes) and any(node.grouping for node in model.nodes):
        every = cells.rows_in(population.take(np.zeros(1, dtype=int)), np.arange(len(cells))).rows
        notes += notes_on(model, every, cells.scope(every))
    left_out = np.isin(np.arange(len(population.strata)), np.concatenate([[], *cells.without_slope]))
    if left_out.any():
        notes.append(
            f"No slope exists on {population.rows.table.place(left_out)}, where the prediction jumps, has a corner or "
            f"is infinitely steep. The average leaves out {plural(int(left_out.sum()), 'row')}; --step takes in all."
        )
    if empty := int(np.isnan(found.draws).any(axis=0).sum()):
        notes.append(f"{plural(empty, 'result')} left empty: the model is undefined there for some draws.")
    rows = replace(first, table=population.rows.table)
    return replace(found, about=statement(model, scope, rows, chosen, population, varied, lead), notes=notes)


def averaged(run: Run, query: Query) -> Estimands:
    """Marginal means and post-stratification: the rows' predictions, averaged within each stratum of `by`."""
    run = _with_asked_columns(run, query)
    model, chosen = run.model, averageable(run.model, query.type or "mean", query.of)
    rows, _ = query.rows(run)
    population = population_of(model, rows, chosen, listed(query.by), query.weights)
    cells = Counterfactuals(model, [], partial(query.scope, run))
    check_size(population.size * _width(chosen), cells.scope(rows).draws)
    return _described(estimands(cells.averages(population, chosen), population.keys, chosen), cells, population, chosen)


def _width(chosen: Sequence[Quantity]) -> int:
    return sum(len(quantity.labels) or 1 for quantity in chosen)


def _listed_coefficients(given: CoefficientsLike | Sequence[CoefficientsLike]) -> list[CoefficientsLike]:
    """One set of coefficients stands for a list of one."""
    if isinstance(given, str | Mapping):
        return [given]
    sets = listed(given)
    return [sets] if any(isinstance(each, int | float | np.number) for each in sets) else sets


def contrasted(run: Run, query: Query) -> Estimands:
    """Takes those averages with some columns changed on every row, and compares them draw by draw."""
    run = _with_asked_columns(run, query)
    model, changes = run.model, read_changes(run.model, query.vary, query.step)
    comparison = Comparison(changes, query.scale, query.pairwise, _listed_coefficients(query.coefficients))
    cells, varied = Counterfactuals(model, changes, partial(query.scope, run)), [each.name for each in changes]
    chosen = averageable(
        model, query.type or "mean", query.of, counts=bool(set(conditions(model)).intersection(cells.moved))
    )
    if any(quantity.reads_response for quantity in chosen):
        raise InputError(f"--type {query.type} cannot be contrasted", remedy="Use predict --average --by for it.")
    if comparison.is_ratio and any(quantity.is_angle for quantity in chosen):
        raise InputError("angles have no ratio", remedy="Use --scale difference.")
    stand_ins = {change.name: change.values for change in changes if change.values is not None}
    rows, held = query.rows(run, stand_ins)
    if both := [name for name in held if name in varied]:
        raise InputError(f"{listing(both)} cannot be both varied and held", remedy="Leave one out.")
    rows = passing_on(model, rows, varied, [*held, *(read_grid(query.grid, model) if query.grid else ())])
    population = population_of(model, rows, chosen, listed(query.by), query.weights)
    check_size(comparison.count * population.size * _width(chosen), min(query.ndraws or run.draws, run.draws))
    draws = comparison(cell_averages(cells, population, chosen))
    lead = LEADS[query.scale]
    if slope := next((change.name for change in changes if change.is_slope), None):
        unit = "day" if model.rows.column(slope).is_date else "unit"
        lead = f"{lead if len(changes) > 1 else ''} the slope, per {unit} of {slope}, of"
        chosen = [replace(quantity, is_angle=False) for quantity in chosen]
    found = estimands(draws, population.keys, chosen, ":".join(varied), comparison.labels())
    return _described(replace(found, null=comparison.null), cells, population, chosen, lead)
