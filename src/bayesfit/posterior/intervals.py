"""Points and intervals of draws, which lie along the first axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import InputError, suggest

INTERVALS = ("eti", "hdi")
KERNEL_BINS = 512  # as in R's density()


def check_widths(probs: Sequence[float], interval: str = "eti") -> None:
    if interval not in INTERVALS:
        raise InputError(f'no interval named "{interval}"', remedy=suggest(interval, INTERVALS))
    if not len(probs):
        raise InputError("an interval needs a width", remedy="Give a share, such as 0.89.")
    for prob in probs:
        if not 0 < prob < 1:
            raise InputError(f"an interval cannot hold {prob:g} of the draws", remedy="Give a share, such as 0.89.")


def quantile(ordered: Floats, probability: float) -> Floats:
    """A quantile of sorted draws, interpolated as R and numpy do."""
    position = probability * (len(ordered) - 1)
    low, high = ordered[math.floor(position)], ordered[math.ceil(position)]
    with np.errstate(invalid="ignore"):
        return np.where(low == high, low, low + (position % 1) * (high - low))


def interval_of(ordered: Floats, prob: float, kind: str = "eti") -> tuple[Floats, Floats]:
    """An interval of sorted draws: with equal tails, or the narrowest that has this probability."""
    if kind == "eti":
        return quantile(ordered, (1 - prob) / 2), quantile(ordered, (1 + prob) / 2)
    span = min(math.floor(prob * len(ordered)), len(ordered) - 1)
    with np.errstate(invalid="ignore"):
        first = np.argmin(ordered[span:] - ordered[: len(ordered) - span], axis=0)[None]
    return np.take_along_axis(ordered, first, 0)[0], np.take_along_axis(ordered, first + span, 0)[0]


def bandwidth(draws: Floats) -> float:
    """Silverman's rule for a Gaussian kernel."""
    spread = np.subtract(*np.quantile(draws, [0.75, 0.25])) / 1.34
    return float(0.9 * min(np.std(draws), spread or np.inf) * len(draws) ** -0.2)


def kernel_density(draws: Floats, low: float, high: float, smoothing: float = 1) -> tuple[Floats, Floats]:
    """Gaussian kernels at Silverman's bandwidth, reflected at the ends so that a bound shows no dip."""
    counts, edges = np.histogram((draws - low) / (high - low), KERNEL_BINS, (0, 1))
    width = smoothing * bandwidth(draws) / (high - low)
    reach = np.arange(-KERNEL_BINS + 1, KERNEL_BINS)
    kernel = np.exp(-0.5 * (reach / max(width * KERNEL_BINS, 0.5)) ** 2)
    smooth = np.convolve(np.pad(counts, KERNEL_BINS - 1, "symmetric"), kernel / kernel.sum(), "valid")
    return low + (edges[1:] + edges[:-1]) / 2 * (high - low), smooth * KERNEL_BINS / (len(draws) * (high - low))


def mode(draws: Floats) -> float:
    """The commonest value of whole numbers, or else the peak of a kernel density."""
    if not np.isfinite(draws).all():
        return math.nan
    low, high = np.quantile(draws, [0.001, 0.99])
    if low == high or np.all(draws == np.round(draws)):
        values, counts = np.unique(draws, return_counts=True)
        return float(values[counts.argmax()])
    # A peak needs more smoothing than a curve does.
    points, density = kernel_density(draws, low, high, smoothing=1.8)
    return float(points[density.argmax()])
