"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

The tests hold it to arviz_stats, whose import takes longer than a whole small fit.
"""

from __future__ import annotations

import math

import numpy as np

from bayesfit.arrays import Floats, log_mean

K_LIMIT = 0.7  # the largest Pareto k at which any practical number of draws gives reliable estimates
SHORTEST_TAIL = 5  # ratios, below which no generalised Pareto distribution can be fitted
# Pareto k ignores the size of the ratios. A tail that begins above this share of the largest is harmless.
LEVEL_TAIL = 0.8


def k_limit(draws: float) -> float:
    """The largest Pareto k at which this many draws give reliable estimates."""
    return min(1 - 1 / math.log10(max(draws, 2)), K_LIMIT)


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Fits a shape and scale to each ascending row (Zhang and Stephens, 2009), shrinking the shape towards 0.5."""
    count = excess.shape[1]
    size = 30 + math.isqrt(count)
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    thetas = 1 / excess[:, -1:] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-theta[:, None] * excess).mean(axis=1) for theta in thetas.T])
    profile = count * (np.log(-thetas / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (weights * thetas).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return (count * shape + 5) / (count + 10), -shape / theta


def _tail_length(draws: int, relative_ess: float) -> int:
    return int(min(draws / 5, 3 * math.sqrt(draws / relative_ess)))


def _smoothed(top: Floats) -> tuple[Floats, Floats]:
    """Each row holds a cutoff and the ratios above it, ascending to 1. Gives their smoothed values, and k."""
    cutoff, tail, count = top[:, :1], top[:, 1:], top.shape[1] - 1
    if count < SHORTEST_TAIL:
        return tail, np.full(len(top), np.inf)
    shape, scale = _fit_pareto(tail - cutoff)
    beyond = np.log1p(-(np.arange(count) + 0.5) / count)
    smooth = cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * beyond)
    is_fitted = np.isfinite(shape)
    k = np.where(is_fitted, shape, np.inf)
    is_level = (cutoff[:, 0] > 1 - 1e-9) | ((cutoff[:, 0] > LEVEL_TAIL) & (k > K_LIMIT))
    return np.where(is_fitted[:, None], np.minimum(smooth, 1), tail), np.where(is_level, 0, k)


def psis(log_ratios: Floats, relative_ess: float = 1.0) -> tuple[Floats, Floats]:
    """Smoothed log weights that sum to one along the last axis, which is the draws, and each set's Pareto k.

    Where no tail can be fitted the weights are left as they are, and k is infinite; but it is 0 if the largest
    ratios are nearly equal, since then no draw dominates.
    """
    *lead, draws = np.shape(log_ratios)
    count = _tail_length(draws, relative_ess)
    with np.errstate(all="ignore"):
        logs = np.reshape(log_ratios - np.max(log_ratios, axis=-1, keepdims=True), (-1, draws))
        rows = np.arange(len(logs))[:, None]
        top = np.argpartition(logs, -count - 1, axis=1)[:, -count - 1 :]
        top = top[rows, np.argsort(logs[rows, top], axis=1)]
        smooth, k = _smoothed(np.exp(logs[rows, top]))
        logs[rows, top[:, 1:]] = np.where(smooth > 0, np.log(smooth), logs[rows, top[:, 1:]])
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return logs.reshape(*lead, draws), k.reshape(lead)


def weighted_log_mean(logs: Floats, log_weights: Floats) -> Floats:
    """The log mean of exp(logs) along the last axis, under weights as `psis` gives them."""
    return log_mean(logs + log_weights) + np.log(logs.shape[-1])


def effective_size(weights: Floats) -> Floats:
    """How many equally weighted draws these are worth. They sum to one along the last axis."""
    return np.asarray(1 / np.square(weights).sum(axis=-1))


def smoothed_harmonic_mean(logs: Floats, relative_ess: float) -> tuple[Floats, Floats]:
    """The log mean of each row of exp(logs) under the weights of `psis(-logs)`, and its k.

    Outside the tail a weight cancels its value, so no draw needs to be tracked, which halves the work.
    """
    count, least = _tail_length(logs.shape[1], relative_ess), logs.min(axis=1, keepdims=True)
    body = logs.shape[1] - count
    with np.errstate(all="ignore"):
        ratios = np.exp(least - logs)
        ratios.partition(body - 1, axis=1)
        top = np.sort(ratios[:, body - 1 :], axis=1)
        smooth, k = _smoothed(top)
        gains = np.where(top[:, 1:] > 0, smooth / top[:, 1:], 1).sum(axis=1)
        return least[:, 0] + np.log((body + gains) / (ratios[:, :body].sum(axis=1) + smooth.sum(axis=1))), k
