"""Each row's log likelihood as a parabola in a predictor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.parameters.base import Values
from bayesfit.terms.node import ModelView, Scope
from bayesfit.terms.predictor import Predictor

STEP = 1e-3  # of the differences, as a fraction of the predictor's spread


@dataclass(frozen=True)
class Curvature:
    """The parabola's place, its slope there, and minus its second derivative."""

    at: Floats
    score: Floats
    weight: Floats


def row_curvature(model: ModelView, point: Values, predictor: Predictor) -> Curvature:
    """Measures it at a point of one draw. A row that curves upward gets no weight."""
    at = np.broadcast_to(Scope(point, model.rows, 1).of(predictor), (1, len(model.rows)))
    step = STEP * (predictor.units().spread or 1)
    with np.errstate(all="ignore"):
        below, level, above = (
            model.log_density(Scope(point, model.rows, 1, known={predictor: at + shift}))[0]
            for shift in (-step, 0, step)
        )
        score, weight = (above - below) / (2 * step), (2 * level - above - below) / step**2
    usable = np.isfinite(weight)
    return Curvature(at[0], np.where(usable, score, 0), np.where(usable, weight, 0).clip(0))
