"""Shares that sum to one, under a Dirichlet prior."""

from __future__ import annotations

import math

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.formula.tree import ListOf, Number
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.stan import state_distribution
from bayesfit.parameters.unconstrained import Bijection, LogRatios
from bayesfit.priors.prior import Prior
from bayesfit.stancode.writer import Writer


def log_beta(*shapes: float) -> float:
    """The log of the beta function, which for more than two shapes is the constant of a Dirichlet."""
    return sum(map(math.lgamma, shapes)) - math.lgamma(sum(shapes))


class Simplex(Parameter):
    def __init__(self, name: str, labels: list[str], keys: list[str], rank: int = 4, stem: str = "theta") -> None:
        self.stem = stem
        super().__init__([f"{name}[{label}]" for label in labels], [*keys, name], "dirichlet(1)", rank)

    def accept(self, prior: Prior) -> None:
        given = [item for a in prior.call.children() for item in (a.items if isinstance(a, ListOf) else [a])]
        numbers = [item.value for item in given if isinstance(item, Number) and 0 < item.value < np.inf]
        size = len(self.names)
        if prior.kind != "dirichlet" or len(numbers) != len(given) or len(numbers) not in (1, size):
            raise self.refuse(prior, f"It takes dirichlet() with {size} positive numbers, or one for all.")
        self.prior, self.concentration = prior, np.broadcast_to(numbers, size).copy()

    def shares(self, values: Values) -> Floats:
        return np.stack([values[name] for name in self.names], axis=1)

    def fault(self, values: Values) -> str:
        shares = self.shares(values)
        is_valid = shares.min() >= 0 and np.allclose(shares.sum(axis=1), 1, 0, 1e-6)
        return "" if is_valid else "shares are at least 0 and sum to one"

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        return dict(zip(self.names, rng.dirichlet(self.concentration, count).T, strict=True))

    def log_prior(self, values: Values) -> Floats:
        """Gives the log density at each draw, up to a constant."""
        shares = self.shares(values)
        with np.errstate(all="ignore"):
            return np.where((shares > 0).all(axis=1), np.log(shares) @ (self.concentration - 1), -np.inf)

    def log_mass(self, draw: Values) -> float:
        return log_beta(*self.concentration)

    def transforms(self, values: Values) -> list[Bijection]:
        return [LogRatios(self.names)]

    def stan(self, writer: Writer) -> str:
        size = writer.size(f"K_{self.stem}", len(self.names))
        name = writer.define("parameters", f"simplex[{size}]", self.stem, about=self.own_key)
        state_distribution(
            writer, name, "dirichlet", {f"{name}_prior_alpha": self.concentration}, str(self.prior), size
        )
        writer.results.update({result: (name, (i,)) for i, result in enumerate(self.names)})

        def start(known: Values) -> dict[str, Floats]:
            shares = np.array([max(known.get(result, 1 / len(self.names)), 1e-9) for result in self.names])
            return {name: shares / shares.sum()}

        writer.starters.append(start)
        return name
