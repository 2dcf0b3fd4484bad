"""A response's distribution as weighted points, for expectations that have no closed form.

The points differ by row but not by draw, so that they can stand in a column. Their weights differ by both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.limits import Truncation, limited
from bayesfit.likelihoods.transformed import Transform
from bayesfit.posterior.scenario import carried
from bayesfit.priors.calls import on_link_scale
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope

# The columns on the left that a prediction needs.
CONDITIONS = ("trials", "se", "lb", "ub")
# The span of this many simulated values, so widened, reaches five sds of a normal.
SIMULATIONS, WIDENING = 1000, 0.27
FEW_POINTS = 6
Cells = Iterator[tuple[Floats, Numeric]]  # values, and the widths that they stand for
Map = Callable[[Floats], Floats]
# Two Gauss-Hermite points are exact for a square or a cube.
ROOT_POINTS, NORMAL_POINTS, OTHER_POINTS = 2, 21, 61


def inputs_of(likelihood: Likelihood) -> list[Node]:
    """The nodes that settle the distribution, without what was observed."""
    observed = likelihood.response.data.keys() - set(CONDITIONS)
    return [node for name, node in likelihood.inputs.items() if name not in observed]


def _allows(likelihood: Likelihood, y: float) -> bool:
    return bool(Evaluator({"y": np.float64(y)})(template(likelihood.family.support.test)))


def _unbounded(likelihood: Likelihood) -> tuple[Map, Map, Map]:
    """To a scale on which the density is smooth and has no ends; back; and the slope of the way back at a value."""
    support = likelihood.family.support
    if support.discrete or support.floor == -np.inf:
        return np.asarray, np.asarray, np.ones_like
    if not _allows(likelihood, 2):  # a share
        return lambda y: np.log(y / (1 - y)), lambda t: 1 / (1 + np.exp(-t)), lambda y: y * (1 - y)
    return np.log, np.exp, np.asarray


def normal_rule(size: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite points and weights for a standard normal."""
    points, weights = np.polynomial.hermite_e.hermegauss(size)
    return points, weights / weights.sum()


def _simulated(likelihood: Likelihood, scope: Scope) -> Floats:
    """Simulates responses on the unbounded scale, as (simulations, rows)."""
    rng, count = stream(scope.seed, "span of a response"), -(-SIMULATIONS // scope.draws)
    # The base class draws each row on its own, also within a series.
    return _unbounded(likelihood)[0](np.vstack([Likelihood.simulate(likelihood, scope, rng) for _ in range(count)]))


def _span(likelihood: Likelihood, scope: Scope) -> tuple[Floats, Floats]:
    """The range of each row's likely responses, on the unbounded scale."""
    drawn, forward = _simulated(likelihood, scope), _unbounded(likelihood)[0]
    low = np.nan_to_num(drawn.min(axis=0, where=np.isfinite(drawn), initial=np.inf), posinf=0)
    high = np.nan_to_num(drawn.max(axis=0, where=np.isfinite(drawn), initial=-np.inf), neginf=0)
    low, high = low - WIDENING * (high - low), high + WIDENING * (high - low)
    if likelihood.is_truncated:
        lb, ub = (forward(likelihood.full(scope, Name(name))[0]) for name in ("lb", "ub"))
        low, high = np.fmax(low, lb), np.fmin(high, ub)
    return low, high


def _counts(likelihood: Likelihood, scope: Scope, size: int) -> Cells:
    support, (low, high) = likelihood.family.support, _span(likelihood, scope)
    low = np.maximum(np.ceil(low), support.floor)
    high = np.minimum(np.floor(high), likelihood.full(scope, template(support.ceiling))[0])
    width = np.maximum(np.ceil((high - low + 1) / size), 1)
    for k in range(int(((high - low) // width).max()) + 1):
        value = low + k * width
        # Where counts are skipped, the first cell reaches only one way.
        yield np.minimum(value, high), np.where(value > high, 0, width if k else (width + 1) / 2)


def _amounts(likelihood: Likelihood, scope: Scope, size: int) -> Cells:
    """A few Gauss-Hermite points suit a density that is nearly normal. The midpoint rule suits any, with more."""
    _, back, stretch = _unbounded(likelihood)
    if size <= FEW_POINTS:
        drawn, (points, weights) = np.ma.masked_invalid(_simulated(likelihood, scope)), normal_rule(size)
        centre, unit = drawn.mean(axis=0).filled(0), drawn.std(axis=0).filled(1)
        widths = weights * np.exp(points**2 / 2) * np.sqrt(2 * np.pi)
    else:
        centre, high = _span(likelihood, scope)
        unit, points, widths = (high - centre) / size, np.arange(size) + 0.5, np.ones(size)
    for point, width in zip(points, widths, strict=True):
        value = back(centre + point * unit)
        yield value, stretch(value) * width * unit
    if likelihood.family.support.floor > -np.inf:  # ends that can occur have probabilities of their own
        ends = (0.0,) if _allows(likelihood, 2) else (0.0, 1.0)
        yield from ((np.full(len(centre), end), 1.0) for end in ends if _allows(likelihood, end))


def outcomes(likelihood: Likelihood, scope: Scope, size: int) -> Iterator[tuple[Numeric, Floats]]:
    """Yields about `size` weights (draws, rows), each with its values (rows,). Categories are numbered from 0."""
    family, count = likelihood.family, len(scope.rows)
    if family.log_probabilities:
        chances = likelihood.probabilities(scope)
        yield from ((chances[..., k], np.full(count, float(k))) for k in range(chances.shape[-1]))
        return
    density = template("exp(x)", x=on_link_scale(limited(family, False, likelihood.is_truncated).density))
    for value, width in (_counts if family.support.discrete else _amounts)(likelihood, scope.without_slopes(), size):
        at_value = partial(likelihood.evaluate, tree=density, y=value)
        weight = np.broadcast_to(carried(at_value, inputs_of(likelihood), scope) * width, scope.shape)
        yield np.where(np.isfinite(weight), weight, 0.0), value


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
    """The mean of y where the formula is for log(y) or the like, or its median if it has no mean.

    It is not the inverse of the formula's mean.
    """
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
