"""The circle on which an angle lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric

DIRECTIONS = 628  # a hundredth of a radian apart
# Slopes are sought that turn the mean up to this many times over a predictor's range, in steps of a share of a turn.
MOST_TURNS, STEPS_PER_TURN, SEARCHED_ROWS = 30, 8, 2000
CLEAR_GAIN = 10  # in rows times the squared mean resultant, which noise alone puts near 1 at each slope


@dataclass(frozen=True)
class Circle:
    """Angles are given within half a turn of `centre`, so that those near it have a plain mean and interval."""

    centre: float

    @property
    def ends(self) -> tuple[float, float]:
        return self.centre - math.pi, self.centre + math.pi

    def wrap(self, angle: Numeric) -> Numeric:
        return angle - math.tau * np.round((angle - self.centre) / math.tau)


def central_direction(angles: Floats) -> float:
    """The direction from which the squared arcs to these angles are least. Unlike the mean, opposite ones have it."""
    counts, edges = np.histogram(Circle(0).wrap(angles), DIRECTIONS, (-math.pi, math.pi))
    middles = (edges[1:] + edges[:-1]) / 2
    return round(float(middles[np.argmin(Circle(0).wrap(middles[:, None] - middles) ** 2 @ counts)]), 2)


def _best_slope(angles: Floats, x: Floats) -> float:
    """The peak of the periodogram. Steps of over half a turn between neighbouring values would only be aliases."""
    step = math.tau / STEPS_PER_TURN / np.ptp(x)
    count = int(min(MOST_TURNS * STEPS_PER_TURN, math.pi / np.median(np.diff(np.unique(x))) / step))
    slopes = step * np.arange(-count, count + 1)
    power = np.abs(np.exp(1j * (angles - slopes[:, None] * x)).sum(axis=1)) ** 2 / len(x)
    return float(slopes[power.argmax()]) if power.max() > power[count] + CLEAR_GAIN else 0.0


def unwound(angles: Floats, predictors: Sequence[Floats]) -> Floats:
    """The angles plus whole turns, so that they follow the predictors without a jump, as least squares needs."""
    trend, some = np.zeros(len(angles)), slice(None, None, max(1, len(angles) // SEARCHED_ROWS))
    for x in [x for x in predictors if np.ptp(x[some])] * 2:
        trend += x * _best_slope((angles - trend)[some], x[some])
    return trend + Circle(central_direction(angles - trend)).wrap(angles - trend)
