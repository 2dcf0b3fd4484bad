"""A model's marginal likelihood, by bridge sampling between its posterior and a normal (Meng and Wong, 1996)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints, log_mean, positions_by_code, triangle
from bayesfit.errors import InputError, listing
from bayesfit.inference.diagnostics import convergence
from bayesfit.model.model import Model, row_chunks
from bayesfit.parameters.base import Latent, Values
from bayesfit.posterior.integrated import LARGEST_GROUP, MOST_VALUES, Integral, RowSets, effects_of, true_values_of
from bayesfit.posterior.netcdf import slabs
from bayesfit.posterior.prior_density import Space, log_prior_mass
from bayesfit.posterior.run import Run
from bayesfit.streams import stream
from bayesfit.terms.effects import Effects
from bayesfit.terms.node import Scope

# Methods whose draws follow the posterior itself, in the tails too.
EXACT_METHODS = ("nuts", "gibbs", "importance")
STRETCHES = 4  # pairs of stretches of draws, of which the first shapes the normal and the second is bridged
DRAWS_PER_UNKNOWN = 8  # with fewer, the normal's covariance is too rough
BATCH = 2000  # draws at a time
MAX_ITERATIONS, TOLERANCE = 1000, 1e-8  # of the fixed-point iteration for the log evidence


@dataclass(frozen=True)
class Evidence:
    log: float
    error: float  # Monte Carlo, of the log


def _integrated(model: Model) -> Effects | None:
    """The latent values that are integrated level by level, and so need no place in the normal."""
    able = (e for e in effects_of(model) if e.width <= MOST_VALUES and np.bincount(e.codes).max() <= LARGEST_GROUP)
    own = {array for each in true_values_of(model, model.rows) for array in each.arrays}
    return max(able, key=lambda each: (each.arrays[0] in own, each.width * each.codes.max()), default=None)


def _log_likelihood(model: Model, effects: Effects | None, scope: Scope, from_posterior: bool) -> Floats:
    if effects is None:
        return model.log_likelihood(scope.values, scope.draws)
    members, total = [rows for rows in positions_by_code(effects.codes) if len(rows)], np.zeros(scope.draws)
    for units in RowSets.of([effects], np.array([rows[0] for rows in members]), members).chunks(scope.draws):
        total += Integral(model, scope, units).log_evidence(np.ones(len(units.rows)), from_posterior).sum(axis=1)
    for true in true_values_of(model, model.rows):
        total += sum(true.log_measured(scope.chunk(part)).sum(axis=1) for part in row_chunks(*scope.shape[::-1]))
    return total


def _mean(latent: Latent, values: Values) -> Floats:
    return np.concatenate([slab.mean(axis=0) for slab in slabs(values, latent.name, latent.shape[0])])


def bridged(at_posterior: Floats, at_proposal: Floats) -> Evidence:
    """Finds the evidence from the log of the target over the proposal, at draws from each.

    Those of the posterior are (chains, draws). The error is that of Frühwirth-Schnatter (2004).
    """

    def worth(draws: Floats) -> float:
        error = convergence(draws[:, :, None])["mcse_mean"][0]
        return float(np.clip(np.nan_to_num(draws.var() / error**2, nan=draws.size), 1, draws.size))

    log = float(np.median(at_posterior))
    odds = math.log(worth(at_posterior) / len(at_proposal))
    for _ in range(MAX_ITERATIONS):
        above = at_proposal - log - np.logaddexp(odds + at_proposal - log, 0)
        below = -np.logaddexp(odds + at_posterior - log, 0)
        log += (step := float(log_mean(above) - log_mean(below.ravel())))
        if not abs(step) > TOLERANCE:
            break
    above, below = np.exp(above - log_mean(above)), np.exp(below - log_mean(below.ravel()))
    return Evidence(log, math.sqrt(above.var() / len(above) + below.var() / worth(below)))


def log_evidence(model: Model, draws_at: Callable[[Ints], Values], draws: int, seed: int) -> Evidence:
    """The log marginal likelihood, but for the prior's constant. `draws_at` reads the draws at some positions."""
    stretches = np.arange(draws - draws % (2 * STRETCHES)).reshape(STRETCHES, 2, -1)
    shaping, kept, effects = stretches[:, 0].ravel(), stretches[:, 1].ravel(), _integrated(model)
    omitted, rng = effects.arrays if effects else (), stream(seed, "bridge")
    size = len(model.parameters.names) + sum(math.prod(a.shape) for a in model.parameters.latents if a not in omitted)
    if draws < (needed := max(200, DRAWS_PER_UNKNOWN * size)):
        cause = f"{draws:,} draws are too few to integrate over {size:,} unknowns"
        raise InputError(cause, remedy=f"Fit it with more sampler.draws: at least {needed:,} over all chains.")

    def log_ratios(free: Floats, arrays: Values, from_posterior: bool) -> Floats:
        values, log_prior = space.bound(free)
        scope = Scope(values | dict(arrays), model.rows, len(free), int(rng.integers(2**62)))
        white = np.linalg.solve(root, (free - centre).T)
        proposal = -((white**2).sum(axis=0) + len(root) * math.log(math.tau)) / 2 - np.log(np.diag(root)).sum()
        return np.fmax(log_prior + _log_likelihood(model, effects, scope, from_posterior) - proposal, -np.inf)

    with np.errstate(all="ignore"):
        space = Space(model, values := draws_at(shaping), omitted)
        free = space.free(values)
        centre = free.mean(axis=0)
        root = triangle((free - centre) / math.sqrt(len(free) - 1)).T
        root *= np.sign(np.diag(root))
        at_posterior, at_proposal = [], []
        for positions in np.array_split(kept, -(-len(kept) // BATCH)):
            values, count = draws_at(positions), len(positions)
            at_posterior.append(log_ratios(space.free(values), {a.name: values[a.name] for a in omitted}, True))
            # Their means are only where the search for each level's mode starts.
            means = {a.name: np.broadcast_to(_mean(a, values), (count, *a.shape)) for a in omitted}
            for _ in range(1 if effects else 2):
                at_proposal.append(log_ratios(centre + rng.standard_normal((count, len(root))) @ root.T, means, False))
        posterior = np.concatenate(at_posterior).reshape(STRETCHES, -1)
        found = bridged(posterior, np.concatenate(at_proposal)) if np.isfinite(posterior).all() else None
    if not (found and math.isfinite(found.log + found.error)):
        remedy = "Check that the fit is trustworthy, and that no spread is fixed at zero."
        raise InputError("the posterior has no finite density at some of its draws", remedy=remedy)
    return found


def check_marginal(run: Run) -> None:
    fixed = {each.own_key for each in run.model.parameters.parameters if each.prior.kind == "constant"}
    if defaults := [key for key in run.record["default_priors"] if key not in fixed]:
        cause = f"{run.path} has default priors for {listing(defaults, 40)}, and a Bayes factor depends on every prior"
        remedy = "State each under priors, as wide as your hypothesis allows it to be, and fit again."
        raise InputError(cause, remedy=f"{remedy} Or compare predictions, without --criterion marginal.")
    if run.method not in EXACT_METHODS:
        cause = f"{run.path} was fitted by method: {run.method}, and bridge sampling needs exact draws"
        raise InputError(cause, remedy="Fit it with method: nuts or importance.")


def marginal_likelihood(run: Run) -> Evidence:
    try:
        found = log_evidence(run.model, run.values.subset, run.draws, run.seed)
        mass, error = log_prior_mass(run.model, run.values.subset(np.arange(1)), run.seed)
    except InputError as failure:
        raise InputError(f"in {run.path}, {failure.cause}", remedy=failure.remedy) from failure
    return Evidence(found.log - mass, math.hypot(found.error, error))
