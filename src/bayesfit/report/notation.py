"""A model in mathematical notation, line by line, under the names that its results have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from markupsafe import Markup

from bayesfit.data.design import Design, DesignColumn
from bayesfit.families.links import LINKS
from bayesfit.features.changepoints.design import Part, power_of
from bayesfit.features.changepoints.nodes import Past, Place
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.groups.term import GroupTerm
from bayesfit.features.measurement.term import ErrorEffect
from bayesfit.features.mixture.classes import Share
from bayesfit.features.monotonic.term import UnevenSteps
from bayesfit.features.rescor.likelihood import Correlated
from bayesfit.features.series.likelihood import Autocorrelated, Forecast
from bayesfit.features.smooths.gaussian_process import HilbertTerm
from bayesfit.features.smooths.spline import Smooth, SplineTerm
from bayesfit.formula.tree import Name, Tree, names_in, show, summands
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.scalar import Scalar
from bayesfit.report.mathml import (
    applied,
    below,
    bracketed,
    expression,
    listed,
    number,
    parameter,
    row,
    sign,
    tag,
    word,
    words,
)
from bayesfit.terms.expression import Expression
from bayesfit.terms.levels import Levels
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Value
from bayesfit.terms.predictor import Predictor

MOST_COLUMNS, MOST_TERMS, MOST_PRIORS = 3, 40, 24
ROW, TIMES = word("i"), Markup('<mspace width="0.2em"></mspace>')


@dataclass(frozen=True)
class Line:
    left: Markup
    relation: str
    right: list[Markup]  # pieces between which a long line may break
    note: str = ""


def _law(name: str, *arguments: Markup) -> Markup:
    return applied(name.upper() if name == "lkj" else name[:1].upper() + name[1:].replace("_", " "), *arguments)


def _added(parts: list[Markup]) -> list[Markup]:
    shown = parts if len(parts) <= MOST_TERMS else [*parts[:MOST_TERMS], words("…")]
    return [*shown[:1], *(row(Markup('<mo form="infix">+</mo>'), part) for part in shown[1:])] or [number(0)]


def _product(*factors: Markup) -> Markup:
    return row(TIMES.join(factors))


class Notation:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.levels = {node.about: node for node in model.nodes if isinstance(node, Levels)}

    def symbol(self, name: str) -> Markup:
        """A column or anything else that varies by row has the row's index."""
        if levels := self.levels.get(name):
            return parameter(levels.stem, row(word(levels.by.name), bracketed(ROW, "[]")))
        if name in self.model.named and not isinstance(self.model.named[name], Value):
            return parameter(name, ROW)
        return below(word(name), ROW) if name in self.model.rows and name not in self.model.named else parameter(name)

    def written(self, tree: Tree) -> Markup:
        return expression(tree, self.symbol)

    def _column(self, design: Design, column: DesignColumn) -> list[Markup]:
        """Nothing for an intercept. The powers of a change point's axis are written with its segment."""
        kept = [tree for tree in column.product if not power_of(tree, getattr(design, "axis", None))]
        if all(design.variables[tree] is None for tree in kept) and column.label == column.term:
            return [self.written(tree) for tree in kept]
        return [below(word(column.label), ROW)] if kept else []

    def _coefficients(self, design: Design, columns: list[DesignColumn], symbols: list[Markup]) -> Iterator[Markup]:
        smooths = {call for call, term in getattr(design, "specials", {}).items() if isinstance(term, Smooth)}
        pairs = (pair for pair in zip(columns, symbols, strict=True) if smooths.isdisjoint(pair[0].product))
        for _, group in itertools.groupby(pairs, lambda pair: pair[0].term):
            products = [_product(symbol, *self._column(design, column)) for column, symbol in group]
            yield from products if len(products) <= MOST_COLUMNS else (products[0], words("…"), products[-1])

    def parts(self, node: Node) -> list[Markup]:
        """The node's value on row i, as parts to be added."""
        match node:
            case Predictor():
                nested = dict.fromkeys(tuple(self.parts(term)) for term in node.terms)  # a smooth has a node per level
                return [part for parts in nested for part in parts]
            case SplineTerm():
                return [self.written(node.smooth.call)]
            case HilbertTerm():
                return [self.written(node.process.call)]
            case UnevenSteps() | ErrorEffect():  # written with their slopes
                return []
            case Forecast():
                return self.parts(node.mean)
            case Linear() | Part():
                columns = node.columns if isinstance(node, Linear) else node.design.columns
                return list(self._coefficients(node.design, columns, [parameter(s.name) for s in node.scalars]))
            case GroupTerm():
                group = row(word(node.block.grouping.name), bracketed(ROW, "[]"))
                symbols = [self._deviation(node, position, group) for position in node.positions]
                return list(self._coefficients(node.design, node.design.columns, symbols))
            case Value():
                return [parameter(node.scalar.name)]
            case Levels():
                return [self.symbol(node.about)]
            case Share():
                return [parameter(node.simplex.names[node.index])]
            case Expression():
                return [self.written(node.written)]
            case Piecewise():
                return [expression(part, lambda key: self.whole(node.nodes[key])) for _, part in summands(node.tree)]
            case Place():
                shifts = node.point.shifts
                own = [parameter(shifts.name, row(word(shifts.grouping.name), bracketed(ROW, "[]")))] if shifts else []
                return [parameter(node.point.name), *own]
            case Past():
                return [bracketed(row(self.whole(node.axis), sign(">="), self.whole(node.place)), "[]")]
        if node.about in self.model.rows:
            return [below(word(node.about), ROW)]
        return [below(words(node.about or "the rest of the term"), ROW)]

    def whole(self, node: Node) -> Markup:
        parts = _added(self.parts(node))
        return bracketed(row(*parts)) if parts[1:] else parts[0]

    @staticmethod
    def _deviation(term: GroupTerm, position: int, group: Markup) -> Markup:
        column = term.block.columns[position]
        if column.array_label is None:
            return parameter(column.array, group)
        return below(word("r"), group, word(column.label))

    def _quantity(self, likelihood: Likelihood, name: str) -> Markup:
        nodes = [likelihood.inputs[key] for key in names_in(likelihood.quantities[name]) if key in likelihood.inputs]
        return parameter(name, *([] if all(isinstance(node, Value | Share) for node in nodes) else [ROW]))

    def _distribution(self, likelihood: Likelihood) -> list[Markup]:
        calls, family = likelihood.response.additions.calls, likelihood.family
        given = [self.written(calls["trials"]["n"])] if "trials" in calls else []
        symbols = {name: self._quantity(likelihood, name) for name in likelihood.quantities}
        if "se" in calls:
            error = self.written(calls["se"]["x"])
            noise = [name for name, tree in likelihood.quantities.items() if "sigma" in names_in(tree)]
            squares = [tag("msup", part, number(2)) for part in (*(symbols[name] for name in noise), error)]
            symbols[noise[0] if noise else "se"] = tag("msqrt", listed(squares, "+")) if noise else error
        if isinstance(likelihood, Autocorrelated):
            first = next(iter(symbols))
            symbols[first] = row(symbols[first], sign("+"), below(word("c"), ROW))
        if not family.parts:
            return [_law(family.name, *given, *symbols.values())]
        weights, classes = list(symbols)[-len(family.parts) :], []
        for weight, part in zip(weights, family.parts, strict=True):
            read = names_in(part.density).keys()
            own = [symbols[name] for name, tree in likelihood.quantities.items() if names_in(tree).keys() & read]
            classes.append(_product(symbols[weight], _law(part.name, *given, *(own or [words("fixed probabilities")]))))
        return _added(classes)

    def _likelihood(self, likelihood: Likelihood) -> Iterator[Line]:
        response = likelihood.response
        notes = [show(call.call) for kind, call in response.additions.calls.items() if kind not in ("trials", "se")]
        if isinstance(likelihood, Correlated):
            notes.append("residuals correlated across responses")
        yield Line(self.written(response.tree), "∼", self._distribution(likelihood), ", ".join(notes))
        for name, tree in likelihood.quantities.items():
            left, keys = self._quantity(likelihood, name), [key for key in names_in(tree) if key in likelihood.inputs]
            if all(isinstance(likelihood.inputs[key], Value | Share) for key in keys):
                continue
            link = next((link for link in LINKS.values() if link.back(Name(keys[0])) == tree), None)
            if link:
                linked = left if tree == Name(keys[0]) else applied(link.name, left)
                yield Line(linked, "=", _added(self.parts(likelihood.inputs[keys[0]])))
            else:
                yield Line(left, "=", [expression(tree, lambda key: self.whole(likelihood.inputs[key]))])
        if isinstance(likelihood, Autocorrelated):
            lags = [
                _product(self.whole(node), below(word(letter), row(ROW, sign("-"), number(lag))))
                for letter, nodes in (("e", likelihood.process.ar), ("u", likelihood.process.ma))
                for lag, node in enumerate(nodes, 1)
            ]
            note = "e is the response less its mean" + ", and u is e less c" * bool(likelihood.process.ma)
            yield Line(below(word("c"), ROW), "=", _added(lags), note)

    def _equations(self) -> Iterator[Line]:
        document, ode = self.model.document, self.model.document.spec.ode
        for name, state in ode.states.items() if ode else ():
            rate, initial = (document.tree(text, "ode", "states", name) for text in (state.rate, state.initial))
            slope = tag("mfrac", row(word("d"), parameter(name)), row(word("d"), word(ode.time if ode else "")))
            yield Line(slope, "=", [expression(rate)])
            yield Line(row(parameter(name), bracketed(words("start"))), "=", [expression(initial)])

    def _groups(self) -> Iterator[Line]:
        for block, term in {term.block: term for term in self.model.group_terms}.items():
            index, note = _product(word(block.grouping.name), word("j")), f"for j from 1 to {block.size:,}"
            symbols = [self._deviation(term, position, index) for position in range(len(block.columns))]
            sds = [parameter(column.sd.name) for column in block.columns]
            for correlation, members in block.correlations:
                spread = applied("diag", *(sds[i] for i in members))
                law = applied("MVNormal", number(0), _product(word("S"), parameter(correlation.own_key), word("S")))
                yield Line(bracketed(listed(symbols[i] for i in members)), "∼", [law], note)
                yield Line(word("S"), "=", [spread])
            joint = {i for _, members in block.correlations for i in members}
            for i in (i for i in range(len(sds)) if i not in joint):
                yield Line(symbols[i], "∼", [_law("normal", number(0), sds[i])], note)
        for point in dict.fromkeys(node.point for node in self.model.nodes if isinstance(node, Place)):
            if shifts := point.shifts:
                note = f"for each {shifts.grouping.name} j; they sum to zero and keep the order"
                yield Line(
                    parameter(shifts.name, word("j")), "∼", [_law("normal", number(0), parameter(shifts.sd.name))], note
                )

    @staticmethod
    def _prior(owner: Parameter) -> Line:
        prior, left = owner.prior, parameter(owner.own_key)
        if isinstance(owner, Scalar) and not owner.centring:
            left = parameter(owner.name)
        if isinstance(owner, Scalar) and owner.is_fixed:
            return Line(left, "=", [expression(prior.call.arguments[0])])
        named = (row(word(key), sign("="), expression(value)) for key, value in prior.call.options)
        right = [_law(prior.kind, *map(expression, prior.call.arguments), *named)]
        if prior.low or prior.high:
            ends = (
                expression(end) if end else number(far) for end, far in ((prior.low, -math.inf), (prior.high, math.inf))
            )
            right.append(row(TIMES, word("T"), bracketed(listed(ends), "[]")))
        return Line(left, "∼", right, owner.note())

    def _priors(self) -> Iterator[Line]:
        """A long run of the same prior takes one line."""
        for _, alike in itertools.groupby(
            map(self._prior, self.model.parameters.parameters), lambda x: (x.right, x.note)
        ):
            lines = list(alike)
            span = replace(lines[0], left=listed([lines[0].left, words("…"), lines[-1].left]))
            yield from lines if len(lines) <= MOST_COLUMNS else [span]

    def blocks(self) -> Iterator[list[Line]]:
        """The responses, what their parameters rest on, and the priors if they are few."""
        model = self.model
        for likelihood in model.likelihoods:
            yield list(self._likelihood(likelihood))
        named = [
            (name, node)
            for name, node in model.named.items()
            if isinstance(node, Predictor) and name not in self.levels
        ]
        yield [*self._equations(), *(Line(self.symbol(name), "=", _added(self.parts(node))) for name, node in named)]
        yield [
            Line(below(word(name), ROW), "=", [expression(tree, word)], "derived from the data")
            for name, tree in model.steps.derived.items()
            if name in model.used
        ]
        yield list(self._groups())
        if len(priors := list(self._priors())) <= MOST_PRIORS:
            yield priors


def notation(model: Model) -> list[list[Line]]:
    return [block for block in Notation(model).blocks() if block]
