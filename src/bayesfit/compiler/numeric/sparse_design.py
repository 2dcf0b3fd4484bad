"""The sparse design through which a block of values reaches a model's inputs, and products with it."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.design import chunks
from bayesfit.terms.latent import LatentGaussian

# Minus the second derivatives of the rows' log density, for the pairs of inputs that have any.
RowWeights = Mapping[tuple[int, int], Floats]
# Some terms' part of each input, of shape (points, rows) or (points, 1). None stands for zero.
Inputs = Sequence[Floats | None]
SHORT_RUN = 12  # rows for each level, below which adding up runs is slower than counting into bins


class Reach(NamedTuple):
    """Some columns of a design, and the input that they add to."""

    input: int
    positions: list[int]
    matrix: Floats | None  # (positions, rows), or None for one column of ones


@dataclass(frozen=True, eq=False)
class SparseDesign:
    """A `latent`'s values, or else the coefficients, in arrays of (points, width, size). Each row has one level."""

    latent: LatentGaussian | None
    size: int
    width: int
    codes: Ints | None  # None if there is one level
    reaches: Sequence[Reach]

    @property
    def count(self) -> int:
        return self.size * self.width

    def part(self, rows: slice) -> Self:
        reaches = [each if each.matrix is None else each._replace(matrix=each.matrix[:, rows]) for each in self.reaches]
        return replace(self, codes=None if self.codes is None else self.codes[rows], reaches=reaches)

    def added_to(self, inputs: Inputs, values: Floats) -> Inputs:
        """Gives the inputs plus these values' part of them."""
        inputs = list(inputs)
        for place, positions, matrix in self.reaches:
            if self.codes is None:
                part = values[:, positions, 0] if matrix is None else values[:, positions, 0] @ matrix
            else:
                part = values[:, positions[0]].take(self.codes, axis=1, mode="wrap")  # the mode without checks
                if matrix is not None:
                    part *= matrix
            if (known := inputs[place]) is not None:
                part = part + known if part.shape[1] == 1 else np.add(part, known, out=part)
            inputs[place] = part
        return inputs

    @cached_property
    def _runs(self) -> tuple[Ints | None, Ints, Ints]:
        """The order that sorts the rows by level, unless they are sorted; the levels with rows; their first rows."""
        assert self.codes is not None
        order = None if (np.diff(self.codes) >= 0).all() else np.argsort(self.codes, kind="stable")
        return order, *np.unique(np.sort(self.codes), return_index=True)

    def by_level(self, values: Floats) -> Floats:
        """Sums an array of (any, rows) over each level's rows."""
        if self.codes is None:
            return values.sum(axis=1, keepdims=True)
        if len(self.codes) < SHORT_RUN * self.size:
            return np.array([np.bincount(self.codes, row, self.size) for row in values])
        order, levels, firsts = self._runs
        sums = np.add.reduceat(values if order is None else values.take(order, axis=1, mode="wrap"), firsts, axis=1)
        if len(levels) == self.size:
            return sums
        whole = np.zeros((len(values), self.size))
        whole[:, levels] = sums
        return whole

    def projected(self, residuals: Sequence[Floats]) -> Floats:
        """Gives Z'r, for an array r of (points, rows) for each input."""
        found = np.zeros((max(map(len, residuals)), self.width, self.size))
        for place, positions, matrix in self.reaches:
            if self.codes is None and matrix is not None:
                found[:, positions, 0] += residuals[place] @ matrix.T
            else:
                found[:, positions[0]] += self.by_level(
                    residuals[place] if matrix is None else residuals[place] * matrix
                )
        return found

    def cross(self, other: "SparseDesign", weights: RowWeights) -> Floats:
        """Gives Z'WX in an array of (width, size, other's width, other's size).

        With itself, each level meets no other, so the last axis has length one.
        """
        is_apart = other is not self and other.codes is not None
        found = np.zeros((self.width, self.size, other.width, other.size if is_apart else 1))
        for own, theirs in itertools.product(self.reaches, other.reaches):
            if (weight := weights.get((own.input, theirs.input))) is None:
                continue
            left, right = (np.ones((1, len(weight))) if each.matrix is None else each.matrix for each in (own, theirs))
            if self.codes is None and other.codes is None:
                parts = chunks(len(weight), len(left) + len(right))
                sums = sum((left[:, rows] * weight[rows]) @ right[:, rows].T for rows in parts)
                found[np.c_[own.positions], 0, theirs.positions, 0] += sums
            elif self.codes is None:
                found[own.positions, 0, theirs.positions[0]] += other.by_level(left * (weight * right))
            elif is_apart:
                assert other.codes is not None
                cells = np.bincount(
                    self.codes * other.size + other.codes, (left * weight * right)[0], self.size * other.size
                )
                found[own.positions[0], :, theirs.positions[0]] += cells.reshape(self.size, -1)
            else:
                found[own.positions[0], :, theirs.positions, 0] += self.by_level(right * (weight * left))
        return found
