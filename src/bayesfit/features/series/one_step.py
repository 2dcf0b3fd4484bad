"""Each row's mean and spread given the earlier rows of its series, as nodes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.features.series.lags import SIGNS, lower_orders
from bayesfit.features.series.process import Process
from bayesfit.features.series.series import Series
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import total
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.variant import for_all_chunks
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.node import Node, Scope

# Where an approximation's partial autocorrelations are held, so that its variance stays finite.
NEARLY_ONE = 0.999
# A moving average is stood in for by an autoregression with this many more lags.
FURTHER_LAGS = 2


class Rule(Node):
    """Arithmetic on other nodes."""

    is_rowwise = True

    def __init__(self, stem: str, form: str, **nodes: Node) -> None:
        self.stem, self.tree, self.nodes = stem, template(form), nodes

    def inputs(self) -> list[Node]:
        return list(self.nodes.values())

    def value(self, scope: Scope) -> Numeric:
        return Evaluator({name: scope.of(node) for name, node in self.nodes.items()})(self.tree)

    def stan(self, writer: Writer) -> Code:
        return rowwise_code(self.tree, {name: writer.of(node) for name, node in self.nodes.items()}, writer, self.stem)


class SeriesColumn(Node):
    """A number for each fitted row that follows from its place in its series."""

    def __init__(self, stem: str, series: Series, by_stop: Floats) -> None:
        self.stem, self.values = stem, by_stop[series.stops].astype(float)

    def value(self, scope: Scope) -> Numeric:
        return self.values[scope.positions]

    def stan(self, writer: Writer) -> Code:
        return writer.column(self.stem, self.values)


@declaration
def _errors(y: Node, mean: Node, writer: Writer) -> str:
    value = f"append_row(0, {writer.of(y)} - {writer.of(mean)})"
    return writer.define("model", f"vector[{writer.row_count} + 1]", "error", value, "a zero, then the rows'")


class OneStepMean(Node):
    """A mean plus multiples of the residuals of earlier fitted rows. Each lag's is about its own of `means`."""

    def __init__(self, y: Node, mean: Node, series: Series, weights: list[Node], means: Sequence[Node] = ()) -> None:
        self.y, self.mean, self.series = y, mean, series
        self.lags = list(zip(weights, means or [mean] * len(weights), strict=True))

    def value(self, scope: Scope) -> Numeric:
        mean = scope.of(self.mean)
        for lag, (weight, lagged) in enumerate(self.lags, 1):
            rows = self.series.before(lag, scope.positions)
            before = scope.whole.chunk(rows) if scope.parent else scope
            residuals = np.broadcast_to(before.of(self.y) - before.of(lagged), scope.shape)
            mean = mean + scope.of(weight) * np.where(rows < 0, 0, residuals if scope.parent else residuals[:, rows])
        return mean

    def stan(self, writer: Writer) -> Code:
        parts = [str(writer.of(self.mean))]
        for lag, (weight, lagged) in enumerate(self.lags, 1):
            code, index = writer.local(f"weight_lag{lag}", writer.of(weight)), self.series.index_before(lag, writer)
            parts.append(f"{code} {'.*' if code.is_vector else '*'} {_errors(self.y, lagged, writer)}[{index}]")
        return writer.local("mu_lagged", Code(" + ".join(parts), True))


class Filtered(Node):
    """The mean (0) or the spread (1) by the Kalman filter, but for the regular fitted rows, which need none."""

    def __init__(self, process: Process, part: int) -> None:
        self.process, self.part = process, part
        self.regular = OneStepMean(process.y, process.mean, process.series, process.ar)

    def value(self, scope: Scope) -> Numeric:
        process, is_fitted = self.process, scope.whole.rows is self.process.series.rows
        stops, *parts = for_all_chunks(scope, process, process.forecasts)
        at, found = stops[scope.positions], np.ones(scope.shape)
        others = ~process.is_regular[scope.positions] if is_fitted else np.ones(len(at), dtype=bool)
        found[:, others] = parts[self.part][at[others]].T
        if self.part:
            return found
        found += scope.of(process.mean)
        return found if others.all() else np.where(others, found, self.regular.value(scope))

    def stan(self, writer: Writer) -> Code:
        return writer.of(self.process)[self.part]


def given_earlier(plain: Likelihood, ahead: Node, spread: Node) -> Likelihood:
    """Returns the likelihood with the mean `ahead`, and the scale times `spread`. The family must have the two."""
    location = Rule("mu_scaled", "y - (y - ahead) / spread", y=plain.response.data["y"], ahead=ahead, spread=spread)
    inputs = plain.inputs | {"mu": location, "spread": spread}
    return plain.replaced(inputs=inputs, density=total(plain.density, template("-log(spread)")))


def partial_nodes(lags: Sequence[Node], most: float | None = None) -> list[Node]:
    """Returns the partial autocorrelations, each held within `most` of zero if that is given."""

    def held(node: Node) -> Node:
        return Rule("partial#", f"pmax(pmin(x, {most}), -{most})", x=node) if most else node

    def lowered(own: Node, mirrored: Node, partial: Node) -> Node:
        return Rule("lower_order_lag#", "(a + k * b) / (1 - k^2)", a=own, b=mirrored, k=held(partial))

    return [held(order[-1]) for order in lower_orders(lags, lowered)]


def stationary_margins(kind: str, lags: Sequence[Node], series: Series) -> list[Node]:
    """Returns nodes of which one is negative on each row whose coefficients lie outside their region."""
    partials = partial_nodes([Rule("signed_lag#", f"{SIGNS[kind]} * x", x=node) for node in lags])
    margins: list[Node] = [Rule("margin#", "1 - abs(k)", k=node) for node in partials]
    return margins if series.step.is_whole else margins + partials


def _decay(series: Series, correlation: Node) -> Node:
    """Returns the fraction that is left of the previous row's residual."""
    walk = series.fitted
    follows = SeriesColumn("follows", series, ~walk.begins)
    if (walk.gaps == 1).all():
        return Rule("decay", "r * follows", r=correlation, follows=follows)
    if not series.step.is_whole:
        gaps = SeriesColumn("steps", series, walk.gaps)
        return Rule("decay", "pmax(r, 1e-300)^steps * follows", r=correlation, steps=gaps, follows=follows)
    # One factor stands apart, since Stan gives a power no gradient at zero.
    skipped = SeriesColumn("skipped", series, walk.gaps - 1)
    return Rule("decay", "r * r^skipped * follows", r=correlation, skipped=skipped, follows=follows)


def first_order(series: Series, ar: Node) -> tuple[list[Node], Node]:
    """Returns the weight of the previous row's residual, and the spread."""
    decay = _decay(series, ar)
    return [decay], Rule("spread", "sqrt((1 - decay^2) / (1 - ar^2))", decay=decay, ar=ar)


def approximated(series: Series, ar: Sequence[Node], ma: Sequence[Node], order: int) -> tuple[list[Node], Node]:
    """Returns the weights and spread of an autoregression. A row that lacks a lag goes by the previous row alone."""
    weights = list[Node]()
    for lag in range(order):
        named = {f"a{k}": nodes[lag] for k, nodes in enumerate((ar, ma)) if lag < len(nodes)}
        form = " + ".join(named) or "0"
        for k, (moving, weight) in enumerate(zip(ma, reversed(weights), strict=False)):
            form, named = f"{form} - m{k} * w{k}", named | {f"m{k}": moving, f"w{k}": weight}
        weights.append(Rule(f"ar{lag + 1}_approximate", form, **named))
    partials, full = partial_nodes(weights, NEARLY_ONE), SeriesColumn("has_lags", series, series.unbroken() >= order)
    rest = reduce(lambda a, k: Rule("unexplained#", "a * (1 - k^2)", a=a, k=k), partials, Rule("unexplained#", "1"))
    decay = _decay(series, partials[0])
    first = Rule("weight_lag1", "full * w + (1 - full) * decay", full=full, w=weights[0], decay=decay)
    others = [Rule(f"weight_lag{lag}", "full * w", full=full, w=weight) for lag, weight in enumerate(weights[1:], 2)]
    spread = Rule("spread", "sqrt(full + (1 - full) * (1 - decay^2) / rest)", full=full, decay=decay, rest=rest)
    return [first, *others], spread


def across_change(
    plain: Likelihood, series: Series, ar: Sequence[Node], ma: Sequence[Node], before: Node | None, is_exact: bool
) -> list[Likelihood]:
    """Returns one-step likelihoods for rows after the mean has changed from `before`, or just one if it has not.

    In the one at index k, the k nearest lags lie after the change. Unless it `is_exact`, each is `approximated`.
    """
    own, order = plain.inputs["mu"], max(len(ar), len(ma) + FURTHER_LAGS if ma else 0)
    weights, spread = first_order(series, ar[0]) if is_exact else approximated(series, ar, ma, order)
    means = [[own] * k + [before] * (order - k) for k in range(order + 1)] if before else [[own] * order]
    y = plain.response.data["y"]
    return [given_earlier(plain, OneStepMean(y, own, series, weights, each), spread) for each in means]
