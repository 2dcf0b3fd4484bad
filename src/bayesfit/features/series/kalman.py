"""Kalman's filter for an ARMA process with innovations of variance 1, for many draws at once.

The state holds the last values of an autoregression e, latest first, and a residual is e[t] + sum(ma[j] * e[t - j]).
Draws run along the last axis of every array. `ar` and `loading` have a row for each element of the state.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.features.series.lags import lower_orders

# A variance that is left by rounding alone.
KNOWN = 1e-13
# Over more steps than this, squaring the transition is quicker than repeating it.
REPEATED = 8


def _dot(weights: Floats, values: Floats) -> Floats:
    return np.asarray(np.einsum("j...,j...->...", weights, values))


def stationary_covariance(ar: Floats) -> Floats:
    orders = lower_orders(list(ar))
    covariances = [1 / np.prod([1 - order[-1] ** 2 for order in orders], axis=0)]
    for order in orders[:-1]:
        covariances.append(_dot(np.array(order), np.array(covariances[::-1])))
    return np.array(covariances)[np.abs(np.subtract.outer(*[np.arange(len(ar))] * 2))]


@dataclass(frozen=True)
class FilterState:
    mean: Floats
    covariance: Floats | None  # None if the state is known, which spares most of the work

    def after(self, steps: float, ar: Floats) -> Forecast:
        if steps == 1 and self.covariance is None:
            return Forecast(_shifted(self.mean, ar), None)
        mean = self.mean
        covariance = np.zeros((len(mean), *mean.shape)) if self.covariance is None else self.covariance
        if len(mean) == 1:
            decay = (ar if steps.is_integer() else ar.clip(0)) ** steps
            added = np.where(ar**2 == 1, steps, (1 - decay**2) / (1 - ar**2))
            return Forecast(decay * mean, decay**2 * covariance + added)
        if steps > REPEATED:
            return _far_ahead(mean, covariance, int(steps), ar)
        for _ in range(int(steps)):
            mean, covariance = _shifted(mean, ar), _shifted(_shifted(covariance, ar).swapaxes(0, 1), ar)
            covariance[0, 0] += 1
        return Forecast(mean, covariance)


def _shifted(values: Floats, ar: Floats) -> Floats:
    return np.concatenate([_dot(ar, values)[None], values[:-1]])


def _far_ahead(mean: Floats, covariance: Floats, steps: int, ar: Floats) -> Forecast:
    """Squares the transition. It puts the draws first, as products of matrices need them."""
    size, draws = mean.shape
    transition, noise = np.tile(np.eye(size, k=-1), (draws, 1, 1)), np.zeros((draws, size, size))
    transition[:, 0], noise[:, 0, 0] = ar.T, 1
    mean, covariance = mean.T[..., None], covariance.T
    for bit in reversed(f"{steps:b}"):
        if bit == "1":
            mean, covariance = transition @ mean, transition @ covariance @ transition.swapaxes(1, 2) + noise
        transition, noise = transition @ transition, transition @ noise @ transition.swapaxes(1, 2) + noise
    return Forecast(mean[..., 0].T, covariance.T)


@dataclass(frozen=True)
class Forecast:
    """The state at a row's time, before its residual is seen."""

    mean: Floats
    covariance: Floats | None  # None if only the latest innovation is unknown

    def residual(self, loading: Floats) -> tuple[Floats, Numeric]:
        """Returns the mean and variance of the row's residual."""
        variance = 1.0 if self.covariance is None else _dot(loading, _dot(loading, self.covariance))
        return _dot(loading, self.mean), variance

    def unseen(self) -> FilterState:
        if self.covariance is not None:
            return FilterState(self.mean, self.covariance)
        covariance = np.zeros((len(self.mean), *self.mean.shape))
        covariance[0, 0] = 1
        return FilterState(self.mean, covariance)

    def given(self, error: Floats, variance: Numeric, loading: Floats) -> FilterState:
        """Returns the state once the residual is seen. `error` is the residual less its mean."""
        if self.covariance is None:
            return FilterState(np.concatenate([self.mean[:1] + error, self.mean[1:]]), None)
        shared = _dot(loading, self.covariance)
        gain = shared / variance
        covariance = self.covariance - gain[:, None] * shared
        return FilterState(self.mean + gain * error, None if np.abs(covariance).max() < KNOWN else covariance)
