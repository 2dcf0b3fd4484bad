"""The quadratic approximation: a normal at the mode, on the parameters' own scale, as rethinking's quap."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.compiler.plan import PLAIN
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import InputError, listing
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.inference.natural import Points, log_posterior, log_prior, take
from bayesfit.inference.natural_mode import NaturalMode, find_natural_mode
from bayesfit.inference.result import Result, planned_draws
from bayesfit.inference.weights import FEWEST_PROPOSALS, ImportanceWeights

MAX_REDRAWS = 200  # for draws outside the bounds; if some are still left, the normal hardly reaches inside
# Past this many rows times draws, only some draws are checked. So much data leaves their weights all but equal.
CHECKED_CELLS, FEWEST_CHECKED = 10**8, 500
MAX_SHIFT, MAX_STRETCH = 0.4, 1.3  # of a mean, in sds, and of an sd, when the draws are reweighted
ROUGH = 0.65  # of those, for a warning
USE_OTHER = "Use method: importance, which corrects it, or nuts."


def _draw(
    compiled: CompiledModel, mode: NaturalMode, count: int, rng: np.random.Generator, reporter: Reporter
) -> tuple[Points, Floats]:
    """Draws of the normal where the posterior is not zero, and the log importance ratios of the first of them."""
    factor = mode.factor
    assert factor is not None
    checked = min(count, max(FEWEST_CHECKED, CHECKED_CELLS // compiled.row_count))
    normal, density = np.empty((count, factor.shape[1])), np.zeros(count)

    def points(chosen: Floats) -> Points:
        return dict(zip(mode.names, mode.point[:, None] + factor @ normal[chosen].T, strict=True))

    pending = np.arange(count)
    for _ in range(MAX_REDRAWS):
        normal[pending] = rng.standard_normal((len(pending), normal.shape[1]))
        density[pending] = log_prior(compiled, points(pending))
        first = pending[pending < checked]
        allowed = density[first] > -np.inf
        density[first] = log_posterior(compiled, points(first), reporter)
        if checked < count and (allowed & (density[first] == -np.inf)).any():
            # The likelihood has bounds of its own, so every draw needs the test.
            density[checked:], checked = log_posterior(compiled, points(np.arange(checked, count)), reporter), count
        if not len(pending := np.flatnonzero(density == -np.inf)):
            return points(np.arange(count)), (density + (normal**2).sum(axis=1) / 2)[:checked]
    cause = "the quadratic approximation lies almost wholly outside the parameters' bounds"
    raise InputError(cause, compiled.document.at("sampler", "method"), "Use method: nuts.")


def _distortion(points: Points, weights: ImportanceWeights) -> tuple[float, str]:
    """The worst change that the weights make to a mean or sd: as a share of the most allowed, and in words.

    Pareto k alone would pass a normal that is far too wide, since its weights are bounded.
    """
    found = [(0.0, "")]
    for name, values in take(points, slice(len(weights.probabilities))).items():
        if np.ptp(values) > 0:
            mean = weights.probabilities @ values
            sd = max(np.sqrt(weights.probabilities @ (values - mean) ** 2), 1e-6 * values.std())
            shift, stretch = abs(mean - values.mean()) / sd, abs(np.log(sd / values.std()))
            text = f"it gives {name} {values.mean():.4g} ± {values.std():.3g}, and reweighting {mean:.4g} ± {sd:.3g}"
            found.append((max(shift / MAX_SHIFT, stretch / np.log(MAX_STRETCH)), text))
    return max(found)


def _judge(mode: NaturalMode, points: Points, weights: ImportanceWeights, draws: int) -> Diagnostics:
    size, distortion = _distortion(points, weights)
    problems, warnings = [], []
    if mode.rivals:
        problems.append(f"The posterior has {mode.rivals + 1} separate modes, and one normal covers only the highest.")
    elif size > 1:
        problems.append(f"The quadratic approximation is poor: {distortion}. {USE_OTHER}")
    elif not weights.is_reliable:
        cause = f"its tails are too thin ({weights.k_and_limit})"
        problems.append(f"The quadratic approximation is poor: {cause}. {USE_OTHER}")
    elif size > ROUGH:
        warnings.append(f"The quadratic approximation is rough: {distortion}. {USE_OTHER}")
    verdict = f"Independent draws from a normal at the mode. Checked by importance sampling: {weights}."
    return Diagnostics(draws, problems=problems, warnings=warnings, verdict=verdict)


def sample(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    rng, (chains, draws) = np.random.default_rng(seed), planned_draws(compiled)
    mode = find_natural_mode(compiled, rng, "method: laplace")
    if mode.factor is None:
        at = listing(f"{name} = {round(value, 6) + 0:.4g}" for name, value in mode.values.items())
        cause = f"there is no quadratic approximation: the posterior is highest on a bound, a corner or a flat ({at})"
        raise InputError(cause, compiled.document.at("sampler", "method"), "Use method: nuts, grid or importance.")
    points, log_ratios = _draw(compiled, mode, max(chains * draws, FEWEST_PROPOSALS), rng, reporter)
    weights = ImportanceWeights.of(log_ratios)
    found = _judge(mode, points, weights, chains * draws)
    sds = dict(zip(mode.names, np.linalg.norm(mode.factor, axis=1).tolist(), strict=True))
    record = weights.record | {"mode": mode.values, "sd": sds}
    code = compiled.recompiled(PLAIN).code
    return Result("laplace", take(points, slice(chains * draws)), chains, draws, code, found, record=record)
