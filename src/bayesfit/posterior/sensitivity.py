"""How far each posterior moves when the prior or the likelihood is raised to a power near 1.

Power-scaling by importance sampling (Kallioinen, Paananen, Bürkner and Vehtari, 2024). Nothing is refitted.
"""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.errors import InputError
from bayesfit.inference.psis import psis
from bayesfit.posterior.chunks import run_scope, summed
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection
from bayesfit.posterior.summary import stack

POWER, THRESHOLD = 1.01, 0.05  # the paper's defaults
LEAST_DRAWS, COLUMNS_AT_ONCE = 100, 64  # to reweigh at all, and to bound the memory of sorting
CONFLICT, WEAK_DATA = "prior and data may conflict", "the prior outweighs the data"


def _distance(gaps: Floats, weights: Floats) -> Floats:
    """The cumulative Jensen-Shannon distance between sorted draws, equally weighted and with these weights."""
    p, q = np.arange(1, len(weights))[:, None] / len(weights), np.maximum(weights.cumsum(axis=0)[:-1], 1e-300)
    divergence = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
    return np.asarray(np.sqrt(np.maximum((gaps * divergence).sum(axis=0), 0) / (gaps * (p + q)).sum(axis=0)))


def _slope(gaps: Floats, order: Floats, weights: Floats) -> Floats:
    """The slope of the distance against the power's logarithm, from whichever end gives the larger."""
    sides = (np.maximum(_distance(gaps, own[order]), _distance(gaps[::-1], own[order[::-1]])) for own in weights)
    return np.asarray(sum(sides) / (2 * np.log2(POWER)))


def sensitivity(run: Run, chosen: Selection) -> Frame:
    if run.is_prior:
        raise InputError(f"{run.path} holds draws from the priors alone", remedy="Sensitivity needs bayesfit fit.")
    if run.draws < LEAST_DRAWS:
        raise InputError(f"{run.path} has too few draws to reweigh", remedy="Fit it with more sampler.draws.")
    model, values = run.model, run.model.parameters.spreads_centred(run.values)
    logs = {
        "prior": sum((each.log_top_prior(values) for each in model.parameters.parameters), np.zeros(run.draws)),
        "likelihood": summed(model, run_scope(run), lambda chunk: model.log_density(chunk).sum(axis=1)),
    }
    for part in (part for part, own in logs.items() if not np.isfinite(own).all()):
        raise InputError(f"in {run.path}, some draws have no finite {part}", remedy="Fit it with sampler.method nuts.")
    powers = np.array([[1 / POWER], [POWER]])
    weights = {part: np.exp(psis((powers - 1) * own)[0]) for part, own in logs.items()}
    frames = []
    for block in chosen.blocks:
        draws = block.read()
        for start in range(0, len(block.names), COLUMNS_AT_ONCE):
            at = slice(start, start + COLUMNS_AT_ONCE)
            order = np.argsort(draws[:, at], axis=0)
            with np.errstate(all="ignore"):
                gaps = np.diff(np.take_along_axis(draws[:, at], order, axis=0), axis=0)
                found = {f"{part}_scaling": _slope(gaps, order, own) for part, own in weights.items()}
            frames.append({"parameter": np.array(block.names[at], dtype=object), **found})
    frame = stack(frames)
    cause = np.where(frame["likelihood_scaling"] >= THRESHOLD, CONFLICT, WEAK_DATA)
    return frame | {"diagnosis": np.where(frame["prior_scaling"] >= THRESHOLD, cause, "").astype(object)}
