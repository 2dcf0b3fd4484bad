"""How Stan solves a system: with one of its solvers, or by the matrix exponential if the system is linear."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, Tuning, planning
from bayesfit.features.ode.state import State
from bayesfit.features.ode.survey import Survey, is_often_stiff
from bayesfit.features.ode.switches import TIME
from bayesfit.features.ode.system import Layout, System
from bayesfit.formula.affine import CONSTANT, affine
from bayesfit.formula.tree import Number, Tree, names_in
from bayesfit.model.model import Model
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import with_names
from bayesfit.stancode.program import harmless
from bayesfit.stancode.writer import Geometry, Part, Writer

# Cash-Karp was a sixth quicker than Dormand-Prince on the predator-prey model, and BDF ten times slower.
SOLVERS = {"nonstiff": "ode_ckrk_tol", "stiff": "ode_bdf_tol"}
# Multiplications in one product of two matrices: six states that all exchange, or a chain of nine with an input.
# The cost grows with its square, so larger systems go to the solvers.
MAX_PRODUCTS = 220
# An interval is halved this often, so that rate times interval may reach 1e6, or 1e12 in a stiff system.
HALVINGS = {"nonstiff": 20, "stiff": 40}
# Least limits on the steps between two stops. A search that meets its limit is stiff enough to change solver.
SEARCH_STEPS, SAMPLING_STEPS = 2_500, 50_000
STEP_MARGIN = 50  # times the steps of the trial solution, since other parameters may need many more
UNPILOTED = 1e-3  # of the absolute tolerance: before the mode is known, the states' units may be far too large


def _at_stops(system: System, layout: Layout, writer: Writer) -> tuple[dict[str, Floats], str]:
    """Returns the switches' values over the interval that ends at each stop, and the index of each row's stop."""
    writer.geometry |= Geometry.NEEDS_PILOT
    stops = layout.stops
    switches = {name: layout.at(tree, stops.series, stops.middles) for name, tree in system.held[1].items()}
    return switches, writer.indexes("row_stop", stops.of_rows, writer.row_count, about="each row's stop")


@dataclass(frozen=True, eq=False)
class Integrated:
    """The form that calls one of Stan's solvers on each stretch between jumps."""

    system: System
    survey: Survey
    stiffness: str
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

    def stan(self, writer: Writer) -> list[str]:
        switches, row_stop = _at_stops(self.system, self.survey.layout, writer)
        writer.used(f"the {self.stiffness} solver")
        system, layout, units, pace = self.system, self.survey.layout, self.survey.state_units, self.survey.time_unit
        stops, (begins, ends) = layout.stops, layout.stops.pieces()
        series = writer.size("n_series", len(layout.rows))
        pieces = writer.size("n_pieces", len(begins), "stretches over which the rates are smooth")
        count = writer.size("n_stops", len(stops.elapsed), "times at which the solver stops")
        unit, solution = writer.data("state_unit", units, str(len(units))), writer.name("solution")
        row = writer.indexes("series_row", layout.rows, series) + "[s]"
        first = [writer.local("initial#", writer.of(node)).at(row) for node in system.initial]
        initial = f"[{', '.join(map(str, first))}]' ./ {unit}"
        arguments = [str(writer.local("constant#", writer.of(node)).at(row)) for node in system.constants.values()]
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
            tolerance=writer.data("tolerance", system.spec.tolerance),
            floor=writer.data("absolute_tolerance", self.absolute_tolerance),
            limit=writer.data("step_limit", self.step_limit),
        )
        return [f"{unit}[{k}] * to_vector({solution}[{row_stop}, {k}])" for k in range(1, len(units) + 1)]


@dataclass(frozen=True)
class LinearSystem:
    """The entries of the matrix A, in y' = A y, that A or any of its powers can have.

    A system with inputs has a last state that is always one.
    """

    rows: Ints
    columns: Ints
    coefficients: list[Tree]
    has_inputs: bool

    @classmethod
    def of(cls, rates: Mapping[str, Tree]) -> LinearSystem | None:
        forms = [form for rate in rates.values() if (form := affine(rate, rates))]
        if len(forms) < len(rates) or TIME in names_in(*rates.values()):
            return None
        states = list(rates)
        if has_inputs := any(CONSTANT in form for form in forms):
            states, forms = [*states, CONSTANT], [*forms, {}]
        reaches = np.array([[state in form for state in states] for form in forms]) | np.eye(len(states), dtype=bool)
        reaches = np.linalg.matrix_power(reaches, len(states))
        if reaches.sum(axis=0) @ reaches.sum(axis=1) > MAX_PRODUCTS:
            return None
        rows, columns = np.nonzero(reaches)
        coefficients = [forms[i].get(states[j], Number(0)) for i, j in zip(rows, columns, strict=True)]
        return cls(rows, columns, coefficients, has_inputs)

    def product(self, writer: Writer, entries: str) -> str:
        """Declares the last arguments of `each_product`."""
        left, right = np.nonzero(self.columns[:, None] == self.rows)
        adds_to = (self.rows[left, None] == self.rows) & (self.columns[right, None] == self.columns)
        terms = writer.size("n_products", len(left))
        factors = writer.indexes("left_entry", left, terms), writer.indexes("right_entry", right, terms)
        return ", ".join([*factors, writer.data("product_entry", adds_to.astype(float), terms, entries)])


@dataclass(frozen=True, eq=False)
class MatrixExponential:
    """The form of a linear system, which needs no solver."""

    system: System
    layout: Layout
    stiffness: str
    linear: LinearSystem

    def stan(self, writer: Writer) -> list[str]:
        switches, row_stop = _at_stops(self.system, self.layout, writer)
        writer.used("the matrix exponential")
        linear, stops, series_rows = self.linear, self.layout.stops, self.layout.rows
        constants = {name: writer.of(node) for name, node in self.system.constants.items()}
        initial = [writer.of(node) for node in self.system.initial]
        first = stops.first[stops.series]
        lengths = stops.elapsed - stops.elapsed[np.maximum(np.arange(len(first)) - 1, first)]
        keys = np.column_stack([stops.series, lengths, *switches.values()])
        _, distinct, interval = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        reaches = 2 ** np.arange(max(1, int((stops.last - stops.first).max() - 1).bit_length()))
        earlier = np.maximum(np.arange(len(first)) - reaches[:, None], first)

        count = writer.size("n_stops", len(first), "times at which the states are found")
        intervals = writer.size("n_intervals", len(distinct), "between two stops, without repeats")
        entries = writer.size("n_entries", len(linear.rows), "of the matrix that are not always zero")
        rounds = writer.size("n_rounds", len(reaches))
        row = writer.indexes("interval_row", series_rows[stops.series[distinct]], intervals)
        codes = {name: code.at(f"{row}[k]") for name, code in constants.items()}
        for name, values in switches.items():
            codes[name] = Code(f"{writer.data('switch#', values[distinct], intervals)}[k]")
        matrix = (with_names(tree, codes) for tree in linear.coefficients)
        stop_row = writer.indexes("stop_row", series_rows[stops.series], count)
        extended = [*initial, Code("1.0")] if linear.has_inputs else initial
        starts = [code.at(stop_row, True).spread(count) for code in extended]
        states = writer.name("solution")
        writer.include("matrix_exponentials")
        writer.fragment(
            "ode_linear",
            **{"M": count, "K": intervals, "E": entries, "R": rounds, "S": str(len(starts)), "solution": states},
            coefficients=", ".join(map(str, matrix)),
            product=linear.product(writer, entries),
            identity=writer.data("identity", (linear.rows == linear.columns).astype(float), entries),
            lengths=writer.data("interval_length", lengths[distinct], intervals),
            halvings=writer.data("halvings", HALVINGS[self.stiffness]),
            interval=writer.indexes("interval", interval.ravel(), count),
            earlier=writer.indexes("earlier_stop", earlier, rounds, count),
            initial=", ".join(f"{code.operand()}'" for code in starts),
            column=writer.indexes("entry_column", linear.columns, entries),
            to_state=writer.data("entry_state", np.eye(len(starts))[linear.rows], entries, str(len(starts))),
        )
        return [f"{states}[{row_stop}, {k}]" for k in range(1, len(initial) + 1)]


@planning(Stage.PARAMETERS)
def choose_solver(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    systems = dict.fromkeys(state.system for state in model.find(State))
    return plan.with_forms({system: _solution(system, model, pilot, plan.tuning) for system in systems})


def _solution(system: System, model: Model, pilot: Pilot, tuning: Tuning) -> Part[list[str]]:
    survey, stiffness = Survey.of(system, model.rows, pilot.point), system.spec.solver
    if system.spec.solver == "auto":
        # Until the mode is known, the stiff solver also serves where the search for it is likely to need one.
        is_searching = tuning.with_likelihood and not pilot.point
        is_stiff = survey.is_stiff or (is_searching and is_often_stiff(system, model.rows, survey.layout))
        stiffness = "stiff" if is_stiff else "nonstiff"
        if tuning.enabled and (linear := LinearSystem.of(system.held[0])):
            return MatrixExponential(system, survey.layout, stiffness, linear)
    least_steps = SEARCH_STEPS if tuning.enabled and not pilot.point else SAMPLING_STEPS
    absolute_tolerance = system.spec.tolerance * (1 if pilot.point else UNPILOTED)
    return Integrated(system, survey, stiffness, absolute_tolerance, max(least_steps, STEP_MARGIN * survey.steps))
