"""The likelihood of a response whose rows each belong to one of several unseen classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.families.family import Family
from bayesfit.families.links import Link
from bayesfit.features.mixture.family import mix
from bayesfit.features.mixture.ordering import Mixed
from bayesfit.formula.tree import Call, Tree, names_in
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.limits import limited
from bayesfit.likelihoods.response import Response
from bayesfit.notation.mathml import parameter, words
from bayesfit.notation.symbols import Notation, added, distribution, product
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.simplex import Simplex
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node, Scope


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes that one or more responses share."""

    labels: tuple[str, ...]
    weights: tuple[str, ...]  # the names of their weights among the results
    log_weights: tuple[Tree, ...]
    nodes: tuple[tuple[str, Node], ...]  # that the log weights name
    alike: tuple[tuple[int, ...], ...]  # sets of classes with the same family and formulas, which are kept in order
    leading: tuple[Response, ...]  # for each alike class in turn, the response in which it lies below the rest
    is_nonlinear: bool


@dataclass(frozen=True)
class Component:
    """A response's distribution in one class, with the parameters that set its centre and spread if there are such."""

    family: Family
    link: Link
    intercept: Scalar | None
    sigma: Scalar | None


class ClassWeight(Node):
    """One element of the simplex of weights."""

    is_constant = is_rowwise = True

    def __init__(self, simplex: Simplex, index: int) -> None:
        self.simplex, self.index = simplex, index

    def value(self, scope: Scope) -> Numeric:
        return scope.values[self.simplex.names[self.index]][:, None]

    def stan(self, writer: Writer) -> Code:
        return Code(f"{writer.of(self.simplex)}[{self.index + 1}]")

    def notation(self, notation: Notation) -> list[Markup]:
        return [parameter(self.simplex.names[self.index])]


class Mixture(Likelihood):
    """Its family is the weighted sum of the components."""

    def __init__(self, mixed: Mixed, shared: Classes) -> None:
        top, bindings = mixed.top, [bound.binding for bound in mixed.classes]
        nodes = {key: node for binding in bindings for key, node in binding.nodes.items()} | dict(shared.nodes)
        quantities = {key: tree for binding in bindings for key, tree in binding.quantities.items()}
        quantities |= {name: Call("exp", (log,)) for name, log in zip(shared.weights, shared.log_weights, strict=True)}
        family = mix([binding.bound_family() for binding in bindings], shared.log_weights)
        super().__init__(top.response, family, top.link, nodes, quantities)
        self.shared, self.classes = shared, shared.labels
        self.unmixed = top.family  # as at the top of the spec
        self.components = [
            Component(each.binding.family, each.binding.link, each.intercept, each.binding.scalar("sigma"))
            for each in mixed.classes
        ]

    def class_log_weights(self, scope: Scope) -> Floats:
        """The log probability of each class before the response is seen, along a last axis."""
        return self._stacked(scope, self.family.log_weights)

    def class_probabilities(self, scope: Scope) -> Floats:
        """The probability of each class given the row's response if it has one, along a last axis."""
        if not self.response.is_in(scope.rows):
            return np.exp(self.class_log_weights(scope))
        parts = [limited(part, "cens" in self.response.additions.calls, False).density for part in self.family.parts]
        logs = np.stack([self.full(scope, part) for part in parts], axis=-1) + self.class_log_weights(scope)
        return np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))

    def mean(self, scope: Scope) -> Floats:
        """Among angles, a class pulls the mean direction as hard as it is concentrated."""
        if self.is_truncated or not all(part.support.is_circular for part in self.family.parts):
            return super().mean(scope)
        from scipy.special import i0e, i1e

        mu, kappa = (self._stacked(scope, [part.density.children()[i] for part in self.family.parts]) for i in (1, 2))
        return np.angle((np.exp(self.class_log_weights(scope) + 1j * mu) * i1e(kappa) / i0e(kappa)).sum(axis=-1))

    def distribution(self, given: list[Markup], symbols: dict[str, Markup]) -> list[Markup]:
        terms = []
        for weight, part in zip(self.shared.weights, self.family.parts, strict=True):
            read = names_in(part.density).keys()
            own = [symbols[name] for name, tree in self.quantities.items() if names_in(tree).keys() & read]
            own = own or [words("fixed probabilities")]
            terms.append(product(symbols[weight], distribution(part.name, *given, *own)))
        return added(terms)
