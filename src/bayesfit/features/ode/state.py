"""A state of an ODE as a node. On altered rows its slopes come from the sensitivity equations."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.features.ode.switches import STEP_FUNCTIONS, TIME
from bayesfit.features.ode.system import System
from bayesfit.formula.dual import Dual, NoDerivative, slope_of, value_of
from bayesfit.formula.evaluate import COMPARISONS, Evaluator
from bayesfit.formula.tree import Binary, Call, Number, Tree, names_in, walk
from bayesfit.notation.mathml import bracketed, expression, parameter, row, tag, word, words
from bayesfit.notation.symbols import Line, Notation
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.expression import Fault, Traceable, find_fault
from bayesfit.terms.node import Node, Scope


class State(Traceable):
    is_rowwise = False  # a new series may start at its first row
    role = ""

    def __init__(self, system: System, name: str) -> None:
        self.system, self.name, self.about = system, name, name
        self.index = list(system.rates).index(name)

    def inputs(self) -> list[Node]:
        return self.system.inputs

    def value(self, scope: Scope) -> Numeric:
        if (key := (self.system, "states")) not in scope.known:
            scope.known[key] = self.system.values(scope)
        return scope.known[key][self.index]

    def altered_value(self, scope: Scope, moved: Collection[str]) -> Numeric:
        if (key := (self.system, "altered states")) not in scope.known:
            scope.known[key] = _altered_states(self.system, scope)
        return scope.known[key][self.index]

    def fault(self, scope: Scope) -> Fault | None:
        system = self.system
        given = {name: scope.of(node) for name, node in system.constants.items()}
        given |= dict(zip(system.rates, map(scope.of, system.initial), strict=True))
        given[TIME] = system.times(scope.rows)[0]
        at_start = (find_fault(rate, given, len(scope.rows)) for rate in system.rates.values())
        words = f"the state {self.name} overflows or is undefined"
        return next(filter(None, at_start), Fault(system.rates[self.name], np.isnan(scope.of(self)[0]), words))

    def stan(self, writer: Writer) -> Code:
        # Always named, since a loop over the rows would otherwise index the whole solution on each.
        value, kind = writer.of(self.system)[self.index], f"vector[{writer.row_count}]"
        return Code(writer.define("model", kind, f"state{self.index + 1}", value, self.about), True)

    def definitions(self, notation: Notation) -> list[Line]:
        """The first observed state gives the equations of all, since a model's graph need not reach the others."""
        lines, time = [], row(word("d"), word(self.system.spec.time))
        for name, (rate, initial) in self.system.written.items() if self.name == self.system.observed[0] else ():
            lines.append(Line(tag("mfrac", row(word("d"), parameter(name)), time), "=", [expression(rate)]))
            lines.append(Line(row(parameter(name), bracketed(words("start"))), "=", [expression(initial)]))
        return lines


class Given(Node):
    """A stand-in whose value is put into the scope, and never worked out."""

    def value(self, scope: Scope) -> Numeric:
        raise NotImplementedError

    def stan(self, writer: Writer) -> Code:
        raise NotImplementedError


class Sensitivities(System):
    """The second half of its states and constants are the slopes of the first half."""

    def slopes(self, elapsed: Floats, states: Floats, constants: Floats) -> Floats:
        names = [*list(self.rates)[: len(states) // 2], *list(self.constants)[: len(constants) // 2]]
        pairs = [*zip(*np.split(states, 2), strict=True), *zip(*np.split(constants[:-1], 2), strict=True)]
        duals = {name: Dual(*pair) for name, pair in zip(names, pairs, strict=True)}
        given = Evaluator({TIME: constants[-1] + elapsed} | duals)
        rates = [given.number(rate) for rate in list(self.rates.values())[: len(states) // 2]]
        return np.array([np.broadcast_to(part(rate), elapsed.shape) for part in (value_of, slope_of) for rate in rates])


def _is_jump(part: Tree) -> bool:
    if isinstance(part, Binary):
        return part.op in (*COMPARISONS, "%%")
    return isinstance(part, Call) and part.function in STEP_FUNCTIONS


def _with_sensitivities(system: System, scope: Scope, own: Scope) -> Numeric:
    """The states as (states, draws, rows), with the slopes at a fixed time."""
    moving = {name for name, node in system.constants.items() if isinstance(scope.of(node), Dual)}
    jumps = [part for rate in system.rates.values() for part in walk(rate) if _is_jump(part)]
    if not names_in(*jumps).keys().isdisjoint([*moving, *system.rates]):
        raise NoDerivative("the time at which a rate jumps")
    initial, constants = [Given() for _ in system.initial], {f"`{name}'": Given() for name in system.constants}
    for slope, node in zip([*initial, *constants.values()], [*system.initial, *system.constants.values()], strict=True):
        own.known[slope] = slope_of(scope.of(node))
    parts = {each.name: getattr(system, each.name) for each in fields(system)}
    parts["rates"] = {**system.rates, **{f"`{name}'": Number(0) for name in system.rates}}
    parts |= {"initial": [*system.initial, *initial], "constants": {**system.constants, **constants}}
    return Dual(*np.split(Sensitivities(**parts).values(own), 2))


def _altered_states(system: System, scope: Scope) -> Numeric:
    """The states as (states, draws, rows), with their slopes if the rows have any."""
    time_column, inputs = system.spec.time, {node: scope.of(node) for node in system.inputs}
    known = {node: value_of(value) for node, value in inputs.items()}
    own = Scope(scope.values, scope.without_slopes().rows, scope.draws, scope.seed, scope.groups, known)
    if own.rows is scope.rows:
        return system.values(own)
    time = scope.rows.numbers(time_column)
    if isinstance(system.times(scope.rows.with_columns({time_column: own.rows.column(time_column)}))[0], Dual):
        raise NoDerivative("the start of a series")
    is_moving = any(isinstance(value, Dual) for value in inputs.values())
    states = _with_sensitivities(system, scope, own) if is_moving else system.values(own)
    # Along time, a state moves at its rate.
    given = {name: known[node] for name, node in system.constants.items()} | {TIME: time}
    rates = Evaluator(given | dict(zip(system.rates, value_of(states), strict=True)))
    along = [np.broadcast_to(value_of(rates(rate)), scope.shape) for rate in system.rates.values()]
    return Dual(value_of(states), slope_of(states) + np.where(slope_of(time) == 0, 0, np.array(along) * slope_of(time)))
