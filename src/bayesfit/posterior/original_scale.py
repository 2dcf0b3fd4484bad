"""The mean of y where the formula is for log(y) or the like. It is not the inverse of the formula's mean."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.tree import Name
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.limits import Truncation
from bayesfit.likelihoods.transformed import Transform
from bayesfit.posterior.outcomes import CONDITIONS, normal_rule, outcomes
from bayesfit.terms.node import Scope

# Two Gauss-Hermite points are exact for a square or a cube.
ROOT_POINTS, NORMAL_POINTS, OTHER_POINTS = 2, 21, 61


def has_mean(likelihood: Likelihood, transform: Transform) -> bool:
    return not (transform.has_pole or (transform.bends and likelihood.family.has_heavy_tails))


def _is_gaussian(likelihood: Likelihood) -> bool:
    family = likelihood.family
    return family.is_normal and family.support.floor == -np.inf and not likelihood.is_truncated


def _median(likelihood: Likelihood, scope: Scope) -> Numeric:
    family = likelihood.family
    if _is_gaussian(likelihood) or (family.has_heavy_tails and not (family.parts or likelihood.is_truncated)):
        return likelihood.mean(scope)  # these are symmetric
    observed = likelihood.response.data.keys() - set(CONDITIONS)
    values = {name: likelihood.evaluate(scope, Name(name)) for name in likelihood.inputs.keys() - observed}
    ends = {"lb": np.float64(-np.inf), "ub": np.float64(np.inf)}
    return Truncation.of(family, ends | values, scope.shape).quantile(0.5)


def original_mean(likelihood: Likelihood, transform: Transform, scope: Scope) -> Numeric:
    """The mean of y, or its median if it has no mean."""
    if not has_mean(likelihood, transform):
        return transform.undo(_median(likelihood, scope))
    if not transform.bends:
        return transform.undo(likelihood.mean(scope))
    if not _is_gaussian(likelihood):
        total = mass = 0.0
        for weight, value in outcomes(likelihood, scope, OTHER_POINTS):
            total, mass = total + weight * transform.undo(value), mass + weight
        return total / mass
    mean, sd = likelihood.mean(scope), likelihood.sd(scope)
    if transform.growth is not None:
        return transform.undo(mean + transform.growth * sd**2 / 2)
    points, weights = normal_rule(ROOT_POINTS if transform.is_root else NORMAL_POINTS)
    return sum(weight * transform.undo(mean + point * sd) for point, weight in zip(points, weights, strict=True))
