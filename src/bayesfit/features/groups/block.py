"""The deviations of one grouping's levels, shared by every term that varies by it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.factors import Grouping
from bayesfit.parameters.base import Latent, Values
from bayesfit.parameters.centring import AT_MEANS, CentredCovariance, Spread
from bayesfit.parameters.correlation import Correlation
from bayesfit.parameters.table import ParameterTable
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope


@dataclass(frozen=True)
class GroupColumn:
    sd: Spread
    label: str  # in the names of correlations
    array: str  # the result that holds its deviations
    array_label: str | None
    clique: Hashable  # columns that share one are correlated


class Deviations(Latent):
    """Shape (groups, columns), or (groups,) if its one column has no label."""

    def __init__(self, block: GroupBlock, name: str, positions: list[int]) -> None:
        labels = [label for i in positions if (label := block.columns[i].array_label) is not None]
        columns = {f"{name}_coefficient": labels} if labels else {}
        super().__init__(name, {block.grouping.name: block.grouping.levels, **columns})
        self.block, self.positions = block, positions

    def part_of(self, deviations: Floats) -> Floats:
        return deviations[..., self.positions if len(self.shape) > 1 else self.positions[0]]

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        block = self.block
        noise = rng.standard_normal((count, block.size, len(block.columns)))
        deviations = noise @ block.factor(values).swapaxes(1, 2)
        return {array.name: array.part_of(deviations) for array in block.arrays}


class GroupBlock:
    def __init__(self, grouping: Grouping) -> None:
        self.grouping = grouping
        self.size = len(grouping.levels)
        self.columns: list[GroupColumn] = []
        self.terms: list[Node] = []
        self.correlations: list[tuple[Correlation, list[int]]] = []
        self.arrays: list[Deviations] = []
        self.covariances: list[CentredCovariance] = []
        self.centrings: list[Callable[[], None]] = []  # each may fill in a part of `uncentring`

    @cached_property
    def uncentring(self) -> Floats:
        """From a group's deviations as Stan has them, with predictors centred, to results, which hold at zero."""
        return np.eye(len(self.columns))

    @property
    def order(self) -> tuple[int, str]:
        """Larger blocks are sampled given smaller ones, and the largest is the one to integrate out."""
        return self.size * len(self.columns), self.columns[0].sd.name

    def finish(self, parameters: ParameterTable) -> None:
        """Declares the correlations and deviations, once every term has added its columns."""
        name = self.grouping.name
        for centre in self.centrings:
            centre()
        for clique in dict.fromkeys(column.clique for column in self.columns):
            members = [i for i, column in enumerate(self.columns) if column.clique == clique]
            if len(members) > 1:
                labels = [self.columns[i].label for i in members]
                correlation = Correlation(f"cor_{name}", labels, ["cor", f"cor_{name}"])
                self.correlations.append((parameters.add(correlation), members))
                sds = [self.columns[i].sd for i in members]
                if any(sd.is_centred for sd in sds):
                    correlation.at, change = AT_MEANS, self.uncentring[np.c_[members], members]
                    self.covariances.append(CentredCovariance(sds, correlation, change))
        parameters.covariances += self.covariances
        for array in dict.fromkeys(column.array for column in self.columns):
            members = [i for i, column in enumerate(self.columns) if column.array == array]
            self.arrays.append(parameters.add(Deviations(self, array, members)))

    def factor(self, values: Values) -> Floats:
        """F such that F F' is the deviations' covariance: (draws, columns, columns). It need not be triangular."""
        return self.uncentring @ self.centred_factor(values)

    def centred_factor(self, values: Values) -> Floats:
        """The lower Cholesky factor of the centred deviations' covariance."""
        for covariance in self.covariances:
            values = ChainMap(covariance.centred(values), values)  # type: ignore[arg-type]
        sds = np.column_stack([values[column.sd.name] for column in self.columns])
        factor = np.tile(np.eye(len(self.columns)), (len(sds), 1, 1))
        for correlation, members in self.correlations:
            factor[:, np.c_[members], members] = correlation.factor(values)
        return sds[:, :, None] * factor

    def seen(self, values: Values, groups: Ints | slice, draws: int) -> Floats:
        """Shape (draws, groups, columns)."""
        parts = [np.asarray(values[array.name][:, groups]) for array in self.arrays]
        parts = [part.reshape(draws, part.shape[1], -1) for part in parts]
        order = np.argsort([position for array in self.arrays for position in array.positions])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)[:, :, order]

    def uncentred(self, values: Values, rng: np.random.Generator | None) -> Values:
        """The deviations as results, from those that Stan sampled."""
        deviations = self.seen(values, slice(None), len(values[self.columns[0].sd.name])) @ self.uncentring.T
        return {array.name: array.part_of(deviations) for array in self.arrays}

    def at(self, scope: Scope) -> tuple[Floats, Ints]:
        """The deviations of the rows' groups, as from `seen`, and each row's place among those groups."""
        codes, unseen = self.grouping.match(scope.rows)
        groups, places = np.unique(codes, return_inverse=True)
        known = groups[groups < self.size]
        parts = [self.seen(scope.values, known, scope.draws)] if len(known) else []
        if unseen:
            shape = scope.draws, len(self.columns)
            noise = np.stack([self._generator(scope, label).standard_normal(shape) for label in unseen], axis=1)
            parts.append(noise @ self.factor(scope.values).swapaxes(1, 2))
        return np.concatenate(parts, axis=1), places

    def _generator(self, scope: Scope, label: str) -> np.random.Generator:
        return stream(scope.seed, f"new level of {self.columns[0].sd.name}", *label.encode())

    def stan(self, program: Writer) -> tuple[str, str, str]:
        """The names of the numbers of groups and of columns, and of the centred covariance's Cholesky factor."""
        return program.once((self, "covariance"), lambda: self._declare(program))

    def _declare(self, program: Writer) -> tuple[str, str, str]:
        groups = program.size("J", self.size, f"levels of {self.grouping.name}")
        width = program.size("K", len(self.columns), f"coefficients that vary by {self.grouping.name}")
        sds = "[" + ", ".join(program.of(column.sd) for column in self.columns) + "]'"
        kind, about = (
            f"matrix[{width}, {width}]",
            f"Cholesky factor of the covariance by {self.grouping.name}",
        )
        factors = [(program.of(correlation), members) for correlation, members in self.correlations]
        if factors and len(factors[0][1]) == len(self.columns):
            value = f"diag_pre_multiply({sds}, {factors[0][0]})"
            return groups, width, program.define("transformed parameters", kind, "L", value, about)
        name = program.define("transformed parameters", kind, "L", f"diag_matrix({sds})", about)
        for factor, members in factors:
            for row, i in enumerate(members):
                for column, j in enumerate(members[: row + 1]):
                    entry = f"{program.of(self.columns[i].sd)} * {factor}[{row + 1}, {column + 1}]"
                    program.add("transformed parameters", f"{name}[{i + 1}, {j + 1}] = {entry};")
        return groups, width, name
