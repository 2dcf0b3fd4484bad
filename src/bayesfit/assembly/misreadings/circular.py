"""Responses that are explained by themselves. The product of such densities is no likelihood."""

from __future__ import annotations

import graphlib

from bayesfit.errors import InputError
from bayesfit.formula.functions import CONSTANTS, SUMMARIES
from bayesfit.formula.tree import Call, Name, Tree, label
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline


def _cells(tree: Tree, derived: dict[str, Tree]) -> dict[str, Name]:
    """The file's columns of which the tree reads the row's own cell, each with the name that leads to it."""
    if isinstance(tree, Call) and tree.function in SUMMARIES and not tree.options:
        return {}  # of the whole column; one by group holds much of the row's own cell
    if isinstance(tree, Name) and tree.name in derived:
        earlier = dict(list(derived.items())[: list(derived).index(tree.name)])
        return dict.fromkeys(_cells(derived[tree.name], earlier), tree)
    own = {tree.name: tree} if isinstance(tree, Name) and tree.name not in CONSTANTS else {}
    return own | {name: node for child in tree.children() for name, node in _cells(child, derived).items()}


def check(model: Model, outline: Outline) -> None:
    derived, needs = model.steps.derived, dict[str, list[str]]()
    lefts = {label(formula.response): _cells(formula.response, derived) for formula in outline.responses}
    rights: dict[str, dict[str, Name]] = {}
    for formula in outline.responses:
        found = (item for tree in outline.sides_of(formula) for item in _cells(tree, derived).items())
        name, read = label(formula.response), {key: node for key, node in found if node.name not in model.named}
        rights[name], needs[name] = read, [other for other, own in lefts.items() if own and own.keys() <= read.keys()]
        if name in needs[name]:
            node = read[next(iter(lefts[name]))]
            how = "is on its own right side" if node.name in lefts[name] else f"is explained by itself, in {node.name}"
            remedy = "Remove it there. For the previous row's value, write lag() or add ar()."
            raise InputError(f"the response {name} {how}", node.where, remedy)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        first, second, *_ = circle = error.args[1]
        remedy = "Keep one direction, or remove both and correlate their residuals with rescor: true."
        where = rights[second][next(iter(lefts[first]))].where
        raise InputError(f"these responses explain each other: {' -> '.join(circle)}", where, remedy) from None
    for name, others in needs.items() if model.document.spec.rescor else ():
        for other in (other for other in others if rights[other].keys() <= rights[name].keys()):
            cause = f"the data cannot tell the slope of {name} on {other} from their residual correlation"
            remedy = f"Remove rescor, or give {other} a predictor that {name} lacks: an instrument."
            raise InputError(cause, rights[name][next(iter(lefts[other]))].where, remedy)
