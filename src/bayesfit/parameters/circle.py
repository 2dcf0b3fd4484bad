"""The circle on which an angle lies."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric

DIRECTIONS = 628  # a hundredth of a radian apart


@dataclass(frozen=True)
class Circle:
    """Angles are given within half a turn of `centre`, so that those near it have a plain mean and interval."""

    centre: float

    @property
    def ends(self) -> tuple[float, float]:
        return self.centre - math.pi, self.centre + math.pi

    def wrap(self, angle: Numeric) -> Numeric:
        return angle - math.tau * np.round((angle - self.centre) / math.tau)


def wrap_code(angle: str, centre: str) -> str:
    """`Circle.wrap` in Stan."""
    return f"{angle} - 2 * pi() * floor(({angle} - {centre}) / (2 * pi()) + 0.5)"


def central_direction(angles: Floats) -> float:
    """The direction from which the squared arcs to these angles are least. Unlike the mean, opposite ones have it."""
    counts, edges = np.histogram(Circle(0).wrap(angles), DIRECTIONS, (-math.pi, math.pi))
    middles = (edges[1:] + edges[:-1]) / 2
    return round(float(middles[np.argmin(Circle(0).wrap(middles[:, None] - middles) ** 2 @ counts)]), 2)
