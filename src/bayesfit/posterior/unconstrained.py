"""A model's unknowns as real numbers without bounds, in which a posterior is roughly normal. All in numpy."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.errors import InputError
from bayesfit.features.changepoints.parameters import Shifts
from bayesfit.features.measurement import NoisyBlock, TrueValues
from bayesfit.model.model import Model
from bayesfit.parameters.base import Latent, Parameter, Values
from bayesfit.parameters.correlation import Correlation
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import R2D2, Horseshoe, Shrinkage
from bayesfit.parameters.simplex import Simplex
from bayesfit.terms.latent import LatentArray, LatentGaussian

TINY = 1e-300  # for a draw that has rounded to its bound
Bound = tuple[dict[str, Floats], Numeric]


class Transform(Protocol):
    def free(self, values: Values) -> Floats:
        """Shape (draws, coordinates)."""

    def bound(self, free: Floats, values: Values) -> Bound:
        """Results from those before them, and the log Jacobian. A latent array adds its own log prior."""


@dataclass
class Interval:
    name: str
    limits: Callable[[Values], tuple[Numeric, Numeric]]

    def free(self, values: Values) -> Floats:
        (low, high), value = self.limits(values), values[self.name]
        above, below = np.log(np.maximum(value - low, TINY)), np.log(np.maximum(high - value, TINY))
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        return np.where(has_low | has_high, np.where(has_low, above, 0) - np.where(has_high, below, 0), value)[:, None]

    def bound(self, free: Floats, values: Values) -> Bound:
        (low, high), x = self.limits(values), free[:, 0]
        up, down = -np.logaddexp(0, -x), -np.logaddexp(0, x)
        kinds = [
            np.broadcast_to(kind, len(x)) for kind in (np.isfinite(high - low), np.isfinite(low), np.isfinite(high))
        ]
        value = np.select(kinds, [low + (high - low) * np.exp(up), low + np.exp(x), high - np.exp(-x)], x)
        return {self.name: value}, np.select(kinds, [np.log(high - low) + up + down, x, -x], 0)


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
    """Fisher's z of each (Lewandowski, Kurowicka and Joe, 2009)."""

    correlation: Correlation

    def free(self, values: Values) -> Floats:
        factor = self.correlation.factor(values)
        partial = [factor[:, i, j] / np.linalg.norm(factor[:, i, j:], axis=1) for j, i in self.correlation.pairs]
        return np.arctanh(np.column_stack(partial))

    def bound(self, free: Floats, values: Values) -> Bound:
        size, pairs = self.correlation.size, self.correlation.pairs
        factor, left = np.zeros((len(free), size, size)), np.ones((len(free), size))
        jacobian = np.zeros(len(free))
        for (j, i), partial in zip(pairs, np.tanh(free).T, strict=True):
            factor[:, i, j] = partial * np.sqrt(left[:, i])
            left[:, i] *= 1 - partial**2
            jacobian += (size - j) / 2 * np.log1p(-(partial**2))
        factor[:, range(size), range(size)] = np.sqrt(left)
        matrix = factor @ factor.swapaxes(1, 2)
        return {name: matrix[:, i, j] for name, (i, j) in zip(self.correlation.names, pairs, strict=True)}, jacobian


class Scaled(ABC):
    """Values about zero with sds that are parameters. Each is non-centred as far as its prior outweighs its data."""

    def __init__(self, values: Values) -> None:
        self.powers = np.nan_to_num(np.var(self.read(values) / self.sds(values), axis=0)).clip(0, 1)

    @abstractmethod
    def read(self, values: Values) -> Floats: ...

    @abstractmethod
    def sds(self, values: Values) -> Floats: ...

    @abstractmethod
    def results(self, found: Floats, values: Values) -> Bound: ...

    def free(self, values: Values) -> Floats:
        found = self.read(values) / self.sds(values) ** self.powers
        return np.asarray(found.reshape(len(found), -1))

    def bound(self, free: Floats, values: Values) -> Bound:
        units = self.sds(values) ** self.powers
        results, log_prior = self.results(free.reshape(units.shape) * units, values)
        return results, log_prior + np.log(units).reshape(len(free), -1).sum(axis=1)


def _log_normal(standard: Floats, sds: Numeric) -> Floats:
    return np.asarray((-(standard**2 + math.log(math.tau)) / 2 - np.log(sds)).reshape(len(standard), -1).sum(axis=1))


def _log_joint_normal(gaps: Floats, factor: Floats) -> Floats:
    """Of vectors (draws, levels, columns) about zero, with a square root of each draw's covariance."""
    standard = np.linalg.solve(factor, gaps.swapaxes(1, 2))
    return np.asarray(_log_normal(standard, 1.0) - gaps.shape[1] * np.linalg.slogdet(factor)[1])


class ShrunkSlopes(Scaled):
    def __init__(self, prior: Shrinkage, values: Values) -> None:
        self.prior = prior
        super().__init__(values)

    def read(self, values: Values) -> Floats:
        return np.column_stack([values[name] for name in self.prior.own])

    def sds(self, values: Values) -> Floats:
        return self.prior.sds(values, values[self.prior.noise.name] if self.prior.noise else 1.0).T

    def results(self, found: Floats, values: Values) -> Bound:
        return dict(zip(self.prior.own, found.T, strict=True)), 0


class BasisWeights(Scaled):
    def __init__(self, weights: LatentArray, values: Values) -> None:
        self.weights = weights
        super().__init__(values)

    def read(self, values: Values) -> Floats:
        return np.asarray(values[self.weights.name][:, :])

    def sds(self, values: Values) -> Floats:
        return np.maximum(self.weights.gaussian.sds(values), TINY)

    def results(self, found: Floats, values: Values) -> Bound:
        return {self.weights.name: found}, _log_normal(found / self.sds(values), self.sds(values))


class GroupDeviations(Scaled):
    def __init__(self, block: LatentGaussian, values: Values) -> None:
        self.block = block
        super().__init__(values)

    def read(self, values: Values) -> Floats:
        return self.block.seen(values, slice(None), len(self.sds(values)))

    def sds(self, values: Values) -> Floats:
        return np.asarray(np.linalg.norm(self.block.factor(values), axis=2)[:, None])

    def results(self, found: Floats, values: Values) -> Bound:
        log_prior = _log_joint_normal(found, self.block.factor(values))
        return {array.name: array.part_of(found) for array in self.block.arrays}, log_prior


class ChangePointShifts(Scaled):
    """They sum to zero, so they are contrasts."""

    def __init__(self, shifts: Shifts, values: Values) -> None:
        self.shifts = shifts
        self.basis = np.linalg.qr(np.ones((shifts.size, 1)), mode="complete")[0][:, 1:]
        super().__init__(values)

    def read(self, values: Values) -> Floats:
        return np.asarray(values[self.shifts.name][:, :] @ self.basis)

    def sds(self, values: Values) -> Floats:
        return np.asarray(values[self.shifts.sd.name][:, None])

    def results(self, found: Floats, values: Values) -> Bound:
        return {self.shifts.name: found @ self.basis.T}, _log_normal(found / self.sds(values), self.sds(values))


@dataclass
class NoisyPredictors:
    """The true values of `me()`, where they cannot be integrated row by row. The measurements' density is added."""

    block: NoisyBlock

    def free(self, values: Values) -> Floats:
        found = np.stack([values[member.name][:, :] for member in self.block.members], axis=2)
        return found.reshape(len(found), -1)

    def bound(self, free: Floats, values: Values) -> Bound:
        (measured, se), (means, factor) = self.block.read(self.block.context.rows), self.block.spread(values)
        true = free.reshape(len(free), *se.shape)
        results = {member.name: true[..., k] for k, member in enumerate(self.block.members)}
        return results, _log_joint_normal(true - means[:, None], factor) + _log_normal((true - measured) / se, se)


def _limits(scalar: Scalar, values: Values) -> tuple[Numeric, Numeric]:
    low, high = scalar.bounds(values)
    return np.maximum(low, values[scalar.above.name]) if scalar.above else low, high


def _transforms(unknown: Parameter | Latent, values: Values) -> list[Transform]:
    match unknown:
        case Scalar():
            return [Fixed(unknown) if unknown.is_fixed else Interval(unknown.name, lambda at: _limits(unknown, at))]
        case Correlation():
            return [PartialCorrelations(unknown)]
        case Simplex():
            return [LogRatios(unknown.names)]
        case Horseshoe():
            scales = (unknown.common, unknown.slab, *unknown.local)
            return [*(Interval(name, lambda _: (0, np.inf)) for name in scales), ShrunkSlopes(unknown, values)]
        case R2D2():
            return [Interval(unknown.r2, lambda _: (0, 1)), LogRatios(unknown.shares), ShrunkSlopes(unknown, values)]
        case TrueValues():
            return [NoisyPredictors(unknown.block)] if unknown is unknown.block.members[0] else []
        case LatentArray(gaussian=latent) if latent.is_vector:
            return [BasisWeights(unknown, values)]
        case LatentArray(gaussian=latent):
            return [GroupDeviations(latent, values)] if unknown is latent.arrays[0] else []
        case Shifts():
            return [ChangePointShifts(unknown, values)]
    name = unknown.name if isinstance(unknown, Latent) else unknown.own_key
    raise InputError(f"{name} cannot be integrated out of this model", remedy="Leave out --criterion marginal.")


def is_allowed(model: Model, values: Values, scalars: Collection[Scalar]) -> Bools:
    """Whether these scalars lie above those before them, as groups' change points must, and all conditions hold."""
    centred = model.parameters.centred(values)
    checks = [centred[each.name] > centred[each.above.name] for each in scalars if each.above]
    checks += [holds(values) for holds in model.parameters.conditions]
    for point in (latent.point for latent in model.parameters.latents if isinstance(latent, Shifts)):
        places = point.places(values)
        low = point.previous.edge(point.previous.places(values), point) if point.previous else point.low
        high = point.next.edge(point.next.places(values), point) if point.next else point.high
        checks.append(((low < places) & (places < high)).all(axis=1))
    return np.asarray(np.all(checks, axis=0))


class Space:
    """Every unknown but the `omitted` arrays. Some draws of the posterior, `values`, tune it."""

    def __init__(self, model: Model, values: Values, omitted: Collection[Latent]) -> None:
        self.model, table = model, model.parameters
        centred, latents = table.centred(values), [latent for latent in table.latents if latent not in omitted]
        # Parameters are taken on the scale of their priors, and latent values follow from the results.
        self.parameters = [transform for each in table.in_order for transform in _transforms(each, centred)]
        self.latents = [transform for each in latents for transform in _transforms(each, values)]
        self.ends = np.cumsum([part.shape[1] for part in self._parts(values)])

    def _parts(self, values: Values) -> list[Floats]:
        centred = self.model.parameters.centred(values)
        return [*(each.free(centred) for each in self.parameters), *(each.free(values) for each in self.latents)]

    def free(self, values: Values) -> Floats:
        return np.hstack(self._parts(values))

    def bound(self, free: Floats) -> tuple[dict[str, Floats], Floats]:
        """The results at these points, and the points' log prior density, less the constant of `prior_mass`."""
        table, parts, total = self.model.parameters, iter(np.split(free, self.ends[:-1], axis=1)), np.zeros(len(free))

        def extended(values: dict[str, Floats], transforms: list[Transform]) -> dict[str, Floats]:
            for transform in transforms:
                results, jacobian = transform.bound(next(parts), values)
                values = values | results
                total[:] += jacobian
            return values

        centred = extended({}, self.parameters)
        values = extended(table.uncentred(centred), self.latents)
        # A scalar's log_prior centres an intercept itself.
        given = centred | {name: values[name] for name, scalar in table.scalars.items() if scalar.centring}
        total += sum(parameter.log_prior(given) for parameter in table.parameters)
        return values, np.where(
            is_allowed(self.model, values, table.scalars.values()), np.fmax(total, -np.inf), -np.inf
        )
