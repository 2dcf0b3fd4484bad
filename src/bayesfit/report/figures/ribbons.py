"""The edges of ribbons: without the noise of simulation, and for angles without a jump at half a turn."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.posterior.angles import wrapped

# Along an edge, as a share of the panel's side. The steps of counts take more smoothing than noise does.
BANDWIDTH, COUNTS_BANDWIDTH = 0.07, 0.16
NEIGHBOURS = 25  # on either side
JUMP = 4  # how much further apart a jump puts its two sides than its height alone would
NOISE_SDS = 3  # how far simulation may have put an edge from its place


@dataclass(frozen=True)
class Ribbon:
    """A curve with bounds, which have an axis of widths first."""

    middle: Floats
    lower: Floats
    upper: Floats

    def turned(self, around: Floats) -> Ribbon:
        """The same angles, with the middle within half a turn of `around`."""
        middle, turn = wrapped(self.middle, around), 2 * np.pi
        return Ribbon(middle, middle - (self.middle - self.lower) % turn, middle + (self.upper - self.middle) % turn)


def with_errors(prob: float, draws: int) -> tuple[float, float, float]:
    """A width, and the narrower and the wider one between whose simulated edges its true ones lie."""
    tail = (1 - prob) / 2
    error = 2 * NOISE_SDS * math.sqrt(tail * (1 - tail) / draws)
    return prob, max(prob - error, prob / 10), min(prob + error, 1 - tail / 10)


def evened(x: Floats, edge: Floats, guide: Floats, bounds: Floats, height: float, width: float = BANDWIDTH) -> Floats:
    """A simulated edge, fitted locally to x and to a `guide` that has no noise, and kept between its two `bounds`.

    Neighbours are near along the edge as it is seen in a panel of this `height`, so that a jump stays a jump.
    """
    is_known = np.isfinite(edge + guide)
    if is_known.sum() < 8 or not (np.ptp(x) > 0 and 0 < height < math.inf):
        return edge
    across, up, lead = (x[is_known] - x[0]) / np.ptp(x), edge[is_known] / height, guide[is_known] / height
    # A step that neither noise nor the guide explains is a jump.
    leads = np.abs(np.diff(lead))
    jumps = np.maximum(np.abs(np.diff(up)) - JUMP * leads - np.abs(bounds[0] - bounds[1])[is_known][1:] / height, 0)
    along = np.r_[0, np.cumsum(np.hypot(np.diff(across), leads) + JUMP * jumps)]
    near = np.arange(len(up))[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
    inside, near = (near >= 0) & (near < len(up)), near.clip(0, len(up) - 1)
    gaps = (along[near] - along[:, None]) / width
    weights = inside * np.exp(-0.5 * gaps**2) * (1 - (np.arange(-NEIGHBOURS, NEIGHBOURS + 1) / (NEIGHBOURS + 1)) ** 2)
    design = np.stack([np.ones(near.shape), across[near] - across[:, None], lead[near] - lead[:, None]], axis=-1)
    scaled = (design * weights[..., None]).swapaxes(1, 2)
    # The ridge decides between x and a guide that is straight.
    fitted = np.linalg.solve(scaled @ design + np.diag([0, 1e-7, 1e-6]), scaled @ up[near][..., None])[:, 0, 0]
    result = edge.copy()
    result[is_known] = np.clip(fitted * height, edge[is_known].min(), edge[is_known].max())
    return np.clip(result, bounds.min(axis=0), bounds.max(axis=0))
