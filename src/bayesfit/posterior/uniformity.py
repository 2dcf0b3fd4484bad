"""Whether ranks are uniform, by simultaneous bands on their ECDF (Säilynoja, Bürkner and Vehtari, 2022)."""

from __future__ import annotations

import bisect

import numpy as np
from scipy import special

from bayesfit.arrays import Floats, Ints

STEPS = 100
POINTS = np.arange(1, STEPS) / STEPS


def counts_below(fractions: Floats) -> Ints:
    return np.searchsorted(np.sort(fractions), POINTS, side="right")


def _poisson(counts: Ints | int, mean: float) -> Floats:
    return np.asarray(np.exp(counts * np.log(mean) - mean - special.gammaln(counts + 1)))


class Uniformity:
    """The test for this many independent fractions between 0 and 1."""

    def __init__(self, size: int) -> None:
        self.size, counts, points = size, np.arange(size + 1), POINTS[:, None]
        # Of each count at each point, the chance of one as extreme on its side. The points are symmetric.
        at_most = special.bdtr(counts, size, points)
        self.tails = np.minimum(at_most, at_most[::-1, ::-1])

    def _leaving(self, gamma: float) -> float:
        """The chance of a tail of at most gamma at any point: a Poisson process's, given its total."""
        mean = self.size / STEPS
        steps = _poisson(np.arange(min(self.size, int(mean + 10 * mean**0.5 + 20)) + 1), mean)
        within = np.ones(1)
        for tails in self.tails:
            within = np.convolve(within, steps)[: self.size + 1]
            within *= tails[: len(within)] > gamma
        staying = within @ _poisson(self.size - np.arange(len(within)), mean) / _poisson(self.size, self.size)
        return float(np.clip(1 - staying, gamma, min(1, 2 * STEPS * gamma)))  # the bounds outlast the digits

    def p_value(self, fractions: Floats) -> float:
        return self._leaving(self.tails[np.arange(len(POINTS)), counts_below(fractions)].min())

    def band(self, level: float) -> tuple[Ints, Ints]:
        """The least and most count at each point. Fractions leave it just when their p-value is below `level`."""
        gammas = np.unique(self.tails[(self.tails >= level / (4 * STEPS)) & (self.tails <= level)])
        low = bisect.bisect_left(gammas, True, key=lambda gamma: self._leaving(gamma) >= level)
        inside = self.tails >= (gammas[low] if low < len(gammas) else level)
        return inside.argmax(axis=1), self.size - inside[:, ::-1].argmax(axis=1)
