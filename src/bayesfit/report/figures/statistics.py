"""The statistics of `plot check --stat`, each over the last axis, with weights."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.errors import InputError, Location, suggest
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
