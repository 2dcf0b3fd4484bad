"""The `mixture` key: its classes as written, and each response's family bound in each of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, listing
from bayesfit.families.categories import with_probabilities
from bayesfit.families.family import Family
from bayesfit.families.links import LINKS, Link
from bayesfit.families.registry import find_family, find_link
from bayesfit.features.mixture.likelihood import Classes, Mixture, SharedClasses, SharingResponse
from bayesfit.features.mixture.ordering import BoundClass, Mixed
from bayesfit.formula.expand import Formula, Terms, expand, split_formula
from bayesfit.formula.indexed import indexed
from bayesfit.formula.tree import Call, Name, Number, Tree, Unary, label, names_in, show
from bayesfit.formula.unsupported import not_supported
from bayesfit.likelihoods.additions import with_shared_weights
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.binding import Binding
from bayesfit.model.graph import Graph
from bayesfit.spec.document import Document
from bayesfit.spec.schema import ClassSpec
from bayesfit.terms.node import Data

MAX_CLASSES = 50
SUM_TOLERANCE = 1e-6  # of fixed probabilities, which may be written as rounded decimals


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
        """All its expressions, which may name columns."""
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
    probs = [document.tree(text, *path, "probs", k) for k, text in enumerate(spec.probs or [])]
    return LatentClass(name, family, link, lines, None if spec.probs is None else probs)


def mixture_likelihoods(
    graph: Graph,
    formulas: list[Formula],
    unbound: Callable[[int, Formula], Binding],
    classes: list[LatentClass],
    document: Document,
) -> list[Likelihood]:
    """A likelihood for each response's formula. `unbound` reads a response, given its place and formula."""
    found, mixed, labels = dict[int, Likelihood](), list[Mixed](), [latent.name for latent in classes]
    for places in _sharing_classes(graph, formulas):
        sharing = with_shared_weights([formulas[place] for place in places])
        _refuse_truncation(sharing)
        weighted = zip(places, sharing, strict=True)
        own = [_bind_classes(graph, unbound(place, formula), formula, classes, document) for place, formula in weighted]
        found.update(zip(places, _mixtures(graph, own, labels, document.key_at("mixture")), strict=True))
        mixed += own
    _check_lines(classes, mixed)
    return [found[place] for place in sorted(found)]


def _sharing_classes(graph: Graph, formulas: list[Formula]) -> list[list[int]]:
    """The places of the responses that share a row's class: all but those that are given weights of their own."""
    groups: dict[str, list[int]] = {}
    for index, formula in enumerate(formulas):
        own = f"theta_{label(formula.response)}"
        is_apart = own in graph.lines or graph.context.parameters.matches([own])
        groups.setdefault(own if is_apart else "theta", []).append(index)
    return list(groups.values())


def _refuse_truncation(formulas: list[Formula]) -> None:
    """Among responses that share classes, a cut in one would change the weights of the classes for all."""
    for call in (each for formula in formulas for each in formula.additions):
        if len(formulas) > 1 and isinstance(call, Call) and call.function == "trunc":
            remedy = "Remove it, or give that response classes of its own with a prior such as theta_y: dirichlet(1)."
            raise not_supported("trunc() in a mixture over several responses", call.where, remedy)


def _bind_classes(
    graph: Graph, top: Binding, formula: Formula, classes: list[LatentClass], document: Document
) -> Mixed:
    mixed = Mixed(top, [])
    rights = [(latent.formula_for(formula) or formula).right for latent in classes if latent.probs is None]
    if formula.right not in (Number(1), *rights):
        remedy = f"Write {show(formula.response)} ~ 1. Predictors of the weights go in a line such as theta ~ age."
        raise InputError("no class uses this formula", formula.right.where, remedy)
    for number, latent in enumerate(classes):
        where = document.key_at("mixture", latent.name)
        family, link = latent.family or top.family, latent.link or top.link
        tags = (*top.tags, latent.name, *(f"{tag}_{latent.name}" for tag in top.tags))
        role = "_".join(filter(None, (top.role, f"class{number + 1}")))
        binding = Binding(top.response, family, link, tags, f" of class {number}", role)
        if (family.response, family.support.discrete) != (top.family.response, top.family.support.discrete):
            remedy = "Classes must all be continuous, all counts, or all of categories, like the top-level family."
            raise InputError(f"{family.name} cannot be mixed with {top.family.name}", where, remedy)
        if family.response == "counts" or (family.has_trials and "trials" not in top.response.data):
            raise InputError(f"{family.name} cannot be a class of this mixture", where, "Choose another family.")
        if latent.probs is not None:
            _bind_probs(binding, latent.probs, graph)
            mixed.classes.append(BoundClass(binding, number))
            continue
        own = latent.formula_for(formula) or formula
        if not set(own.additions) <= set(formula.additions):
            remedy = f"Start it with {show(formula.response)} ~, or just with ~."
            raise InputError("what follows the bar belongs in the main formula", own.response.where, remedy)
        graph.bind(binding, own.right, latent.lines)
        lines = (graph.line(binding.names_of(each.name), latent.lines) for each in graph.dpars(binding))
        mean = own.right if graph.is_nonlinear else _canonical(own.right)
        others = tuple(line and _canonical(line.right) for line in lines)
        mixed.classes.append(BoundClass(binding, (family.name, link.name, mean, others)))
    return mixed


def _check_lines(classes: list[LatentClass], responses: list[Mixed]) -> None:
    """Checks that each of a class's lines is for a response or a parameter."""
    for number, latent in enumerate(classes):
        bindings = [each.classes[number].binding for each in responses]
        known = {name for b in bindings for each in b.family.dpars for name in b.names_of(each.name)}
        known |= {"", *(binding.response.name for binding in bindings)}
        for place, (name, line) in enumerate(latent.lines.items()):
            if name not in known and place == 0:
                remedy = f"Start it with {show(bindings[0].response.tree)} ~, or just with ~."
                raise InputError("a class's first formula must be for the response", line.response.where, remedy)
            if name not in known:
                raise InputError(f'{bindings[0].family.name} has no parameter "{name}"', line.response.where)


def _canonical(right: Tree) -> object:
    """A value that is the same for `x + z` and `1 + z + x`."""
    terms = expand(right)
    groups = frozenset((frozenset(g.grouping), g.correlated, _unordered(g.terms)) for g in terms.groups)
    return _unordered(terms), groups


def _unordered(terms: Terms) -> object:
    return terms.intercept, frozenset(map(frozenset, terms.products))


def _mixtures(graph: Graph, responses: list[Mixed], labels: list[str], where: Location | None) -> list[Likelihood]:
    """The likelihoods of responses that share a row's class."""
    shared = Classes(graph, responses, labels, where)
    if len(responses) == 1:
        return [Mixture(responses[0], shared)]
    steps = [each.top.response.name for each in shared.leading[: max(map(len, shared.alike)) - 1]]
    order = f" Alike classes rise in {steps[0]}." if steps else ""
    if len(set(steps)) > 1:
        order = f" Alike classes in turn lie below the rest in {listing(steps)}."
    together = listing(each.top.response.name for each in responses)
    graph.context.notes.append(f"Each row is in one class for {together}.{order}")
    joint = SharedClasses([Mixture(each, shared) for each in responses])
    return [SharingResponse(joint, index) for index in range(len(responses))]


def _bind_probs(binding: Binding, probs: list[Tree], graph: Graph) -> None:
    """Gives a class of categories the probabilities that the spec fixes."""
    response = binding.response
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

    def probabilities(rows: Table) -> Floats:
        values = np.array([graph.context.columns.on(rows).finite(tree) for tree in probs])
        bad = (values < 0).any(axis=0) | (np.abs(values.sum(axis=0) - 1) > SUM_TOLERANCE)
        if bad.any():
            found = ", ".join(f"{value:.7g}" for value in values[:, bad.argmax()])
            on = f" on {rows.place(bad)}" if names_in(*probs) else ""
            cause = f"probs must be at least 0 and sum to one, but are {found}{on}"
            raise InputError(cause, place, "Write thirds as 1/3.")
        return values

    probabilities(graph.context.rows)
    logs = []
    for k, tree in enumerate(probs):
        key, stem = f"probability {k}{binding.suffix}", binding.stem("prob", f"category{k + 1}")
        binding.nodes[key] = Data(lambda rows, k=k: probabilities(rows)[k], stem, show(tree))  # type: ignore[misc]
        logs.append(Call("log", (Name(key),)))
    binding.family = with_probabilities(binding.family, logs)
