"""A term of a linear predictor."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.parameters.base import Values
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.node import Node, Scope


class DenseTerm(Node):
    """A matrix of data times a vector of parameters, which cross-products can stand for."""

    is_rowwise = True
    width: int

    @abstractmethod
    def matrix(self, rows: Table) -> Floats: ...

    @abstractmethod
    def coefficients(self, values: Values) -> Floats:
        """Gives the coefficients in an array of (draws, width)."""

    @abstractmethod
    def stan_vector(self, writer: Writer) -> tuple[str, str]:
        """The names of Stan's vector and of its size."""

    @declaration
    def stan_matrix(self, writer: Writer) -> str:
        size = self.stan_vector(writer)[1]
        return writer.data("X", self.matrix(writer.rows), writer.row_count, size, about=self.about)

    def factor_with(self, response: Floats) -> Floats | None:
        """The triangular factor of [matrix | response] on the fitted rows, if it is at hand."""
        return None

    def value(self, scope: Scope) -> Numeric:
        return np.ascontiguousarray(self.coefficients(scope.values)) @ self.matrix(scope.rows).T

    def stan(self, writer: Writer) -> Code:
        return Code(f"{self.stan_matrix(writer)} * {self.stan_vector(writer)[0]}", True)
