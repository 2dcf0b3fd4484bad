"""Angles in radians, for which pi and -pi are one place."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.weighted import mean
from bayesfit.parameters.circle import Circle


def wrapped(angles: Numeric, around: Numeric = 0.0) -> Floats:
    """The same directions, within half a turn of `around`."""
    return Circle(around).wrap(angles)


def as_vectors(angles: Numeric) -> Numeric:
    """Unit vectors along a new last axis, which can be averaged."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def direction(vectors: Numeric) -> Numeric:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def circular_mean(angles: Floats, weights: Floats | None = None) -> Floats:
    """The mean direction over the last axis."""
    return np.arctan2(mean(np.sin(angles), weights), mean(np.cos(angles), weights))


def circular_sd(angles: Floats, weights: Floats) -> Floats:
    """The circular standard deviation over the last axis."""
    length = np.hypot(mean(np.sin(angles), weights), mean(np.cos(angles), weights))
    return np.sqrt(-2 * np.log(np.minimum(length, 1)))


def unwrapped(draws: Floats) -> Floats:
    """Each draw within half a turn of the circular mean, so that summaries are those along an arc."""
    centre = circular_mean(np.moveaxis(draws, 0, -1))
    offsets = wrapped(draws - centre)
    middle = offsets.mean(axis=0)
    return np.asarray(wrapped(centre + middle) + (offsets - middle))
