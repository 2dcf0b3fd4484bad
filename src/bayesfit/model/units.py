"""The units that default priors follow, for each kind of predictor."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.data.table import Table
from bayesfit.families.family import DistributionalParameter, Family
from bayesfit.families.links import LINKS, Link
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Number, names_in, substitute
from bayesfit.likelihoods.response import Response
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.prior import Prior, parse_prior, rounded
from bayesfit.terms.context import Units

LINK_SCALE = 2.5
FARTHEST = 15
UNKNOWN = Units(None, None, None, None)


def unitless(centre: float | None, target: Floats | None = None) -> Units:
    size = None if centre is None else math.hypot(centre, 1)
    return Units(centre, LINK_SCALE, 1.0, size, target, 1.0)


def _of_values(values: Floats, weights: Floats | None) -> Units:
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    weights = None if weights is None else weights[is_finite]
    if not len(finite) or (weights is not None and not weights.any()):
        return UNKNOWN
    centre, spread = float(weighted.quantile(finite, weights, 0.5)), float(weighted.sd(finite, weights))
    target = values if is_finite.all() else np.where(is_finite, values, centre)
    size, scale = math.sqrt(weighted.mean(finite**2, weights)), float(weighted.mad(finite, weights))
    return Units(centre, scale or spread, spread, size, target, 1 / (spread or size or 1) ** 2)


def mean_units(response: Response, family: Family, link: Link, rows: Table, offset: Floats | float) -> Units:
    if family.response in ("ordered", "unordered", "counts"):
        return unitless(0.0)
    if not response.is_measured:
        return {"data": UNKNOWN, "log": unitless(None), "none": unitless(0.0)}[link.units]
    found = _of_values(response.evaluate(link.of(template(family.rough)), rows) - offset, response.weights(rows))
    if link.units == "data":
        return replace(found, is_periodic=family.support.is_circular)
    if link.units == "log":
        return unitless(found.centre, found.target)
    # Heavy-tailed links send a share near 0 or 1 so far that it would decide the start alone.
    return unitless(0.0, None if found.target is None else found.target.clip(-FARTHEST, FARTHEST))


def response_figures(response: Response, family: Family, rows: Table) -> dict[str, float]:
    """What an auxiliary's default may use."""
    if not response.is_measured or response.parts:
        return {}
    found = _of_values(response.evaluate(template(family.rough), rows), response.weights(rows))
    least = response.least(rows)
    figures = {"least": least} if math.isfinite(least) else {}
    if found.centre is not None and found.scale:
        figures |= {"centre": float(rounded(found.centre)), "scale": float(rounded(found.scale))}
    return figures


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
