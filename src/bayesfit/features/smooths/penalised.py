"""Basis functions whose weights are normal about zero, with sds that follow from other parameters."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Ints
from bayesfit.data.design import Design
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import Tree, label, show
from bayesfit.frozen import Frozen
from bayesfit.notation.symbols import Notation
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.table import ParameterTable
from bayesfit.stancode.writer import Vector, Writer, declaration
from bayesfit.terms.context import Context
from bayesfit.terms.latent import ALL, LatentArray, LatentGaussian, LatentTerm, Loading, StanCovariance
from bayesfit.terms.node import ModelView
from bayesfit.terms.special import Special
from bayesfit.terms.term import DenseTerm

MAX_CURVES = 50  # each has its own weights and sd


class By(Frozen):
    """The `by` of a smooth or a Gaussian process: a curve for each level of a factor, or one times a number."""

    def __init__(self, tree: Tree | None, context: Context) -> None:
        self.design = Design(False, ((tree,),), context.columns) if tree else None
        self.parts = [f":{column.label}" for column in self.design.columns] if self.design else [""]
        self.is_number = tree is not None and self.parts == [f":{label(tree)}"]
        self.unit = 1.0
        if tree and len(self.parts) > MAX_CURVES:
            raise InputError(f"{show(tree)} has over {MAX_CURVES} levels", tree.where, "Use a group term for it.")
        if self.is_number:
            self.unit = float(np.sqrt(np.mean(self.matrix(context.rows) ** 2))) or 1.0

    def matrix(self, rows: Table) -> Floats:
        """The number that multiplies each curve on each row: (rows, parts)."""
        return self.design.matrix(rows) if self.design else np.ones((len(rows), 1))


class SmoothCall(Special):
    """A call such as s(x, by = g), which makes one curve for each part of its `by`, all on one basis."""

    by: By

    @abstractmethod
    def basis_at(self, rows: Table) -> Floats:
        """The penalised basis functions: (rows, width)."""

    @abstractmethod
    def revisions(self, model: ModelView, values: Values) -> dict[str, Any]:
        """As `Node.revisions`, for all the curves together."""


class SmoothWeights(LatentGaussian):
    is_vector, size = True, 1

    def __init__(self, term: Penalised, hyperparameters: list[Scalar], parameters: ParameterTable) -> None:
        self.term, self.terms, self.width, self.hyperparameters = term, [term], term.width, hyperparameters
        name, earlier = term.about, sum(isinstance(latent, LatentArray) for latent in parameters.latents)
        self.about, self.role, self.shared_sd = f"weights of {name}", f"smooth{earlier + 1}", term.shared_sd
        for scalar in hyperparameters:
            scalar.role = self.role
        coordinates = {f"{name}_basis": [str(k) for k in range(1, term.width + 1)]}
        self.arrays = [parameters.add(LatentArray(name, coordinates, self, (0, ALL)))]

    def sds(self, values: Values) -> Floats:
        return self.term.sds(values)

    def cholesky(self, hyperparameters: Values) -> Floats:
        return self.sds(hyperparameters)[:, :, None] * np.eye(self.width)

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> Floats:
        """Draws without the square factor, which would be large."""
        return (self.sds(values) * rng.standard_normal((count, self.width)))[:, None]

    def seen(self, values: Values, levels: Ints | slice, draws: int) -> Floats:
        return self.term.coefficients(values)[:, None][:, levels]

    @declaration
    def stan_covariance(self, writer: Writer) -> StanCovariance:
        width = writer.size("K", self.width, f"basis functions of {self.term.about}")
        return StanCovariance("1", width, self.term.stan_sds(writer, width))


class Penalised(DenseTerm, LatentTerm):
    """One curve: a basis times its weights."""

    shared_sd: Scalar | None = None  # if all the weights have it, which spares a Cholesky factor at every step

    def __init__(self, source: SmoothCall, index: int, word: str, width: int, hyperparameters: list[Scalar]) -> None:
        """`word` begins the name of its weights."""
        self.source, self.index, self.predictor = source, index, source.predictor
        self.about, self.width = source.named(word, source.by.parts[index])[0], width
        self.latent = SmoothWeights(self, hyperparameters, source.context.parameters)
        self.role = self.latent.role

    @abstractmethod
    def sds(self, values: Values) -> Floats:
        """The sd of each weight, which broadcasts to (draws, width)."""

    @abstractmethod
    def stan_sds(self, writer: Writer, size: str) -> str:
        """Stan's code for `sds`, as a product that is a vector of this size."""

    def matrix(self, rows: Table) -> Floats:
        return self.source.basis_at(rows) * self.source.by.matrix(rows)[:, [self.index]]

    def revisions(self, model: ModelView, values: Values) -> dict[str, Any]:
        return {} if self.index else self.source.revisions(model, values)

    def notation(self, notation: Notation) -> list[Markup]:
        return [notation.written(self.source.call)]

    def loading(self, rows: Table) -> Loading:
        return Loading((self,), np.zeros(len(rows), dtype=int), self.matrix(rows), list(range(self.width)))

    def coefficients(self, values: Values) -> Floats:
        return np.asarray(values[self.latent.arrays[0].name][:, :])

    def stan_vector(self, writer: Writer) -> Vector:
        return Vector(writer.of(self.latent), self.latent.stan_covariance(writer).width)
