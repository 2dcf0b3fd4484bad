"""Simulation-based calibration (Talts et al., 2018), with the log likelihood ranked too (Modrák et al., 2025)."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.table import Table
from bayesfit.errors import BayesfitError, InputError, listing
from bayesfit.model.model import Model
from bayesfit.parallel.refit import Refit, seed_for, thinned
from bayesfit.parallel.simulator import Simulator, for_simulated_rows, simulated_names
from bayesfit.parallel.workers import Workers
from bayesfit.parameters.base import Values, element_names
from bayesfit.posterior.stored import used_rows
from bayesfit.streams import stream

LOG_LIKELIHOOD = "log likelihood"
# A rank among few draws is coarse, and one among draws that repeat each other is too extreme.
FEWEST_DRAWS, MOST_DRAWS, ESS_PER_DRAW = 9, 399, 2


@dataclass(frozen=True)
class SimulatedFit:
    refit: Refit
    rows: Table
    truth: Values
    seed: int


@dataclass(frozen=True)
class Ranked:
    fractions: dict[str, float]  # of the posterior that lies below each true value
    problems: list[str]
    optimisations: list[str]


@dataclass
class Ranks:
    """What became of each simulation, by its number."""

    ranked: dict[int, Ranked] = field(default_factory=dict)
    unusable: dict[int, str] = field(default_factory=dict)  # data that the family or a float cannot hold
    failed: dict[int, str] = field(default_factory=dict)

    @property
    def fractions(self) -> dict[str, Floats]:
        found = [self.ranked[number].fractions for number in sorted(self.ranked)]
        return {name: np.array([each[name] for each in found]) for name in (found[0] if found else ())}


def _quantities(model: Model, values: Values, truth: Values) -> dict[str, Floats]:
    """Every free population-level parameter, each array's first group, and the log likelihood."""
    table = model.parameters
    free = (name for each in table.parameters if each.prior.kind != "constant" for name in each.names)
    found = {name: values[name] for name in free if name in truth}
    arrays = [each for each in table.latents if each.name in truth and truth[each.name].shape[1:] == each.shape]
    for array in arrays:
        first = values[array.name][:, 0].reshape(len(values[array.name]), -1)
        found.update(zip(element_names(array.name, array.coordinates), first.T, strict=False))
    if len(arrays) == len(table.latents) and all(name in truth for name in table.names):
        with np.errstate(all="ignore"):
            found[LOG_LIKELIHOOD] = model.log_likelihood(values, len(values[table.names[0]]))
    return found


def rank_fraction(truth: float, draws: Floats, rng: np.random.Generator) -> float:
    """The rank, spread at random over its step and over any ties: exactly uniform for any number of draws."""
    return float((np.sum(draws < truth) + rng.random() * (1 + np.sum(draws == truth))) / (len(draws) + 1))


def _rank(trial: SimulatedFit) -> Ranked | str:
    """Fits one simulation and ranks its truth, or returns why the model cannot take its data."""
    try:
        model = trial.refit.model(trial.rows)
    except InputError as error:
        return error.cause
    result, rng = trial.refit.infer(model, trial.seed), stream(trial.seed, "ranks")
    found = result.diagnostics
    worth = min(size for size in (found.ess_bulk, found.ess_tail, found.draws) if size)
    count = int(np.clip(worth / ESS_PER_DRAW, FEWEST_DRAWS, MOST_DRAWS))
    drawn = _quantities(model, thinned(model, result, count)[0], trial.truth)
    true = _quantities(model, trial.truth, trial.truth)
    attempt = result.record["attempts"][result.record["kept_attempt"] - 1] if "attempts" in result.record else {}
    fractions = {name: rank_fraction(true[name][0], draws, rng) for name, draws in drawn.items()}
    return Ranked(fractions, found.problems, attempt.get("levers", []))


def _check_pair(simulated: Model, fitted: Model) -> None:
    ours, theirs = (sorted(simulated_names(model)) for model in (simulated, fitted))
    if ours != theirs or not np.array_equal(simulated.rows.lines, fitted.rows.lines):
        remedy = f"It must explain {listing(ours)} on the same rows."
        raise InputError("--fit changes the responses or the rows", remedy=remedy)
    if not set(simulated.parameters.names) & set(fitted.parameters.names):
        raise InputError("--fit leaves no parameter in common with the simulated model", remedy="Change less.")


def rank_simulations(simulated: Model, fitted: Model, engine: str, count: int, seed: int, workers: Workers) -> Ranks:
    """Simulates from one model and fits the other, which is normally the same."""
    _check_pair(simulated, fitted)
    simulator, refit, ranks = Simulator(simulated, engine), for_simulated_rows(fitted, engine), Ranks()
    for text in simulator.notes:
        workers.reporter.note(text)
    done, rows = itertools.count(1), used_rows(fitted)

    def trials() -> Iterator[tuple[int, SimulatedFit]]:
        for number, found in enumerate(simulator.simulations(seed, count)):
            if isinstance(found, InputError):
                ranks.unusable[number] = found.cause
                workers.progress("Simulated", next(done), count)
            else:
                trial = SimulatedFit(refit, rows.with_columns(found.columns), found.truth, seed_for(seed, 1, number))
                yield number, trial

    with closing(workers.completed(_rank, trials())) as results:
        for number, result in results:
            if isinstance(result, Ranked):
                ranks.ranked[number] = result
            elif isinstance(result, BayesfitError):
                ranks.failed[number] = result.cause
            else:
                ranks.unusable[number] = result
            workers.progress("Simulated", next(done), count)
    return ranks
