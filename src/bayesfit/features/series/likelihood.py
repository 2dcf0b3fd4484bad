"""Residuals that follow a stationary ARMA process.

A row has the family's distribution about the best linear prediction from the earlier rows of its series, with sigma
widened by that prediction's error. For a gaussian response this is the exact multivariate normal density.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError
from bayesfit.features.series.one_step import Filtered, OneStepMean, first_order, given_earlier
from bayesfit.features.series.process import Process, RowStore
from bayesfit.features.series.series import Series
from bayesfit.likelihoods.likelihood import Likelihood, TimeOrder
from bayesfit.likelihoods.variant import Variant, for_all_chunks, joint_draws
from bayesfit.notation.mathml import below, number, row, sign, word
from bayesfit.notation.symbols import ROW, Line, Notation, added, product
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node, Scope


class ForecastMean(Node):
    """The mean, and beyond the end of a fitted series what is expected to be left of its errors."""

    def __init__(self, process: Process) -> None:
        self.process, self.mean = process, process.mean

    def inputs(self) -> list[Node]:
        return [self.mean]

    def _left(self, whole: Scope) -> RowStore | None:
        walk = self.process.series.walk(whole.rows)
        ahead = walk.only(walk.continues)
        return self.process.unobserved(whole, ahead, lambda stop: stop.carried) if len(ahead.rows) else None

    def value(self, scope: Scope) -> Numeric:
        left = for_all_chunks(scope, (self, "left"), self._left)
        return scope.of(self.mean) if left is None else scope.of(self.mean) + left[scope.positions].T

    def stan(self, writer: Writer) -> Code:
        return writer.of(self.mean)

    def notation(self, notation: Notation) -> list[Markup]:
        return self.mean.notation(notation)


class Autocorrelated(Variant):
    """`ar` and `ma` hold a node for each lag, which may differ by row. `plain` has independent rows."""

    def __init__(self, plain: Likelihood, series: Series, ar: Sequence[Node], ma: Sequence[Node]) -> None:
        # The families that take se() are those whose response is its mean plus a residual.
        if not plain.family.takes_se or plain.link.name != "identity":
            cause = f"autocorrelation does not apply to the {plain.family.name} family with the {plain.link.name} link"
            needs = "It needs gaussian, student or skew_normal with the identity link."
            raise InputError(cause, series.where, f"{needs} For a trend in time, try s() or gp().")
        remedy = "Filter out the other rows: they then count as gaps."
        plain.response.require_complete("autocorrelation", series.where, remedy)
        self.plain, self.series = plain, series
        self.process = process = Process(plain.inputs["mu"], plain.response, series, ar, ma)
        super().__init__(plain.replaced(inputs=plain.inputs | {"mu": ForecastMean(process)}))
        self.time_order = TimeOrder(series.times, series.codes)
        # In these, each row's mean and spread are given the earlier rows.
        self.on_fitted_rows = self._on_new_rows = given_earlier(plain, Filtered(process, 0), Filtered(process, 1))
        if process.has_closed_form:
            weights, spread = first_order(series, ar[0])
            self.on_fitted_rows = given_earlier(plain, OneStepMean(process.y, process.mean, series, weights), spread)

    @property
    def nodes(self) -> list[Node]:
        return [*self.inner.nodes, self.process.mean, *self.process.ar, *self.process.ma]

    def log_density(self, scope: Scope) -> Floats:
        """Returns each row's log density given the earlier rows of its series."""
        return (self.on_fitted_rows if scope.whole.rows is self.series.rows else self._on_new_rows).log_density(scope)

    def sd(self, scope: Scope) -> Numeric:
        """Returns the stationary standard deviation, or beyond a fitted series that of the forecast."""

        def spreads(whole: Scope) -> RowStore:
            return self.process.unobserved(whole, self.series.walk(whole.rows), lambda stop: stop.spread)

        return self.inner.sd(scope) * for_all_chunks(scope, (self, "spreads"), spreads)[scope.positions].T

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Draws each series in sequence, from its stationary distribution or from the end of its fitted rows."""

        def draw(whole: Scope) -> RowStore:
            shocks = partial(self.evaluate, tree=self.family.draw, rng=rng, mu=np.float64(0))
            walk = self.series.walk(whole.rows)
            return self.process.unobserved(whole, walk, lambda stop: stop.carried + stop.error, shocks)

        return scope.of(self.process.mean) + joint_draws(scope, self, self, draw)[scope.positions].T

    def notation(self, notation: Notation) -> list[Line]:
        carried, process = below(word("c"), ROW), self.process
        lags = [
            product(notation.whole(node), below(word(letter), row(ROW, sign("-"), number(lag))))
            for letter, nodes in (("e", process.ar), ("u", process.ma))
            for lag, node in enumerate(nodes, 1)
        ]
        note = "e is the response less its mean, and u is e less c" if process.ma else "e is the response less its mean"
        return [*self.inner.lines(notation, carried), Line(carried, "=", added(lags), note)]
