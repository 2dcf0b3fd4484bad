"""Draws from the priors alone. They are independent and exact, so no engine runs."""

from __future__ import annotations

import math

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import write_program
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.model.model import Model
from bayesfit.terms.node import Scope, Tuning

SIMULATED_CELLS = 2**21


def draw_priors(model: Model, seed: int) -> Result:
    chains, draws = planned_draws(model)
    check_memory(model, chains * draws, sum(math.prod(latent.shape) for latent in model.parameters.latents))
    values = model.parameters.draw(np.random.default_rng(seed), chains * draws)
    code = write_program(model, Tuning(enabled=False, groups="noncentred", with_likelihood=False)).code
    found = Diagnostics(chains * draws, verdict=f"{chains * draws:,} independent draws from the priors.")
    return Result("prior", values, chains, draws, code, found)


def simulate_responses(model: Model, result: Result, rng: np.random.Generator) -> dict[str, Floats]:
    """Every response on the fitted rows, for the first draws: as many as a modest file has room for."""
    count = max(1, min(result.chains * result.draws, SIMULATED_CELLS // len(model.rows)))
    scope = Scope({name: values[:count] for name, values in result.values.items()}, model.rows, count)
    return {likelihood.name: likelihood.simulate(scope, rng) for likelihood in model.likelihoods}
