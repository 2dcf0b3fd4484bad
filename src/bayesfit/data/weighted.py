"""Statistics in which a weight of 3 is three copies of a value. Values lie along the last axis.

With no weights, each value counts once.
"""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.formula.functions import MAD_TO_SD


def unit_of(weights: Floats | None) -> float:
    """The weight of one observation: 1, unless the weights are shares, whose total counts nothing."""
    return min(1.0, float(weights[weights > 0].mean())) if weights is not None and weights.any() else 1.0


def mean(values: Floats, weights: Floats | None) -> Floats:
    return np.mean(values, axis=-1) if weights is None else values @ weights / weights.sum()


def central_moment(values: Floats, weights: Floats | None, order: int) -> Floats:
    # About a value that counts, so that a constant gives exactly zero.
    values = values - np.take(values, [0 if weights is None else int(weights.argmax())], axis=-1)
    return mean((values - mean(values, weights)[..., None]) ** order, weights)


def sd(values: Floats, weights: Floats | None) -> Floats:
    """The standard deviation, which is zero for a single observation."""
    total = values.shape[-1] if weights is None else weights.sum()
    return np.sqrt(central_moment(values, weights, 2) * total / (total - unit_of(weights) or 1))


def quantile(values: Floats, weights: Floats | None, prob: float) -> Floats:
    """The mean of one observation's worth of the sorted values, which for whole weights is R's and numpy's rule."""
    if weights is None or np.all(weights == 1):
        return np.quantile(values, prob, axis=-1)
    order, unit = np.argsort(values, axis=-1), unit_of(weights)
    ends, start = np.cumsum(weights[order], axis=-1), prob * (weights.sum() - unit)
    parts = np.diff(np.clip(ends - start, 0, unit), prepend=0) / unit
    return np.sum(np.where(parts > 0, np.take_along_axis(values, order, -1), 0) * parts, axis=-1)


def mad(values: Floats, weights: Floats | None) -> Floats:
    """The median absolute deviation, scaled to match the sd of a normal."""
    return MAD_TO_SD * quantile(np.abs(values - quantile(values, weights, 0.5)[..., None]), weights, 0.5)
