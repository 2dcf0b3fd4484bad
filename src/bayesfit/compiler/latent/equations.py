"""The normal equations of latent values, given the terms before them.

With design Z and weights W, the values u add u' h - u' Z'WZ u / 2 to a Gaussian log likelihood. The right side h is
Z'Wy, less Z'WX b for each earlier term. Levels share no rows, so Z'WZ is a small matrix for each level.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.pilot import Pilot
from bayesfit.data.design import chunks
from bayesfit.data.table import Table
from bayesfit.stancode.writer import Writer
from bayesfit.terms.curvature import Curvature
from bayesfit.terms.latent import LatentGaussian, Loading, combined, sparse_terms
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.term import DenseTerm

# Each chunk of rows costs a pass over all the levels, so with many levels the chunks are made taller.
LEVELS_TIMES_COLUMNS = 2**18


def _by_level(codes: Ints, size: int, left: Floats, right: Floats) -> Floats:
    """The cross-products of two matrices over each level's rows: (left's columns, size, right's columns)."""
    if size == 1:
        return (left.T @ right)[:, None]
    return np.array([[np.bincount(codes, a * b, size) for b in right.T] for a in left.T]).swapaxes(1, 2)


@dataclass(frozen=True)
class Crossing:
    """Z'WX where X is the design of other latent values, as a sparse matrix. Both are stacked by column."""

    other: LatentGaussian
    entries: Floats
    columns: Ints
    row_starts: Ints

    @classmethod
    def of(cls, own: Loading, weight: Floats, other: Loading) -> Crossing:
        size, other_size = own.latent.size, other.latent.size
        pairs, cells = np.unique(own.codes * other_size + other.codes, return_inverse=True)
        mine, theirs = np.divmod(pairs, other_size)
        entries, rows, columns = np.broadcast_arrays(
            _by_level(cells, len(pairs), own.matrix * weight[:, None], other.matrix).swapaxes(1, 2),
            np.array(own.positions)[:, None, None] * size + mine,
            np.array(other.positions)[:, None] * other_size + theirs,
        )
        order = np.argsort(rows, axis=None, kind="stable")
        row_starts = np.searchsorted(rows.ravel()[order], np.arange(size * own.latent.width + 1))
        return cls(other.latent, entries.ravel()[order], columns.ravel()[order], row_starts)

    def times_values(self, writer: Writer, size: str, left: str) -> str:
        """Stan's code for this matrix, which has `size` rows, times the other latent's values."""
        name, about = writer.name(f"{left}Z_{self.other.role}"), f"cross-products with the {self.other.about}"
        with writer.in_role(""):
            count = writer.size(f"n_{name}", len(self.entries))
            arguments = [
                writer.data(f"{name}_entry", self.entries, count, about=about),
                writer.indexes(f"{name}_column", self.columns, count),
                writer.indexes(f"{name}_first", self.row_starts[:-1], size),
                writer.indexes(f"{name}_next", self.row_starts[1:], size),
            ]
        writer.include("sparse_times")
        return f"sparse_times({', '.join(arguments)}, to_vector({writer.of(self.other)}))"


@dataclass(frozen=True)
class NormalEquations:
    ZtWZ: Floats  # (size, width, width)
    ZtWy: Floats  # (width, size)
    ZtWX: dict[DenseTerm, Floats] = field(default_factory=dict)  # each (width, size, the term's width)
    crossings: list[Crossing] = field(default_factory=list)

    @classmethod
    def zeros(cls, size: int, width: int) -> NormalEquations:
        return cls(np.zeros((size, width, width)), np.zeros((width, size)))

    def add_rows(self, codes: Ints, matrix: Floats, positions: Sequence[int], weight: Floats, Wy: Floats) -> None:
        """Adds rows of a design, as a `Loading` states them. `Wy` is each row's weight times its response."""
        sums = _by_level(codes, len(self.ZtWZ), matrix, np.vstack([matrix.T * weight, Wy]).T)
        self.ZtWZ[:, np.c_[positions], positions] += sums[..., :-1].swapaxes(0, 1)
        self.ZtWy[positions] += sums[..., -1]

    def add_predictor(
        self, own: Loading, rows: Table, weight: Floats, Wy: Floats, dense: list[DenseTerm], earlier: list[Loading]
    ) -> None:
        """Adds the rows of one predictor, given its dense terms and the earlier loadings."""
        self.add_rows(own.codes, own.matrix, own.positions, weight, Wy)
        weighted, size = own.matrix * weight[:, None], len(self.ZtWZ)
        for term in dense:
            cross = self.ZtWX.setdefault(term, np.zeros((*self.ZtWy.shape, term.width)))
            for part in chunks(len(rows), max(1, min(term.width, LEVELS_TIMES_COLUMNS // size))):
                cross[own.positions] += _by_level(own.codes[part], size, weighted[part], term.matrix(rows.take(part)))
        self.crossings.extend(Crossing.of(own, weight, other) for other in earlier)

    def right_side(self, writer: Writer, size: str, left: str) -> str:
        """Stan's code for h, as a vector of this size that is stacked by column. `left` begins the data's names."""
        parts, stem = [writer.data(f"{left}y", self.ZtWy.ravel(), size)], "X#" if len(self.ZtWX) > 1 else "X"
        for term, cross in self.ZtWX.items():
            vector, count = term.stan_vector(writer)
            parts.append(f"{writer.data(left + stem, cross.reshape(-1, term.width), size, count)} * {vector}")
        return " - ".join(parts + [crossing.times_values(writer, size, left) for crossing in self.crossings])

    def slots(self, writer: Writer, latent: LatentGaussian, left: str) -> dict[str, str]:
        """What a fragment needs to solve them for a matrix of values."""
        size, width, factor = latent.stan_covariance(writer)
        by_level, about = self.ZtWZ.reshape(latent.size, -1), f"each level's cross-products, for the {latent.about}"
        with writer.in_role(latent.role):
            ZtWZ = writer.data(f"{left}Z", by_level, size, f"{width} * {width}", about=about)
            stacked = self.right_side(writer, f"{size} * {width}", left)
        return {
            "J": size,
            "K": width,
            "L": factor,
            "ZtWZ": ZtWZ,
            "right_side": f"to_matrix({stacked}, {size}, {width})",
        }


def rough_factor(latent: LatentGaussian, pilot: Pilot) -> Floats:
    """A level's Cholesky factor: at the pilot's hyperparameters, or else at typical values with no correlation."""
    scalars = pilot.model.parameters.scalars
    names = (name for parameter in latent.hyperparameters for name in parameter.names)
    typical = {name: scalars[name].typical()[0] if name in scalars else 0.0 for name in names}
    point = {name: np.array([pilot.estimates.get(name) or value]) for name, value in typical.items()}
    return np.asarray(latent.cholesky(point)[0])


def rough_sds(latent: LatentGaussian, pilot: Pilot) -> Floats:
    """The sd of each centred column under `rough_factor`."""
    return np.asarray(np.linalg.norm(rough_factor(latent, pilot), axis=1))


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """A predictor's likelihood as weighted least squares: a sum of terms, and each row's parabola in that sum.

    It only guides a change of variables, so where it is not exact it costs time alone.
    """

    pilot: Pilot
    terms: Sequence[Node]
    curvature: Callable[[], Curvature]  # called only if it is needed, since it takes passes over the rows
    scales: Mapping[Node, Floats] = field(default_factory=dict)  # for sparse terms: a factor on each row

    @classmethod
    def of(cls, predictor: Predictor, pilot: Pilot) -> WorkingModel:
        return cls(pilot, predictor.terms, partial(pilot.curvature, predictor))

    @cached_property
    def parabola(self) -> Curvature:
        return self.curvature()

    @cached_property
    def dense(self) -> list[DenseTerm]:
        return [term for term in self.terms if isinstance(term, DenseTerm)]

    def weighted_response(self, unknown: Collection[Node], weight: Floats) -> Floats:
        """Wy for the `unknown` terms. The others are where the pilot has them, or without one at zero."""
        scope = Scope(self.pilot.point, self.pilot.model.rows, 1)
        rest = (term for term in self.terms if term not in unknown and (self.pilot.point or term.is_data))
        explained = self.parabola.at - np.ravel(sum(scope.of(term) * self.scales.get(term, 1) for term in rest))
        return weight * explained + self.parabola.score

    def add_to(self, equations: NormalEquations, latent: LatentGaussian) -> None:
        """Adds what the rows say of these values, given the dense terms and the smaller latents."""
        rows = self.pilot.model.rows
        loadings = combined(self._scaled(term.loading(rows)) for term in sparse_terms(self.terms))
        earlier = [each for each in loadings if each.latent.order < latent.order]
        for own in (each for each in loadings if each.latent is latent):
            weight = self.parabola.weight
            for later in (each for each in reversed(loadings) if each.latent.order > latent.order):
                weight = weight * self._fraction_left(own, later, weight)
            unknown = [*self.dense, *(term for each in (*earlier, own) for term in each.terms)]
            equations.add_predictor(own, rows, weight, self.weighted_response(unknown, weight), self.dense, earlier)

    def _scaled(self, loading: Loading) -> Loading:
        scale = self.scales.get(loading.terms[0])
        return loading if scale is None else replace(loading, matrix=loading.matrix * scale[:, None])

    def _fraction_left(self, own: Loading, later: Loading, weight: Floats) -> Floats:
        """How much of a row's information a later latent leaves: little if nested in this one, most if crossed."""
        signal = weight * (later.matrix**2 @ rough_sds(later.latent, self.pilot)[later.positions] ** 2)
        cells = np.unique(later.codes * own.latent.size + own.codes, return_inverse=True)[1]
        return 1 - np.bincount(cells, signal)[cells] / (1 + np.bincount(later.codes, signal)[later.codes])
