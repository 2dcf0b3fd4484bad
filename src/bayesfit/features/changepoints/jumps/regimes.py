"""Every row's log density as if the row lay between two given jumps."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.row_sum import RowSum
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.series.one_step import Lagged, approximated, first_order, given_earlier, shifted
from bayesfit.features.series.process import Process
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node, Scope

# A moving average is stood in for by an autoregression with this many more lags.
FURTHER_LAGS = 2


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
        own, series = self.likelihood.inputs["mu"], process.series
        other = _within(process.mean, before, places) if before else own
        ar, ma = ([_within(node, segments, places) for node in nodes] for nodes in (process.ar, process.ma))
        order = max(len(ar), len(ma) + FURTHER_LAGS if ma else 0)
        weights, spread = first_order(series, ar[0]) if is_exact else approximated(series, ar, ma, order)
        lags = [series.before(lag) for lag in range(1, order + 1)]
        self.stages, self.later = list[Regime](), list[Ints]()
        for crossed in range(order + 1 if before else 1):
            ahead = Lagged(process.y, own, weights, [own] * crossed + [other] * (order - crossed), lags)
            self.stages.append(Regime(given_earlier(self.likelihood, ahead, spread), segments, places))
        for earlier in lags if before else ():
            later = np.full(len(earlier), -1)
            later[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
            self.later.append(later)

    def stan(self, writer: Writer) -> Code:
        stages = [stage.stan(writer) for stage in self.stages]
        changes = (
            f"append_row(0, {stages[lag + 1]} - {stages[lag]})[{shifted(writer, 'later', later)}]"
            for lag, later in enumerate(self.later)
        )
        return writer.local("row_density", Code(" + ".join([str(stages[0]), *changes]), True))

    def value(self, scope: Scope, rows: Ints) -> Floats:
        found = self.stages[0].value(scope, rows)
        for later, (without, within) in zip(self.later, itertools.pairwise(self.stages), strict=True):
            at = later[rows]
            found = found + np.where(at < 0, 0, within.value(scope, at) - without.value(scope, at))
        return found
