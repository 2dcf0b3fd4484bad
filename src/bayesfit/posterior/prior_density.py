"""A model's prior as bridge sampling needs it: on unbounded numbers, and with the constant that makes its mass one."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.errors import InputError
from bayesfit.model.model import Model
from bayesfit.parameters.base import Latent, Parameter, Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.unconstrained import Bijection
from bayesfit.streams import stream

QUANTILES = 4000  # of each prior in an ordered chain
# Of draws from the uncut prior. This many that pass leave an error of 0.005.
BATCH, BATCHES, ENOUGH, FEWEST = 20_000, 100, 40_000, 10


def _chain_to(scalar: Scalar) -> list[Scalar]:
    return [*(_chain_to(scalar.above) if scalar.above else []), scalar]


def _plain_chains(model: Model) -> list[list[Scalar]]:
    """Finds ordered scalars on whose values no other prior depends, and whose own priors are plain numbers."""
    table = model.parameters
    tied: set[Parameter | None] = {latent.shifted for latent in table.latents}
    tied |= {each for scalar in table.scalars.values() for each in scalar.referents.values()}
    tied |= {scalar for scalar in table.scalars.values() if scalar.referents or scalar.is_fixed or scalar.circle}
    below = {scalar.above for scalar in table.scalars.values()}
    tops = (scalar for scalar in table.scalars.values() if scalar.above and scalar not in below)
    return [chain for chain in map(_chain_to, tops) if tied.isdisjoint(chain)]


def _log_chance_of_order(chain: list[Scalar]) -> float:
    """The log probability that independent draws from the priors ascend, by a recursion on their quantiles."""
    twins = [scalar.twin({}) for scalar in chain]
    probabilities = 1 / (1 + np.exp(-np.linspace(-20, 20, QUANTILES)))
    grid = np.unique(
        [twin.ppf(twin.cdf(low) + probabilities * (twin.cdf(high) - twin.cdf(low))) for twin, low, high in twins]
    )
    chance, total = np.ones(len(grid)), 0.0  # that those so far ascend and lie below each point
    for twin, low, high in twins:
        steps = np.diff(twin.cdf(np.clip(grid, low, high))) / (twin.cdf(high) - twin.cdf(low))
        chance = np.r_[0, np.cumsum(steps * (chance[1:] + chance[:-1]) / 2)]
        total += np.log(chance[-1])
        chance /= chance[-1]
    return total


def _passes(model: Model, settled: set[Scalar], rng: np.random.Generator) -> Floats:
    """Marks the draws from the uncut priors that keep every order and limit but those of the `settled`."""
    table, values = model.parameters, dict[str, Floats]()
    for parameter in table.in_order:
        values |= parameter.draw(rng, BATCH, values)
    values = table.uncentred(values)
    for latent in (latent for latent in table.latents if latent.is_confined):
        values |= latent.draw_unconfined(rng, BATCH, values)
    scalars = [scalar for scalar in table.scalars.values() if scalar not in settled]
    centred = table.spreads_centred(values)
    is_inside = np.all([scalar.log_prior(centred) > -np.inf for scalar in scalars], axis=0)
    return np.broadcast_to(is_inside & is_allowed(model, values, scalars), BATCH)


def log_prior_mass(model: Model, draw: Values, seed: int) -> tuple[float, float]:
    """The log integral of the prior as `Space` gives it, and its Monte Carlo error. `draw` is any one valid draw."""
    chains, rng, passed, tried = _plain_chains(model), stream(seed, "prior mass"), 0, 0
    with np.errstate(all="ignore"):
        exact = sum(each.log_mass(model.parameters.spreads_centred(draw)) for each in model.parameters.parameters)
        exact += sum(map(_log_chance_of_order, chains))
        while passed < ENOUGH and tried < BATCH * BATCHES and not 0 < passed == tried:
            passed += int(_passes(model, {scalar for chain in chains for scalar in chain}, rng).sum())
            tried += BATCH
    if passed < FEWEST or not math.isfinite(exact):
        cause = "the priors leave almost no mass within the order and the limits that the parameters must keep"
        raise InputError(cause, remedy="Give priors that agree with them.")
    return exact + math.log(passed / tried), math.sqrt((1 - passed / tried) / passed)


def is_allowed(model: Model, values: Values, scalars: Collection[Scalar]) -> Bools:
    """Whether these scalars lie above those before them, as groups' change points must, and all conditions hold."""
    centred = model.parameters.centred(values)
    checks = [centred[each.name] > centred[each.above.name] for each in scalars if each.above]
    checks += [holds(values) for holds in model.parameters.conditions]
    checks += [latent.keeps_order(values) for latent in model.parameters.latents if latent.is_confined]
    return np.asarray(np.all(checks, axis=0))


class Space:
    """Every unknown but the `omitted` arrays. Some draws of the posterior, `values`, tune it."""

    def __init__(self, model: Model, values: Values, omitted: Collection[Latent]) -> None:
        self.model, table = model, model.parameters
        centred, latents = table.centred(values), [latent for latent in table.latents if latent not in omitted]
        # Parameters are taken on the scale of their priors, and latent values follow from the results.
        self.parameters = [transform for each in table.in_order for transform in each.transforms(centred)]
        self.latents = [transform for each in latents for transform in each.transforms(values)]
        self.ends = np.cumsum([part.shape[1] for part in self._parts(values)])

    def _parts(self, values: Values) -> list[Floats]:
        centred = self.model.parameters.centred(values)
        return [*(each.free(centred) for each in self.parameters), *(each.free(values) for each in self.latents)]

    def free(self, values: Values) -> Floats:
        return np.hstack(self._parts(values))

    def bound(self, free: Floats) -> tuple[dict[str, Floats], Floats]:
        """The results at these points, and the points' log prior density, but for `log_prior_mass`."""
        table, parts, total = self.model.parameters, iter(np.split(free, self.ends[:-1], axis=1)), np.zeros(len(free))

        def extended(values: dict[str, Floats], transforms: list[Bijection]) -> dict[str, Floats]:
            for transform in transforms:
                results, jacobian = transform.bound(next(parts), values)
                values = values | results
                total[:] += jacobian
            return values

        centred = extended({}, self.parameters)
        values = extended(table.uncentred(centred), self.latents)
        # A scalar's log_prior centres an intercept itself.
        given = centred | {name: values[name] for name, scalar in table.scalars.items() if scalar.centring}
        total += sum(parameter.log_prior(given) for parameter in table.parameters)
        is_inside = is_allowed(self.model, values, table.scalars.values())
        return values, np.where(is_inside, np.fmax(total, -np.inf), -np.inf)
