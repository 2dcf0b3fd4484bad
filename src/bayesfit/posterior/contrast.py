"""Predictions averaged over rows with some columns changed (g-computation)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.errors import InputError
from bayesfit.formula.dual import NoDerivative
from bayesfit.formula.tree import names_in
from bayesfit.model.model import Model
from bayesfit.posterior.averages import Population, averages
from bayesfit.posterior.changes import Change
from bayesfit.posterior.dependence import downstream, is_rowwise
from bayesfit.posterior.new_rows import Rows, settable, steps_without, with_values
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.scenario import altered
from bayesfit.posterior.slopes import TRIAL_DRAWS, sloped_rows, slopes, without_slope
from bayesfit.terms.node import Scope

# Small tables are worked through for several cells at once, up to this many rows.
STACKED_ROWS = 4096


@dataclass
class Counterfactuals:
    """Every combination of the changes' values. With no change there is one cell: the rows as they are."""

    model: Model
    changes: Sequence[Change]
    scope_of: Callable[..., Scope]  # for some rows, and perhaps fewer draws
    without_slope: list[Ints] = field(default_factory=list)  # the rows that were left out

    def __len__(self) -> int:
        return math.prod(len(change.labels) for change in self.changes)

    @property
    def moved(self) -> list[str]:
        """The columns that differ between cells."""
        names = [change.name for change in self.changes]
        return [*names, *downstream(self.model.steps, names)]

    def rows_in(self, population: Population, cells: Ints) -> Population:
        """A copy of the rows for each of these cells."""
        if not self.changes:
            return population
        model, copies = self.model, population.repeated(len(cells))
        sizes = [len(change.labels) for change in self.changes]
        places = np.unravel_index(np.repeat(cells, len(population.strata)), sizes, order="F")
        columns = {
            change.name: change.column(model, copies.rows, which)
            for change, which in zip(self.changes, places, strict=True)
            if not change.is_slope
        }
        rows = with_values(model, copies.rows, columns)
        # The responses belong to the rows as they were, and must not inform the changed ones.
        responses = names_in(*(each.response.tree for each in model.likelihoods)).keys() - settable(model)
        return replace(copies, rows=replace(rows, table=rows.table.without(responses)))

    def scope(self, rows: Rows, **options: int) -> Scope:
        scope = self.scope_of(rows, **options)
        return altered(scope, moved=self.moved) if self.changes else scope

    def _slopes(self, population: Population, chosen: Sequence[Quantity], name: str) -> tuple[Floats, Bools]:
        model, rows = self.model, population.rows
        remedy = f"Compare values, as in --vary {name}=a,b, or add --step 1."
        try:
            bad = without_slope(model, rows, self.scope(rows, ndraws=TRIAL_DRAWS), chosen, name)
        except NoDerivative as error:
            raise InputError(f"the slope in {name} cannot be taken through {error}", remedy=remedy) from None
        value = partial(slopes, sloped_rows(model, rows, name))
        kept = replace(population, weights=population.weights * ~bad)
        # The slope of an angle is a plain number.
        originals = {replace(quantity, is_angle=False): quantity for quantity in chosen}
        found = averages(
            model, self.scope(rows), list(originals), kept, lambda q, chunk: value(originals[q], chunk), bad
        )
        if not population.weights[:, ~bad].any():
            raise InputError(
                f"no row has a slope in {name}: at each, the prediction jumps, turns or is undefined", remedy=remedy
            )
        return found, bad & population.weights.any(axis=0)

    def distinct(self, population: Population, chosen: Sequence[Quantity]) -> tuple[Population, Ints]:
        """Rows that differ only in what is about to be set, or in nothing that matters, are worked out once."""
        model, rows = self.model, population.rows
        if not is_rowwise(model) or any(quantity.reads_response for quantity in chosen):
            return population, np.arange(len(rows.table))
        overwritten = [*rows.following, *(change.name for change in self.changes if change.values is not None)]
        own = steps_without(model, [*rows.pinned, *overwritten]).sources(settable(model))
        names = [name for name in {*own, *rows.pinned} if name in rows.table and name not in overwritten]
        return population.merged(sorted(names))

    def averages(self, population: Population, chosen: Sequence[Quantity], cells: Ints | None = None) -> Floats:
        """The average in each cell, as (draws, strata, cells, quantities and labels)."""
        cells = np.arange(len(self)) if cells is None else cells
        distinct, places = self.distinct(population, chosen)
        count, parts = len(distinct.strata), []
        step = max(1, STACKED_ROWS // count) if is_rowwise(self.model) else 1
        slope = next((change.name for change in self.changes if change.is_slope), None)
        for start in range(0, len(cells), step):
            changed = self.rows_in(distinct, some := cells[start : start + step])
            if slope:
                found, bad = self._slopes(changed, chosen, slope)
                self.without_slope.append(np.flatnonzero(bad.reshape(-1, count).sum(axis=0)[places]))
            else:
                found = averages(self.model, self.scope(changed.rows), chosen, changed)
            parts.append(found.reshape(len(found), len(some), distinct.size, -1).swapaxes(1, 2))
        return np.concatenate(parts, axis=2)
