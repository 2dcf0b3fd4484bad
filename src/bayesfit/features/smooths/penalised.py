"""Basis functions whose weights are normal about zero, with sds that follow from other parameters."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.table import Table
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.writer import Vector, Writer, declaration
from bayesfit.terms.context import Context
from bayesfit.terms.latent import ALL, LatentArray, LatentGaussian, LatentTerm, Loading, StanCovariance
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.term import DenseTerm


class BasisWeights(LatentGaussian):
    is_vector, size = True, 1

    def __init__(self, name: str, term: Penalised, hyperparameters: list[Scalar], context: Context) -> None:
        self.term, self.terms, self.width, self.hyperparameters = term, [term], term.width, hyperparameters
        self.about, self.shared_sd = f"weights of {name}", term.shared_sd
        earlier = sum(isinstance(latent, LatentArray) for latent in context.parameters.latents)
        self.role = f"smooth{earlier + 1}"
        for scalar in hyperparameters:
            scalar.role = self.role
        coordinates = {f"{name}_basis": [str(k) for k in range(1, term.width + 1)]}
        self.arrays = [context.parameters.add(LatentArray(name, coordinates, self, (0, ALL)))]

    def sds(self, values: Values) -> Floats:
        return self.term.sds(values)

    def cholesky(self, hyperparameters: Values) -> Floats:
        return self.sds(hyperparameters)[:, :, None] * np.eye(self.width)

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> Floats:
        """Without the square factor, which would be large."""
        return (self.sds(values) * rng.standard_normal((count, self.width)))[:, None]

    def seen(self, values: Values, levels: Ints | slice, draws: int) -> Floats:
        return self.term.coefficients(values)[:, None][:, levels]

    @declaration
    def stan_covariance(self, writer: Writer) -> StanCovariance:
        width = writer.size("K", self.width, f"basis functions of {self.term.about}")
        return StanCovariance("1", width, self.term.stan_sds(writer, width))


class Penalised(DenseTerm, LatentTerm):
    shared_sd: Scalar | None = None  # if all the weights have it, which spares a Cholesky factor at every step

    def __init__(
        self, name: str, width: int, hyperparameters: list[Scalar], predictor: Predictor, context: Context
    ) -> None:
        self.about, self.width, self.predictor = name, width, predictor
        self.latent = BasisWeights(name, self, hyperparameters, context)
        self.role = self.latent.role

    @abstractmethod
    def sds(self, values: Values) -> Floats:
        """The sd of each weight, which broadcasts to (draws, width)."""

    @abstractmethod
    def stan_sds(self, writer: Writer, size: str) -> str:
        """Stan's code for `sds`, as a product that is a vector of this size."""

    def loading(self, rows: Table) -> Loading:
        return Loading((self,), np.zeros(len(rows), dtype=int), self.matrix(rows), list(range(self.width)))

    def coefficients(self, values: Values) -> Floats:
        return np.asarray(values[self.latent.arrays[0].name][:, :])

    def stan_vector(self, writer: Writer) -> Vector:
        return Vector(writer.of(self.latent), self.latent.stan_covariance(writer).width)
