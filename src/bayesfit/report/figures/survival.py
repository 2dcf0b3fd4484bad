"""The survival curve of a censored response."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT

MOST_STEPS, TOLERANCE = 2000, 1e-7  # of the iteration, which ends once the curve moves by far less than a pixel


def survival_curve(y: Floats, censoring: Floats, y2: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Times, and the share that outlasts each, by Turnbull's (1976) self-consistent estimate.

    With right censoring alone that is Kaplan and Meier's.
    """
    times = np.unique(np.r_[y, y2[censoring == INTERVAL]])
    # Cell k ends at times[k], and one more lies beyond them. A row's true value is in the cells from start to stop.
    own = np.searchsorted(times, y)
    start = np.select([censoring == LEFT, censoring == NONE], [0, own], own + 1)
    stop = 1 + np.select([censoring == RIGHT, censoring == INTERVAL], [len(times), np.searchsorted(times, y2)], own)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    size = len(times) + 2
    # Only a cell at which some row stops can hold any mass.
    mass = np.minimum(np.bincount(stop, minlength=size)[1:], 1.0)
    for _ in range(MOST_STEPS):
        below = np.r_[0, np.cumsum(mass)]
        claims = shares / (below[stop] - below[start])
        before, mass = mass, mass * np.cumsum(np.bincount(start, claims, size) - np.bincount(stop, claims, size))[:-1]
        if np.abs(np.cumsum(mass - before)).max() < TOLERANCE:
            break
    return times, 1 - np.cumsum(mass)[:-1]
