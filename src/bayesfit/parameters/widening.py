"""How a default prior is made wider, and how far it is from the limit of being flat."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.formula.tree import Number
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.prior import Prior

# How far a default may move a mean, in sds, and an sd; and the limits that leave room for the error of an estimate.
PROMISED_SHIFT, PROMISED_STRETCH = 0.25, 0.15
MOST_SHIFT, MOST_STRETCH = 0.17, 0.1


@dataclass(frozen=True)
class Shape:
    """Each function ends with the distribution's arguments."""

    widened: Callable[..., tuple[float, ...]]  # the arguments, for a factor
    penalty: Callable[..., Floats]  # of values: the log density in the limit, less this one's, up to a constant
    standard: Callable[..., Floats] | None = None  # values in the prior's own units, from its centre


# The limit is flat in the value, or for lognormal and inv_gamma in its logarithm. Other defaults are flat already.
SHAPES = {
    "normal": Shape(
        lambda f, mu, sigma: (mu, f * sigma),
        lambda x, mu, sigma: ((x - mu) / sigma) ** 2 / 2,
        lambda x, mu, sigma: (x - mu) / sigma,
    ),
    "student_t": Shape(
        lambda f, nu, mu, sigma: (nu, mu, f * sigma),
        lambda x, nu, mu, sigma: (nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu),
        lambda x, nu, mu, sigma: (x - mu) / sigma,
    ),
    # The root keeps its draws within what a float can hold.
    "lognormal": Shape(
        lambda f, mu, sigma: (mu, float(f"{math.sqrt(f) * sigma:.2g}")),
        lambda x, mu, sigma: ((np.log(x) - mu) / sigma) ** 2 / 2,
        lambda x, mu, sigma: (np.log(x) - mu) / sigma,
    ),
    "gamma": Shape(lambda f, a, b: (1 + (a - 1) / f, b / f), lambda x, a, b: b * x - (a - 1) * np.log(x)),
    "inv_gamma": Shape(lambda f, a, b: (a / f, b / f), lambda x, a, b: a * np.log(x) + b / x),
}


def can_widen(prior: Prior) -> bool:
    return prior.kind in SHAPES and not prior.references


def width_key(parameter: Parameter) -> str:
    """Its entry in `FittedState`. Ordered parameters share one, so that their priors stay alike."""
    while isinstance(parameter, Scalar) and parameter.above:
        parameter = parameter.above
    return f"width of the prior of {parameter.names[0]}"


def centre_and_scale(prior: Prior) -> tuple[float, float]:
    """Gives the location and scale of a normal or a Student's t."""
    *_, centre, scale = prior.numbers
    return centre, scale


def widened(prior: Prior, factor: float) -> Prior:
    if factor == 1 or not can_widen(prior):
        return prior
    arguments = SHAPES[prior.kind].widened(factor, *prior.numbers)
    return replace(prior, call=replace(prior.call, arguments=tuple(Number(float(f"{a:.15g}")) for a in arguments)))


def penalty(prior: Prior, values: Floats) -> Floats:
    """The log importance ratios that would take draws under this prior to draws under a flat one."""
    with np.errstate(all="ignore"):
        return SHAPES[prior.kind].penalty(values, *prior.numbers)


def standardised(prior: Prior, values: Floats) -> Floats | None:
    """Gives values in the prior's own units, or None if it has no centre and scale."""
    standard = SHAPES[prior.kind].standard
    return standard(values, *prior.numbers) if standard else None
