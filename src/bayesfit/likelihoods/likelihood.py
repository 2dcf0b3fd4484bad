"""A likelihood ties a family to a response's rows. Here they are independent given the nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.families.family import Family
from bayesfit.families.links import LINKS, Link
from bayesfit.formula.parse import template
from bayesfit.formula.simplify import COMPLEMENTS, simplify
from bayesfit.formula.tree import Binary, Call, Name, Tree, names_in, show, total
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.limits import Truncation, limited
from bayesfit.likelihoods.response import Response
from bayesfit.notation.mathml import applied, expression, listed, number, parameter, row, sign, tag
from bayesfit.notation.symbols import ROW, Line, Notation, added, distribution
from bayesfit.priors.calls import DistributionEvaluator, on_link_scale
from bayesfit.stancode.writer import Planned
from bayesfit.terms.node import Node, Scope


def guards(family: Family) -> list[Tree]:
    """Returns terms that are zero, or NaN where mu is out of range, which a density's formula would not check."""
    if family.parts:
        return [guard for part in family.parts for guard in guards(part)]
    match family.valid:
        case None | Call("exp" | "log1p_exp") | Binary("^"):
            return []
        case Binary("*", Call(function), _) if function in COMPLEMENTS:
            return []
    return [template("0 * sqrt(x + 1e-300)", x=family.valid)]


class TimeOrder(NamedTuple):
    """Each fitted row's time, and the number of its series."""

    times: Floats
    codes: Ints


class Likelihood(Frozen, Planned[None]):
    """Arrays are (draws, rows), with a last axis of categories where a docstring says so.

    The family's expressions name `inputs`, and have the links written in. `replaced` gives the same likelihood
    with other inputs or another density, and a `Variant` wraps one to make its rows or responses depend on each other.
    """

    is_independent = True  # whether a row's density needs no other row and no other response
    given: Sequence[Likelihood] = ()  # the other responses on which its density is conditional
    time_order: TimeOrder | None = None  # if a row's density is conditional on the earlier rows of its series
    classes: Sequence[str] = ()  # the labels of the latent classes that a row may be in

    def __init__(
        self, response: Response, family: Family, link: Link, nodes: Mapping[str, Node], quantities: Mapping[str, Tree]
    ) -> None:
        """`quantities` are the family's parameters on their natural scale, by the user's names."""
        self.response, self.link, self.quantities = response, link, quantities
        self.family = family.map(simplify)
        self.inputs: dict[str, Node] = {**nodes, **response.data}
        calls = response.additions.calls
        observed = limited(self.family, "cens" in calls, "trunc" in calls)
        self.is_truncated, self.is_normal = "trunc" in calls, observed.is_normal
        self.density = total(on_link_scale(observed.density), *guards(self.family))
        if response.may_be_missing:
            self.density = template("pick(is_missing(y), x, 0)", x=self.density)
        self.weights = Name("weights") if "weights" in calls else None

    @property
    def name(self) -> str:
        return self.response.name

    @property
    def nodes(self) -> list[Node]:
        return list(self.inputs.values())

    @property
    def predictor(self) -> Node | None:
        """The mean on its link scale, if there is just one."""
        return self.inputs.get("mu")

    @property
    def scale(self) -> Tree:
        """The standard deviation of a normal family, as an expression in the inputs."""
        return self.family.density.children()[-1]

    def evaluate(self, scope: Scope, tree: Tree, rng: np.random.Generator | None = None, **given: Numeric) -> Numeric:
        """Returns the value of an expression in the inputs. It reads only the columns that the tree needs."""
        return DistributionEvaluator(self._values(scope, [tree], given), scope.shape, rng)(tree)

    def _values(self, scope: Scope, trees: Sequence[Tree], given: Mapping[str, Numeric]) -> dict[str, Numeric]:
        needed = (name for name in names_in(*trees) if name in self.inputs and name not in given)
        return {**{name: scope.of(self.inputs[name]) for name in needed}, **given}

    def _stacked(self, scope: Scope, trees: Sequence[Tree]) -> Floats:
        found = DistributionEvaluator(self._values(scope, trees, {}), scope.shape).each(trees)
        return np.stack([np.broadcast_to(values, scope.shape) for values in found], axis=-1)

    def _truncation(self, scope: Scope) -> Truncation:
        values = self._values(scope, [self.family.draw, Name("lb"), Name("ub")], {})
        return Truncation.of(self.family, values, scope.shape)

    def full(self, scope: Scope, tree: Tree, rng: np.random.Generator | None = None) -> Floats:
        return np.broadcast_to(self.evaluate(scope, tree, rng), scope.shape)

    def log_density(self, scope: Scope) -> Floats:
        return self.full(scope, template("weights * x", x=self.density) if self.weights else self.density)

    def probabilities(self, scope: Scope) -> Floats:
        """Returns the probability of each category, along a last axis."""
        return np.exp(self._stacked(scope, self.family.log_probabilities))

    def mean(self, scope: Scope) -> Floats:
        """Returns the expected response: for categories, the probability or count of each, along a last axis."""
        if self.family.log_probabilities:
            trials = self.full(scope, Name("trials"))[..., None] if self.family.has_trials else 1
            return trials * self.probabilities(scope)
        if self.is_truncated:
            with np.errstate(all="ignore"):
                return np.broadcast_to(self._truncation(scope).mean(), scope.shape)
        return self.full(scope, self.family.mean)

    def sd(self, scope: Scope) -> Numeric:
        """Returns the standard deviation of a normal response about its `mean`."""
        return self.evaluate(scope, self.scale)

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Returns draws shaped as `Response.observed`, which keep within truncation bounds and are never censored."""
        if self.family.log_probabilities:
            chances = self.probabilities(scope)
            if self.family.has_trials:
                trials = self.full(scope, Name("trials")).astype(np.int64)
                return rng.multinomial(trials, chances / chances.sum(axis=-1, keepdims=True)).astype(float)
            return (rng.random((*scope.shape, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=-1, dtype=float)
        if self.is_truncated:
            with np.errstate(all="ignore"):
                return self._truncation(scope).draw(rng)
        return self.full(scope, self.family.draw, rng)

    def class_probabilities(self, scope: Scope) -> Floats:
        """Returns the probability of each of `classes`, along a last axis."""
        return np.empty((*scope.shape, 0))

    def distribution(self, given: list[Markup], symbols: dict[str, Markup]) -> list[Markup]:
        """Returns the report's right side, as parts to be added, from the symbols of the trials and the parameters."""
        return [distribution(self.family.name, *given, *symbols.values())]

    def notation(self, notation: Notation) -> list[Line]:
        return self.lines(notation)

    def lines(self, notation: Notation, shift: Markup | None = None) -> list[Line]:
        """Returns the response's distribution, with `shift` added to its mean, and what its parameters equal."""
        calls, inputs = self.response.additions.calls, self.inputs
        symbols, equations = dict[str, Markup](), list[Line]()
        for name, tree in self.quantities.items():
            keys = [key for key in names_in(tree) if key in inputs]
            if all(inputs[key].is_constant for key in keys):
                symbols[name] = parameter(name)
                continue
            symbols[name] = left = parameter(name, ROW)
            if link := next((link for link in LINKS.values() if link.back(Name(keys[0])) == tree), None):
                linked = left if tree == Name(keys[0]) else applied(link.name, left)
                equations.append(Line(linked, "=", added(inputs[keys[0]].notation(notation))))
            else:
                equations.append(Line(left, "=", [expression(tree, lambda key: notation.whole(inputs[key]))]))
        if shift:
            mean = next(iter(symbols))
            symbols[mean] = row(symbols[mean], sign("+"), shift)
        given = [notation.written(calls["trials"]["n"])] if "trials" in calls else []
        if "se" in calls:
            error = notation.written(calls["se"]["x"])
            noise = [name for name, tree in self.quantities.items() if "sigma" in names_in(tree)]
            squares = [tag("msup", part, number(2)) for part in (*(symbols[name] for name in noise), error)]
            symbols = symbols | ({noise[0]: tag("msqrt", listed(squares, "+"))} if noise else {"se": error})
        note = ", ".join(show(call.call) for kind, call in calls.items() if kind not in ("trials", "se"))
        return [Line(notation.written(self.response.tree), "∼", self.distribution(given, symbols), note), *equations]
