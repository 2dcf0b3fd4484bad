"""Weighted averages of predictions over rows, draw by draw: the engine of marginal means and contrasts."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Bools, Floats, Frame, Ints, combined_codes
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, Location
from bayesfit.formula.parse import parse
from bayesfit.formula.tree import Name, Tree, names_in, show
from bayesfit.model.model import Model
from bayesfit.posterior.angles import as_vectors, direction
from bayesfit.posterior.chunks import in_chunks
from bayesfit.posterior.integration import evaluate
from bayesfit.posterior.new_rows import Rows, ordered_levels
from bayesfit.posterior.quantities import Quantity
from bayesfit.terms.node import Scope

MAX_CELLS = 2**25  # results times draws


@dataclass(frozen=True)
class Population:
    """The rows to average over."""

    rows: Rows
    weights: Floats  # (quantities, rows)
    strata: Ints  # each row's
    keys: Frame  # each stratum's labels
    weighting: str = ""  # what the weights are, in words

    @property
    def size(self) -> int:
        """The number of strata."""
        return int(self.strata.max()) + 1

    def take(self, positions: Ints) -> Population:
        rows = replace(self.rows, given=self.rows.given.take(positions), table=self.rows.table.take(positions))
        return replace(self, rows=rows, weights=self.weights[:, positions], strata=self.strata[positions])

    def merged(self, names: Collection[str]) -> tuple[Population, Ints]:
        """Rows of a stratum that agree in these columns become one. Also gives each old row's new place."""
        # A column may be derived from its namesake, and then it is the given one that counts.
        columns = ((self.rows.given if name in self.rows.given else self.rows.table).column(name) for name in names)
        places = combined_codes([self.strata, *map(_codes, columns)])
        first = np.unique(places, return_index=True)[1]
        weights = np.array([np.bincount(places, each) for each in self.weights])
        return replace(self.take(first), weights=weights), places

    def repeated(self, count: int) -> Population:
        """Copies one after another, each with strata of its own."""
        copy, row = np.divmod(np.arange(count * len(self.strata)), len(self.strata))
        return replace(self.take(row), strata=copy * self.size + self.strata[row]) if count > 1 else self


def _codes(column: Column) -> Ints:
    return np.unique(np.asarray(column.numbers if column.codes is None else column.codes), return_inverse=True)[1]


def _strata(model: Model, rows: Rows, by: Sequence[str], counts: Bools) -> tuple[Ints, Frame]:
    """A stratum whose rows all have a weight of zero is none."""
    places, texts = [np.zeros(len(counts), dtype=int)], {}
    for name in by:
        column = (rows.given if name in rows.given else rows.table).column(name, Location.of_option("--by", name))
        if name in rows.following and name not in rows.given:
            raise InputError(
                f"{name} follows from its formula, so it cannot split the rows", remedy=f"Add --grid {name}."
            )
        texts[name] = column.texts()
        order = {text: i for i, text in enumerate(ordered_levels(model, name, column, set(texts[name])))}
        places.append(np.array([order[text] for text in texts[name]]))
    strata = np.zeros(len(counts), dtype=np.int64)
    strata[counts] = combined_codes([each[counts] for each in places])
    first = np.flatnonzero(counts)[np.unique(strata[counts], return_index=True)[1]]
    return strata, {name: cells[first] for name, cells in texts.items()}


def weights_tree(text: str, columns: Collection[str]) -> Tree:
    """A column by its very name, or else an expression."""
    where = Location.of_option("--weights", text)
    return Name(text, where=where) if text in columns else parse(text, where)


def _asked_weights(model: Model, table: Table, tree: Tree) -> Floats:
    weights = model.columns.on(table).finite(tree)
    if (weights < 0).any():
        raise InputError(f"{show(tree)} is negative on {table.place(weights < 0)}", tree.where, "Correct those rows.")
    return weights


def _own_weights(model: Model, rows: Rows, quantity: Quantity) -> dict[str, Floats]:
    """The formula's weights and trials, if the rows have them, by how they are written."""
    likelihood = quantity.likelihood or next((each for each in model.likelihoods if each.weights), model.likelihoods[0])
    calls, found = likelihood.response.additions.calls, {}
    # A probability is averaged over trials, as it would be over the rows of single trials.
    is_count = quantity.name == likelihood.name and not (quantity.is_per_trial or quantity.node)
    for kind in ("weights",) if is_count else ("weights", "trials"):
        if kind in calls and all(name in rows.table for name in names_in(calls[kind].call)):
            found[show(calls[kind].call.children()[0])] = likelihood.response.data[kind].read(rows.table)
    return found


def population_of(
    model: Model, rows: Rows, chosen: Sequence[Quantity], by: Sequence[str] = (), weights: str | None = None
) -> Population:
    """The rows with their strata and `weights`, by default the formula's. Zero weights stay, for a series' sake."""
    if weights is None:
        parts = [_own_weights(model, rows, quantity) for quantity in chosen]
    else:
        tree = weights_tree(weights, rows.table.columns)
        parts = [{show(tree): _asked_weights(model, rows.table, tree)}] * len(chosen)
    found = np.array([math.prod(part.values(), start=np.ones(len(rows.table))) for part in parts])
    if not found.any():
        raise InputError(f"every row of {rows.table.source} has a weight of zero", remedy="Check the weights.")
    words = " and ".join(dict.fromkeys(name for part in parts for name in part)) if np.ptp(found) else ""
    return Population(rows, found, *_strata(model, rows, by, found.sum(axis=0) > 0), words)


def check_size(results: int, draws: int) -> None:
    if results * draws > MAX_CELLS:
        remedy = f"With {draws:,} draws, {MAX_CELLS // draws:,} is the most. Use fewer values or strata, or --ndraws."
        raise InputError(f"{results:,} results are too many", remedy=remedy)


def averages(
    model: Model,
    scope: Scope,
    chosen: Sequence[Quantity],
    population: Population,
    value: Callable[[Quantity, Scope], Floats] = evaluate,
    undefined: Bools | None = None,
) -> Floats:
    """Returns (draws, strata, quantities and labels). Rows that are not finite go in `undefined`, if given."""
    strata = population.strata

    def work(chunk: Scope) -> tuple[Ints, list[tuple[Floats, Floats]]]:
        own, parts = strata[chunk.positions], []
        order = np.argsort(own, kind="stable")
        present, starts = np.unique(own[order], return_index=True)
        for quantity, weights in zip(chosen, population.weights[:, chunk.positions], strict=True):
            values = value(quantity, chunk)
            values = (as_vectors(values) if quantity.is_angle else values).reshape(*chunk.shape, -1)
            if undefined is not None and not np.isfinite(values.sum()):
                bad = ~np.isfinite(values).all(axis=(0, 2))
                undefined[np.arange(len(strata))[chunk.positions][bad]] = True
                weights = np.where(bad, 0, weights)
            if not weights.all():
                values = np.where(weights[:, None] == 0, 0, values)
            if len(present) == 1:
                sums = np.einsum("drk,r->dk", values, weights)[:, None]
            else:
                sums = np.add.reduceat(values[:, order] * weights[order, None], starts, axis=1)
            parts.append((sums, np.add.reduceat(weights[order], starts)))
        return present, parts

    sums = [np.zeros((scope.draws, population.size, 2 if each.is_angle else len(each.labels) or 1)) for each in chosen]
    totals = np.zeros((len(chosen), population.size))
    for _, (present, parts) in in_chunks(model, scope, work):
        for k, (part, total) in enumerate(parts):
            sums[k][:, present] += part
            totals[k, present] += total
    with np.errstate(invalid="ignore"):
        means = [part / total[:, None] for part, total in zip(sums, totals, strict=True)]
    return np.concatenate(
        [direction(m)[..., None] if q.is_angle else m for q, m in zip(chosen, means, strict=True)], axis=2
    )
