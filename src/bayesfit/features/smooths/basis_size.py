"""Whether a larger basis would fit a pattern in a curve's residuals, judged by approximate marginal likelihoods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.features.smooths.penalised import Penalised
from bayesfit.parameters.base import Values
from bayesfit.terms.curvature import row_curvature
from bayesfit.terms.node import ModelView, Scope

T = TypeVar("T")
Curve = TypeVar("Curve", bound=Penalised)
MAX_BINS = 1200  # four for each function of the largest basis
# In log marginal likelihood: the gain that calls for a new fit, and the loss that a smaller basis may have.
WORTH_A_FIT, NEGLIGIBLE = 3.0, 1.0
LEAST_WEIGHT = 0.01  # of the mean, so that a row with no curvature has a working response
VARIANCE_RATIOS = np.logspace(-3, 16, 77)  # of signal to noise, in the best determined direction
COLUMNS_AT_ONCE = 256  # of a lazy array, each with all its draws
# A periodogram's peak, over its mean. Noise alone passes it less than once in a million fits.
CLEAR_PEAK = 21
MOST_CYCLES, STEPS_PER_CYCLE = 150, 3  # the largest basis holds no more


def _one_draw(values: Values, fraction: float) -> dict[str, Floats]:
    """Large arrays are made on demand, for all draws, so they are read a few columns at a time."""

    def one(draws: Floats) -> Floats:
        at = [round(fraction * (draws.shape[0] - 1))]
        if len(draws.shape) == 1:
            return draws[at]
        starts = range(0, draws.shape[1], COLUMNS_AT_ONCE)
        return np.concatenate([draws[:, start : start + COLUMNS_AT_ONCE][at] for start in starts], axis=1)

    return {name: one(values[name]) for name in values}


@dataclass(frozen=True)
class WorkingData:
    """A curve plus its working residuals, as in weighted least squares, summed over bins of its predictor."""

    x: Floats
    sqrt_weights: Floats  # the square root of each bin's weight
    response: Floats  # each bin's mean, times that
    within: float  # the weighted squares that the bins' means leave
    count: float  # of rows

    @classmethod
    def of(
        cls, curves: Sequence[Curve], x: Floats, model: ModelView, values: Values, fraction: float = 1
    ) -> dict[Curve, Self]:
        """Makes one for each curve of a term, unless no row informs it.

        They are taken at one draw, which lies this `fraction` of the way through them all.
        """
        point = _one_draw(values, fraction)
        rows, scope = row_curvature(model, point, curves[0].predictor), Scope(point, model.rows, 1)
        distinct, ranks = np.unique(x, return_inverse=True)
        bins = ranks * min(len(distinct), MAX_BINS) // len(distinct)
        centres, found = np.bincount(bins, x) / np.bincount(bins), {}
        for curve, times in zip(curves, curves[0].source.by.matrix(model.rows).T, strict=True):
            if not rows.weight[used := (times != 0) & (model.weights > 0)].any():
                continue
            weight = np.maximum(rows.weight, LEAST_WEIGHT * rows.weight[used].mean()) * used
            target = scope.of(curve)[0] + np.divide(rows.score, weight, out=np.zeros(len(x)), where=used)
            sqrt_weights = np.sqrt(np.bincount(bins, weight * times**2))
            response = np.bincount(bins, weight * times * target) / np.where(sqrt_weights > 0, sqrt_weights, 1)
            within = max(float(weight @ target**2 - response @ response), 0.0)
            found[curve] = cls(centres, sqrt_weights, response, within, float(model.weights[used].sum()))
        return found

    def evidence(self, free: Floats, basis: Floats) -> float:
        """The log marginal likelihood, with flat priors on the `free` columns and one best sd for the others' weights.

        A basis that misses a pattern inflates the noise, so the noise may be smaller than the fit has it.
        """
        fixed = np.linalg.qr(free * self.sqrt_weights[:, None]).Q
        whole = np.column_stack([basis * self.sqrt_weights[:, None], self.response])
        whole -= fixed @ (fixed.T @ whole)
        # Cross-products would lose the digits of a close fit.
        axes, singular, _ = np.linalg.svd(whole[:, :-1], full_matrices=False)
        along = whole[:, -1] @ axes
        shrinkage = 1 + VARIANCE_RATIOS[:, None] * (singular / max(singular[0], 1e-300)) ** 2
        squares = self.within + np.sum((whole[:, -1] - axes @ along) ** 2) + (along**2 / shrinkage).sum(axis=1)
        # Counting the free columns' rows would let a basis gain without end by passing through every row.
        count = max(self.count - free.shape[1], 1)
        noise = np.clip(squares / count, 1e-300, 1)
        return float(-(np.log(shrinkage).sum(axis=1) + squares / noise + count * np.log(noise)).min() / 2)

    def period_left(self, basis: Floats) -> float | None:
        """The period of a clear wave that these columns leave unfitted."""
        axes = np.linalg.qr(basis * self.sqrt_weights[:, None]).Q
        scores = self.sqrt_weights * (self.response - axes @ (axes.T @ self.response))
        cycles = np.arange(1, STEPS_PER_CYCLE * min(MOST_CYCLES, len(self.x) // 3)) / STEPS_PER_CYCLE
        if len(self.x) <= basis.shape[1] + 2 * CLEAR_PEAK:
            return None
        phases = (2 * np.pi * np.outer(cycles, (self.x - self.x[0]) / np.ptp(self.x))).astype(np.float32)
        power = (np.cos(phases) @ scores) ** 2 + (np.sin(phases) @ scores) ** 2
        return float(np.ptp(self.x) / cycles[power.argmax()]) if power.max() > CLEAR_PEAK * scores @ scores else None


def doublings(size: int, most: int) -> list[int]:
    """The size itself, and then twice as much each time, up to `most`."""
    return [size, *doublings(min(2 * size, most), most)] if size < most else [size]


def simplest_adequate(evidence: Mapping[T, float]) -> T:
    """Picks among choices that run from the present one to ever larger ones."""
    best, present = max(evidence.values()), next(iter(evidence))
    if evidence[present] > best - WORTH_A_FIT:
        return present
    return next((choice for choice, value in evidence.items() if value > best - NEGLIGIBLE), present)
