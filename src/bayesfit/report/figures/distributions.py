"""Values as a smooth density or as bins."""

from __future__ import annotations

import math

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.posterior.angles import circular_mean, wrapped
from bayesfit.report.figures.scale import HUGE, bulk

BINS = 512  # of a density: finer than the pixels of its panel
LEAST_BARS, MOST_BARS = 5, 30  # of a histogram
SMOOTHING = 1.25  # times Silverman's bandwidth, which leaves bumps that a reader takes for features


def _bandwidth(values: Floats, weights: Floats) -> float:
    lower, upper = (weighted.quantile(values, weights, prob) for prob in (0.25, 0.75))
    spread = min(math.sqrt(weighted.central_moment(values, weights, 2)), (upper - lower) / 1.34 or math.inf)
    return float(SMOOTHING * 0.9 * spread * (weights.sum() / weighted.unit_of(weights)) ** -0.2)


def density_curve(
    values: Floats,
    span: tuple[float, float] | None = None,
    weights: Floats | None = None,
    is_log: bool = False,
    is_angle: bool = False,
) -> tuple[Floats, Floats]:
    """Gaussian kernels, reflected at the ends so that a bound shows no dip. Empty for values that do not vary.

    For a logarithmic axis it is the density of the logarithm, so that areas stay shares. For angles the `span` is
    one turn, and the curve goes round.
    """
    if is_log:
        x, heights = density_curve(np.log(values), span and (math.log(span[0]), math.log(span[1])), weights)
        return np.exp(x), heights
    is_finite = np.abs(values) < 1e150
    finite, weights = values[is_finite], (np.ones(len(values)) if weights is None else weights)[is_finite]
    low, high = span or bulk(finite)
    finite = wrapped(finite, (low + high) / 2) if is_angle else finite
    if len(finite) < 2 or not low < high or finite.min() == finite.max():
        return np.empty(0), np.empty(0)
    together = wrapped(finite, circular_mean(finite, weights)) if is_angle else finite
    counts, edges = np.histogram((finite - low) / (high - low), BINS, (0, 1), weights=weights)
    width = max(_bandwidth(together, weights) / (high - low) * BINS, 0.5)
    kernel = np.exp(-0.5 * (np.arange(-BINS + 1, BINS) / width) ** 2)
    padded = np.pad(counts, BINS - 1, "wrap" if is_angle else "symmetric")
    heights = np.convolve(padded, kernel / kernel.sum(), "valid") * BINS / (weights.sum() * (high - low))
    return (low + (edges[1:] + edges[:-1]) / 2 * (high - low))[::2], heights[::2]


def bin_edges(values: Floats, is_log: bool = False, total: float | None = None) -> Floats:
    """The edges of a histogram's bins over all finite values, which stand for `total` rows.

    Values that come in even steps, as counts do, have as many steps in every bin.
    """
    distinct = np.unique(values[np.abs(values) < HUGE])
    if len(distinct) < 2:
        return np.array([-0.5, 0.5]) + distinct.sum()
    count = int(np.clip(2 * math.sqrt(max(total or 0, len(values))), LEAST_BARS, MOST_BARS))
    if is_log and distinct[0] > 0:
        return np.geomspace(distinct[0], distinct[-1], count + 1)
    width, step = np.ptp(distinct), np.diff(distinct).min()
    steps = (distinct - distinct[0]) / step
    if width > 1e4 * step or not np.allclose(steps, steps.round(), 0, 1e-3):
        return np.linspace(distinct[0], distinct[-1], count + 1)
    each = math.ceil(steps[-1] / count - 1e-6)
    return distinct[0] + step * (np.arange(round(steps[-1]) // each + 2) * each - 0.5)
