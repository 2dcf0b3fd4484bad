"""Residuals that follow a stationary ARMA process.

A row has the family's distribution about the best linear prediction from the earlier rows of its series, with sigma
widened by that prediction's error. For a gaussian response this is the exact multivariate normal density.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.reduced_residuals import reduced_residuals
from bayesfit.compiler.row_sum import RowSum
from bayesfit.errors import InputError, Location
from bayesfit.features.groups.term import GroupTerm
from bayesfit.features.series.filtered import Filter, Filtered
from bayesfit.features.series.one_step import Lagged, first_order, given_earlier
from bayesfit.features.series.process import Process
from bayesfit.features.series.row_store import RowStore
from bayesfit.features.series.series import Series
from bayesfit.formula.tree import names_in
from bayesfit.likelihoods.joint_draws import joint_draws
from bayesfit.likelihoods.likelihood import Likelihood, TimeOrder
from bayesfit.likelihoods.notation import likelihood_lines
from bayesfit.notation.mathml import below, number, row, sign, word
from bayesfit.notation.symbols import ROW, Line, Notation, added, product
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.node import Node, Scope, reachable

# A step of the filter's loop costs about as much as this many rows in closed form.
LOOP_COST = 10


class Forecast(Node):
    """The mean, and beyond the end of a fitted series what is expected to be left of its errors."""

    def __init__(self, process: Process) -> None:
        self.process, self.mean = process, process.mean

    def inputs(self) -> list[Node]:
        return [self.mean]

    def value(self, scope: Scope) -> Numeric:
        whole, key = scope.whole, (self, "left")
        if key not in whole.known:
            walk = self.process.series.walk(whole.rows)
            ahead = walk.only(walk.continues)
            carried = self.process.expected(whole, ahead, lambda stop: stop.carried) if len(ahead.rows) else None
            whole.known[key] = carried
        left = whole.known[key]
        return scope.of(self.mean) if left is None else scope.of(self.mean) + left[scope.positions].T

    def stan(self, writer: Writer) -> Code:
        return writer.of(self.mean)

    def notation(self, notation: Notation) -> list[Markup]:
        return self.mean.notation(notation)


class Autocorrelated(Likelihood):
    """`ar` and `ma` hold a node for each lag, which may differ by row."""

    def __init__(
        self, plain: Likelihood, series: Series, ar: Sequence[Node], ma: Sequence[Node], where: Location | None
    ) -> None:
        _admit(plain, where)
        self.plain, self.series, self.time_order = plain, series, TimeOrder(series.times, series.codes)
        self.process = Process(plain.inputs["mu"], plain.response, series, ar, ma)
        nodes = plain.inputs | {"mu": Forecast(self.process)}
        super().__init__(plain.response, plain.family, plain.link, nodes, plain.quantities)

    @property
    def nodes(self) -> list[Node]:
        return [*super().nodes, self.process.mean, *self.process.ar, *self.process.ma]

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.process)

    @cached_property
    def _filtered(self) -> Likelihood:
        return given_earlier(self.plain, Filtered(self._filter, 0), Filtered(self._filter, 1))

    @cached_property
    def _on_fitted_rows(self) -> Likelihood:
        """The first order has a closed form."""
        process = self.process
        if not (process.is_first_order and self.series.is_exact):
            return self._filtered
        weights, spread = first_order(self.series, process.ar[0])
        ahead = Lagged(process.y, process.mean, weights, [process.mean], process.earlier)
        return given_earlier(self.plain, ahead, spread)

    def log_density(self, scope: Scope) -> Floats:
        """Of each row, given the earlier ones of its series."""
        return (self._on_fitted_rows if scope.whole.rows is self.series.rows else self._filtered).log_density(scope)

    def sd(self, scope: Scope) -> Numeric:
        """Of a gaussian response about `mean`: the stationary one, or beyond a fitted series that of its forecast."""
        whole, key = scope.whole, (self, "spreads")
        if key not in whole.known:
            whole.known[key] = self.process.expected(whole, self.series.walk(whole.rows), lambda stop: stop.spread)
        sigma = next(tree for tree in self.quantities.values() if "sigma" in names_in(tree))
        return self.evaluate(scope, sigma) * whole.known[key][scope.positions].T

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Each series in sequence, from its stationary distribution or from the end of its fitted rows."""

        def shocks(part: Scope) -> Numeric:
            return self.evaluate(part, self.family.draw, rng, mu=np.float64(0))

        def draw(whole: Scope) -> RowStore:
            return self.process.path(whole, self.series.walk(whole.rows), shocks)

        return scope.of(self.process.mean) + joint_draws(scope, self, self, draw)[scope.positions].T

    is_independent = False

    def stan(self, writer: Writer) -> None:
        process = self.process
        # Deviations that can cancel every error of a series make a spike, where the lags reach their region's edge.
        width = sum(len(node.design.columns) for node in reachable(process.mean) if isinstance(node, GroupTerm))
        longest = np.diff(self.series.firsts).max()
        if width and longest <= width + max(len(process.ar), len(process.ma)):
            writer.geometry |= Geometry.MISLEADING_MODE
        can_sum = writer.tuning.enabled and process.is_constant and bool(process.is_regular.any())
        if can_sum and process.is_first_order:
            can_sum = self.series.step.is_whole and LOOP_COST * len(self._filter.gaps) <= len(writer.rows)
        if not (can_sum and (sums := NormalSums.of(self.plain)) and self._write_sums(writer, sums)):
            rows = self._on_fitted_rows
            RowSum(writer, rows.inputs, self.weights, writer.tuning.enabled).add(rows.density)

    def _write_sums(self, writer: Writer, sums: NormalSums) -> bool:
        """The regular rows through their cross-products, if that pays, and the others through the filter."""
        process, program, chosen = self.process, writer.program, self._filter.rows
        lags = [np.arange(len(writer.all_rows)), *process.earlier]
        if not (reduced := reduced_residuals(writer, [(sums, np.where(process.is_regular, at, -1)) for at in lags])):
            return False
        weights = ["", *(f"{writer.of(node)} * " for node in process.ar)]
        shocks = " - ".join(weight + vector for weight, vector in zip(weights, reduced, strict=True))
        size, rows = self._filter.size(writer), writer.all_rows.take(chosen)
        value = program.data("y_filtered", sums.less_offsets(writer.all_rows)[chosen], size)
        for term in sums.predictor.dense:
            vector, count = term.stan_vector(writer)
            value += f" - {program.data('X_filtered', term.matrix(rows), size, count)} * {vector}"
        residuals = program.define("model", f"vector[{size}]", "residual", value)
        carried, spread = self._filter.run(writer, residuals)
        spread = program.define("model", f"vector[{size}]", "spread", spread)
        counts = program.data("is_irregular", 1.0 * ~process.is_regular[chosen], size)
        squares = f"dot_self({shocks}) + dot_self({counts} .* ({residuals} - {carried}) ./ {spread})"
        sigma = writer.of(sums.sigma)
        program.add("model", f"target += -{writer.row_count} * log({sigma}) - dot_product({counts}, log({spread}));")
        program.add("model", f"target += -0.5 * ({squares}) / square({sigma});")
        return True

    def notation(self, notation: Notation) -> list[Line]:
        carried, process = below(word("c"), ROW), self.process
        lags = [
            product(notation.whole(node), below(word(letter), row(ROW, sign("-"), number(lag))))
            for letter, nodes in (("e", process.ar), ("u", process.ma))
            for lag, node in enumerate(nodes, 1)
        ]
        note = "e is the response less its mean, and u is e less c" if process.ma else "e is the response less its mean"
        return [*likelihood_lines(self, notation, carried), Line(carried, "=", added(lags), note)]


def _admit(plain: Likelihood, where: Location | None) -> None:
    # The families that take se() are those whose response is its mean plus a residual.
    if not plain.family.takes_se or plain.link.name != "identity":
        cause = f"autocorrelation does not apply to the {plain.family.name} family with the {plain.link.name} link"
        remedy = (
            "It needs gaussian, student or skew_normal with the identity link. For a trend in time, try s() or gp()."
        )
        raise InputError(cause, where, remedy)
    for name, arguments in plain.response.additions.calls.items():
        if name != "weights":
            raise InputError(f"autocorrelation cannot be combined with {name}()", arguments.call.where, "Remove one.")
    if plain.response.may_be_missing and np.isnan(plain.response.observed(plain.response.columns.table)).any():
        remedy = "Filter out the other rows: they then count as gaps."
        raise InputError(f"autocorrelation needs {plain.name} on every row", where, remedy)
