"""Every row's log density as if the row lay between two given jumps."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.row_sum import RowSum
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.changepoints.segmentation import MEAN, Segmentation
from bayesfit.features.series import Autocorrelated, Series, across_change
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.node import Node, Scope

AnyRegime: TypeAlias = "Regime | SerialRegime"


def has_exact_regimes(segmentation: Segmentation, likelihood: Likelihood) -> bool:
    """True for independent rows, and for one lag that is stationary in every segment. Others serve only to propose."""
    return not isinstance(likelihood, Autocorrelated) or (
        likelihood.process.is_first_order and not segmentation.margins
    )


def regime_of(
    segmentation: Segmentation,
    likelihood: Likelihood,
    segments: range,
    places: Mapping[str, Node],
    before: range | None,
    knot: int | None = None,
) -> AnyRegime:
    """For rows in these segments, which a jump parts from those `before`. `places` stand in for unknown jumps."""

    def within(node: Node, span: range = segments) -> Node:
        return node.within(span, places) if isinstance(node, Piecewise) else node

    role = f"segments{segments[0] + 1}to{segments.stop}" if segments[1:] else f"segment{segments.stop}"
    role = f"{role}_knot{knot}" if knot else role
    plain = likelihood.plain if isinstance(likelihood, Autocorrelated) else likelihood
    own = plain.replaced(inputs={name: within(node) for name, node in plain.inputs.items()})
    if not isinstance(likelihood, Autocorrelated):
        return Regime(own, role)
    ar, ma = (list(map(within, nodes)) for nodes in (likelihood.process.ar, likelihood.process.ma))
    earlier = within(plain.inputs[MEAN], before) if before else None
    stages = across_change(own, likelihood.series, ar, ma, earlier, has_exact_regimes(segmentation, likelihood))
    return SerialRegime([Regime(each, f"{role}_stage{k}") for k, each in enumerate(stages)], likelihood.series, role)


class Regime:
    """For independent rows."""

    def __init__(self, likelihood: Likelihood, role: str) -> None:
        self.likelihood, self.role = likelihood, role

    def stan(self, writer: Writer) -> Code:
        """The vector of log densities, less the terms that hold data alone."""
        return RowSum(writer, self.likelihood.inputs, self.likelihood.weights).by_row(self.likelihood.density)

    def value(self, scope: Scope, rows: Ints) -> Floats:
        return self.likelihood.log_density(scope.chunk(rows))


def _followers(series: Series, lag: int) -> Ints:
    """For each row, the one that has it as this lag, or -1."""
    earlier = series.before(lag)
    later = np.full(len(earlier), -1)
    later[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
    return later


@declaration
def _follower_index(series: Series, lag: int, writer: Writer) -> str:
    """Indexes a vector with a zero put in front, for the rows that have no follower."""
    with writer.in_role(f"lag{lag}"):
        return writer.indexes("follower", _followers(series, lag) + 1, writer.row_count)


class SerialRegime:
    """For autoregressive rows, on one side of a single jump. In stage k, the k nearest lags lie after the jump.

    The rows just after the jump have lags before it. So each row here is given its density with every lag before
    the jump, plus what its lying after the jump changes for the rows that have it as a lag.
    """

    def __init__(self, stages: list[Regime], series: Series, role: str) -> None:
        self.stages, self.series, self.role = stages, series, role
        self.followers = [_followers(series, lag) for lag in range(1, len(stages))]

    def stan(self, writer: Writer) -> Code:
        stages = [writer.of(stage) for stage in self.stages]
        changes = (
            f"append_row(0, {within} - {without})[{_follower_index(self.series, lag, writer)}]"
            for lag, (without, within) in enumerate(itertools.pairwise(stages), 1)
        )
        return writer.local("log_lik", Code(" + ".join([str(stages[0]), *changes]), True))

    def value(self, scope: Scope, rows: Ints) -> Floats:
        found = self.stages[0].value(scope, rows)
        for later, (without, within) in zip(self.followers, itertools.pairwise(self.stages), strict=True):
            at = later[rows]
            found = found + np.where(at < 0, 0, within.value(scope, at) - without.value(scope, at))
        return found
