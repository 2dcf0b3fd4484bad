"""The deviations of one grouping's levels, shared by every term that varies by it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.factors import Grouping
from bayesfit.parameters.base import Values
from bayesfit.parameters.centring import AT_MEANS, CentredCovariance, GroupSd
from bayesfit.parameters.correlation import Correlation
from bayesfit.parameters.table import ParameterTable
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.latent import ALL, LatentArray, LatentGaussian, LatentTerm, StanCovariance
from bayesfit.terms.node import Scope


@dataclass(frozen=True)
class GroupColumn:
    sd: GroupSd
    label: str  # in the names of correlations
    array: str  # the result that holds its deviations
    array_label: str | None
    clique: Hashable  # columns that share one are correlated


class GroupBlock(LatentGaussian):
    def __init__(self, grouping: Grouping, number: int) -> None:
        self.role = f"group{number}"
        self.grouping, self.size, self.about = grouping, len(grouping.levels), f"deviations by {grouping.name}"
        self.columns: list[GroupColumn] = []
        self.terms: list[LatentTerm] = []
        self.correlations: list[tuple[Correlation, list[int]]] = []
        self.covariances: list[CentredCovariance] = []
        self.centrings: list[Callable[[], None]] = []  # each may fill in a part of `uncentring`

    def finish(self, parameters: ParameterTable) -> None:
        """Declares the correlations and deviations, once every term has added its columns."""
        name, self.width = self.grouping.name, len(self.columns)
        self.uncentring = np.eye(self.width)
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
        self.hyperparameters = [*(column.sd for column in self.columns), *(each for each, _ in self.correlations)]
        for parameter in self.hyperparameters:
            parameter.role = self.role
        self.arrays = [parameters.add(self._array(each)) for each in dict.fromkeys(c.array for c in self.columns)]

    def _array(self, name: str) -> LatentArray:
        """The result of this name. Its shape is (groups, columns), or (groups,) if its one column has no label."""
        positions = [i for i, column in enumerate(self.columns) if column.array == name]
        levels = {self.grouping.name: self.grouping.levels}
        if labels := [label for i in positions if (label := self.columns[i].array_label) is not None]:
            return LatentArray(name, levels | {f"{name}_coefficient": labels}, self, (ALL, positions))
        return LatentArray(name, levels, self, (ALL, positions[0]))

    def cholesky(self, hyperparameters: Values) -> Floats:
        sds = np.column_stack([hyperparameters[column.sd.name] for column in self.columns])
        factor = np.tile(np.eye(self.width), (len(sds), 1, 1))
        for correlation, members in self.correlations:
            factor[:, np.c_[members], members] = correlation.factor(hyperparameters)
        return sds[:, :, None] * factor

    def at(self, scope: Scope) -> tuple[Floats, Ints]:
        """The deviations of the rows' groups, as from `seen`, and each row's place among those groups."""
        codes, labels = self.grouping.match(scope.rows)
        groups, places = np.unique(codes, return_inverse=True)
        known = groups[groups < self.size]
        parts = [self.seen(scope.values, known, scope.draws)] if len(known) else []
        if labels:
            parts.append(self.unseen(scope, labels))
        return np.concatenate(parts, axis=1), places

    @declaration
    def stan_index(self, writer: Writer) -> str:
        """The name of the array that has each row's group."""
        codes = self.grouping.match(writer.rows)[0]
        return writer.indexes("level", codes, writer.row_count, about=self.grouping.name)

    @declaration
    def stan_covariance(self, writer: Writer) -> StanCovariance:
        by = self.grouping.name
        size = writer.size("J", self.size, f"levels of {by}")
        width = writer.size("K", self.width, f"coefficients that vary by {by}")
        sds = [writer.of(column.sd) for column in self.columns]
        factors = [(writer.of(correlation), members) for correlation, members in self.correlations]
        vector, about = f"[{', '.join(sds)}]'", f"Cholesky factor of the covariance by {by}"
        is_one_clique = bool(factors) and len(factors[0][1]) == self.width
        value = f"diag_pre_multiply({vector}, {factors[0][0]})" if is_one_clique else f"diag_matrix({vector})"
        name = writer.define("transformed parameters", f"matrix[{width}, {width}]", "L", value, about)
        for factor, members in [] if is_one_clique else factors:
            for row, i in enumerate(members):
                for column, j in enumerate(members[: row + 1]):
                    entry = f"{sds[i]} * {factor}[{row + 1}, {column + 1}]"
                    writer.add("transformed parameters", f"{name}[{i + 1}, {j + 1}] = {entry};")
        return StanCovariance(size, width, name)
