"""Draws from the priors alone. They are independent and exact, so no engine runs."""

from __future__ import annotations

import math

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PRIORS_ONLY
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.model.model import Model
from bayesfit.terms.node import Scope

SIMULATED_CELLS = 2**21  # draws times rows, which is 16 MB for each response


def draw_priors(model: Model, seed: int) -> Result:
    compiled = compile_model(model, PRIORS_ONLY)
    chains, draws = planned_draws(compiled)
    check_memory(compiled, chains * draws, sum(math.prod(latent.shape) for latent in model.parameters.latents))
    values = model.parameters.draw(np.random.default_rng(seed), chains * draws)
    found = Diagnostics(chains * draws, verdict=f"{chains * draws:,} independent draws from the priors.")
    return Result("prior", values, chains, draws, compiled.code, found)


def simulate_responses(model: Model, result: Result, rng: np.random.Generator) -> dict[str, Floats]:
    """Every response on the fitted rows, for the first draws: as many as a modest file has room for."""
    count = max(1, min(result.chains * result.draws, SIMULATED_CELLS // len(model.rows)))
    scope = Scope({name: values[:count] for name, values in result.values.items()}, model.rows, count)
    return {likelihood.name: likelihood.simulate(scope, rng) for likelihood in model.likelihoods}
