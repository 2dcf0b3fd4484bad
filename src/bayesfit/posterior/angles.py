"""Angles in radians, for which pi and -pi are one place."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats, Numeric


def wrapped(angles: Numeric) -> Numeric:
    """From -pi to pi."""
    return angles - 2 * np.pi * np.floor(angles / (2 * np.pi) + 0.5)


def as_vectors(angles: Numeric) -> Numeric:
    """Unit vectors along a new last axis, which can be averaged."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def direction(vectors: Numeric) -> Numeric:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def circular_mean(draws: Floats) -> Floats:
    return np.asarray(np.arctan2(np.sin(draws).mean(axis=0), np.cos(draws).mean(axis=0)))


def unwrapped(draws: Floats) -> Floats:
    """Each draw within half a turn of the circular mean, so that summaries are those along an arc."""
    centre = circular_mean(draws)
    offsets = wrapped(draws - centre)
    middle = offsets.mean(axis=0)
    return np.asarray(wrapped(centre + middle) + (offsets - middle))
