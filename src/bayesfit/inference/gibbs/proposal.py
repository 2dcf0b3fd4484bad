"""An independence proposal that can follow skewed margins, and whose tails are heavier than a posterior's."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesfit.arrays import Floats

# Each margin is a broken line in a normal score, through the quantiles at these scores.
SCORES = np.array([-3.5, -2.5, -1.75, -1.0, 0.0, 1.0, 1.75, 2.5, 3.5])
PROBABILITIES = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in SCORES])
# Beyond them it is at least this steep, since the logarithm of an sd has an exponential tail towards zero.
FAR_SCORE, FAR_SLOPE = 1000.0, 1.0
TEMPERING = 0.8  # the power of a profile that is taken for a margin, since the other coordinates may widen in its tails
# In this share of the proposals, one score comes from a Laplace distribution of this scale in place of a normal.
WIDE_SHARE, WIDE_SCALE = 0.1, 2.0
PRIOR_DRAWS = 30  # the weight of the present shape against the effective draws that would change it


@dataclass(frozen=True)
class Proposal:
    """Independent scores are shifted by `shift`, correlated by `factor`, and sent through each margin's line."""

    quantiles: Floats  # (coordinates, SCORES)
    factor: Floats
    shift: Floats

    @classmethod
    def of_profiles(cls, grids: Floats, profiles: Floats, covariance: Floats) -> Self:
        """Each coordinate has a rising grid, and a log density there. The correlations are the covariance's."""
        sds, quantiles = np.sqrt(np.diag(covariance)), []
        for grid, profile in zip(grids, profiles, strict=True):
            fine = np.interp(np.arange(0, len(grid) - 1, 0.05), np.arange(len(grid)), grid)
            masses = np.exp(TEMPERING * (np.interp(fine, grid, profile) - profile.max())) * np.gradient(fine)
            quantiles.append(np.interp(PROBABILITIES, (masses.cumsum() - masses / 2) / masses.sum(), fine))
        factor = np.linalg.cholesky(covariance / np.outer(sds, sds))
        return cls(np.reshape(quantiles, (len(sds), len(SCORES))), factor, np.zeros(len(sds)))

    @cached_property
    def _lines(self) -> tuple[Floats, Floats, Floats]:
        """The scores and values at the ends of each piece, and the pieces' slopes."""
        slopes = np.diff(self.quantiles) / np.diff(SCORES)
        low, high = np.maximum(slopes[:, [0, -1]], FAR_SLOPE).T
        reach = FAR_SCORE - SCORES[-1]
        values = np.column_stack(
            [self.quantiles[:, 0] - reach * low, self.quantiles, self.quantiles[:, -1] + reach * high]
        )
        return np.array([-FAR_SCORE, *SCORES, FAR_SCORE]), values, np.column_stack([low, slopes, high])

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.inv(self.factor)

    def draw(self, rng: np.random.Generator, *shape: int) -> Floats:
        return self.at(draw_scores(rng, (*shape, len(self.shift))))

    def at(self, scores: Floats) -> Floats:
        """Gives the points that these independent scores lead to."""
        knots, values, slopes = self._lines
        scores = (scores + self.shift) @ self.factor.T
        index = np.arange(len(values)), (scores[..., None] > SCORES).sum(axis=-1)
        return np.asarray(values[index] + slopes[index] * (scores - knots[index[1]]))

    def _correlated(self, points: Floats) -> tuple[Floats, Floats]:
        knots, values, slopes = self._lines
        index = np.arange(len(values)), (points[..., None] > self.quantiles).sum(axis=-1)
        return knots[index[1]] + (points - values[index]) / slopes[index], slopes[index]

    def scores(self, points: Floats) -> tuple[Floats, Floats]:
        """Gives the independent scores that lead to these points, and the points' log density up to a constant."""
        correlated, slopes = self._correlated(points)
        scores = correlated @ self._inverse.T - self.shift
        return scores, log_score_density(scores) - np.log(slopes).sum(axis=-1)

    def matched(self, points: Floats, weights: Floats) -> Self:
        """Moves the margins and correlations towards those of weighted points, as far as their number supports."""
        weights = weights / weights.sum()
        trust = 1 / (1 + PRIOR_DRAWS * (weights @ weights))
        found = np.quantile(points, PROBABILITIES, axis=0, weights=weights, method="inverted_cdf").T
        # A quantile is known only as well as the draws beyond it tell, and a tail that is too light costs the most.
        trusts = 1 / (1 + PRIOR_DRAWS * (weights @ weights) / (4 * PROBABILITIES * (1 - PROBABILITIES)))
        change = trusts * (found - self.quantiles)
        change = np.where((np.abs(SCORES) > 2) & (change * SCORES < 0), 0, change)
        moved = replace(self, quantiles=np.sort(self.quantiles + change, axis=1))
        scores = moved._correlated(points)[0]
        trust /= 1 + len(self.shift) * (weights @ weights)
        covariance = trust * (scores.T * weights) @ scores + (1 - trust) * self.factor @ self.factor.T
        return replace(moved, factor=np.linalg.cholesky(covariance))


def draw_scores(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    scores = rng.standard_normal(shape)
    is_wide = rng.random(shape) < WIDE_SHARE / max(shape[-1], 1)
    scores[is_wide] = rng.laplace(0, WIDE_SCALE, is_wide.sum())
    return scores


def log_score_density(scores: Floats) -> Floats:
    share = WIDE_SHARE / max(scores.shape[-1], 1)
    narrow, wide = np.log((1 - share) / np.sqrt(2 * np.pi)), np.log(share / (2 * WIDE_SCALE))
    return np.asarray(np.logaddexp(narrow - scores**2 / 2, wide - np.abs(scores) / WIDE_SCALE).sum(axis=-1))
