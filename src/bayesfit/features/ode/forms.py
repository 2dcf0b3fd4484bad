"""How a system is written in Stan: what all forms share, and the form that calls one of Stan's solvers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from bayesfit.arrays import Floats
from bayesfit.features.ode.survey import Survey
from bayesfit.features.ode.switches import TIME
from bayesfit.features.ode.system import System
from bayesfit.formula.tree import names_in
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import with_names
from bayesfit.stancode.program import harmless
from bayesfit.stancode.writer import Geometry, Writer

# Cash-Karp was a sixth quicker than Dormand-Prince on the predator-prey model, and BDF ten times slower.
SOLVERS = {"nonstiff": "ode_ckrk_tol", "stiff": "ode_bdf_tol"}


@dataclass(frozen=True, eq=False)
class Solution(ABC):
    system: System
    survey: Survey
    stiffness: str

    def stan(self, writer: Writer) -> list[str]:
        writer.geometry |= Geometry.NEEDS_PILOT
        layout, (_, held) = self.survey.layout, self.system.held
        switches = {name: layout.at(tree, layout.stops.series, layout.stops.middles) for name, tree in held.items()}
        row_stop = writer.indexes("row_stop", layout.stops.of_rows, writer.row_count, about="each row's stop")
        return self._states(writer, switches, row_stop)

    @abstractmethod
    def _states(self, writer: Writer, switches: Mapping[str, Floats], row_stop: str) -> list[str]:
        """Each state's values at these stops. `switches` hold over the interval that ends at each stop."""


@dataclass(frozen=True, eq=False)
class Integrated(Solution):
    absolute_tolerance: float
    step_limit: int

    def _function(self) -> dict[str, str]:
        """The slots of the function of rates, whose states and time are in the survey's units."""
        rates, held = self.system.held
        states = {name: f"state{k}" for k, name in enumerate(rates, 1)}
        given = {name: f"input{k}" for k, name in enumerate(self.system.constants, 1)}
        given |= {name: f"switch{k}" for k, name in enumerate(held, 1)}
        codes = {name: Code(code) for name, code in ({TIME: "time"} | states | given).items()}
        body = ["real time = start + pace * t;"] if TIME in names_in(*rates.values()) else []
        body += [f"real state{k} = unit[{k}] * y[{k}];  // {harmless(name)}" for k, name in enumerate(rates, 1)]
        body += [f"real rate{k} = {with_names(rate, codes)};" for k, rate in enumerate(rates.values(), 1)]
        meanings = (f"{given[name]} is {node.about}" for name, node in self.system.constants.items())
        return {
            "meanings": "".join(f"\n// {harmless(text)}" for text in meanings),
            "inputs": "".join(f", real {code}" for code in given.values()),
            "body": "\n  ".join(body),
            "slopes": ", ".join(f"gain[{k}] * rate{k}" for k in range(1, len(rates) + 1)),
        }

    def _states(self, writer: Writer, switches: Mapping[str, Floats], row_stop: str) -> list[str]:
        writer.used(f"the {self.stiffness} solver")
        system, layout, units, pace = self.system, self.survey.layout, self.survey.state_units, self.survey.time_unit
        stops, (begins, ends) = layout.stops, layout.stops.pieces()
        series = writer.size("n_series", len(layout.rows))
        pieces = writer.size("n_pieces", len(begins), "stretches over which the rates are smooth")
        count = writer.size("n_stops", len(stops.elapsed), "times at which the solver stops")
        unit, solution = writer.data("state_unit", units, str(len(units))), writer.name("solution")
        row = writer.indexes("series_row", layout.rows, series) + "[s]"
        initial = f"[{', '.join(str(writer.of(node).at(row)) for node in system.initial)}]' ./ {unit}"
        arguments = [str(writer.of(node).at(row)) for node in system.constants.values()]
        arguments += [f"{writer.data('switch#', values[ends], pieces)}[k]" for values in switches.values()]
        writer.fragment(
            "ode",
            f"The states: {', '.join(system.rates)}",
            **self._function(),
            S=len(units),
            J=series,
            K=pieces,
            M=count,
            unit=unit,
            solution=solution,
            solver=SOLVERS[self.stiffness],
            arguments="".join(f", {argument}" for argument in arguments),
            initial=initial,
            # Without jumps, an initial value that is data stays data, and the solver tracks no derivative in it.
            resumed=f"{solution}[first]" if stops.restarts.sum() > len(layout.rows) else initial,
            pace=writer.data("time_unit", pace),
            start=writer.data("series_start", layout.starts, series),
            origin=writer.indexes("series_stop", stops.first, series),
            owner=writer.indexes("piece_series", stops.series[begins], pieces),
            begins=writer.indexes("piece_first", begins, pieces),
            ends=writer.indexes("piece_last", ends, pieces),
            elapsed=writer.data("elapsed", stops.elapsed / pace, count),
            tolerance=writer.data("tolerance", system.tolerance),
            floor=writer.data("absolute_tolerance", self.absolute_tolerance),
            limit=writer.data("step_limit", self.step_limit),
        )
        return [f"{unit}[{k}] * to_vector({solution}[{row_stop}, {k}])" for k in range(1, len(units) + 1)]
