"""Averages over the population of groups: the deviations of a new group, integrated out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Column
from bayesfit.features.groups.block import GroupBlock
from bayesfit.features.groups.term import GroupTerm
from bayesfit.posterior.integration import Points
from bayesfit.posterior.new_rows import grouping_columns
from bayesfit.posterior.outcomes import normal_rule
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.scenario import Rules, altered, as_scenario
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope, reachable

POINTS_PER_AXIS, MAX_GRID_POINTS = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 101), 1000
# Where a grid would be too large, or a deviation is not normal.
SCATTERED_POINTS = 1024
NEW_LABEL = "\0new"  # that no fitted group has
# A block's standard normals, as (columns,) or (draws, columns).
Standard = Callable[[GroupBlock, Scope], Floats]


@cache
def _rule(axes: int, size: int) -> tuple[Floats, Floats]:
    """Points (size, axes) and weights for a standard normal: a Gauss-Hermite grid, or else Sobol's points."""
    if size != SCATTERED_POINTS:
        points, weights = normal_rule(round(size ** (1 / axes)))
        places = np.arange(size)[:, None] // len(points) ** np.arange(axes) % len(points)
        return points[places], weights[places].prod(axis=1)
    from scipy.stats.qmc import MultivariateNormalQMC

    half = MultivariateNormalQMC(np.zeros(axes), seed=stream(0, "population of groups")).random(size // 2)
    points = np.vstack([half, -half])
    # With the mean and covariance exactly right.
    return np.linalg.solve(np.linalg.cholesky(points.T @ points / size), points.T).T, np.full(size, 1 / size)


def _factor(block: GroupBlock, scope: Scope) -> Floats:
    known, key = scope.whole.known, (block, "factor")
    if key not in known:
        known[key] = block.factor(scope.values)
    return np.asarray(known[key])


def _deviation(term: GroupTerm, standard: Standard, scope: Scope) -> Numeric:
    deviations = (_factor(term.block, scope)[:, term.positions] * standard(term.block, scope)[..., None, :]).sum(
        axis=-1
    )
    return deviations @ term.design.matrix(scope.rows).T


def _spread(terms: Sequence[GroupTerm], scope: Scope) -> Numeric:
    """The sd of the sum of these terms."""
    variance = 0.0
    for block in dict.fromkeys(term.block for term in terms):
        own = [term for term in terms if term.block is block]
        factor = _factor(block, scope)[:, [position for term in own for position in term.positions]]
        matrix = np.hstack([term.design.matrix(scope.rows) for term in own]).T
        variance = variance + sum((factor[:, :, k] @ matrix) ** 2 for k in range(factor.shape[2]))
    return np.sqrt(variance)


class NewGroup:
    """`terms` are those that the scope leaves out."""

    def __init__(self, terms: Sequence[Node], has_mediators: bool) -> None:
        self.terms, self.has_mediators = terms, has_mediators
        self.normal = [term for term in terms if isinstance(term, GroupTerm)]
        self.others = [term for term in terms if term not in self.normal]  # change points, which keep their order

    def _reached(self, quantity: Quantity) -> list[GroupTerm]:
        nodes = reachable(*quantity.inputs)
        return [term for term in self.normal if self.has_mediators or term in nodes]

    def _is_one_sum(self, terms: Sequence[GroupTerm]) -> bool:
        """Then their sum is one normal variable."""
        is_alone = bool(terms) and not (self.others or self.has_mediators)
        return is_alone and all(term in terms[0].predictor.terms for term in terms)

    def _axes(self, terms: Sequence[GroupTerm]) -> dict[GroupBlock, slice]:
        blocks = list(dict.fromkeys(term.block for term in terms))
        ends = np.cumsum([0, *(len(block.columns) for block in blocks)]).tolist()
        return {block: slice(*ends[k : k + 2]) for k, block in enumerate(blocks)}

    def _count(self, terms: Sequence[GroupTerm]) -> int:
        return 1 if self._is_one_sum(terms) else max((axes.stop for axes in self._axes(terms).values()), default=1)

    def sizes(self, quantity: Quantity) -> Sequence[int]:
        if self.others:
            return [SCATTERED_POINTS]
        count = self._count(self._reached(quantity))
        grids = [size**count for size in POINTS_PER_AXIS if size**count <= MAX_GRID_POINTS]
        return grids if count < 3 else [*grids, SCATTERED_POINTS]

    def points(self, scope: Scope, quantity: Quantity, size: int) -> Points:
        terms = self._reached(quantity)
        points, weights = _rule(self._count(terms), size)
        if self._is_one_sum(terms):
            spread = _spread(terms, scope)
            for point, weight in zip(points[:, 0], weights, strict=True):
                yield weight, altered(scope, known={terms[0]: point * spread})
            return
        axes = self._axes(terms)

        def standard(point: Floats, block: GroupBlock, _: Scope) -> Floats:
            return point[axes[block]]

        for number, (point, weight) in enumerate(zip(points, weights, strict=True)):
            yield weight, altered(scope, self._rules(terms, partial(standard, point), number))

    def _rules(self, terms: Sequence[GroupTerm], standard: Standard, number: int) -> Rules:
        """Change points are drawn at random, as for a new group. Each number is another group."""

        def place(node: Node, scope: Scope) -> Numeric:
            label = Column(None, np.zeros(len(scope.rows), dtype=int), (f"{NEW_LABEL} {number}",))
            rows = scope.rows.with_columns(dict.fromkeys(grouping_columns(node), label))
            return node.value(altered(scope, rows=rows, groups=[*(scope.groups or ()), node]))

        rules: dict[Node, Callable[[Scope], Numeric]] = {term: partial(_deviation, term, standard) for term in terms}
        return rules | {node: partial(place, node) for node in self.others}

    def simulated(self, scope: Scope, compute: Callable[[Scope], Floats]) -> Floats:
        """One new group in each draw, shared by the rows."""
        blocks = list(self._axes(self.normal))

        def standard(block: GroupBlock, inner: Scope) -> Floats:
            rng = stream(inner.seed, "a new group", blocks.index(block))
            return rng.standard_normal((inner.draws, len(block.columns)))

        return compute(altered(scope, self._rules(self.normal, standard, 0)))


def integrated_terms(scope: Scope) -> list[Node]:
    return [term for each in as_scenario(scope).unknowns if isinstance(each, NewGroup) for term in each.terms]
