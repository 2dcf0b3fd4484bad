"""A correlation matrix under an LKJ prior (Lewandowski, Kurowicka and Joe, 2009)."""

from __future__ import annotations

import itertools

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.formula.tree import Number
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.simplex import log_beta
from bayesfit.parameters.stan import state_distribution
from bayesfit.parameters.unconstrained import Bijection, PartialCorrelations
from bayesfit.priors.prior import Prior
from bayesfit.stancode.writer import Writer


class Correlation(Parameter):
    def __init__(self, prefix: str, labels: list[str], keys: list[str], rank: int = 2) -> None:
        self.size = len(labels)
        self.pairs = list(itertools.combinations(range(self.size), 2))
        super().__init__([f"{prefix}__{labels[i]}__{labels[j]}" for i, j in self.pairs], keys, "lkj(1)", rank)
        self.at = ""  # where the prior holds, if not for the results themselves

    def note(self) -> str:
        return self.at

    def name_at_means(self, name: str) -> str | None:
        return name if self.at else None

    def accept(self, prior: Prior) -> None:
        match prior.kind, prior.call.children():
            case "lkj", (Number(eta),) if 0 < eta < np.inf:
                self.prior, self.eta = prior, eta
            case _:
                raise self.refuse(prior, "Correlations take lkj(eta) with a positive eta, as in lkj(2).")

    def matrix(self, values: Values) -> Floats:
        matrix = np.tile(np.eye(self.size), (len(values[self.names[0]]), 1, 1))
        for name, (i, j) in zip(self.names, self.pairs, strict=True):
            matrix[:, i, j] = matrix[:, j, i] = values[name]
        return matrix

    def fault(self, values: Values) -> str:
        is_valid = np.linalg.eigvalsh(self.matrix(values)).min() > -1e-14
        return "" if is_valid else "no correlation matrix has these values"

    def factor(self, values: Values) -> Floats:
        # The small ridge covers a draw that rounds to a correlation of exactly one.
        return np.linalg.cholesky(self.matrix(values) + 1e-13 * np.eye(self.size))

    def from_partials(self, partials: dict[tuple[int, int], Floats]) -> dict[str, Floats]:
        """The correlations that have these partial correlations, by their `pairs`."""
        factor = np.tile(np.eye(self.size), (len(partials[0, 1]), 1, 1))
        for column, row in self.pairs:
            factor[:, row, column] = partials[column, row] * factor[:, row, row]
            factor[:, row, row] *= np.sqrt(1 - partials[column, row] ** 2)
        matrix = factor @ factor.swapaxes(1, 2)
        return {name: matrix[:, i, j] for name, (i, j) in zip(self.names, self.pairs, strict=True)}

    def _shapes(self) -> dict[tuple[int, int], float]:
        """The shape of each partial correlation's symmetric beta distribution."""
        return {(j, i): self.eta + (self.size - 2 - j) / 2 for i in range(self.size) for j in range(i)}

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        """Draws by the vine method, in which partial correlations are independent betas."""
        return self.from_partials({pair: 2 * rng.beta(a, a, count) - 1 for pair, a in self._shapes().items()})

    def log_mass(self, draw: Values) -> float:
        return sum(log_beta(shape, 0.5) for shape in self._shapes().values())

    def transforms(self, values: Values) -> list[Bijection]:
        return [PartialCorrelations(self)]

    def log_prior(self, values: Values) -> Floats:
        """Gives the log density at each draw, up to a constant."""
        roots = np.linalg.eigvalsh(self.matrix(values))
        return np.where(roots[:, 0] > 0, (self.eta - 1) * np.log(np.abs(roots)).sum(axis=1), -np.inf)

    def stan(self, writer: Writer) -> str:
        """The name of the Cholesky factor."""
        size = writer.size("K_cor", self.size)
        factor = writer.define("parameters", f"cholesky_factor_corr[{size}]", "L_cor", about=self.own_key)
        state_distribution(writer, factor, "lkj_corr_cholesky", {f"{factor}_prior_eta": self.eta}, str(self.prior))
        matrix = writer.define("generated quantities", f"matrix[{size}, {size}]", "cor", f"{factor} * {factor}'")
        writer.results.update({name: (matrix, pair) for name, pair in zip(self.names, self.pairs, strict=True)})

        def start(known: Values) -> dict[str, Floats]:
            guess = self.matrix({name: np.array([known.get(name, 0.0)]) for name in self.names})[0]
            return {factor: np.linalg.cholesky(guess if np.linalg.eigvalsh(guess)[0] > 1e-8 else np.eye(self.size))}

        writer.starters.append(start)
        return factor
