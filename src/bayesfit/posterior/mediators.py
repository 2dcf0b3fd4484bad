"""In chained formulas, a mediator follows from its own formula, so that a change is passed on through it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError
from bayesfit.likelihoods.transformed import transform_of
from bayesfit.model.model import Model
from bayesfit.posterior.dependence import Mediation, chain, columns_read, downstream, try_out, upstream
from bayesfit.posterior.integration import Points
from bayesfit.posterior.new_rows import Rows, column_of, settable, steps_without
from bayesfit.posterior.outcomes import FEW_POINTS, inputs_of, outcomes
from bayesfit.posterior.quantities import Quantity, fitted_predictive_of
from bayesfit.posterior.scenario import altered, carried, with_draws
from bayesfit.streams import stream
from bayesfit.terms.node import Scope

STRAIGHT = 2  # points: exact if what follows is a straight line in the mediator
STILL_STRAIGHT = 17  # points, which confirm that cheaply
UNUSED = 1  # point: the stand-in, for a quantity that the mediator does not reach
FEW_SIZES, SIZES = (4, FEW_POINTS), (13, 21, 41, 81, 161, 321)  # of Gauss-Hermite and of midpoint rules
BLOCK_CELLS = 2**14  # of draws times copied rows, where Python's overhead and wasted arithmetic balance
FAR, BISECTIONS = 3, 20  # a limit is sought up to this many fitted ranges away


def _own_draw(values: Floats) -> Floats:
    """Takes (draws, a copy of the rows for each draw), and returns each draw on its own copy: (draws, rows)."""
    draws = np.arange(len(values))
    return values.reshape(len(values), len(values), -1, *values.shape[2:])[draws, draws]


class Mediator:
    def __init__(self, model: Model, name: str, links: Mapping[str, Mediation], pinned: Collection[str]) -> None:
        """`links` are all the mediators that follow, in order."""
        likelihood = links[name].likelihood
        self.model, self.name, self.likelihood, self.is_first = model, name, likelihood, name == next(iter(links))
        self.reached = {name}
        for other, link in links.items():
            self.reached |= {other} if link.causes & self.reached else set()
        self.transform, self.predictive = transform_of(likelihood.response), fitted_predictive_of(model, likelihood)
        self.levels = column_of(likelihood.response.levels) if likelihood.response.levels else None
        self.observed = likelihood.response.observed(model.rows)
        self.ends = float(np.nanmin(self.observed)), float(np.nanmax(self.observed))
        moved = set(downstream(model.steps, [name])).difference(pinned)
        self.steps = steps_without(model, model.steps.derived.keys() - moved)

    def _rows_with(self, rows: Table, values: Floats) -> Table:
        if self.levels:
            column = self.levels.take(values.astype(int))
        else:
            column = Column(self.transform.undo(values) if self.transform else values)
        changed = replace(rows.with_columns({self.name: column}), source=f"the rows with a modelled {self.name}")
        return self.steps.derive(changed)

    def _is_allowed(self, value: float) -> bool:
        nodes = [node for each in self.model.likelihoods for node in inputs_of(each)]
        try:
            try_out(self.model, nodes, self._rows_with(self.model.rows.take(slice(1)), np.array([value])))
        except InputError:
            return False
        return True

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Where the later formulas stop being defined, as log(m) does at 0, though the tail of a normal m goes on."""
        support, found = self.likelihood.family.support, []
        for inside, side in zip(self.ends, (-1, 1), strict=True):
            outside = inside + side * FAR * (self.ends[1] - self.ends[0])
            if support.discrete or support.floor > -np.inf or self._is_allowed(outside):
                inside = side * np.inf
            for _ in range(BISECTIONS if np.isfinite(inside) else 0):
                middle = (inside + outside) / 2
                inside, outside = (middle, outside) if self._is_allowed(middle) else (inside, middle)
            found.append(inside)
        return found[0], found[1]

    def _given(self, scope: Scope, values: Floats) -> Scope:
        """A value beyond the limits gives way to the nearest one that was fitted."""
        allowed = np.where(
            values < self.limits[0], self.ends[0], np.where(values > self.limits[1], self.ends[1], values)
        )
        return altered(scope, rows=self._rows_with(scope.rows, allowed))

    def sizes(self, quantity: Quantity) -> Sequence[int]:
        family = self.likelihood.family
        if upstream(self.model.steps, columns_read(self.model, quantity.inputs)).isdisjoint(self.reached):
            return [UNUSED]
        if family.response == "binary" or family.log_probabilities:
            return [len(family.log_probabilities) or STRAIGHT]
        # Gauss-Hermite points know nothing of gaps between counts, or of bounds.
        few = () if family.support.discrete or self.likelihood.is_truncated else FEW_SIZES
        return [*few, *SIZES] if self.ends[0] == self.ends[1] else [STRAIGHT, STILL_STRAIGHT, *few, *SIZES]

    def points(self, scope: Scope, quantity: Quantity, size: int) -> Points:
        likelihood = self.likelihood
        weighted: Iterator[tuple[Numeric, Floats]]
        if size == UNUSED:
            return iter([(1.0, scope)])
        if size in (STRAIGHT, STILL_STRAIGHT) and not likelihood.family.log_probabilities:
            # The least-squares line through these points, at the mediator's mean.
            is_binary = likelihood.family.response == "binary"
            points = np.arange(2.0) if is_binary else np.nanquantile(self.observed, np.linspace(0, 1, size))
            shift = carried(likelihood.mean, inputs_of(likelihood), scope) - points.mean()
            gains = (points - points.mean()) / (size * points.var())
            weighted = (
                (1 / size + gain * shift, np.full(len(scope.rows), x)) for x, gain in zip(points, gains, strict=True)
            )
        else:
            weighted = outcomes(likelihood, scope, size)
        return ((weight, self._given(scope, values)) for weight, values in weighted)

    def simulated(self, scope: Scope, compute: Callable[[Scope], Floats]) -> Floats:
        """A column holds one value per row. So a few draws at a time each get their own copy of the rows."""

        def with_drawn(copies: Scope) -> Floats:
            drawn = _own_draw(self.predictive(copies)).ravel()
            if not np.isfinite(drawn).all():
                raise InputError(f"the formula for {self.name} is undefined here", remedy=f"Add --hold {self.name}.")
            return compute(self._given(copies, drawn))

        if not self.is_first:
            return with_drawn(scope)
        count, parts = len(scope.rows), []
        step = max(1, math.isqrt(BLOCK_CELLS // count))
        for start in range(0, scope.draws, step):
            copies = scope.rows.take(np.tile(np.arange(count), min(step, scope.draws - start)))
            seed = int(stream(scope.seed, "mediators", scope.first_position, start).integers(2**31))
            block = replace(with_draws(scope, slice(start, start + step), copies), seed=seed)
            parts.append(_own_draw(with_drawn(block)))
        return np.concatenate(parts)


def mediators_of(model: Model, rows: Rows) -> list[Mediator]:
    """The mediators that follow from their formulas on these rows, in order."""
    links = chain(model, settable(model)) if rows.following else {}
    following = {name: link for name, link in links.items() if name in rows.following}
    return [Mediator(model, name, following, rows.pinned) for name in following]


def passing_on(model: Model, rows: Rows, varied: Collection[str], held: Collection[str]) -> Rows:
    """The rows, with every mediator following that a varied column reaches and that is not itself set."""
    settled, following = {*varied, *held}, list(rows.following)
    moved = set(varied)
    for name, link in chain(model, settable(model)).items():
        if upstream(model.steps, [name]) & settled or name in upstream(model.steps, settled):
            following = [each for each in following if each != name]
        elif link.causes & moved:
            moved.add(name)
            following.append(name)
    return replace(rows, following=tuple(dict.fromkeys(following)))
