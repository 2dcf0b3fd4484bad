"""What a predictive check works out from a data set: weighted statistics over the last axis, or a survival curve."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.errors import InputError, Location, suggest
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT
from bayesfit.posterior.angles import circular_mean, circular_sd

Statistic = Callable[[Floats, Floats], Floats]
STATISTICS: dict[str, Statistic] = {
    "mean": weighted.mean,
    "sd": weighted.sd,
    "median": partial(weighted.quantile, prob=0.5),
    "min": lambda y, weights: y.min(axis=-1),
    "max": lambda y, weights: y.max(axis=-1),
    "skew": lambda y, weights: weighted.central_moment(y, weights, 3) / weighted.central_moment(y, weights, 2) ** 1.5,
    "zeros": lambda y, weights: weighted.mean(y == 0, weights),
}
CIRCULAR: dict[str, Statistic] = {"mean": circular_mean, "sd": circular_sd}
MOST_STEPS, TOLERANCE = 2000, 1e-7  # of the iteration, which ends once the curve moves by far less than a pixel


def statistic(name: str, is_angle: bool = False) -> Statistic:
    """`q90` is the 90% quantile."""
    where = Location.of_option("--stat", name)
    if is_angle:
        if name not in CIRCULAR:
            raise InputError("angles have no order, and so no such statistic", where, "Choose mean or sd.")
        return CIRCULAR[name]
    if match := re.fullmatch(r"q(\d\d?(\.\d+)?)", name):
        return partial(weighted.quantile, prob=float(match[1]) / 100)
    if name not in STATISTICS:
        raise InputError("no such statistic", where, suggest(name, [*STATISTICS, "q90"]))
    return STATISTICS[name]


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
