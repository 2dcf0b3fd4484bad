"""The normal equations of one block's deviations, given the terms before it.

Group j's deviations r add r' pull[j] - r' gram[j] r / 2 to a Gaussian log likelihood, where `pull` is
linear in the other terms' coefficients. That is exact for a Gaussian response and a guide for any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.design import chunks
from bayesfit.data.table import Table
from bayesfit.features.groups.block import GroupBlock
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream_seed
from bayesfit.terms.term import DenseTerm


@dataclass(frozen=True)
class Loading:
    """How a block's centred deviations reach the fitted rows of one predictor."""

    block: GroupBlock
    codes: Ints
    matrix: Floats  # (rows, len(positions))
    positions: list[int]


@dataclass(frozen=True)
class Crossing:
    """A sparse matrix from another block's deviations to this one's pull, both stacked by column."""

    block: GroupBlock
    entries: Floats
    rows: Ints  # ascending
    columns: Ints


class GroupEquations:
    def __init__(self, block: GroupBlock, rows: Table) -> None:
        self.block, self.rows = block, rows
        self.groups, self.width = block.size, len(block.columns)
        self.gram = np.zeros((self.groups, self.width, self.width))
        self.base = np.zeros((self.width, self.groups))
        self.dense: list[tuple[DenseTerm, Floats]] = []  # each (width, groups, the term's width)
        self.crossings: list[Crossing] = []

    def add(
        self,
        own: Loading,
        weight: Floats,
        pull: Floats,
        dense: Sequence[DenseTerm],
        earlier: Sequence[Loading],
    ) -> None:
        """One predictor's rows. `pull` is each row's weight times its working response."""
        weighted = own.matrix * weight[:, None]

        def sums(values: Floats, rows: slice = slice(None)) -> Floats:
            return np.bincount(own.codes[rows], values, self.groups)

        for k, position in enumerate(own.positions):
            self.base[position] += sums(own.matrix[:, k] * pull)
            for m, other in enumerate(own.positions):
                self.gram[:, position, other] += sums(weighted[:, k] * own.matrix[:, m])
        for term in dense:
            cross = np.zeros((self.width, self.groups, term.width))
            for rows in chunks(len(self.rows), max(1, min(term.width, 2**18 // self.groups))):
                for index, column in enumerate(term.matrix(self.rows.take(rows)).T):
                    for k, position in enumerate(own.positions):
                        cross[position, :, index] += sums(weighted[rows, k] * column, rows)
            self.dense.append((term, cross))
        self.crossings += [self._crossing(own, weighted, other) for other in earlier]

    def _crossing(self, own: Loading, weighted: Floats, other: Loading) -> Crossing:
        pairs, cells = np.unique(own.codes * other.block.size + other.codes, return_inverse=True)
        mine, theirs = np.divmod(pairs, other.block.size)
        parts = [
            (
                np.bincount(cells, weighted[:, k] * other.matrix[:, m]),
                a * self.groups + mine,
                b * other.block.size + theirs,
            )
            for k, a in enumerate(own.positions)
            for m, b in enumerate(other.positions)
        ]
        entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        return Crossing(other.block, entries[order], rows[order], columns[order])

    def row_starts(self, crossing: Crossing) -> Ints:
        return np.searchsorted(crossing.rows, np.arange(self.groups * self.width + 1))

    def stan(self, writer: Writer, deviations: Callable[[GroupBlock], str]) -> dict[str, str]:
        """The slots `J`, `K`, `L`, `A` and `pull` of a fragment."""
        program, name = writer.program, self.block.grouping.name
        groups, width, factor = program.of(self.block)
        stacked = f"{groups} * {width}"
        gram = self.gram.reshape(self.groups, -1)
        slots = {"J": groups, "K": width, "L": factor}
        slots["A"] = program.data("ZZ", gram, groups, f"{width} * {width}", about=f"cross-products by {name}")
        parts = [program.data("Zy", self.base.ravel(), stacked)]
        for term, cross in self.dense:
            vector, size = term.stan_vector(writer)
            parts.append(f"{program.data('ZX', cross.reshape(-1, term.width), stacked, size)} * {vector}")
        for crossing in self.crossings:
            program.include("sparse_times")
            count, starts = program.size("n_pairs", len(crossing.entries)), self.row_starts(crossing)
            arguments = [
                program.data("pair_weight", crossing.entries, count, about=f"{name} by {crossing.block.grouping.name}"),
                program.indexes("pair_column", crossing.columns, count),
                program.indexes("pair_first", starts[:-1], stacked),
                program.indexes("pair_next", starts[1:], stacked),
            ]
            parts.append(f"sparse_times({', '.join(arguments)}, to_vector({deviations(crossing.block)}))")
        return slots | {"pull": f"to_matrix({' - '.join(parts)}, {groups}, {width})"}


class ConditionalDraws:
    """A Gaussian model's deviations given each draw of the rest, made on demand as `self[:, groups]`."""

    def __init__(self, equations: GroupEquations, values: Values, sigma: Floats, seed: int | None) -> None:
        self.equations, self.values, self.sigma, self.seed = equations, values, sigma, seed
        self.shape = (len(sigma), equations.groups, equations.width)
        self.relative = equations.block.centred_factor(values) / sigma[:, None, None]
        self.coefficients = [term.coefficients(values) for term, _ in equations.dense]

    @cached_property
    def _crossings(self) -> list[tuple[Any, Floats]]:
        found = []
        for crossing in self.equations.crossings:
            from scipy.sparse import csr_array

            other = crossing.block.seen(self.values, slice(None), self.shape[0])
            other = (other @ np.linalg.inv(crossing.block.uncentring).T).T.reshape(-1, self.shape[0])
            parts = crossing.entries, crossing.columns, self.equations.row_starts(crossing)
            found.append((csr_array(parts, shape=(self.shape[1] * self.shape[2], len(other))), other))
        return found

    def _pull(self, column: int, groups: Ints) -> Floats:
        """Shape (groups, draws)."""
        equations = self.equations
        pull = equations.base[column, groups, None] + np.zeros(self.shape[0])
        for (_, cross), coefficients in zip(equations.dense, self.coefficients, strict=True):
            pull -= cross[column, groups] @ coefficients.T
        for matrix, other in self._crossings:
            pull -= matrix[column * equations.groups + groups] @ other
        return pull

    def __getitem__(self, index: tuple[slice, Ints | slice]) -> Floats:
        """The algebra of stan/functions/groups.stan, with an array of (groups, draws) for each entry."""
        groups = np.arange(self.shape[1])[index[1]]
        width, relative = self.shape[2], self.relative.transpose(1, 2, 0)
        gram = self.equations.gram[groups].reshape(len(groups), -1)
        pulls = [self._pull(k, groups) for k in range(width)]
        factor: dict[tuple[int, int], Floats] = {}
        solved: list[Floats] = []
        for k in range(width):
            for m in range(k + 1):
                rest = gram @ (relative[:, None, k] * relative[None, :, m]).reshape(width**2, -1)
                for n in range(m):
                    rest -= factor[k, n] * factor[m, n]
                factor[k, m] = np.sqrt(1 + rest) if m == k else rest / factor[m, m]
            pull = pulls[k] * relative[k, k]
            for m in range(k + 1, width):
                pull += pulls[m] * relative[m, k]
            for m in range(k):
                pull -= factor[k, m] * solved[m]
            solved.append(pull / factor[k, k])
        rng = (
            None
            if self.seed is None
            else np.random.Generator(np.random.SFC64(stream_seed(self.seed, "deviations", int(groups[0]))))
        )
        for k in reversed(range(width)):
            if rng:
                solved[k] += self.sigma * rng.standard_normal(solved[k].shape)
            for m in range(k + 1, width):
                solved[k] -= factor[m, k] * solved[m]
            solved[k] /= factor[k, k]
        deviations = [
            sum((relative[k, m] * solved[m] for m in range(k)), relative[k, k] * solved[k]) for k in range(width)
        ]
        stacked, block = np.stack(deviations, axis=2), self.equations.block
        return (stacked @ block.uncentring.T if block.covariances else stacked).swapaxes(0, 1)[index[0]]
