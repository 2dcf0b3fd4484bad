"""What makes a model's prior integrate to one: the constants that sampling can do without."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, log_mean
from bayesfit.errors import InputError
from bayesfit.features.changepoints.parameters import Shifts
from bayesfit.features.series import Lag
from bayesfit.model.model import Model
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.circle import Circle
from bayesfit.parameters.correlation import Correlation
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import R2D2, Horseshoe
from bayesfit.parameters.simplex import Simplex
from bayesfit.posterior.unconstrained import is_allowed
from bayesfit.streams import stream

QUANTILES = 4000  # of each prior in an ordered chain
DIRECTIONS = 10**5  # over which the prior of an angle is summed
# Of draws from the uncut prior. This many that pass leave an error of 0.005.
BATCH, BATCHES, ENOUGH, FEWEST = 20_000, 100, 40_000, 10


def _log_beta(*shapes: float) -> float:
    return sum(map(math.lgamma, shapes)) - math.lgamma(sum(shapes))


def _log_half_t(df: float) -> float:
    return _log_beta(df / 2, 0.5) + math.log(df / 4) / 2


def _law(scalar: Scalar, values: Values) -> tuple[Any, ...]:
    """The prior's distribution in scipy, and the limits that it is cut to."""
    arguments = map(scalar.at(values), scalar.prior.call.arguments)
    return scalar.prior.distribution.frozen(*arguments), *scalar.bounds(values)


def _chain_to(scalar: Scalar) -> list[Scalar]:
    return [*(_chain_to(scalar.above) if scalar.above else []), scalar]


def _log_mass(parameter: Parameter, draw: Values) -> float:
    """The log integral of its `log_prior`, before any cut that involves other parameters."""
    match parameter:
        case Scalar() if parameter.is_fixed:
            return 0.0
        case Lag() if parameter.lags.is_flat:  # it is normalised over the stationary region, and drawn within it
            return 0.0
        case Scalar(circle=Circle() as circle):
            angles = circle.ends[0] + math.tau * (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS
            logs = parameter.log_prior({**draw, parameter.name: angles - parameter.offset(draw)})
            return float(log_mean(logs)) + math.log(math.tau)
        case Scalar():
            law, low, high = _law(parameter, draw)
            within = np.maximum(law.cdf(high) - law.cdf(low), law.sf(low) - law.sf(high))
            exact = law.logpdf(parameter.as_stated(draw)) - np.log(within)
            return float((parameter.log_prior(draw) - exact)[0])
        case Correlation():
            shapes = (parameter.eta + (parameter.size - 2 - column) / 2 for column, _ in parameter.pairs)
            return sum(_log_beta(shape, 0.5) for shape in shapes)
        case Simplex():
            return _log_beta(*parameter.concentration)
        case Horseshoe():
            half, count = parameter.df_slab / 2, len(parameter.own)
            scales = count * _log_half_t(parameter.df) + _log_half_t(parameter.df_global)
            return count * math.log(math.tau) / 2 + scales + math.lgamma(half) - half * math.log(half)
        case R2D2():
            count = len(parameter.own)
            scales = _log_beta(*parameter.shapes) + _log_beta(*[parameter.concentration] * count)
            return count * math.log(math.tau) / 2 + scales
    raise InputError(
        f"the prior of {parameter.own_key} has no known constant", remedy="Leave out --criterion marginal."
    )


def _plain_chains(model: Model) -> list[list[Scalar]]:
    """Ordered scalars on whose values no other prior depends, and whose own priors are plain numbers."""
    table = model.parameters
    tied = {each for scalar in table.scalars.values() for each in scalar.referents.values()}
    tied |= {scalar for scalar in table.scalars.values() if scalar.referents or scalar.is_fixed or scalar.circle}
    tied |= {latent.point for latent in table.latents if isinstance(latent, Shifts)}
    below = {scalar.above for scalar in table.scalars.values()}
    tops = (scalar for scalar in table.scalars.values() if scalar.above and scalar not in below)
    return [chain for chain in map(_chain_to, tops) if tied.isdisjoint(chain)]


def _log_chance_of_order(chain: list[Scalar]) -> float:
    """That independent draws from the priors ascend, by a recursion on a grid that holds the quantiles of each."""
    laws = [_law(scalar, {}) for scalar in chain]
    shares = 1 / (1 + np.exp(-np.linspace(-20, 20, QUANTILES)))
    grid = np.unique([law.ppf(law.cdf(low) + shares * (law.cdf(high) - law.cdf(low))) for law, low, high in laws])
    chance, total = np.ones(len(grid)), 0.0  # that those so far ascend and lie below each point
    for law, low, high in laws:
        steps = np.diff(law.cdf(np.clip(grid, low, high))) / (law.cdf(high) - law.cdf(low))
        chance = np.r_[0, np.cumsum(steps * (chance[1:] + chance[:-1]) / 2)]
        total += np.log(chance[-1])
        chance /= chance[-1]
    return total


def _passes(model: Model, settled: set[Scalar], rng: np.random.Generator) -> Floats:
    """Of draws from the uncut priors, whether each keeps every order and limit but that of the `settled`."""
    table, values = model.parameters, dict[str, Floats]()
    for parameter in table.in_order:
        values |= parameter.draw(rng, BATCH, values)
    values = table.uncentred(values)
    for shifts in (latent for latent in table.latents if isinstance(latent, Shifts)):
        noise = rng.standard_normal((BATCH, shifts.size))
        values[shifts.name] = values[shifts.sd.name][:, None] * (noise - noise.mean(axis=1, keepdims=True))
    scalars = [scalar for scalar in table.scalars.values() if scalar not in settled]
    centred = table.spreads_centred(values)
    is_inside = np.all([scalar.log_prior(centred) > -np.inf for scalar in scalars], axis=0)
    return np.broadcast_to(is_inside & is_allowed(model, values, scalars), BATCH)


def log_prior_mass(model: Model, draw: Values, seed: int) -> tuple[float, float]:
    """The log integral of the prior as `Space` gives it, and its Monte Carlo error. `draw` is any one valid draw."""
    chains, rng, passed, tried = _plain_chains(model), stream(seed, "prior mass"), 0, 0
    with np.errstate(all="ignore"):
        exact = sum(_log_mass(each, model.parameters.spreads_centred(draw)) for each in model.parameters.parameters)
        exact += sum(map(_log_chance_of_order, chains))
        while passed < ENOUGH and tried < BATCH * BATCHES and not 0 < passed == tried:
            passed += int(_passes(model, {scalar for chain in chains for scalar in chain}, rng).sum())
            tried += BATCH
    if passed < FEWEST or not math.isfinite(exact):
        cause = "the priors leave almost no mass within the order and the limits that the parameters must keep"
        raise InputError(cause, remedy="Give priors that agree with them.")
    return exact + math.log(passed / tried), math.sqrt((1 - passed / tried) / passed)
