"""The units that default priors follow, for each kind of predictor."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.families.family import DistributionalParameter
from bayesfit.families.links import LINKS
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Name, Number, names_in, substitute
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.prior import Prior, parse_prior
from bayesfit.terms.context import Units

LINK_SCALE = 2.5  # of default priors where a link has no units; on the logit scale it spans most probabilities
UNKNOWN = Units(None, None, None, None)


def unitless(centre: float | None, target: Floats | None = None) -> Units:
    size = None if centre is None else math.hypot(centre, 1)
    return Units(centre, LINK_SCALE, 1.0, size, target, 1.0)


def of_values(values: Floats, weights: Floats | None) -> Units:
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    weights = None if weights is None else weights[is_finite]
    if not len(finite) or (weights is not None and not weights.any()):
        return UNKNOWN
    centre, spread = float(weighted.quantile(finite, weights, 0.5)), float(weighted.sd(finite, weights))
    target = values if is_finite.all() else np.where(is_finite, values, centre)
    size, scale = math.sqrt(weighted.mean(finite**2, weights)), float(weighted.mad(finite, weights))
    return Units(centre, scale or spread, spread, size, target, 1 / (spread or size or 1) ** 2)


def dpar_prior(dpar: DistributionalParameter, figures: dict[str, float]) -> Prior | None:
    prior = parse_prior(dpar.default)
    if not names_in(prior.call).keys() <= figures.keys():
        return None
    call = substitute(prior.call, {name: Number(value) for name, value in figures.items()})
    return replace(prior, call=call).fold(Evaluator())  # type: ignore[arg-type]


def typical_of(prior: Prior, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
    scalar = Scalar("", [], None, low=low, high=high)
    scalar.accept(prior)
    return scalar.typical()


def dpar_units(dpar: DistributionalParameter, figures: dict[str, float]) -> Units:
    """For a formula: centred where the parameter's own default prior would be."""
    prior = dpar_prior(dpar, figures)
    if prior is None:
        return unitless(None)
    typical = Evaluator({"x": np.float64(typical_of(prior, dpar.low)[0])})
    return unitless(float(typical(LINKS[dpar.link].of(Name("x")))))


def parameter_units(intercept: Prior | None) -> Units:
    """A non-linear parameter has no units but those that its intercept's prior shows."""
    if intercept is None or intercept.references:
        return UNKNOWN
    centre, width = typical_of(intercept)
    scale = max(abs(centre), width)
    return Units(centre, scale, scale, scale)
