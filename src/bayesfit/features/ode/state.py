"""A state of a system of differential equations, as a node."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.features.ode.slopes import altered_states
from bayesfit.features.ode.switches import TIME
from bayesfit.features.ode.system import System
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

    def altered_value(self, scope: Scope) -> Numeric:
        """Its value and slope on rows that were altered, and so no longer agree with the scope's whole."""
        if (key := (self.system, "altered states")) not in scope.known:
            scope.known[key] = altered_states(self.system, scope)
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
        lines, time = [], row(word("d"), word(self.system.times.time.name))
        for name, (rate, initial) in self.system.written.items() if self.name == self.system.observed[0] else ():
            lines.append(Line(tag("mfrac", row(word("d"), parameter(name)), time), "=", [expression(rate)]))
            lines.append(Line(row(parameter(name), bracketed(words("start"))), "=", [expression(initial)]))
        return lines
