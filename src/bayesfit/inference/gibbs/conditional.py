"""A block's normal distribution under the surrogate, given its hyperparameters and the other blocks.

The large latent's levels are eliminated first, each by a small Cholesky factor, which leaves the dense part's Schur
complement. Latent values are taken as standard normals under their prior, so that an sd near zero does no harm.
Arrays start with two axes: the chains, and the values of the hyperparameters that each tries.
"""

from typing import NamedTuple

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.numeric.sparse_design import Inputs, SparseDesign
from bayesfit.inference.gibbs.blocks import ChainState, Partition
from bayesfit.inference.gibbs.surrogate import Surrogate

HUGE = 1e150  # a last pivot that keeps a matrix positive definite with any right side as its last row


def level_cholesky(matrices: Floats) -> Floats:
    """Factors symmetric matrices of (..., width, width, levels) in place. Those above the diagonal are not cleared."""
    for k in range(matrices.shape[-2]):
        pivot, column = matrices[..., k, k, :], matrices[..., k + 1 :, k, :]
        np.sqrt(pivot, out=pivot)
        if column.size:
            column /= pivot[..., None, :]
            matrices[..., k + 1 :, k + 1 :, :] -= column[..., None, :] * column[..., None, :, :]
    return matrices


def level_solve(factors: Floats, right: Floats) -> Floats:
    """Solves F'x = right for each level, in place. `right` is (..., width, levels)."""
    for k in reversed(range(right.shape[-2])):
        right[..., k, :] /= factors[..., k, k, :]
        if k:
            right[..., :k, :] -= factors[..., k, :k, :] * right[..., k, None, :]
    return right


def level_times(factors: Floats, values: Floats) -> Floats:
    """Gives F'x for each level, which `level_solve` undoes."""
    columns = range(values.shape[-2])
    return np.stack([(factors[..., k:, k, :] * values[..., k:, :]).sum(axis=-2) for k in columns], axis=-2)


class Conditional(NamedTuple):
    log_marginal: Floats  # of the surrogate, with the block integrated out
    log_determinant: Floats  # of both factors
    factor: Floats  # of the dense part's precision
    centre: Floats  # the dense part's mean, times that factor's transpose
    level_factors: Floats  # of each level's precision, given the dense part
    # For each level, the centre's dependence on the dense part, and last its value at the origin.
    level_centres: Floats  # (..., width, dense + 1, levels)

    def chosen(self, tries: Ints | int) -> "Conditional":
        """Keeps one value of the hyperparameters for each chain."""
        index = slice(None) if isinstance(tries, int) else np.arange(len(tries)), tries
        return Conditional(*(array[index] for array in self))

    def dense_at(self, standardised: Floats) -> Floats:
        return np.linalg.solve(self.factor.swapaxes(-1, -2), (self.centre + standardised)[..., None])[..., 0]

    def standardised(self, dense: Floats) -> Floats:
        return np.asarray((dense[..., None, :] @ self.factor)[..., 0, :] - self.centre)

    def level_centre(self, departure: Floats) -> Floats:
        weights = np.concatenate([-departure, np.ones((len(departure), 1))], axis=1)
        return np.asarray((weights[:, None, None] @ self.level_centres)[:, :, 0])


class RightSides(NamedTuple):
    """What depends on the other blocks: Z'r of the dense part and of the large latent, and r'r/w."""

    dense: Floats
    levels: Floats
    squares: Floats


class BlockEquations:
    def __init__(self, partition: Partition, large: SparseDesign | None, surrogate: Surrogate) -> None:
        self.partition, self.large, self.surrogate, model = partition, large, surrogate, partition.model
        self.keys: list[SparseDesign | None] = [
            key for key in partition.sets if key is large or key not in partition.large
        ]
        self.free = np.array([place for key in self.keys for place in partition.free[key]], dtype=int)
        self.prior_places = [partition.factors[key].start - 1 for key in self.keys]
        self.columns = [at for key in self.keys for at in range(partition.free[key][0], partition.factors[key].stop)]
        size, weights, count = partition.size, surrogate.weights, model.coefficients.count
        self.origin = np.pad(surrogate.origin, (0, size - count))
        self.prior = np.diag(np.concatenate([surrogate.prior_precision, np.ones(size - count + 1)]))
        self.prior[-1, :count], self.prior[-1, -1] = surrogate.prior_slope, HUGE
        self.gram = np.zeros((size + 1, size + 1))
        for place, own in enumerate(partition.dense):
            for other in partition.dense[: place + 1]:
                cross = own.cross(other, weights)
                cross = (cross * np.eye(own.size)[:, None] if other is own else cross).reshape(own.count, other.count)
                self.gram[partition.spans[own], partition.spans[other]] = cross
                self.gram[partition.spans[other], partition.spans[own]] = cross.T
        if large:
            self.level_grams = large.cross(large, weights)[..., 0].swapaxes(1, 2).reshape(-1, large.size)
            crosses = [large.cross(own, weights).reshape(large.width, large.size, -1) for own in partition.dense]
            self.level_crosses = np.concatenate(crosses, axis=2).swapaxes(1, 2).reshape(large.width, -1)
        # Rough nanoseconds for one value of the hyperparameters.
        self.cost = (
            2000
            + size**2 * (3 + size / 30)
            + (large.count * (size + 1) * (1 + large.width / 2 + size / 30) if large else 0)
        )
        self.alone = self.right_sides([None] * len(model.offsets))

    def right_sides(self, held: Inputs) -> RightSides:
        model, residuals = self.partition.model, self.surrogate.residuals_given(held)
        chains = max(map(len, residuals))
        dense = np.hstack([own.projected(residuals).reshape(chains, -1) for own in self.partition.dense])
        levels = self.large.projected(residuals) if self.large else np.empty((chains, 0, 0))
        if not model.is_gaussian:
            return RightSides(dense, levels, np.zeros(chains))
        return RightSides(dense, levels, residuals[0] ** 2 @ model.inverse_weights)

    def right_sides_in(self, state: ChainState) -> RightSides:
        return self.right_sides(self.partition.held(state, self.large)) if self.partition.large[1:] else self.alone

    def put(self, state: ChainState, free: Floats) -> None:
        """Sets each chain's hyperparameters of this block."""
        state.hyperparameters[:, self.columns] = self.partition.packed(self.keys, free)[:, self.columns]

    def given(self, packed: Floats, right: RightSides) -> Conditional:
        """`packed` holds the hyperparameters, in an array of (chains, tries, columns)."""
        partition, large, lead, size = self.partition, self.large, packed.shape[:2], self.partition.size
        sigma = packed[..., partition.factors[None], None] if partition.model.is_gaussian else np.ones((1, 1, 1, 1))
        schur = np.empty((*lead, size + 1, size + 1))
        schur[:] = self.gram
        schur[..., -1, :-1], schur[..., -1, -1] = right.dense[:, None], right.squares[:, None]
        log_determinant, factors, centres = (
            np.zeros(lead),
            np.empty((*lead, 0, 0, 0)),
            np.empty((*lead, 0, size + 1, 0)),
        )
        if large:
            factors, centres = self._eliminated(partition.factor(large, packed) / sigma, right.levels)
            schur -= (centres @ centres.swapaxes(-1, -2)).sum(axis=2)
            log_determinant += np.log(np.diagonal(factors, 0, 2, 3)).sum(axis=(2, 3))
        log_marginal = -schur[..., -1, -1] / 2
        if partition.model.is_gaussian:
            schur /= sigma**2
            centres /= sigma[..., None]
            log_marginal = log_marginal / sigma[..., 0, 0] ** 2 - partition.model.total_weight * np.log(
                sigma[..., 0, 0]
            )
        for design in partition.small:
            self._standardise(schur, partition.spans[design], partition.factor(design, packed))
        whole = np.linalg.cholesky(schur + self.prior)
        factor, centre = whole[..., :-1, :-1], whole[..., -1, :-1]
        log_determinant += np.log(np.diagonal(factor, 0, 2, 3)).sum(axis=2)
        log_marginal += (centre**2).sum(axis=2) / 2 - log_determinant
        return Conditional(log_marginal, log_determinant, factor, centre, factors, centres)

    def _eliminated(self, relative: Floats, right: Floats) -> tuple[Floats, Floats]:
        *lead, width, _ = relative.shape
        transposed = relative.swapaxes(-1, -2)
        kronecker = (transposed[..., :, None, :, None] * transposed[..., None, :, None, :]).reshape(-1, width**2)
        precisions = np.dot(kronecker, self.level_grams).reshape(*lead, width**2, -1)
        precisions[..., :: width + 1, :] += 1
        factors = level_cholesky(precisions.reshape(*lead, width, width, -1))
        centres = np.empty((*lead, width, self.partition.size + 1, factors.shape[-1]))
        centres[..., :-1, :] = np.dot(transposed.reshape(-1, width), self.level_crosses).reshape(
            centres[..., 1:, :].shape
        )
        centres[..., -1, :] = transposed @ right[:, None]
        for k in range(width):
            centres[..., k, :, :] *= 1 / factors[..., k, k, None, :]
            if k + 1 < width:
                centres[..., k + 1 :, :, :] -= factors[..., k + 1 :, k, None, :] * centres[..., k, None, :, :]
        return factors, centres

    @staticmethod
    def _standardise(matrix: Floats, span: slice, factor: Floats) -> None:
        """Turns M into A'MA in place, where A multiplies each level in this span by the factor."""
        for view in (matrix, matrix.swapaxes(-1, -2)):
            rows = view[..., span, :]
            if factor.shape[-1] == 1:
                rows *= factor
            else:
                rows[:] = (factor.swapaxes(-1, -2) @ rows.reshape(*factor.shape[:-1], -1)).reshape(rows.shape)
