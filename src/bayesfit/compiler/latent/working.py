"""A predictor's likelihood as weighted least squares, for latent values to be sampled around its solution.

It is exact for a Gaussian response. For any other it only guides a change of variables, so its errors cost time alone.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.equations import NormalEquations
from bayesfit.compiler.pilot import Pilot
from bayesfit.parameters.base import Values
from bayesfit.terms.curvature import Curvature
from bayesfit.terms.latent import LatentGaussian, Loading, combined, sparse_terms
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.term import DenseTerm


def rough_hyperparameters(latent: LatentGaussian, pilot: Pilot) -> Values:
    """One draw on the priors' scale: the pilot's, or else typical values and no correlation."""
    scalars = pilot.model.parameters.scalars
    names = (name for parameter in latent.hyperparameters for name in parameter.names)
    typical = {name: scalars[name].typical()[0] if name in scalars else 0.0 for name in names}
    return {name: np.array([pilot.estimates.get(name) or value]) for name, value in typical.items()}


def rough_sds(latent: LatentGaussian, pilot: Pilot) -> Floats:
    """The sd of each centred column, at the rough hyperparameters."""
    return np.asarray(np.linalg.norm(latent.cholesky(rough_hyperparameters(latent, pilot))[0], axis=1))


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """A sum of terms, and each row's log likelihood as a parabola in it."""

    pilot: Pilot
    terms: Sequence[Node]
    curvature: Callable[[], Curvature]  # called only if it is needed, since it takes passes over the rows
    scales: Mapping[Node, Floats] = field(default_factory=dict)  # for sparse terms: a factor on each row

    @classmethod
    def of(cls, predictor: Predictor, pilot: Pilot) -> WorkingModel:
        return cls(pilot, predictor.terms, partial(pilot.curvature, predictor))

    @cached_property
    def parabola(self) -> Curvature:
        return self.curvature()

    @cached_property
    def dense(self) -> list[DenseTerm]:
        return [term for term in self.terms if isinstance(term, DenseTerm)]

    def weighted_response(self, unknown: Collection[Node], weight: Floats) -> Floats:
        """Wy for the `unknown` terms. The others are where the pilot has them, or without one at zero."""
        scope = Scope(self.pilot.point, self.pilot.model.rows, 1)
        rest = (term for term in self.terms if term not in unknown and (self.pilot.point or term.is_data))
        explained = self.parabola.at - np.ravel(sum(scope.of(term) * self.scales.get(term, 1) for term in rest))
        return weight * explained + self.parabola.score

    def add_to(self, equations: NormalEquations, latent: LatentGaussian) -> None:
        """Adds what the rows say of these values, given the dense terms and the smaller latents."""
        rows = self.pilot.model.rows
        loadings = combined(self._scaled(term.loading(rows)) for term in sparse_terms(self.terms))
        earlier = [each for each in loadings if each.latent.order < latent.order]
        for own in (each for each in loadings if each.latent is latent):
            weight = self.parabola.weight
            for later in (each for each in reversed(loadings) if each.latent.order > latent.order):
                weight = weight * self._fraction_left(own, later, weight)
            unknown = [*self.dense, *(term for each in (*earlier, own) for term in each.terms)]
            equations.add_predictor(own, rows, weight, self.weighted_response(unknown, weight), self.dense, earlier)

    def _scaled(self, loading: Loading) -> Loading:
        scale = self.scales.get(loading.terms[0])
        return loading if scale is None else replace(loading, matrix=loading.matrix * scale[:, None])

    def _fraction_left(self, own: Loading, later: Loading, weight: Floats) -> Floats:
        """How much of a row's information a later latent leaves: little if nested in this one, most if crossed."""
        signal = weight * (later.matrix**2 @ rough_sds(later.latent, self.pilot)[later.positions] ** 2)
        cells = np.unique(later.codes * own.latent.size + own.codes, return_inverse=True)[1]
        return 1 - np.bincount(cells, signal)[cells] / (1 + np.bincount(later.codes, signal)[later.codes])
