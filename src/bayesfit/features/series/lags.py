"""The coefficients of an ar() or ma() term, whose priors are cut to the stationary or invertible region.

That region is where every partial autocorrelation lies between -1 and 1 (Barndorff-Nielsen and Schou, 1973).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import spell
from bayesfit.frozen import Frozen
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import declare_scalar, state_prior
from bayesfit.priors.prior import Prior
from bayesfit.stancode.writer import Vector, Writer, declaration

T = TypeVar("T")
# Moving-average coefficients are invertible where their negatives are stationary.
SIGNS = {"ar": 1.0, "ma": -1.0}
REGIONS = {"ar": "stationary", "ma": "invertible"}


def _lowered(own: Any, mirrored: Any, partial: Any) -> Any:
    return (own + partial * mirrored) / (1 - partial**2)


def lower_orders(lags: Sequence[T], lowered: Callable[[T, T, T], T] = _lowered) -> list[list[T]]:
    """Returns the best coefficients of order 1, 2 and so on up to these. Each ends in its partial autocorrelation."""
    orders = [list(lags)]
    while len(orders[-1]) > 1:
        *rest, partial = orders[-1]
        orders.append([lowered(own, mirrored, partial) for own, mirrored in zip(rest, reversed(rest), strict=True)])
    return orders[::-1]


def is_stationary(lags: Sequence[Floats]) -> Bools:
    with np.errstate(all="ignore"):
        return np.all(np.broadcast_arrays(*(np.abs(order[-1]) < 1 for order in lower_orders(lags))), axis=0)


def from_partials(partials: Floats) -> Floats:
    """Returns the coefficients by Durbin and Levinson's recursion, along the first axis."""
    lags = partials.copy()
    for k in range(1, len(lags)):
        lags[:k] = lags[:k] - partials[k] * lags[k - 1 :: -1]
    return lags


class LagPolynomial(Frozen):
    """One term's coefficients. Those of a process in continuous time are `positive`."""

    def __init__(self, kind: str, names: list[str], keys: list[str], positive: bool) -> None:
        self.kind, self.sign, self.order, self.positive = kind, SIGNS[kind], len(names), positive
        self.scalars = [Lag(self, lag, name, keys) for lag, name in enumerate(names, 1)]
        # The recursion's Jacobian is a product of these powers of 1 + partial and of 1 - partial.
        self.powers = np.array([[(lag - 1) // 2, lag // 2] for lag in range(1, self.order + 1)], dtype=float)

    @property
    def role(self) -> str:
        return self.scalars[0].role

    def holds(self, values: Values) -> Bools:
        return is_stationary([self.sign * values[scalar.name] for scalar in self.scalars])

    def check_fixed(self) -> None:
        priors = [getattr(scalar, "prior", None) for scalar in self.scalars]  # none where a prior was refused
        if not all(prior and prior.kind == "constant" and not prior.references for prior in priors):
            return
        if not self.holds(values := {scalar.name: np.float64(scalar.typical()[0]) for scalar in self.scalars}):
            cause = f"with these values of {listing(values)} the series is not {REGIONS[self.kind]}"
            remedy = "Give smaller ones. For a random walk, model the differences between rows."
            raise InputError(cause, self.scalars[-1].prior.where, remedy)

    @cached_property
    def is_open(self) -> bool:
        """Whether the priors allow the whole region, and are tied to no other parameter."""
        if self.order == 1 or any(lag.is_fixed or lag.referents or lag.is_needed for lag in self.scalars):
            return False
        return all(lag.bounds({})[0] <= -lag.reach and lag.reach <= lag.bounds({})[1] for lag in self.scalars)

    @property
    def is_flat(self) -> bool:
        return self.is_open and all(scalar.prior.kind == "uniform" for scalar in self.scalars)

    def draw_flat(self, rng: np.random.Generator, count: int) -> dict[str, Floats]:
        """Draws uniformly over the region, of which plain rejection would find nothing at high orders."""
        a, b = 1 + self.powers.T[..., None]
        partials = 2 * rng.beta(a, b, (self.order, count)) - 1
        return dict(zip((scalar.name for scalar in self.scalars), self.sign * from_partials(partials), strict=True))

    def stan(self, writer: Writer) -> Vector:
        """Declares the partial autocorrelations if the priors are open. Otherwise the region's edge is a wall."""
        writer.include("partials")
        about, sign = ", ".join(scalar.name for scalar in self.scalars), "-" if self.sign < 0 else ""
        kind, order = self.kind, writer.size(f"n_{self.kind}", self.order, "lags")
        if not self.is_open:
            each = ", ".join(scalar.declare_alone(writer) for scalar in self.scalars)
            lags = writer.define("transformed parameters", f"vector[{order}]", kind, f"[{each}]'", about)
            wall = f"target += log(step(1 - max(abs(diagonal(lower_orders({sign}{lags}))))));"
            writer.add("model", wall, f"the series is {REGIONS[kind]}")
            return Vector(lags, order)
        lags, partial = writer.name(kind), writer.name(f"{kind}_partial")
        sides = zip(("power_plus", "power_minus"), self.powers.T, strict=True)
        powers = {side: writer.data(f"{kind}_{side}", values, order) for side, values in sides}
        writer.fragment("ar_partials", about, order=order, partial=partial, lags=lags, sign=sign, **powers)
        for i, scalar in enumerate(self.scalars):
            writer.results[scalar.name] = (lags, (i,))
            if scalar.prior.kind != "uniform":
                state_prior(writer, scalar, writer.define("model", "real", scalar.stem, f"{lags}[{i + 1}]"))
        writer.starters.append(lambda known: {partial: self._partials_at(known)})
        return Vector(lags, order)

    def _partials_at(self, known: Values) -> Floats:
        lags = self.sign * np.array([known.get(scalar.name, 0.0) for scalar in self.scalars])
        return np.array([order[-1] for order in lower_orders(list(lags))]) if is_stationary(list(lags)) else 0 * lags


class Lag(Scalar):
    """One coefficient. Where a term has several, a pass makes each an element of its polynomial's vector."""

    def __init__(self, lags: LagPolynomial, lag: int, name: str, keys: list[str]) -> None:
        self.lags, self.index, self.reach = lags, lag - 1, float(math.comb(lags.order, lag))
        low = 0.0 if lags.positive else -self.reach
        default = f"uniform({spell(low)}, {spell(self.reach)})"
        limits = {"low": low, "high": self.reach} if lags.order == 1 else {}
        stem = lags.kind if lags.order == 1 else f"{lags.kind}{lag}"
        super().__init__(name, keys, default, stem=stem, rank=2, **limits)
        self.guess = 0.5 if lags.positive else 0.0

    def uncut(self) -> Scalar:
        """Returns the same parameter, with nothing to keep it in the region."""
        scalar = Scalar(self.name, self.keys, self.default, stem=self.stem, rank=self.rank)
        scalar.guess = self.guess
        return scalar

    def note(self) -> str:
        return super().note() if self.lags.order == 1 else f"cut to the {REGIONS[self.lags.kind]} region"

    def accept(self, prior: Prior) -> None:
        super().accept(prior)
        if self is self.lags.scalars[-1]:
            self.lags.check_fixed()

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        if not self.lags.is_flat:
            return super().draw(rng, count, values)
        return {self.name: values[self.name]} if self.name in values else self.lags.draw_flat(rng, count)

    def log_prior(self, values: Values) -> Floats:
        """Returns the log density of `draw`, which the table of parameters cuts to the region."""
        if not self.lags.is_flat:
            return super().log_prior(values)
        a, b = 1 + self.lags.powers[self.index]
        log_length = (a + b - 1) * math.log(2) + math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        return np.full(np.shape(values[self.name]), -log_length)

    def log_mass(self, draw: Values) -> float:
        """A flat prior is normalised over the region, and drawn within it."""
        return 0.0 if self.lags.is_flat else super().log_mass(draw)

    @declaration
    def declare_alone(self, writer: Writer) -> str:
        return declare_scalar(writer, self)

    def operand(self, writer: Writer) -> str:
        """Another lag of the term may name it, while the term is being declared."""
        return super().operand(writer) if self.is_fixed or self.lags.order == 1 else self.declare_alone(writer)
