"""One attempt's chains, which sample in rounds until they have enough effective draws.

Cost is judged by counts and never by the clock, so that a seed gives the same draws again.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.interface import Engine, Nuts, Reporter, Samples
from bayesfit.inference.diagnostics import (
    BAD_DIVERGENT_SHARE,
    ENOUGH_ESS,
    GOOD_ESS,
    Diagnostics,
    checked_columns,
    diagnose,
)
from bayesfit.inference.prepare import Prepared
from bayesfit.inference.result import DRAWS, Result, planned_draws
from bayesfit.streams import stream

COSTLY = 1e9  # gradients times the numbers that each reads: a few seconds
LONG_PATH = 31  # leapfrog steps. A program that is cheap even at these needs no short first round to measure its cost.
FIRST_DRAWS = 1400  # in all chains, which a costly fit that mixes well needs
MARGIN = 1.15  # on the draws that seem to be needed, since an estimate of ESS is noisy
# A round multiplies the iterations by this much, so that few rounds are needed and a poor estimate costs little.
LEAST_GROWTH, MOST_GROWTH = 1.25, 3
MOST_ITERATIONS, MOST_DRAWS = 16 * DRAWS, 4 * DRAWS  # for each chain
HELD = 4 * 10**7  # values of Stan's variables, beyond which chains that go on are thinned
MANY = 200  # results of one shrinkage prior, beyond which they are judged as deviations are
ROUND_NUMBER = 50  # of draws for each chain


def _size(prepared: Prepared) -> int:
    """The count of numbers that a gradient reads."""
    return prepared.density.size + sum(np.size(value) for value in prepared.compiled.data.values())


def _rounded(draws: float) -> int:
    return ROUND_NUMBER * math.ceil(draws / ROUND_NUMBER)


def first_draws(prepared: Prepared) -> int:
    """The draws for each chain in the first round."""
    chains, draws = planned_draws(prepared.compiled)
    if prepared.compiled.document.spec.sampler.draws or _size(prepared) * LONG_PATH * chains * draws < COSTLY:
        return draws
    return min(draws, _rounded(FIRST_DRAWS / chains))


def _joined(earlier: Samples, later: Samples, step: int) -> Samples:
    """Every `step`th of the earlier draws, counting back from the last, and then the later ones."""

    def joined(first: dict[str, Floats], second: dict[str, Floats]) -> dict[str, Floats]:
        return {name: np.hstack([draws[:, ::-step][:, ::-1], second[name]]) for name, draws in first.items()}

    return replace(
        later, variables=joined(earlier.variables, later.variables), stats=joined(earlier.stats, later.stats)
    )


class Rounds:
    """`nuts` is the first round's, with the draws and thinning of all the rounds together."""

    def __init__(self, prepared: Prepared, nuts: Nuts, engine: Engine, reporter: Reporter) -> None:
        self.prepared, self.nuts, self.engine, self.reporter = prepared, nuts, engine, reporter
        self.given, self.chains = prepared.compiled.document.spec.sampler, len(nuts.starts)
        self.samples = engine.sample(prepared.density, nuts, reporter)
        self.rng = stream(nuts.seed, "further rounds")
        self.thinning = 1  # beyond any that the spec gives
        if not self.is_full and not self.is_costly:
            self._sample_until(DRAWS)
        self._judge()

    @property
    def is_full(self) -> bool:
        """Whether it has at least the draws that a cheap fit would have."""
        return self.nuts.draws * self.thinning >= (self.given.draws or DRAWS)

    @property
    def has_gone_on(self) -> bool:
        return self.nuts.draws * self.thinning > (self.given.draws or DRAWS)

    @property
    def is_costly(self) -> bool:
        return self.cost(DRAWS) >= COSTLY

    def cost(self, draws: float) -> float:
        """The cost of this many draws for each chain, at the present thinning."""
        return float(_size(self.prepared) * self.samples.stats["n_steps"].mean() * self.chains * self.nuts.thin * draws)

    @property
    def shortfall(self) -> float:
        """The factor by which the effective draws must grow. Deviations need only be good, not enough."""
        return max(ENOUGH_ESS / self.population_ess, GOOD_ESS / self.result.diagnostics.least_ess)

    def go_on(self) -> bool:
        """Samples another round if the draws are short and more would help. Returns whether it did."""
        found, done = self.result.diagnostics, self.nuts.draws * self.thinning
        is_long = done >= MOST_DRAWS and found.least_ess >= ENOUGH_ESS
        if self.given.draws or (self.shortfall <= 1 and (found.mixes or is_long)):
            return False
        is_apart = len(self.prepared.modes) > 1 and not found.trustworthy
        is_biased = found.divergences > BAD_DIVERGENT_SHARE * found.draws
        if self.is_full and (is_apart or is_biased or found.least_ess * MOST_ITERATIONS / done < GOOD_ESS):
            return False
        width = self.prepared.density.columns.count
        room = int(np.clip(HELD // (self.chains * width), DRAWS, MOST_DRAWS))
        most = DRAWS if not self.is_full else room if self.given.thin else MOST_ITERATIONS
        goal = min(most, done * np.clip(MARGIN * self.shortfall, LEAST_GROWTH, MOST_GROWTH))
        if goal <= done:
            return False
        step = math.ceil(goal / self.thinning / room)
        self._sample_until(min(room, _rounded(goal / self.thinning / step)), step)
        self._judge()
        return True

    def _sample_until(self, draws: int, step: int = 1) -> None:
        """Continues each chain as it was adapted, with `step` times the thinning, until it has this many draws."""
        nuts = replace(self.nuts, draws=draws, thin=self.nuts.thin * step)
        further = replace(
            nuts,
            seed=int(self.rng.integers(2**31 - 1)),
            ends=self.samples.ends,
            warmup=0,
            draws=max(1, draws - math.ceil(self.nuts.draws / step)),
            inverse_metric=self.samples.inverse_metric,
            step_size=self.samples.stats["step_size"][:, -1],
        )
        self.samples = _joined(self.samples, self.engine.sample(self.prepared.density, further, self.reporter), step)
        self.nuts, self.thinning = replace(nuts, draws=self.samples.stats["lp"].shape[1]), self.thinning * step

    def _judge(self) -> None:
        compiled, stats, shape = self.prepared.compiled, self.samples.stats, (self.chains, self.nuts.draws)
        variables = {name: draws.reshape(-1, *draws.shape[2:]) for name, draws in self.samples.variables.items()}
        values = compiled.results(variables, np.random.default_rng(self.nuts.seed))
        columns = checked_columns(compiled.parameters, values, shape)
        watched = {name: draws for name, draws in columns.items() if name in compiled.named}
        found = diagnose(columns, stats, self.nuts.max_treedepth, watched)
        few = (name for each in compiled.parameters.parameters if len(each.names) <= MANY for name in each.names)
        self.population = {name: columns[name] for name in few if name in columns}
        self.population_ess = found.least_ess if self.population else math.inf
        if found.least_ess < ENOUGH_ESS and 0 < len(self.population) < len(columns):
            self.population_ess = diagnose(self.population, stats, self.nuts.max_treedepth, {}).least_ess
        if len(self.prepared.modes) > 1:
            found = _with_modes(found, self.prepared, columns)
        self.result = Result("nuts", values, *shape, compiled.code, found, stats)

    def central_draw(self) -> dict[str, Floats]:
        """Every result at the draw whose population-level parameters lie nearest their medians, by rank."""
        distance = np.zeros(self.chains * self.nuts.draws)
        for draws in self.population.values():
            distance += (draws.ravel().argsort().argsort() - draws.size / 2) ** 2
        at = divmod(int(distance.argmin()), self.nuts.draws)
        return self.prepared.values_of({name: draws[at] for name, draws in self.samples.variables.items()})


def _with_modes(found: Diagnostics, prepared: Prepared, columns: dict[str, Floats]) -> Diagnostics:
    if found.mixes:
        return found
    first, second = (prepared.values_at(mode.point) for mode in prepared.modes[:2])
    names = [name for name in columns if name in first]
    name = max(names, key=lambda n: abs(first[n][0] - second[n][0]) / (np.std(columns[n][0]) or 1))
    text = (
        f"The posterior has {len(prepared.modes)} separate modes, such as {name} = {first[name][0]:.4g} and "
        f"{second[name][0]:.4g}, and the draws cannot weigh them. Rule one out with a prior."
    )
    return replace(found, problems=[text, *found.problems]) if found.problems else found
