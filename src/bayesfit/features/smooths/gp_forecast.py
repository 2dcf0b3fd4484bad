"""A squared exponential process beyond the reach of its basis, drawn given its values at the edge of that reach."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats

# Distances inward from the edge, in length scales. Further values would add almost nothing to what these say.
ANCHORS = 0.5 * np.arange(8)
JITTER = 1e-9  # keeps the correlations of close anchors invertible
FEATURES = 32  # cosines in a path: enough for their sum to be near normal


def _correlation(a: Floats, b: Floats) -> Floats:
    return np.exp(-((a[..., :, None] - b[..., None, :]) ** 2) / 2)


def continued(anchors: Floats, known: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    """A process of unit sd and length scale at `wanted`, given its `known` values at `anchors`. Draws come first.

    Matheron's rule corrects a path of random Fourier features (Wilson et al., 2020). The path does not depend on
    the places that are wanted, so chunks of rows agree.
    """
    rates, phases = rng.standard_normal((FEATURES, len(known), 1)), rng.uniform(0, 2 * np.pi, (FEATURES, len(known), 1))

    def path(x: Floats) -> Floats:
        return np.sqrt(2 / FEATURES) * sum(np.cos(rate * x + phase) for rate, phase in zip(rates, phases, strict=True))

    gram = _correlation(anchors, anchors) + JITTER * np.eye(len(ANCHORS))
    weights = np.linalg.solve(gram, (known - path(anchors))[..., None])
    found: Floats = path(wanted) + (_correlation(wanted, anchors) * weights.swapaxes(1, 2)).sum(axis=2)
    return found
