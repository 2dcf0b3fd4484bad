"""Latent classes: the `mixture` key."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.errors import InputError, listing
from bayesfit.families.categories import softmax, with_probabilities
from bayesfit.families.family import Family
from bayesfit.families.links import LINKS, Link
from bayesfit.families.registry import find_family, find_link
from bayesfit.features.mixture.family import mix
from bayesfit.features.mixture.shared_classes import SharedClasses
from bayesfit.features.mixture.starts import Slots, cluster_starts, sample_of, separating_columns
from bayesfit.formula.expand import Formula, Terms, expand, split_formula
from bayesfit.formula.indexed import indexed
from bayesfit.formula.tree import Call, Name, Number, Tree, Unary, label, names_in, show
from bayesfit.formula.unsupported import not_supported
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.model.graph import Binding, Graph
from bayesfit.model.units import typical_of, unitless
from bayesfit.notation.mathml import parameter
from bayesfit.notation.symbols import Notation
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.simplex import Simplex
from bayesfit.priors.prior import JOINT
from bayesfit.spec.document import Document
from bayesfit.spec.schema import ClassSpec
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Naming
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Data, Node, Scope, Value

MAX_CLASSES = 50
SUM_TOLERANCE = 1e-6


@dataclass(frozen=True)
class LatentClass:
    """A class as written. What it leaves out comes from the top of the spec."""

    name: str
    family: Family | None
    link: Link | None
    lines: dict[str, Formula]  # by their left sides; "" is for any response
    probs: list[Tree] | None

    @property
    def trees(self) -> list[Tree]:
        return [*(line.right for line in self.lines.values()), *(self.probs or [])]

    def formula_for(self, main: Formula) -> Formula | None:
        return self.lines.get(label(main.response)) or self.lines.get("")


def read_classes(document: Document) -> list[LatentClass]:
    written = document.spec.mixture
    if written and not 2 <= len(written) <= MAX_CLASSES:
        remedy = "Name them, as in mixture: {short: {}, long: {}}."
        raise InputError(f"a mixture needs 2 to {MAX_CLASSES} classes", document.key_at("mixture"), remedy)
    return [_read_class(name, spec or ClassSpec(), document) for name, spec in written.items()]


def _read_class(name: str, spec: ClassSpec, document: Document) -> LatentClass:
    path = "mixture", name
    family = link = None
    if spec.family:
        family = find_family(spec.family.name, document.at(*path, "family", "name"))
        link = LINKS[find_link(family, spec.family.link, document.at(*path, "family", "link"))]
    lines: dict[str, Formula] = {}
    for index, text in enumerate(spec.formula or []):
        tree = document.tree(text, *path, "formula", index)
        is_bare = isinstance(tree, Unary) and tree.op == "~"
        line = Formula(Name("", where=tree.where), (), tree.children()[0]) if is_bare else split_formula(tree)
        if (left := label(line.response)) in lines:
            raise InputError(f"{left or 'the response'} has two formulas", line.response.where, "Join them into one.")
        lines[left] = replace(line, right=indexed(line.right)) if document.spec.nonlinear or document.spec.ode else line
    if spec.probs is not None and (spec.formula or spec.family):
        remedy = "Fixed probabilities leave nothing to estimate: remove one or the other."
        raise InputError("probs cannot be combined with a formula or a family", document.key_at(*path, "probs"), remedy)
    probs = (
        None if spec.probs is None else [document.tree(text, *path, "probs", k) for k, text in enumerate(spec.probs)]
    )
    return LatentClass(name, family, link, lines, probs)


class Share(Node):
    is_constant = is_rowwise = True

    def __init__(self, simplex: Simplex, index: int) -> None:
        self.simplex, self.index = simplex, index

    def value(self, scope: Scope) -> Numeric:
        return scope.values[self.simplex.names[self.index]][:, None]

    def stan(self, writer: Writer) -> Code:
        return Code(f"{writer.of(self.simplex)}[{self.index + 1}]")

    def notation(self, notation: Notation) -> list[Markup]:
        return [parameter(self.simplex.names[self.index])]


def _form(right: Tree, nonlinear: bool) -> object:
    """The same for `x + z` and `1 + z + x`."""
    if nonlinear:
        return right
    terms = expand(right)
    groups = frozenset((frozenset(g.grouping), g.correlated, _unordered(g.terms)) for g in terms.groups)
    return _unordered(terms), groups


def _unordered(terms: Terms) -> object:
    return terms.intercept, frozenset(map(frozenset, terms.products))


@dataclass(frozen=True)
class Mixed:
    """A response with its family bound in each class."""

    top: Binding
    bindings: list[Binding]
    forms: list[object]  # equal for classes that have the same family and formulas


def sharing_classes(graph: Graph, formulas: list[Formula]) -> list[list[int]]:
    """The responses that share a row's class: all but those that are given weights of their own."""
    groups: dict[str, list[int]] = {}
    for index, formula in enumerate(formulas):
        own = f"theta_{label(formula.response)}"
        is_apart = own in graph.lines or graph.context.parameters.matches([own])
        groups.setdefault(own if is_apart else "theta", []).append(index)
    return list(groups.values())


def with_shared_weights(formulas: list[Formula]) -> list[Formula]:
    """The responses have one density together, so weights() on any of them is for the whole row."""
    calls = [each for formula in formulas for each in formula.additions if isinstance(each, Call)]
    weights = list(dict.fromkeys(call for call in calls if call.function == "weights"))
    if len(weights) > 1:
        cause = "responses that share a row's class share its weight"
        raise InputError(cause, weights[1].where, f"Give {show(weights[0])} alone.")
    for call in (call for call in calls if call.function == "trunc" and len(formulas) > 1):
        remedy = "Remove it, or give that response classes of its own with a prior such as theta_y: dirichlet(1)."
        raise not_supported("trunc() in a mixture over several responses", call.where, remedy)
    lacking = ([call for call in weights if call not in formula.additions] for formula in formulas)
    return [replace(f, additions=(*f.additions, *more)) for f, more in zip(formulas, lacking, strict=True)]


def bind_classes(graph: Graph, top: Binding, formula: Formula, classes: list[LatentClass], document: Document) -> Mixed:
    mixed = Mixed(top, [], [])
    rights = [(latent.formula_for(formula) or formula).right for latent in classes if latent.probs is None]
    if formula.right not in (Number(1), *rights):
        remedy = f"Write {show(formula.response)} ~ 1. Predictors of the weights go in a line such as theta ~ age."
        raise InputError("no class uses this formula", formula.right.where, remedy)
    for number, latent in enumerate(classes):
        where = document.key_at("mixture", latent.name)
        family, link = latent.family or top.family, latent.link or top.link
        tags = (*top.tags, latent.name, *(f"{tag}_{latent.name}" for tag in top.tags))
        binding = Binding(top.response, family, link, tags, f" of class {number}")
        if (family.response, family.support.discrete) != (top.family.response, top.family.support.discrete):
            remedy = "Classes must all be continuous, all counts, or all of categories, like the top-level family."
            raise InputError(f"{family.name} cannot be mixed with {top.family.name}", where, remedy)
        if family.response == "counts" or (family.has_trials and "trials" not in top.response.data):
            raise InputError(f"{family.name} cannot be a class of this mixture", where, "Choose another family.")
        mixed.bindings.append(binding)
        if latent.probs is not None:
            _bind_probs(binding, latent.probs, graph)
            mixed.forms.append(number)
            continue
        own = latent.formula_for(formula) or formula
        if not set(own.additions) <= set(formula.additions):
            remedy = f"Start it with {show(formula.response)} ~, or just with ~."
            raise InputError("what follows the bar belongs in the main formula", own.response.where, remedy)
        graph.bind(binding, own.right, latent.lines)
        lines = (graph.line(binding.names_of(each.name), latent.lines) for each in graph.dpars(binding))
        forms = _form(own.right, graph.nonlinear), *(line and _form(line.right, False) for line in lines)
        mixed.forms.append((family.name, link.name, forms))
    return mixed


def check_lines(classes: list[LatentClass], responses: list[Mixed]) -> None:
    """That each of a class's lines is for a response or a parameter."""
    for number, latent in enumerate(classes):
        bindings = [each.bindings[number] for each in responses]
        known = {name for b in bindings for each in b.family.dpars for name in b.names_of(each.name)}
        known |= {"", *(binding.response.name for binding in bindings)}
        for place, (name, line) in enumerate(latent.lines.items()):
            if name not in known and place == 0:
                remedy = f"Start it with {show(bindings[0].response.tree)} ~, or just with ~."
                raise InputError("a class's first formula must be for the response", line.response.where, remedy)
            if name not in known:
                raise InputError(f'{bindings[0].family.name} has no parameter "{name}"', line.response.where)


def _leading(graph: Graph, responses: list[Mixed]) -> list[Mixed]:
    """For each alike class in turn, the response in which it lies below the rest. In a tie, labels would switch."""
    count = len(responses[0].bindings)
    context, able = graph.context, [each for each in responses if all(map(_anchor, each.bindings))] or responses[:1]
    if len(able) == 1:
        return able * (count - 1)

    def has_own_priors(each: Mixed) -> bool:
        keys = (context.parameters.matches(anchor.keys) for anchor in map(_anchor, each.bindings) if anchor)
        return len({context.parameters.given[found[-1]] if found else None for found in keys}) > 1

    def learn() -> list[int]:
        stated = [place for place, each in enumerate(able) if has_own_priors(each)]
        if stated or not all(each.top.response.is_measured for each in able):
            return (stated[:1] or [0]) * (count - 1)
        observed = np.nan_to_num(np.array([each.top.response.observed(context.rows) for each in able]).T)
        return separating_columns(sample_of(observed, context.weights), count)

    return [able[place] for place in context.columns.fitted_state.recall("the responses that order the classes", learn)]


def mixture_likelihoods(
    graph: Graph, responses: list[Mixed], labels: list[str], document: Document
) -> list[Likelihood]:
    """For responses that share a row's class."""
    alike: dict[object, list[int]] = {}
    for number in range(len(labels)):
        alike.setdefault(tuple(each.forms[number] for each in responses), []).append(number)
    leading = _leading(graph, responses)
    anchors = {id(binding): _anchor(binding) for each in responses for binding in each.bindings}
    for group in alike.values():
        for step, each in enumerate(leading[: len(group) - 1]):
            rest = [each.bindings[number] for number in group[step:]]
            _hold_above([anchors[id(binding)] for binding in rest], graph, document)
        _start_apart([(leading[0].bindings[n], anchors[id(leading[0].bindings[n])]) for n in group], graph)
    names, shares = ["theta"] if responses[1:] else leading[0].top.names_of("theta"), dict[str, Node]()
    weights, found = _log_weights(graph, names, labels, shares), list[Likelihood]()
    for each in responses:
        nodes = {key: node for binding in each.bindings for key, node in binding.nodes.items()} | shares
        quantities = {key: tree for binding in each.bindings for key, tree in binding.quantities.items()}
        quantities |= {f"{names[-1]}[{text}]": Call("exp", (w,)) for text, w in zip(labels, weights, strict=True)}
        family = mix([binding.bound_family() for binding in each.bindings], weights)
        found.append(Likelihood(each.top.response, family, each.top.link, nodes, quantities))
        found[-1].classes = labels
    results = [f"{names[-1]}[{text}]" for text in labels]
    found[0].other_starts = partial(_starts, graph, responses, leading, results, [*alike.values()])
    if len(found) == 1:
        return found
    steps = [each.top.response.name for each in leading[: max(map(len, alike.values())) - 1]]
    order = f" Alike classes rise in {steps[0]}." if steps else ""
    if len(set(steps)) > 1:
        order = f" Alike classes in turn lie below the rest in {listing(steps)}."
    graph.context.notes.append(f"Each row is in one class for {listing(each.name for each in found)}.{order}")
    members: list[SharedClasses] = []
    return [SharedClasses(each, members) for each in found]


def _starts(
    graph: Graph, responses: list[Mixed], leading: list[Mixed], shares: list[str], alike: list[list[int]]
) -> list[dict[str, float]]:
    units = [(each, graph.mean_units(each.top)(0.0)) for each in responses]
    units = [(each, own) for each, own in units if own.target is not None]
    if not units or graph.nonlinear:
        return []
    slots = [Slots([], [], share) for share in shares]
    for each, own in units:
        for binding, slot in zip(each.bindings, slots, strict=True):
            anchor, sigma = _anchor(binding), binding.nodes.get("sigma" + binding.suffix)
            is_same_scale = graph.mean_units(binding)(0.0).centre == own.centre
            slot.intercepts.append(anchor if anchor and anchor.stem == "coefficient" and is_same_scale else None)
            slot.sigmas.append(sigma.scalar if isinstance(sigma, Value) else None)
    targets = np.array([own.target for _, own in units]).T
    places = {each.top.response: place for place, (each, _) in enumerate(units)}
    columns = [places.get(each.top.response, 0) for each in leading]
    return cluster_starts(sample_of(targets, graph.context.weights), slots, alike, columns)


def _log_weights(graph: Graph, names: list[str], labels: list[str], nodes: dict[str, Node]) -> list[Tree]:
    """Shares, or with a formula log odds against the first class."""
    keys, line = [Name(f"theta {k}") for k in range(len(labels))], graph.line(names)
    if line is None:
        simplex = graph.context.parameters.add(Simplex(names[-1], labels, names))
        nodes.update({key.name: Share(simplex, k) for k, key in enumerate(keys)})
        return [Call("log", (key,)) for key in keys]
    for key, text in zip(keys[1:], labels[1:], strict=True):
        naming = Naming((*names, f"{names[-1]}[{text}]"), is_mean=False, rank=4)
        nodes[key.name] = graph.predictor(line.right, naming, lambda _: replace(unitless(0.0), weight=0), "odds")
    return softmax([Number(0), *keys[1:]])


def _bind_probs(binding: Binding, probs: list[Tree], graph: Graph) -> None:
    response: Response = binding.response
    place = probs[0].where if probs else None
    if not binding.family.log_probabilities:
        raise InputError("probs needs a response of categories", place, "Write family: categorical.")
    if len(probs) != len(response.levels):
        remedy = f"Give one for each of: {', '.join(response.levels)}."
        raise InputError(f"{len(probs)} probs for {len(response.levels)} categories", place, remedy)

    for name, node in names_in(*probs).items():
        if name not in graph.context.rows and graph.context.parameters.matches([name]):
            remedy = "To estimate a class's probabilities, give it a formula in place of probs."
            raise InputError("probs take numbers and columns, not parameters", node.where, remedy)

    def chances(rows: Table) -> Floats:
        values = np.array([graph.context.columns.on(rows).finite(tree) for tree in probs])
        bad = (values < 0).any(axis=0) | (np.abs(values.sum(axis=0) - 1) > SUM_TOLERANCE)
        if bad.any():
            found = ", ".join(f"{value:.7g}" for value in values[:, bad.argmax()])
            on = f" on {rows.place(bad)}" * bool(names_in(*probs))
            cause = f"probs must be at least 0 and sum to one, but are {found}{on}"
            raise InputError(cause, place, "Write thirds as 1/3.")
        return values

    chances(graph.context.rows)
    logs = []
    for k, tree in enumerate(probs):
        key = f"chance {k}{binding.suffix}"
        binding.nodes[key] = Data(lambda rows, k=k: chances(rows)[k], "chance", show(tree))  # type: ignore[misc]
        logs.append(Call("log", (Name(key),)))
    binding.family = with_probabilities(binding.family, logs)


def _anchor(binding: Binding) -> Scalar | None:
    """What tells alike classes apart: the intercept, or failing that a parameter of the family."""
    for node in binding.nodes.values():
        linear = next((term for term in node.inputs() if isinstance(term, Linear)), None)
        if linear and linear.has_intercept:
            return linear.scalars[0]
        if isinstance(node, Value) and not node.scalar.above:
            return node.scalar
    return None


def _check_priors_rise(lower: Scalar, higher: Scalar, graph: Graph) -> None:
    """Priors against the order would give each class the other's rows."""
    table = graph.context.parameters
    priors = [table.given[keys[-1]] for scalar in (lower, higher) if (keys := table.matches(scalar.keys))]
    if len(priors) < 2 or any(prior.references or prior.kind in JOINT for prior in priors):
        return
    (first, first_width), (second, second_width) = (typical_of(prior, lower.low) for prior in priors)
    if first - second > (first_width + second_width) / 2:
        cause = f"{higher.name} is held above {lower.name}, but its prior lies below"
        raise InputError(cause, priors[1].where, "List alike classes under mixture from lowest to highest.")


def _hold_above(anchors: list[Scalar | None], graph: Graph, document: Document) -> None:
    """Keeps the first class's label from switching with any of the others."""
    if None in anchors:
        remedy = "Alike classes are ordered by intercept. Give them one, or different formulas."
        raise InputError("nothing tells these classes apart", document.key_at("mixture"), remedy)
    lowest, *others = filter(None, anchors)
    for anchor in others:
        _check_priors_rise(lowest, anchor, graph)
        anchor.above = lowest


def _start_apart(alike: list[tuple[Binding, Scalar | None]], graph: Graph) -> None:
    for number, (binding, anchor) in enumerate(alike if alike[1:] else ()):
        target = graph.mean_units(binding)(0.0).target
        if target is not None and anchor and anchor.stem == "coefficient":
            anchor.guess = float(np.quantile(target, (number + 0.5) / len(alike)))
