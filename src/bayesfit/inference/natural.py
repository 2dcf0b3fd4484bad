"""The posterior on the parameters' own scale: prior and likelihood apart, in numpy, at many points at once."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bayesfit.arrays import CHUNK_CELLS, Bools, Floats, Ints
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Reporter
from bayesfit.errors import InputError, listing
from bayesfit.parameters.shrinkage import SHRINKAGE

Points = dict[str, Floats]  # every population-level result, a value per point
FEWEST_AT_ONCE = 500  # points, so that reading the rows again for each batch costs little


def refuse_latents(compiled: CompiledModel, what: str) -> None:
    if latents := compiled.parameters.latents:
        cause = f"{what} is not available with a value per group or row ({listing(each.name for each in latents)})"
        remedy = "Such a posterior has too many dimensions for a grid, and its joint mode is no guide to it."
        raise InputError(cause, compiled.document.at("sampler", "method"), f"{remedy} Use method: nuts or importance.")
    if joint := [p for p in compiled.parameters.parameters if p.prior.kind in SHRINKAGE]:
        cause = f"{what} is not available with {joint[0].prior.kind}(), whose density has no peak but a spike at zero"
        raise InputError(cause, compiled.document.at("sampler", "method"), "Use method: nuts.")


def take(points: Points, chosen: Ints | Bools | slice) -> Points:
    return {name: values[chosen] for name, values in points.items()}


def log_prior(compiled: CompiledModel, points: Points) -> Floats:
    """Gives each point's log prior, which is minus infinity outside the bounds."""
    with np.errstate(all="ignore"):
        found = compiled.parameters.log_prior(points)
    return np.where(np.isnan(found), -np.inf, found)


def log_likelihood(compiled: CompiledModel, points: Points, wanted: Bools, reporter: Reporter = Reporter()) -> Floats:
    """Gives each point's log likelihood, or minus infinity where it is undefined or not `wanted`."""
    positions, size = np.flatnonzero(wanted), max(FEWEST_AT_ONCE, CHUNK_CELLS // compiled.row_count)
    batches = [positions[start : start + size] for start in range(0, len(positions), size)]

    def evaluate(batch: Ints) -> Floats:
        with np.errstate(all="ignore"):
            return compiled.log_likelihood(take(points, batch), len(batch))

    found = np.full(len(wanted), -np.inf)
    pool = ThreadPoolExecutor(compiled.document.spec.sampler.cores or available_cores())
    try:
        for done, (batch, values) in enumerate(zip(batches, pool.map(evaluate, batches), strict=True), 1):
            found[batch] = np.where(np.isnan(values), -np.inf, values)
            if reporter.progress:
                reporter.progress("Evaluating", done / len(batches))
    finally:
        pool.shutdown(cancel_futures=True)
    return found


def log_posterior(compiled: CompiledModel, points: Points, reporter: Reporter = Reporter()) -> Floats:
    """Gives the log density at each draw, up to a constant."""
    prior = log_prior(compiled, points)
    with np.errstate(invalid="ignore"):
        total = prior + log_likelihood(compiled, points, prior > -np.inf, reporter)
    return np.where(np.isnan(total), -np.inf, total)
