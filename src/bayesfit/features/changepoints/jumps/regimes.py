"""Every row's log density as if the row lay between two given jumps."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.row_sum import RowSum
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.series.one_step import across_change
from bayesfit.features.series.process import Process
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node, Scope


def _within(node: Node, segments: range, places: Mapping[str, Node]) -> Node:
    return node.within(segments, places) if isinstance(node, Piecewise) else node


class Regime:
    """For independent rows. `places` stand in for the jumps before these segments."""

    def __init__(self, plain: Likelihood, segments: range, places: Mapping[str, Node]) -> None:
        self.likelihood = copy.copy(plain)
        self.likelihood.inputs = {name: _within(node, segments, places) for name, node in plain.inputs.items()}

    def stan(self, writer: Writer) -> Code:
        """Up to terms that hold data alone."""
        return RowSum(writer, self.likelihood.inputs, self.likelihood.weights).by_row(self.likelihood.density)

    def value(self, scope: Scope, rows: Ints) -> Floats:
        return self.likelihood.log_density(scope.chunk(rows))


class SerialRegime(Regime):
    """For autoregressive rows, on one side of a single jump. `before` is the other side, if this is the later.

    The rows just after the jump have lags before it. So each row here is given its density with every lag before
    the jump, plus what its lying after the jump changes for the rows that have it as a lag.
    Unless it `is_exact`, as for a first order that is stationary in every segment, this serves only to propose.
    """

    def __init__(
        self,
        plain: Likelihood,
        process: Process,
        is_exact: bool,
        segments: range,
        places: Mapping[str, Node],
        before: range | None,
    ) -> None:
        super().__init__(plain, segments, places)
        other = _within(process.mean, before, places) if before else None
        ar, ma = ([_within(node, segments, places) for node in nodes] for nodes in (process.ar, process.ma))
        stages = across_change(self.likelihood, process.series, ar, ma, other, is_exact)
        self.stages, self.later = [Regime(stage, segments, places) for stage in stages], list[Ints]()
        for earlier in map(process.series.before, range(1, len(stages))):
            later = np.full(len(earlier), -1)
            later[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
            self.later.append(later)

    def stan(self, writer: Writer) -> Code:
        stages = [stage.stan(writer) for stage in self.stages]
        changes = (
            f"append_row(0, {stages[lag + 1]} - {stages[lag]})[{writer.indexes('later', later + 1, writer.row_count)}]"
            for lag, later in enumerate(self.later)
        )
        return writer.local("row_density", Code(" + ".join([str(stages[0]), *changes]), True))

    def value(self, scope: Scope, rows: Ints) -> Floats:
        found = self.stages[0].value(scope, rows)
        for later, (without, within) in zip(self.later, itertools.pairwise(self.stages), strict=True):
            at = later[rows]
            found = found + np.where(at < 0, 0, within.value(scope, at) - without.value(scope, at))
        return found
