"""Averages over the population of groups: the deviations of a new group, integrated out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Column
from bayesfit.posterior.integration import Points
from bayesfit.posterior.new_rows import grouping_columns
from bayesfit.posterior.outcomes import normal_rule
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.scenario import Rules, altered, as_scenario
from bayesfit.streams import stream
from bayesfit.terms.latent import LatentGaussian, LatentTerm, sparse_terms
from bayesfit.terms.node import Node, Scope, reachable

# Gauss-Hermite rules, tried in turn, and the most points of a grid over several deviations.
POINTS_PER_AXIS, MAX_GRID_POINTS = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 101), 1000
# Where a grid would be too large, or a deviation is not normal.
SCATTERED_POINTS = 1024
NEW_LABEL = "\0new"  # that no fitted group has
# A block's standard normals, as (columns,) or (draws, columns).
Standard = Callable[[LatentGaussian, Scope], Floats]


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


def centred_factor(latent: LatentGaussian, scope: Scope) -> Floats:
    """The latent's `centred_factor`, worked out once for all chunks of rows."""
    known, key = scope.whole.known, (latent, "factor")
    if key not in known:
        known[key] = latent.centred_factor(scope.values)
    return np.asarray(known[key])


def _deviation(term: LatentTerm, standard: Standard, scope: Scope) -> Numeric:
    matrix, positions = term.centred_columns(scope.rows)
    factor = centred_factor(term.latent, scope)[:, positions]
    return (factor * standard(term.latent, scope)[..., None, :]).sum(axis=-1) @ matrix.T


def variance_between(terms: Sequence[LatentTerm], scope: Scope) -> Floats:
    """The variance between groups of the sum of these terms, as (draws, rows)."""
    variance = np.zeros(scope.shape)
    for latent in dict.fromkeys(term.latent for term in terms):
        matrices, positions = zip(
            *(term.centred_columns(scope.rows) for term in terms if term.latent is latent), strict=True
        )
        factor, matrix = centred_factor(latent, scope)[:, np.hstack(positions)], np.hstack(matrices).T
        variance += sum((factor[:, :, k] @ matrix) ** 2 for k in range(latent.width))
    return variance


class NewGroup:
    """The deviations of a new group as an `Unknown`, for the `terms` that the scope leaves out."""

    def __init__(self, terms: Sequence[Node], has_mediators: bool) -> None:
        self.terms, self.has_mediators = terms, has_mediators
        self.normal = sparse_terms(terms)
        self.others = [term for term in terms if term not in self.normal]  # change points, which keep their order

    def _reached(self, quantity: Quantity) -> list[LatentTerm]:
        nodes = reachable(*quantity.inputs)
        return [term for term in self.normal if self.has_mediators or term in nodes]

    def _is_one_sum(self, terms: Sequence[LatentTerm]) -> bool:
        """Whether these terms add to one predictor and nothing else is unknown, so that they are one normal."""
        is_alone = bool(terms) and not (self.others or self.has_mediators)
        return is_alone and all(term in terms[0].predictor.terms for term in terms)

    def _axes(self, terms: Sequence[LatentTerm]) -> dict[LatentGaussian, slice]:
        blocks = list(dict.fromkeys(term.latent for term in terms))
        ends = np.cumsum([0, *(block.width for block in blocks)]).tolist()
        return {block: slice(*ends[k : k + 2]) for k, block in enumerate(blocks)}

    def _count(self, terms: Sequence[LatentTerm]) -> int:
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
            spread = np.sqrt(variance_between(terms, scope))
            for point, weight in zip(points[:, 0], weights, strict=True):
                yield weight, altered(scope, known={terms[0]: point * spread})
            return
        axes = self._axes(terms)

        def standard(point: Floats, block: LatentGaussian, _: Scope) -> Floats:
            return point[axes[block]]

        for number, (point, weight) in enumerate(zip(points, weights, strict=True)):
            yield weight, altered(scope, self._rules(terms, partial(standard, point), number))

    def _rules(self, terms: Sequence[LatentTerm], standard: Standard, number: int) -> Rules:
        """How the terms get their values. Change points are drawn at random, as for the new group of this number."""

        def place(node: Node, scope: Scope) -> Numeric:
            label = Column(None, np.zeros(len(scope.rows), dtype=int), (f"{NEW_LABEL} {number}",))
            rows = scope.rows.with_columns(dict.fromkeys(grouping_columns(node), label))
            return node.value(altered(scope, rows=rows, groups=[*(scope.groups or ()), node]))

        rules: dict[Node, Callable[[Scope], Numeric]] = {term: partial(_deviation, term, standard) for term in terms}
        return rules | {node: partial(place, node) for node in self.others}

    def simulated(self, scope: Scope, compute: Callable[[Scope], Floats]) -> Floats:
        """Draws one new group in each draw, which the rows share."""
        blocks = list(self._axes(self.normal))

        def standard(block: LatentGaussian, inner: Scope) -> Floats:
            rng = stream(inner.seed, "a new group", blocks.index(block))
            return rng.standard_normal((inner.draws, block.width))

        return compute(altered(scope, self._rules(self.normal, standard, 0)))


def integrated_terms(scope: Scope) -> list[Node]:
    return [term for each in as_scenario(scope).unknowns if isinstance(each, NewGroup) for term in each.terms]
