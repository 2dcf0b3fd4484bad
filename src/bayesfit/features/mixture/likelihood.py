"""The likelihood of rows that each belong to one of several unseen classes, for one response or for several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import Location
from bayesfit.families.categories import log_sum, softmax, with_probabilities
from bayesfit.families.family import Family
from bayesfit.features.mixture.ordering import Mixed, order_classes
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Name, Number, Tree, names_in, total
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.limits import limited
from bayesfit.likelihoods.variant import Joint, Member
from bayesfit.model.graph import Graph
from bayesfit.model.units import unitless
from bayesfit.notation.mathml import parameter, words
from bayesfit.notation.symbols import Notation, added, distribution, product
from bayesfit.parameters.simplex import Simplex
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Naming
from bayesfit.terms.node import Node, Scope


def mix(parts: Sequence[Family], log_weights: Sequence[Tree]) -> Family:
    """The weighted sum of these families, whose parameters must already have distinct names."""

    def weighted(logs: Sequence[Tree | None]) -> list[Tree]:
        return [template("w + x", w=w, x=x) for w, x in zip(log_weights, logs, strict=True) if x]

    def average(values: Sequence[Tree]) -> Tree:
        return total(*(template("exp(w) * x", w=w, x=x) for w, x in zip(log_weights, values, strict=True)))

    def tail(logs: Sequence[Tree | None]) -> Tree | None:
        return log_sum(weighted(logs)) if all(logs) else None

    # A class is chosen in turn, with its part of the weight that is left.
    draw = parts[-1].draw
    for k in reversed(range(len(parts) - 1)):
        probability = template("pmin(exp(w - left), 1)", w=log_weights[k], left=log_sum(log_weights[k:]))
        draw = template("ifelse(bernoulli_rng(p), a, b)", p=probability, a=parts[k].draw, b=draw)
    tests = " & ".join(f"({test})" for test in dict.fromkeys(part.support.test for part in parts))
    words = " that are also ".join(dict.fromkeys(part.support.words for part in parts))
    family = replace(
        parts[0],
        name=f"mixture of {' and '.join(dict.fromkeys(part.name for part in parts))}",
        density=log_sum(weighted([part.density for part in parts])),
        draw=draw,
        mean=average([part.mean for part in parts]),
        support=replace(max((part.support for part in parts), key=lambda s: s.floor), test=tests, words=words),
        lcdf=tail([part.lcdf for part in parts]),
        lccdf=tail([part.lccdf for part in parts]),
        quantile=None,
        is_normal=False,
        has_heavy_tails=any(part.has_heavy_tails for part in parts),
        parts=tuple(parts),
        log_weights=tuple(log_weights),
    )
    if family.response not in ("ordered", "unordered"):
        return family
    # On the scale of probabilities, where a class that rules a choice out is a plain zero.
    columns = zip(*(part.log_probabilities for part in parts), strict=True)
    mixed = [average([template("exp(x)", x=log) for log in column]) for column in columns]
    return with_probabilities(family, [template("log(p)", p=each) for each in mixed])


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


class Classes(Frozen):
    """The classes that one or more responses share. Their weights are a simplex, or follow a formula of log odds."""

    def __init__(self, graph: Graph, responses: list[Mixed], labels: list[str], where: Location | None) -> None:
        self.responses, self.labels, self.is_nonlinear = responses, labels, graph.is_nonlinear
        self.alike, self.leading = order_classes(graph, responses, where)
        top = responses[0].top
        names, stem = (["theta"], "theta") if len(responses) > 1 else (top.names_of("theta"), top.stem("theta"))
        self.weights = [f"{names[-1]}[{text}]" for text in labels]  # their names among the results
        self.nodes: dict[str, Node] = {}  # that the log weights name
        keys = [Name(f"theta {k}") for k in range(len(labels))]
        if line := graph.line(names):
            units = replace(unitless(0.0), weight=0)
            for k in range(1, len(labels)):  # against the first class
                naming = Naming((*names, self.weights[k]), is_mean=False, rank=4)
                self.nodes[keys[k].name] = graph.predictor(line.right, naming, lambda _: units, f"{stem}_class{k + 1}")
            self.log_weights = softmax([Number(0), *keys[1:]])
        else:
            simplex = graph.context.parameters.add(Simplex(names[-1], labels, names, stem=stem))
            self.nodes |= {key.name: ClassWeight(simplex, k) for k, key in enumerate(keys)}
            self.log_weights = [Call("log", (key,)) for key in keys]


class Mixture(Likelihood):
    """Its family is the weighted sum of those that the response has in each class."""

    def __init__(self, mixed: Mixed, shared: Classes) -> None:
        top, bindings = mixed.top, [bound.binding for bound in mixed.classes]
        nodes = {key: node for binding in bindings for key, node in binding.nodes.items()} | shared.nodes
        quantities = {key: tree for binding in bindings for key, tree in binding.quantities.items()}
        quantities |= {name: Call("exp", (log,)) for name, log in zip(shared.weights, shared.log_weights, strict=True)}
        family = mix([binding.bound_family() for binding in bindings], shared.log_weights)
        super().__init__(top.response, family, top.link, nodes, quantities)
        self.shared, self.classes = shared, shared.labels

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


class SharedClasses(Joint):
    """A row is in one class for all of these responses, which are independent within it."""

    def __init__(self, mixtures: list[Mixture]) -> None:
        super().__init__(mixtures)
        self.log_weights = mixtures[0].class_log_weights
        # For each response, its likelihood within each class.
        self.parts = [
            [Likelihood(each.response, part, each.link, each.inputs, {}) for part in each.family.parts]
            for each in mixtures
        ]

    def by_class(self, index: int, scope: Scope) -> Floats:
        """One response's log density in each class, along a last axis."""
        return np.stack([part.full(scope, part.density) for part in self.parts[index]], axis=-1)


class SharingResponse(Member[SharedClasses]):
    def log_density(self, scope: Scope) -> Floats:
        # The responses are mostly asked for in turn, so each leaves its sum for the next.
        joint = self.joint
        before = scope.known.pop((joint, self.index), None)
        if before is None:
            before = sum((joint.by_class(index, scope) for index in range(self.index)), joint.log_weights(scope))
        after = before + joint.by_class(self.index, scope)
        if self.index + 1 < len(joint.margins):
            scope.known[joint, self.index + 1] = after
        earlier, own = (np.logaddexp.reduce(logs, axis=-1) for logs in (before, after))
        given = own - np.where(np.isfinite(earlier), earlier, 0)
        return given * self.full(scope, self.weights) if self.weights else given

    def class_probabilities(self, scope: Scope) -> Floats:
        """The probability of each class, given all the responses that the rows have."""
        seen = (index for index, each in enumerate(self.joint.margins) if each.response.is_in(scope.rows))
        logs = sum((self.joint.by_class(index, scope) for index in seen), self.joint.log_weights(scope))
        return np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Draws in the same class as the other responses on the same scope and chunk of rows."""
        uniform = self.shared_stream(scope, rng).random((*scope.shape, 1))
        chosen = (uniform > np.exp(self.joint.log_weights(scope)).cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        drawn = np.zeros(scope.shape)
        for number, part in enumerate(self.joint.parts[self.index]):
            drawn = np.where(chosen == number, part.simulate(scope, rng), drawn)
        return drawn
