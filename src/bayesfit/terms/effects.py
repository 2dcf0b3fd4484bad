"""Normal latent values that reach a few rows each, in the form that LOO and bridge sampling integrate over.

numpy's own routines take a microsecond for each of millions of tiny matrices, so those here work an entry at a time.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Protocol

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.formula.tree import Tree
from bayesfit.parameters.base import Latent
from bayesfit.terms.node import Node, Scope

# For each term, what it gains per unit of some of the latent values, by their position.
Loadings = dict[Node, list[tuple[int, Numeric]]]


class Effects(Protocol):
    """Latent values that are normal given the parameters, a vector for each level."""

    codes: Ints  # each row's level
    width: int
    arrays: list[Latent]

    def prior(self, scope: Scope) -> tuple[Numeric, Floats]:
        """Returns means that broadcast to (draws, rows, width), and Cholesky factors, at each row's level."""

    def drawn(self, scope: Scope) -> Floats:
        """The scope's own values, as (draws, rows, width)."""

    def loadings(self, scope: Scope) -> Loadings: ...


class MeasuredEffects(Effects, Protocol):
    """True values, one level for each row, given their measurements."""

    measurements: list[Tree]

    def log_measured(self, scope: Scope) -> Floats:
        """The log density of each row's measurements."""


class MeasuredNode(Node):
    """A node that rests on true values which the data measure."""

    @abstractmethod
    def effects(self, rows: Table) -> MeasuredEffects:
        """All such values of the model, whichever node is asked."""


def cholesky(matrix: Floats, least: float) -> Floats:
    """The lower Cholesky factor, with no pivot below `least`."""
    root = np.zeros(matrix.shape)
    for j in range(matrix.shape[-1]):
        column = matrix[..., j:, j] - sum(root[..., j:, k] * root[..., j, k, None] for k in range(j))
        root[..., j, j] = np.sqrt(np.maximum(column[..., 0], least))
        root[..., j + 1 :, j] = column[..., 1:] / root[..., j, j, None]
    return root


def solve(root: Floats, right: Floats, is_transposed: bool = False) -> Floats:
    """Solves with a lower triangle or its transpose. The answer is zero along an axis of no width."""
    if is_transposed:
        return solve(root.swapaxes(-1, -2)[..., ::-1, ::-1], right[..., ::-1])[..., ::-1]
    found = np.zeros(np.broadcast_shapes(right.shape, root.shape[:-1]))
    for j in range(root.shape[-1]):
        rest = right[..., j] - sum(root[..., j, k] * found[..., k] for k in range(j))
        np.divide(rest, root[..., j, j], found[..., j], where=root[..., j, j] != 0)
    return found


def log_determinant(root: Floats) -> Floats:
    return np.asarray(sum(np.log(root[..., j, j]) for j in range(root.shape[-1])))
