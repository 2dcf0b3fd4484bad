"""Each row's mean and spread given the earlier rows of its series, as nodes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.features.series.lags import lower_orders
from bayesfit.features.series.series import Series
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import total
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.node import Node, Scope

# Where an approximation's partial autocorrelations are held, so that its variance stays finite.
NEARLY_ONE = 0.999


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


class Fitted(Node):
    """A number for each fitted row that follows from its place in its series."""

    def __init__(self, stem: str, series: Series, by_stop: Floats) -> None:
        self.stem, self.values = stem, series.by_row(by_stop).astype(float)

    def value(self, scope: Scope) -> Numeric:
        return self.values[scope.positions]

    def stan(self, writer: Writer) -> Code:
        return writer.column(self.stem, self.values)


def shifted(writer: Writer, stem: str, rows: Ints) -> str:
    """Indexes into a vector with a zero put in front, which is where -1 points."""
    return writer.once((stem, rows.tobytes()), lambda: writer.indexes(stem, rows + 1, writer.row_count))


class Lagged(Node):
    """A mean plus multiples of the residuals of `earlier` rows, each lag's about a mean of its own."""

    def __init__(
        self, y: Node, mean: Node, weights: Sequence[Node], lagged: Sequence[Node], earlier: Sequence[Ints]
    ) -> None:
        self.y, self.mean, self.lags = y, mean, list(zip(weights, lagged, earlier, strict=True))

    def value(self, scope: Scope) -> Numeric:
        mean = scope.of(self.mean)
        for weight, lagged, earlier in self.lags:
            rows = earlier[scope.positions]
            before = scope.whole.chunk(rows) if scope.parent else scope
            residuals = np.broadcast_to(before.of(self.y) - before.of(lagged), scope.shape)
            mean = mean + scope.of(weight) * np.where(rows < 0, 0, residuals if scope.parent else residuals[:, rows])
        return mean

    def _residuals(self, writer: Writer, mean: Node) -> str:
        value, kind = f"append_row(0, {writer.of(self.y)} - {writer.of(mean)})", f"vector[{writer.row_count} + 1]"
        return writer.once(
            (mean, "residuals"), lambda: writer.define("model", kind, "error", value, "a zero, then the rows'")
        )

    def stan(self, writer: Writer) -> Code:
        parts = [str(writer.of(self.mean))]
        for weight, lagged, earlier in self.lags:
            code, index = writer.local("weight", writer.of(weight)), shifted(writer, "earlier", earlier)
            parts.append(f"{code} {'.*' if code.is_vector else '*'} {self._residuals(writer, lagged)}[{index}]")
        return writer.local("mu_next", Code(" + ".join(parts), True))


def given_earlier(plain: Likelihood, ahead: Node, spread: Node) -> Likelihood:
    """With the mean `ahead`, and the scale times `spread`. The family must have a location and a scale."""
    found, y = copy.copy(plain), plain.response.data["y"]
    location = Rule("location", "y - (y - ahead) / spread", y=y, ahead=ahead, spread=spread)
    found.inputs = plain.inputs | {"mu": location, "spread": spread}
    found.density = total(plain.density, template("-log(spread)"))
    return found


def partial_nodes(lags: Sequence[Node], most: float | None = None) -> list[Node]:
    """The partial autocorrelations, each held within `most` of zero if that is given."""

    def held(node: Node) -> Node:
        return Rule("partial", f"pmax(pmin(x, {most}), -{most})", x=node) if most else node

    def lowered(own: Node, mirrored: Node, partial: Node) -> Node:
        return Rule("lag", "(a + k * b) / (1 - k^2)", a=own, b=mirrored, k=held(partial))

    return [held(order[-1]) for order in lower_orders(lags, lowered)]


def _decay(series: Series, correlation: Node) -> Node:
    """What is left of the previous row's residual."""
    walk = series.fitted
    follows = Fitted("follows", series, ~walk.begins)
    if (walk.gaps == 1).all():
        return Rule("decay", "r * follows", r=correlation, follows=follows)
    if not series.step.is_whole:
        gaps = Fitted("steps", series, walk.gaps)
        return Rule("decay", "pmax(r, 1e-300)^steps * follows", r=correlation, steps=gaps, follows=follows)
    # One factor stands apart, since Stan gives a power no gradient at zero.
    skipped = Fitted("skipped", series, walk.gaps - 1)
    return Rule("decay", "r * r^skipped * follows", r=correlation, skipped=skipped, follows=follows)


def first_order(series: Series, ar: Node) -> tuple[list[Node], Node]:
    """The weight of the previous row's residual, and the spread."""
    decay = _decay(series, ar)
    return [decay], Rule("spread", "sqrt((1 - decay^2) / (1 - ar^2))", decay=decay, ar=ar)


def approximated(series: Series, ar: Sequence[Node], ma: Sequence[Node], order: int) -> tuple[list[Node], Node]:
    """As `first_order`, for the autoregression of this order. A row that lacks a lag goes by the previous row alone."""
    weights = list[Node]()
    for lag in range(order):
        named = {f"a{k}": nodes[lag] for k, nodes in enumerate((ar, ma)) if lag < len(nodes)}
        form = " + ".join(named) or "0"
        for k, (moving, weight) in enumerate(zip(ma, reversed(weights), strict=False)):
            form, named = f"{form} - m{k} * w{k}", named | {f"m{k}": moving, f"w{k}": weight}
        weights.append(Rule("weight", form, **named))
    partials, full = partial_nodes(weights, NEARLY_ONE), Fitted("has_lags", series, series.unbroken() >= order)
    share = reduce(lambda a, k: Rule("share", "a * (1 - k^2)", a=a, k=k), partials, Rule("share", "1"))
    decay = _decay(series, partials[0])
    first = Rule("weight", "full * w + (1 - full) * decay", full=full, w=weights[0], decay=decay)
    spread = Rule("spread", "sqrt(full + (1 - full) * (1 - decay^2) / share)", full=full, decay=decay, share=share)
    return [first, *(Rule("weight", "full * w", full=full, w=weight) for weight in weights[1:])], spread
