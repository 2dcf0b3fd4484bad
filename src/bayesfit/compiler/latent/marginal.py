"""Latent values under a Gaussian likelihood: through cross-products, or integrated out and drawn afterwards."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.latent.equations import NormalEquations
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream_seed
from bayesfit.terms.latent import ALL, LatentGaussian, combined, sparse_terms
from bayesfit.terms.node import Value
from bayesfit.terms.predictor import Predictor


def subtract_latents(writer: Writer, predictor: Predictor, y: Floats, sigma: Value, squares: str) -> None:
    """Takes the sparse terms out of `squares`, Stan's sum of squared residuals about the dense terms.

    The largest latent is integrated out, if it reaches the model through one loading and is one result.
    """
    rows = writer.all_rows
    loadings = combined(term.loading(rows) for term in sparse_terms(predictor.terms))
    for place, own in enumerate(loadings):
        latent = own.latent
        equations = NormalEquations.zeros(latent.size, latent.width)
        equations.add_predictor(own, rows, np.ones(len(y)), y, predictor.dense, loadings[:place])
        is_whole = len(own.terms) == len(latent.terms) and latent.arrays[0].shape == (latent.size, latent.width)
        slots = equations.slots(writer, latent, "Zt") | {"squares": squares}
        if own is loadings[-1] and is_whole:
            writer.include("groups")
            writer.fragment("latent_integral", latent.about, sigma=writer.of(sigma), **slots)
            writer.recoveries.append(partial(_recover, latent, equations, sigma))
            writer.used("group deviations integrated out")
        else:
            writer.include("group_quadratic")
            writer.fragment("latent_squares", latent.about, values=writer.of(latent), **slots)


def _recover(
    latent: LatentGaussian, equations: NormalEquations, sigma: Value, values: Values, rng: np.random.Generator | None
) -> Values:
    seed = int(rng.integers(2**62)) if rng else None
    return {latent.arrays[0].name: ConditionalDraws(latent, equations, values, values[sigma.scalar.name], seed)}


class ConditionalDraws:
    """The values given each draw of the rest, made on demand as `self[:, levels]`. With no seed, their means."""

    def __init__(
        self, latent: LatentGaussian, equations: NormalEquations, values: Values, sigma: Floats, seed: int | None
    ) -> None:
        self.latent, self.equations, self.values, self.sigma, self.seed = latent, equations, values, sigma, seed
        self.shape = (len(sigma), latent.size, latent.width)
        self.relative = latent.centred_factor(values) / sigma[:, None, None]
        self.coefficients = {term: term.coefficients(values) for term in equations.ZtWX}

    @cached_property
    def _crossings(self) -> list[tuple[Any, Floats]]:
        """Each sparse matrix, with the centred values that it multiplies."""
        found = []
        for crossing in self.equations.crossings:
            from scipy.sparse import csr_array

            other = crossing.other.seen(self.values, ALL, self.shape[0])
            other = (other @ np.linalg.inv(crossing.other.uncentring).T).T.reshape(-1, self.shape[0])
            parts = crossing.entries, crossing.columns, crossing.row_starts
            found.append((csr_array(parts, shape=(self.shape[1] * self.shape[2], len(other))), other))
        return found

    def _right_side(self, column: int, levels: Ints) -> Floats:
        """Shape (levels, draws)."""
        found = self.equations.ZtWy[column, levels, None] + np.zeros(self.shape[0])
        for term, cross in self.equations.ZtWX.items():
            found -= cross[column, levels] @ self.coefficients[term].T
        for matrix, other in self._crossings:
            found -= matrix[column * self.latent.size + levels] @ other
        return found

    def __getitem__(self, index: tuple[slice, Ints | slice]) -> Floats:
        """The algebra of stan/functions/groups.stan, with an array of (levels, draws) for each entry."""
        levels = np.arange(self.shape[1])[index[1]]
        width, relative = self.shape[2], self.relative.transpose(1, 2, 0)
        ZtWZ = self.equations.ZtWZ[levels].reshape(len(levels), -1)
        right_sides = [self._right_side(k, levels) for k in range(width)]
        factor: dict[tuple[int, int], Floats] = {}
        solved: list[Floats] = []
        for k in range(width):
            for m in range(k + 1):
                rest = ZtWZ @ (relative[:, None, k] * relative[None, :, m]).reshape(width**2, -1)
                for n in range(m):
                    rest -= factor[k, n] * factor[m, n]
                factor[k, m] = np.sqrt(1 + rest) if m == k else rest / factor[m, m]
            rest = right_sides[k] * relative[k, k]
            for m in range(k + 1, width):
                rest += right_sides[m] * relative[m, k]
            for m in range(k):
                rest -= factor[k, m] * solved[m]
            solved.append(rest / factor[k, k])
        seed = None if self.seed is None else stream_seed(self.seed, "deviations", int(levels[0]))
        rng = None if seed is None else np.random.Generator(np.random.SFC64(seed))
        for k in reversed(range(width)):
            if rng:
                solved[k] += self.sigma * rng.standard_normal(solved[k].shape)
            for m in range(k + 1, width):
                solved[k] -= factor[m, k] * solved[m]
            solved[k] /= factor[k, k]
        columns = [
            sum((relative[k, m] * solved[m] for m in range(k)), relative[k, k] * solved[k]) for k in range(width)
        ]
        return self.latent.uncentred(np.stack(columns, axis=2)).swapaxes(0, 1)[index[0]]
