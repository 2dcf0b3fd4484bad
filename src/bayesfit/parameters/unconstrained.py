"""Parameters as real numbers without bounds, in which a posterior is roughly normal. All in numpy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bayesfit.arrays import Floats, Numeric

if TYPE_CHECKING:
    from bayesfit.parameters.base import Values
    from bayesfit.parameters.correlation import Correlation
    from bayesfit.parameters.scalar import Scalar

TINY = 1e-300  # for a draw that has rounded to its bound
Bound = tuple[dict[str, Floats], Numeric]


class Bijection(Protocol):
    """Takes some results to real numbers without bounds, and back."""

    def free(self, values: Values) -> Floats:
        """Returns the unbounded coordinates, as (draws, coordinates)."""

    def bound(self, free: Floats, values: Values) -> Bound:
        """Returns its results given the earlier ones, and the log Jacobian. A latent array adds its log prior."""


@dataclass
class Interval:
    """A number between limits: the log of its distance from one, or the logit between two."""

    name: str
    limits: Callable[[Values], tuple[Numeric, Numeric]]

    def free(self, values: Values) -> Floats:
        (low, high), value = self.limits(values), values[self.name]
        above, below = np.log(np.maximum(value - low, TINY)), np.log(np.maximum(high - value, TINY))
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        return np.where(has_low | has_high, np.where(has_low, above, 0) - np.where(has_high, below, 0), value)[:, None]

    def bound(self, free: Floats, values: Values) -> Bound:
        (low, high), x = self.limits(values), free[:, 0]
        has_low, has_high = np.isfinite(low).all(), np.isfinite(high).all()
        if has_low and has_high:
            up, down = -np.logaddexp(0, -x), -np.logaddexp(0, x)
            return {self.name: low + (high - low) * np.exp(up)}, np.log(high - low) + up + down
        value, jacobian = (low + np.exp(x), x) if has_low else (high - np.exp(-x), -x) if has_high else (x, 0)
        return {self.name: value}, jacobian


@dataclass
class Fixed:
    scalar: Scalar

    def free(self, values: Values) -> Floats:
        return np.empty((len(values[self.scalar.name]), 0))

    def bound(self, free: Floats, values: Values) -> Bound:
        value = self.scalar.at(values)(self.scalar.prior.call.arguments[0])
        return {self.scalar.name: np.full(len(free), value, dtype=float)}, 0


@dataclass
class LogRatios:
    """A simplex, as the logs of its parts over the first."""

    names: list[str]

    def free(self, values: Values) -> Floats:
        logs = np.log(np.maximum(np.column_stack([values[name] for name in self.names]), TINY))
        return np.asarray(logs[:, 1:] - logs[:, :1])

    def bound(self, free: Floats, values: Values) -> Bound:
        logs = np.pad(free, ((0, 0), (1, 0)))
        logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
        return dict(zip(self.names, np.exp(logs).T, strict=True)), logs.sum(axis=1)


@dataclass
class PartialCorrelations:
    """A correlation matrix, as Fisher's z of each partial correlation (Lewandowski, Kurowicka and Joe, 2009)."""

    correlation: Correlation

    def free(self, values: Values) -> Floats:
        factor = self.correlation.factor(values)
        partial = [factor[:, i, j] / np.linalg.norm(factor[:, i, j:], axis=1) for j, i in self.correlation.pairs]
        return np.arctanh(np.column_stack(partial))

    def bound(self, free: Floats, values: Values) -> Bound:
        correlation = self.correlation
        partials = dict(zip(correlation.pairs, np.tanh(free).T, strict=True))
        jacobian = sum((correlation.size - j) / 2 * np.log1p(-(partial**2)) for (j, _), partial in partials.items())
        return correlation.from_partials(partials), jacobian


class Scaled:
    """Values about zero with sds that are parameters. Each is non-centred as far as its prior outweighs its data.

    `read` and `sds` give arrays that broadcast together, and `results` undoes `read`. `values` are posterior draws.
    """

    def __init__(
        self,
        read: Callable[[Values], Floats],
        sds: Callable[[Values], Floats],
        results: Callable[[Floats, Values], Bound],
        values: Values,
    ) -> None:
        self.read, self.sds, self.results = read, sds, results
        self.powers = np.nan_to_num(np.var(read(values) / sds(values), axis=0)).clip(0, 1)

    def free(self, values: Values) -> Floats:
        found = self.read(values) / self.sds(values) ** self.powers
        return np.asarray(found.reshape(len(found), -1))

    def bound(self, free: Floats, values: Values) -> Bound:
        units = self.sds(values) ** self.powers
        results, log_prior = self.results(free.reshape(units.shape) * units, values)
        return results, log_prior + np.log(units).reshape(len(free), -1).sum(axis=1)


def log_normal(gaps: Floats, sds: Numeric) -> Floats:
    """Each draw's log density of independent normals about zero."""
    logs = -((gaps / sds) ** 2 + math.log(math.tau)) / 2 - np.log(sds)
    return np.asarray(logs.reshape(len(gaps), -1).sum(axis=1))


def log_joint_normal(gaps: Floats, factor: Floats) -> Floats:
    """The same for vectors (draws, levels, columns), given a square root of each draw's covariance."""
    standard = np.linalg.solve(factor, gaps.swapaxes(1, 2))
    return np.asarray(log_normal(standard, 1.0) - gaps.shape[1] * np.linalg.slogdet(factor)[1])
