"""A bolder step size for a posterior that is very nearly Gaussian.

NUTS doubles its path until it has gone half way round, which on a standard normal takes three steps of size 1 or
seven of 0.45. Stan's usual acceptance target often settles just below such a size, and pays for twice the steps.
"""

from __future__ import annotations

import math

import numpy as np

from bayesfit.inference.prepare import Prepared

PROBES = 12  # points at which the density is compared with its parabola
NEARLY_GAUSSIAN = 0.3  # the sd of the log density's departure from its parabola
STEPS = (1.08, 0.56)  # enough for three steps and for seven, with a margin
# A standard normal in d dimensions accepts about erfc(ENERGY_ERROR * step^2 * sqrt(d)) of proposals.
ENERGY_ERROR = 0.072
LEAST_ACCEPTANCE = 0.6  # below it, rejections cost more than the shorter paths save
OVERSHOOT = 0.1  # of a short warm-up's acceptance rate over its target


def bold_target(prepared: Prepared, usual: float) -> float:
    """Gives the `adapt_delta` to try first."""
    mode, size = prepared.modes[0], prepared.density.size
    if not (prepared.is_at_mode and len(prepared.modes) == 1 and len(mode.axes) == size):
        return usual
    rng = np.random.default_rng(0)
    points = (mode.draw(rng, 1) for _ in range(PROBES))
    departures = np.array([prepared.density(point)[0] + mode.distance(point) ** 2 / 2 for point in points])
    if not (np.isfinite(departures).all() and departures.std() < NEARLY_GAUSSIAN):
        return usual
    rates = (math.erfc(ENERGY_ERROR * step**2 * math.sqrt(size)) for step in STEPS)
    return next((min(usual, round(rate - OVERSHOOT, 2)) for rate in rates if rate >= LEAST_ACCEPTANCE), usual)
