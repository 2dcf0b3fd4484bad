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
from bayesfit.stancode.writer import Geometry, Writer

# Cash-Karp was a sixth quicker than Dormand-Prince on the predator-prey model, and BDF ten times slower.
SOLVERS = {"nonstiff": "ode_ckrk_tol", "stiff": "ode_bdf_tol"}


@dataclass(frozen=True, eq=False)
class Solution(ABC):
    system: System
    survey: Survey
    stiffness: str

    def stan(self, writer: Writer) -> dict[str, Code]:
        writer.geometry |= Geometry.NEEDS_PILOT
        layout, (rates, held) = self.survey.layout, self.system.held
        switches = {name: layout.at(tree, layout.stops.series, layout.stops.middles) for name, tree in held.items()}
        states = self._at_stops(writer, switches)
        stop = writer.indexes("stop", layout.stops.of_rows, writer.row_count)
        return {name: Code(f"{state}[{stop}]", True) for name, state in zip(rates, states, strict=True)}

    @abstractmethod
    def _at_stops(self, writer: Writer, switches: Mapping[str, Floats]) -> list[str]:
        """Each state's vector of values at the stops. `switches` hold over the interval that ends at each stop."""


@dataclass(frozen=True, eq=False)
class Integrated(Solution):
    absolute_tolerance: float
    step_limit: int

    def _function(self) -> tuple[str, str]:
        """The rates in Stan, with states and time in the survey's units. Returns its body and further arguments."""
        rates, held = self.system.held
        names = {name: f"c{k}" for k, name in enumerate([*self.system.constants, *held], 1)}
        codes = {TIME: "time"} | {name: f"y{k}" for k, name in enumerate(rates, 1)} | names
        body = [f"real y{k} = unit[{k}] * y[{k}];" for k in range(1, len(rates) + 1)]
        if TIME in names_in(*rates.values()):
            body.append("real time = start + pace * t;")
        named = {name: Code(code) for name, code in codes.items()}
        slopes = [f"gain[{k}] * ({with_names(rate, named)})" for k, rate in enumerate(rates.values(), 1)]
        body.append("return [" + ",\n          ".join(slopes) + "]';")
        return "\n  ".join(body), "".join(f", real {c}" for c in names.values())

    def _at_stops(self, writer: Writer, switches: Mapping[str, Floats]) -> list[str]:
        writer.used(f"the {self.stiffness} solver")
        system, layout, units, pace = self.system, self.survey.layout, self.survey.state_units, self.survey.time_unit
        stops, held = layout.stops, switches.values()
        begins, ends = stops.pieces()
        series = writer.size("n_series", len(layout.rows))
        pieces = writer.size("n_pieces", len(begins), "stretches over which the rates are smooth")
        count = writer.size("n_stops", len(stops.elapsed), "times at which the solver stops")
        unit = writer.data("state_unit", units, str(len(units)))
        row = writer.indexes("series_row", layout.rows, series)
        initial = "[" + ", ".join(str(writer.of(node).at(f"{row}[s]")) for node in system.initial) + f"]' ./ {unit}"
        arguments = "".join(f", {writer.of(node).at(f'{row}[s]')}" for node in system.constants.values())
        arguments += "".join(f", {writer.data('switch_value', values[ends], pieces)}[k]" for values in held)
        (body, constants), solution = self._function(), writer.name("solution")
        writer.fragment(
            "ode",
            f"The states {', '.join(system.rates)}",
            **{"body": body, "constants": constants, "arguments": arguments, "solver": SOLVERS[self.stiffness]},
            **{"S": len(units), "J": series, "K": pieces, "M": count, "unit": unit, "solution": solution},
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
        return [f"{unit}[{k}] * to_vector({solution}[:, {k}])" for k in range(1, len(units) + 1)]
