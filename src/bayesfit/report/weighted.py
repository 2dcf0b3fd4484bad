"""Statistics in which a weight of 3 is three copies of a value. Values lie along the last axis."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats, Numeric


def unit_of(weights: Floats) -> float:
    """The weight of one observation: 1, unless the weights are shares, whose total counts nothing."""
    return min(1.0, float(weights[weights > 0].mean())) if weights.any() else 1.0


def mean(values: Floats, weights: Floats) -> Floats:
    return values @ weights / weights.sum()


def central_moment(values: Floats, weights: Floats, order: int) -> Floats:
    return mean((values - mean(values, weights)[..., None]) ** order, weights)


def sd(values: Floats, weights: Floats) -> Floats:
    total = weights.sum()
    return np.sqrt(central_moment(values, weights, 2) * total / (total - unit_of(weights)))


def quantile(values: Floats, weights: Floats, share: float) -> Floats:
    """The mean of one observation's worth of the sorted values, which for whole weights is R's and numpy's rule."""
    if np.all(weights == 1):
        return np.quantile(values, share, axis=-1)
    order, unit = np.argsort(values, axis=-1), unit_of(weights)
    ends, start = np.cumsum(weights[order], axis=-1), share * (weights.sum() - unit)
    parts = np.diff(np.clip(ends - start, 0, unit), prepend=0) / unit
    return np.sum(np.where(parts > 0, np.take_along_axis(values, order, -1), 0) * parts, axis=-1)


def wrapped(angles: Numeric, around: Numeric = 0.0) -> Floats:
    """The same directions, within half a turn of `around`."""
    return angles - 2 * np.pi * np.round((angles - around) / (2 * np.pi))


def circular_mean(angles: Floats, weights: Floats) -> Floats:
    return np.arctan2(np.sin(angles) @ weights, np.cos(angles) @ weights)


def circular_sd(angles: Floats, weights: Floats) -> Floats:
    length = np.hypot(mean(np.sin(angles), weights), mean(np.cos(angles), weights))
    return np.sqrt(-2 * np.log(np.minimum(length, 1)))
