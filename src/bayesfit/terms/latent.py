"""Values that are normal about zero given a few parameters: group deviations, and the weights of basis functions.

A `LatentGaussian` states their prior, and each `LatentTerm` how they reach the rows of a predictor. From those two
alone, compiler/latent reparameterises them or integrates them out.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.table import Table
from bayesfit.frozen import Frozen
from bayesfit.parameters.base import Latent, Parameter, Values
from bayesfit.parameters.centring import CentredCovariance
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.unconstrained import TINY, Bijection, Bound, Scaled, log_joint_normal, log_normal
from bayesfit.stancode.writer import Planned, Writer
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor

ALL = slice(None)
# Under a flat prior, the sd of this many values or fewer has a posterior with no finite variance.
FEW_VALUES = 4


class StanCovariance(NamedTuple):
    """Stan's code for the shape of a `LatentGaussian`, and for its `cholesky`. For a vector, that is its `sds`."""

    size: str
    width: str
    factor: str


class LatentGaussian(Frozen, Planned[str], ABC):
    """A matrix of `size` levels by `width` columns, whose levels are independent and have one covariance.

    Priors, loadings and Stan have the columns centred, and results are those values times `uncentring`.
    That the levels are independent is assumed only by `draw`, `unseen` and the forms in compiler/latent.
    """

    about: str  # for comments, as in "deviations by site"
    role = "latent"  # see Program.name
    size: int
    width: int
    terms: Sequence[LatentTerm]
    arrays: Sequence[LatentArray]  # the results that hold the values
    hyperparameters: Sequence[Parameter]  # all that the covariance depends on
    covariances: Sequence[CentredCovariance] = ()  # of the columns that are centred
    # Whether it is one level of independent columns, which may be hundreds. Its term is then a `DenseTerm`.
    is_vector = False
    shared_sd: Scalar | None = None  # of a vector, if all its columns have this one

    @abstractmethod
    def cholesky(self, hyperparameters: Values) -> Floats:
        """The lower factor of a centred level's covariance: (draws, width, width). It takes the priors' scale."""

    @abstractmethod
    def stan_covariance(self, writer: Writer) -> StanCovariance:
        """Declares what `cholesky` is in Stan. It must be a `@declaration`."""

    @cached_property
    def uncentring(self) -> Floats:
        return np.eye(self.width)

    @property
    def order(self) -> tuple[int, str]:
        """Larger ones are sampled given smaller ones, and the largest is the one to integrate out."""
        return self.size * self.width, self.hyperparameters[0].names[0]

    def centred_factor(self, values: Values) -> Floats:
        """`cholesky`, from results."""
        return self.cholesky(ChainMap(*(each.centred(values) for each in self.covariances), values))  # type: ignore[arg-type]

    def factor(self, values: Values) -> Floats:
        """F such that F F' is a level's covariance in results: (draws, width, width). It need not be triangular."""
        return self.uncentring @ self.centred_factor(values)

    def sds(self, values: Values) -> Floats:
        """The sd of each column in results, which broadcasts to (draws, width)."""
        return np.asarray(np.linalg.norm(self.factor(values), axis=2))

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> Floats:
        """Draws from the prior, given the hyperparameters in `values`: (count, size, width)."""
        return rng.standard_normal((count, self.size, self.width)) @ self.factor(values).swapaxes(1, 2)

    def seen(self, values: Values, levels: Ints | slice, draws: int) -> Floats:
        """Reads fitted levels from results: (draws, levels, width)."""
        parts = [np.asarray(values[array.name][:, levels]) for array in self.arrays]
        parts = [part.reshape(draws, part.shape[1], -1) for part in parts]
        order = np.argsort(np.hstack([np.arange(self.width)[array.index[1]] for array in self.arrays]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)[:, :, order]

    def unseen(self, scope: Scope, labels: Sequence[str]) -> Floats:
        """Draws new levels: (draws, labels, width). A label has the same ones in every chunk of rows."""
        purpose = f"new level of {self.hyperparameters[0].names[0]}"
        generators = (stream(scope.seed, purpose, *label.encode()) for label in labels)
        noise = np.stack([rng.standard_normal((scope.draws, self.width)) for rng in generators], axis=1)
        return noise @ self.factor(scope.values).swapaxes(1, 2)

    def uncentred(self, centred: Floats) -> Floats:
        """From values as Stan and the loadings have them, with the columns last, to the scale of results."""
        return centred @ self.uncentring.T if self.covariances else centred

    def as_results(self, matrix: Floats) -> dict[str, Floats]:
        """Splits uncentred values of shape (draws, size, width) into their arrays. `seen` undoes it."""
        return {array.name: array.part_of(matrix) for array in self.arrays}


class LatentArray(Latent):
    """A result that holds a part of a `LatentGaussian`: its levels and columns at `index`."""

    def __init__(
        self, name: str, coordinates: dict[str, list[str]], gaussian: LatentGaussian, index: tuple[Any, Any]
    ) -> None:
        super().__init__(name, coordinates)
        self.gaussian, self.index = gaussian, index

    def part_of(self, matrix: Floats) -> Floats:
        return matrix[..., *self.index]

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        return self.gaussian.as_results(self.gaussian.draw(rng, count, values))

    def transforms(self, values: Values) -> list[Bijection]:
        latent = self.gaussian

        def sds(at: Values) -> Floats:
            return np.maximum(latent.sds(at), TINY)[:, None]

        def read(at: Values) -> Floats:
            return at[self.name][:, :][:, None] if latent.is_vector else latent.seen(at, ALL, len(sds(at)))

        def results(found: Floats, at: Values) -> Bound:
            log_prior = log_normal(found, sds(at)) if latent.is_vector else log_joint_normal(found, latent.factor(at))
            return latent.as_results(found), log_prior

        return [Scaled(read, sds, results, values)] if self is latent.arrays[0] else []


@dataclass(frozen=True)
class Loading:
    """A sparse design: on row i, these terms add `matrix[i] @ centred[codes[i], positions]` to their predictor."""

    terms: tuple[LatentTerm, ...]
    codes: Ints
    matrix: Floats
    positions: list[int]

    @property
    def latent(self) -> LatentGaussian:
        return self.terms[0].latent


class LatentTerm(Node):
    """A term that is linear in one level for each row. A row that belongs to several levels has a term for each."""

    is_rowwise = True
    latent: LatentGaussian
    predictor: Predictor

    @abstractmethod
    def loading(self, rows: Table) -> Loading: ...

    def centred_columns(self, rows: Table) -> tuple[Floats, list[int]]:
        """The `matrix` and `positions` of its loading. A term with levels gives them for rows that name none too."""
        return (loading := self.loading(rows)).matrix, loading.positions

    def centres(self) -> dict[tuple[str, str | None], str]:
        """The coefficient that each of its columns deviates from, by its array and its label there."""
        return {}


def sparse_terms(terms: Iterable[Node]) -> list[LatentTerm]:
    """The latent terms that have many levels, and so no dense matrix."""
    return [term for term in terms if isinstance(term, LatentTerm) and not term.latent.is_vector]


def combined(loadings: Iterable[Loading]) -> list[Loading]:
    """Adds up the loadings that reach the same levels, and puts them in their latents' order."""
    found: list[Loading] = []
    for loading in sorted(loadings, key=lambda each: each.latent.order):
        if found and found[-1].latent is loading.latent and np.array_equal(found[-1].codes, loading.codes):
            last = found.pop()
            positions = sorted({*last.positions, *loading.positions})
            matrix = np.zeros((len(last.codes), len(positions)))
            for each in (last, loading):
                matrix[:, np.searchsorted(positions, each.positions)] += each.matrix
            loading = Loading(last.terms + loading.terms, last.codes, matrix, positions)
        found.append(loading)
    return found
