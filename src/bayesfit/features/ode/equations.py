"""The `ode` key: its equations as written, and the nodes that they give to the formulas."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, listing, plural
from bayesfit.features.ode.state import State
from bayesfit.features.ode.switches import TIME, refuse_instants
from bayesfit.features.ode.system import System
from bayesfit.features.ode.times import Times, read_start
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.expand import without_links
from bayesfit.formula.functions import CONSTANTS, SHORTHANDS, SUMMARIES
from bayesfit.formula.indexed import indexed
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, ListOf, Name, Number, Tree, names_in, show, substitute, walk
from bayesfit.likelihoods.response import Response
from bayesfit.model.nonlinear import NonlinearGraph
from bayesfit.spec.document import Document
from bayesfit.spec.schema import OdeSpec
from bayesfit.stancode.expressions import has_steps
from bayesfit.terms.context import Context
from bayesfit.terms.expression import Expression, check_printable, separate
from bayesfit.terms.node import Data, Node

MAX_STATES = 100  # a solver tracks the slope of each state in each parameter, which would take hours beyond this


class Equations:
    """Parses all that it can, and adds what is wrong to `mistakes`."""

    def __init__(self, ode: OdeSpec, document: Document, mistakes: Mistakes) -> None:
        self.ode, self.document = ode, document
        self.restated: dict[str, Any] = {}  # the key as a stored run must have it, if that differs
        self.time = Name(ode.time, where=document.at("ode", "time"))
        self.by = Name(ode.by, where=document.at("ode", "by")) if ode.by else None
        self.rates: dict[str, Tree] = {}
        self.initial: dict[str, Tree] = {}
        if len(ode.states) > MAX_STATES:
            raise InputError(f"an ode takes at most {MAX_STATES} states", document.key_at("ode", "states"))
        for name, state in ode.states.items():
            with mistakes.caught():
                self.rates[name] = indexed(document.tree(state.rate, "ode", "states", name, "rate"))
            with mistakes.caught():
                self.initial[name] = indexed(document.tree(state.initial, "ode", "states", name, "initial"))
        with mistakes.caught():
            self.start = read_start(document, ode.start)

    def expressions(self) -> list[Tree]:
        return [*self.rates.values(), *self.initial.values()]

    def with_columns_only(self, trees: list[Tree]) -> list[Tree]:
        """The trees without the states, which may share a response's name, and with what places the rows in time."""
        states = dict.fromkeys(self.rates, Number(0))
        return [*(substitute(tree, states) for tree in trees), *filter(None, (self.time, self.by, self.start))]

    def meet(self, file: Table, predictors: Collection[str], lines: Collection[str]) -> None:
        """Keeps the whole file, whose first times are the default starts, and checks the states' names."""
        self.file = file
        for name in self.rates:
            kinds = {
                "a column": name in predictors,
                "a constant": name in CONSTANTS,
                "a parameter": name in lines or name in self.document.spec.priors,
            }
            for kind in (kind for kind, clashes in kinds.items() if clashes):
                remedy = "Rename the state. To estimate its first value, name a parameter under initial."
                where = self.document.key_at("ode", "states", name)
                raise InputError(f'"{name}" is both a state and {kind}', where, remedy)
        for name, node in names_in(*self.initial.values()).items():
            if name in self.rates:
                raise InputError("an initial value cannot name a state", node.where, "Write that state's value here.")

    def add_states(self, graph: NonlinearGraph, formulas: list[Tree]) -> None:
        """Lets the graph's expressions name the states. `formulas` are those that may observe them."""
        context = graph.context
        times = Times(self.document, self.time, self.by, self.start, context.columns)
        named = names_in(*formulas)
        if not (observed := [name for name in self.rates if name in named]):
            remedy = f"Name one on the right of a formula: {listing(self.rates)}."
            raise InputError("no formula uses a state", self.document.key_at("formula"), remedy)
        columns = self._steady_columns(times, graph)
        mistakes = Mistakes()
        with mistakes.caught():
            rates, constants = _separated(self.rates, self.time, graph)
        with mistakes.caught():
            initial = [_constant(tree, graph) for tree in self.initial.values()]
        mistakes.check()
        if not self.start:
            self._default_start(times, graph)
        times(context.rows)
        written = {name: (self.rates[name], self.initial[name]) for name in rates}
        system = System(self.ode, written, rates, initial, constants, columns, times, observed, context.parameters)
        graph.named.update({name: State(system, name) for name in rates})

    def _steady_columns(self, times: Times, graph: NonlinearGraph) -> list[str]:
        """The columns behind the rates and initial values, none of which may change within a series."""
        rows, lines = graph.context.rows, graph.lines
        moving = dict.fromkeys([self.time.name, *self.rates], Number(0))
        rates = (substitute(rate, moving) for rate in self.rates.values())
        trees = [_row_by_row(tree) for tree in (*rates, *self.initial.values(), *filter(None, [self.start]))]
        trees += [_row_by_row(without_links(lines[name].right)) for name in names_in(*trees) if name in lines]
        first = np.zeros(len(times.labels), dtype=np.intp)
        first[times.series[::-1]] = np.arange(len(rows))[::-1]
        columns = {name: node for name, node in names_in(*trees).items() if name in rows}
        for name, node in columns.items():
            codes = rows.column(name).labelled[0]
            if (changes := codes != codes[first[times.series]]).any():
                remedy = (
                    "Give it one value on all rows of a series, and name the column that separates series under "
                    f"ode.by. A rate that changes is a function of time, as in ifelse({show(self.time)} < 2, dose, 0)."
                )
                raise InputError(f"{name} changes within a series, on {rows.place(changes)}", node.where, remedy)
        return list(columns)

    def _default_start(self, times: Times, graph: NonlinearGraph) -> None:
        given = self.ode.start if isinstance(self.ode.start, dict) else {}
        times.learn(self.file, given)
        unstated = [k for k, name in enumerate(times.labels) if name not in given and np.isfinite(times.first_rows[k])]
        late = [start for start in times.starts[unstated].tolist() if start]
        known = [name for name, tree in self.initial.items() if not any(map(graph.lookup, names_in(tree).values()))]
        if late and known:
            cause = f"ode.start is needed: the first {self.time.name} is {times.shown(late[0])}, not 0"
            remedy = (
                f"The initial value of {known[0]} is known, so say when it holds: start: 0 for a dose at time 0, "
                f"or start: {times.shown(late[0])} for the first row."
            )
            raise InputError(cause, self.initial[known[0]].where, remedy)
        if not given:
            at = f"each {self.ode.by}'s first {self.time.name} in the file"
            if times.shared_start is not None:
                at = f"{self.time.name} = {times.shown(times.shared_start)}"
            graph.context.notes.append(f"The initial values hold at {at}. ode.start sets another time.")
        if start := times.restated():
            start = start | given if isinstance(start, dict) else start
            self.restated["ode"] = self.ode.model_dump(mode="json", exclude_defaults=True) | {"start": start}


def note_gaps(responses: Iterable[Response], context: Context) -> None:
    """States are often measured at different times, so a gap in one response costs no row."""
    for response in (each for each in responses if each.is_measured):
        gaps = np.isnan(response.observed(context.rows)).reshape(len(context.rows), -1).any(axis=1)
        if gaps.all():
            raise InputError(f"{response.name} has no values", response.tree.where, "Remove its formula.")
        if gaps.any():
            count = plural(int(gaps.sum()), "row")
            context.notes.append(f"{response.name} is missing on {count}, where it adds nothing to the fit.")


def _row_by_row(tree: Tree, changes: dict[str, Tree] | None = None) -> Tree:
    """The tree with names changed outside summaries such as mean(x). With no `changes`, without the summaries."""
    if isinstance(tree, Call) and tree.function in SHORTHANDS and len(tree.arguments) == 1 and not tree.options:
        tree = template(SHORTHANDS[tree.function], x=tree.arguments[0])
    if isinstance(tree, Call) and tree.function in SUMMARIES:
        return tree if changes else ListOf(tuple(by for _, by in tree.options))
    if isinstance(tree, Name):
        return (changes or {}).get(tree.name, tree)
    return tree.map(lambda child: _row_by_row(child, changes))


def _constant(tree: Tree, graph: NonlinearGraph) -> Node:
    """The node of an expression that does not change within a series."""
    node = Expression(tree, graph.lookup, graph.context.columns, "constant#")
    return node.nodes[node.tree.name] if isinstance(node.tree, Name) else node


def _separated(rates: Mapping[str, Tree], time: Name, graph: NonlinearGraph) -> tuple[dict[str, Tree], dict[str, Node]]:
    """The rates in terms of states, time and constants, of which the solver must track as few as may be."""
    moving = {TIME, *rates}
    written: Tree = ListOf(tuple(_row_by_row(rate, {time.name: Name(TIME)}) for rate in rates.values()))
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
        found |= {key: _constant(part, graph) for key, part in parts.items()}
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
