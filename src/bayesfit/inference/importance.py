"""A Laplace fit on Stan's unconstrained scale, corrected by importance resampling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.embedded import Embedded
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import InputError
from bayesfit.inference.modes import Mode
from bayesfit.inference.natural import log_posterior
from bayesfit.inference.natural_mode import log_jacobian, results_at
from bayesfit.inference.prepare import Prepared, prepare
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.inference.weights import FEWEST_PROPOSALS, ImportanceWeights, resampled_result

MAX_ROUNDS = 4  # of proposals, each matched to the weights of the last
GOOD_EFFICIENCY = 0.5  # effective draws per proposal, beyond which another round cannot pay
MANY_ROWS = 10_000  # from which numpy is the quicker


def _target(prepared: Prepared, rng: np.random.Generator, reporter: Reporter) -> Callable[[Floats], Floats]:
    """The log density at many points. Over many rows numpy is the quicker, as it needs no gradient."""
    compiled = prepared.compiled

    def by_stan(points: Floats) -> Floats:
        return Embedded().log_density(prepared.density, points)[0]

    if (
        compiled.row_count < MANY_ROWS
        or not compiled.reads_every_row
        or compiled.parameters.latents
        or compiled.has_recoveries
    ):
        return by_stan
    jacobian = log_jacobian(prepared.compiled)

    def by_numpy(points: Floats) -> Floats:
        added = Embedded().log_density(jacobian, points)[0]
        return log_posterior(compiled, results_at(prepared, points), reporter) + added

    # They differ if the program reaches some result by a change of variables of its own.
    trial = prepared.starts(4, rng)
    return by_numpy if np.ptp(by_numpy(trial) - by_stan(trial)) < 1e-3 else by_stan


def _propose(modes: list[Mode], freedom: float, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Points from a Student's t about each mode, in proportion to its mass, and their log density."""
    size, masses = len(modes[0].point), np.array([mode.log_mass for mode in modes])
    log_shares = masses - np.logaddexp.reduce(masses)
    points = rng.standard_normal((count, size)) * np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))
    homes = rng.choice(len(modes), count, p=np.exp(log_shares))
    for number, mode in enumerate(modes):
        block = np.ix_(homes == number, mode.axes)
        points[block] = points[block] @ mode.factor.T
        points[homes == number] += mode.point
    parts = []
    for mode, log_share in zip(modes, log_shares, strict=True):
        white = points - mode.point
        white[:, mode.axes] = np.linalg.solve(mode.factor, white[:, mode.axes].T).T
        kernel = -(freedom + size) / 2 * np.log1p((white**2).sum(axis=1) / freedom)
        parts.append(log_share + kernel - np.linalg.slogdet(mode.factor)[1])
    return points, np.logaddexp.reduce(parts, axis=0)


def _matched(mode: Mode, points: Floats, weights: ImportanceWeights) -> Mode:
    """Moves the mode towards the weighted mean and covariance, as far as the effective draws support."""
    white = np.linalg.solve(mode.factor, (points - mode.point)[:, mode.axes].T).T
    size, mean = len(mode.axes), weights.probabilities @ white
    trust = weights.ess / (weights.ess + size**2)
    spread = trust * ((white - mean).T * weights.probabilities) @ (white - mean) + (1 - trust) * np.eye(size)
    point = mode.point.copy()
    point[mode.axes] += weights.ess / (weights.ess + size) * mode.factor @ mean
    return replace(mode, point=point, factor=mode.factor @ np.linalg.cholesky(spread))


def sample(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    rng, wanted = np.random.default_rng(seed), math.prod(planned_draws(compiled))
    prepared = prepare(compiled, rng, reporter)
    if not prepared.is_at_mode:
        cause = "method: importance needs a smooth peak to start from, and none was found"
        remedy = "Use method: nuts" + ("." if prepared.compiled.tuning.enabled else ", or leave tuning on.")
        raise InputError(cause, compiled.document.at("sampler", "method"), remedy)
    size, count = prepared.density.size, max(wanted, FEWEST_PROPOSALS)
    check_memory(compiled, count, 4 * size)
    target, modes = _target(prepared, rng, reporter), prepared.modes
    for done in range(1, MAX_ROUNDS + 1):
        # Tails heavier than a normal's keep the weights in hand, and more so once a round has failed.
        points, log_proposal = _propose(modes, (10 + 4 * size) / min(done, 3), count, rng)
        weights = ImportanceWeights.of(target(points) - log_proposal)
        if weights.is_reliable and weights.efficiency > GOOD_EFFICIENCY:
            break
        if len(modes) == 1:
            modes = [_matched(modes[0], points, weights)]
    variables = prepared.density.constrain(points[weights.resample(wanted, rng)])
    result = resampled_result("importance", prepared, variables, weights, rng)
    result.record["rounds"] = done
    return result
