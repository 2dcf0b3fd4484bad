"""Every row's log density as if the row lay between two given jumps."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.row_sum import RowSum
from bayesfit.features.changepoints.jumps.routes import Routes
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.changepoints.segmentation import MEAN
from bayesfit.features.series import across_change
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node, Scope


class Regime:
    """For rows in these `segments`, which a jump parts from those `before`. `places` stand in for unknown jumps.

    Autoregressive rows just after the jump have lags before it. In stage k, the k nearest lags lie after the jump.
    Each row is given its density in stage 0, plus what its lying after the jump changes for the rows that have it as
    a lag. Independent rows have one stage.
    """

    def __init__(
        self, routes: Routes, segments: range, places: Mapping[str, Node], before: range | None, suffix: str
    ) -> None:
        def within(node: Node, span: range = segments) -> Node:
            return node.within(span, places) if isinstance(node, Piecewise) else node

        role = f"segments{segments[0] + 1}to{segments.stop}" if segments[1:] else f"segment{segments.stop}"
        self.role, plain = f"{role}_{suffix}".rstrip("_"), routes.serial.plain if routes.serial else routes.likelihood
        self.stages = [plain.replaced(inputs={name: within(node) for name, node in plain.inputs.items()})]
        self.followers: list[Ints] = []  # for each lag and row, the row that has it as that lag, or -1
        if serial := routes.serial:
            ar, ma = (list(map(within, nodes)) for nodes in (serial.process.ar, serial.process.ma))
            mean = within(plain.inputs[MEAN], before) if before else None
            self.stages = across_change(self.stages[0], serial.series, ar, ma, mean, routes.is_exact)
            for earlier in map(serial.series.before, range(1, len(self.stages))):
                self.followers.append(later := np.full(len(earlier), -1))
                later[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)

    def stan(self, writer: Writer) -> Code:
        """The vector of log densities, less the terms that hold data alone."""
        stages = []
        for number, stage in enumerate(self.stages):
            with writer.in_role(f"{self.role}_stage{number}" if self.followers else self.role):
                stages.append(RowSum(writer, stage.inputs, stage.weights).by_row(stage.density))
        changes = (
            f"append_row(0, {within} - {without})[{writer.indexes('follower#', later + 1, writer.row_count)}]"
            for later, (without, within) in zip(self.followers, itertools.pairwise(stages), strict=True)
        )
        return writer.local("log_lik", Code(" + ".join([str(stages[0]), *changes]), True))

    def value(self, scope: Scope, rows: Ints) -> Floats:
        found = self.stages[0].log_density(scope.chunk(rows))
        for later, (without, within) in zip(self.followers, itertools.pairwise(self.stages), strict=True):
            change = within.log_density(scope.chunk(later[rows])) - without.log_density(scope.chunk(later[rows]))
            found = found + np.where(later[rows] < 0, 0, change)
        return found
