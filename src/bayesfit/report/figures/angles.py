"""Directions, which lie along the last axis."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.weighted import mean
from bayesfit.parameters.circle import Circle


def wrapped(angles: Numeric, around: Numeric = 0.0) -> Floats:
    """The same directions, within half a turn of `around`."""
    return Circle(around).wrap(angles)


def circular_mean(angles: Floats, weights: Floats | None = None) -> Floats:
    return np.arctan2(mean(np.sin(angles), weights), mean(np.cos(angles), weights))


def circular_sd(angles: Floats, weights: Floats) -> Floats:
    length = np.hypot(mean(np.sin(angles), weights), mean(np.cos(angles), weights))
    return np.sqrt(-2 * np.log(np.minimum(length, 1)))
