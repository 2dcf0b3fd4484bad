"""Splits the rates into what moves along a series and the constants, which are worked out before solving."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesfit.features.ode.switches import TIME, refuse_instants
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.functions import SHORTHANDS, SUMMARIES
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, ListOf, Name, Tree, names_in, show, walk
from bayesfit.model.nonlinear import NonlinearGraph
from bayesfit.stancode.expressions import has_steps
from bayesfit.terms.expression import Expression, check_printable, separate
from bayesfit.terms.node import Data, Node


def row_by_row(tree: Tree, changes: dict[str, Tree] | None = None) -> Tree:
    """The tree with names changed outside summaries such as mean(x). With no `changes`, without the summaries."""
    if isinstance(tree, Call) and tree.function in SHORTHANDS and len(tree.arguments) == 1 and not tree.options:
        tree = template(SHORTHANDS[tree.function], x=tree.arguments[0])
    if isinstance(tree, Call) and tree.function in SUMMARIES:
        return tree if changes else ListOf(tuple(by for _, by in tree.options))
    if isinstance(tree, Name):
        return (changes or {}).get(tree.name, tree)
    return tree.map(lambda child: row_by_row(child, changes))


def constant(tree: Tree, graph: NonlinearGraph) -> Node:
    """The node of an expression that does not change within a series."""
    node = Expression(tree, graph.lookup, graph.context.columns, "constant#")
    return node.nodes[node.tree.name] if isinstance(node.tree, Name) else node


def separated(rates: Mapping[str, Tree], time: Name, graph: NonlinearGraph) -> tuple[dict[str, Tree], dict[str, Node]]:
    """The rates in terms of states, time and constants, of which the solver must track as few as may be."""
    moving = {TIME, *rates}
    written: Tree = ListOf(tuple(row_by_row(rate, {time.name: Name(TIME)}) for rate in rates.values()))
    if not graph.context.columns.fitted_state.is_closed:
        refuse_instants(written, show(time))
    placeholder = Data(lambda rows: 0.0)
    found = {name: placeholder if name in moving else graph.lookup(at) for name, at in names_in(written).items()}
    parameters = {name for name, node in found.items() if node and name not in moving}
    parts: dict[str, Tree] = {}

    def hoist(part: Tree) -> Tree:
        names = names_in(part).keys()
        if names & moving or not names & parameters:
            return part.map(hoist)
        parts[key := f"`{show(part)}"] = part
        return Name(key, where=part.where)

    hoisted = written.map(hoist)
    if len(parts) <= len(parameters):
        written = hoisted
        found |= {key: constant(part, graph) for key, part in parts.items()}
    tree, nodes = separate(written, lambda name: found.get(name.name), graph.context.columns)
    for rate in tree.children():
        Evaluator(dict.fromkeys(nodes, np.float64(1)))(rate)
        check_printable(rate)
        _note_jumps(rate, {name for name, node in nodes.items() if node.is_data} - rates.keys(), graph)
    constants = {name: node for name, node in nodes.items() if name not in moving}
    return dict(zip(rates, tree.children(), strict=True)), constants


def _note_jumps(rate: Tree, fixed: set[str], graph: NonlinearGraph) -> None:
    tests = (part for part in walk(rate) if has_steps(part) and not any(map(has_steps, part.children())))
    note = (
        "A rate jumps at a time that depends on a parameter or a state. A jump has no gradient, so sampling "
        "may be slow: a steep inv_logit() in its place is quicker."
    )
    if any(names_in(test).keys() - fixed for test in tests) and note not in graph.context.notes:
        graph.context.notes.append(note)
