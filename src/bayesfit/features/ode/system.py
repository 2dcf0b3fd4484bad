"""The states of a system of differential equations, as nodes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.features.ode.linear import LinearSystem
from bayesfit.features.ode.solver import Effort, Problems, solve
from bayesfit.features.ode.stops import Stops, Switch, find_stops
from bayesfit.features.ode.switches import TIME, hold_switches, switches
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Tree, names_in
from bayesfit.parameters.table import ParameterTable
from bayesfit.parameters.typical import typical_values
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import with_names
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.expression import Fault, Traceable, find_fault
from bayesfit.terms.node import Node, Scope

WINDOW_CELLS = 2**22  # values that are solved together and kept for later chunks of rows
LANES = 2**13  # solved together, so that they stay in a processor's cache
# Cash-Karp was a sixth quicker than Dormand-Prince on the predator-prey model, and BDF ten times slower.
SOLVERS = {"nonstiff": "ode_ckrk_tol", "stiff": "ode_bdf_tol"}
SURVEY_DRAWS, STIFF_SHARE = 100, 0.05
# Least limits on the steps between two stops. A search that meets its limit is stiff enough to change solver.
SEARCH_STEPS, SAMPLING_STEPS = 2_500, 50_000


@dataclass(frozen=True)
class Layout:
    """Rows as a solver sees them. Series that are alike in all that the system reads are solved once."""

    starts: Floats  # of each series
    rows: Ints  # one of each series
    stops: Stops
    at: Callable[[Tree, Ints, Floats], Floats]  # a function of time and data, by series and time since its start


@dataclass(eq=False)
class System:
    """The rates name the states, `TIME` and the `constants`, which like `initial` do not change within a series."""

    rates: Mapping[str, Tree]  # by state
    initial: list[Node]
    constants: Mapping[str, Node]
    columns: list[str]  # that those nodes read
    times: Callable[[Table], tuple[Floats, Floats]]  # each row's start and time
    observed: list[str]  # the states that formulas name
    parameters: ParameterTable
    solver: str
    tolerance: float

    @cached_property
    def _known(self) -> set[str]:
        return {name for name, node in self.constants.items() if node.is_data}

    @cached_property
    def _held(self) -> tuple[dict[str, Tree], dict[str, Tree]]:
        return hold_switches(self.rates, self._known)

    def _at(self, series: Scope, starts: Floats, tree: Tree, owners: Ints, elapsed: Floats) -> Floats:
        """A function of time and constants, for one draw. `series` has a row for each series."""
        names = names_in(tree).keys() - {TIME}
        given = {name: np.broadcast_to(series.of(self.constants[name]), series.shape)[0, owners] for name in names}
        return Evaluator(given | {TIME: starts[owners] + elapsed})(tree)

    def _layout(self, rows: Table, starts: Floats, times: Floats) -> Layout:
        columns = [rows.column(name) for name in self.columns if name in rows]
        keys = np.column_stack([starts, *(np.asarray(c.numbers if c.codes is None else c.codes) for c in columns)])
        _, first, series = np.unique(np.nan_to_num(keys), return_index=True, return_inverse=True, axis=0)
        fixed = switches(self.rates.values(), self._known)
        estimated = [tree for tree in switches(self.rates.values(), self.constants) if tree not in fixed]
        each = Scope(typical_values(self.parameters) if estimated else {}, rows.take(first), 1, groups=())
        at = partial(self._at, each, starts[first])
        kinds = ([Switch(partial(at, tree), tree.where) for tree in trees] for trees in (fixed, estimated))
        stops = find_stops(series.ravel(), np.nan_to_num(times - starts), starts[first], *kinds)
        return Layout(starts[first], first, stops, at)

    def _slopes(self, elapsed: Floats, states: Floats, constants: Floats) -> Floats:
        names, slopes = [*self.rates, *self.constants], np.empty(states.shape)
        given = Evaluator(dict(zip([TIME, *names], [constants[-1] + elapsed, *states, *constants[:-1]], strict=True)))
        for k, rate in enumerate(self.rates.values()):
            slopes[k] = given.number(rate)
        return slopes

    def _solve(self, scope: Scope, layout: Layout, tolerance: float) -> tuple[Floats, Effort]:
        """Shape (states, draws, stops), and NaN from where a draw's solution overflows or stalls."""
        each, stops = scope.on(scope.rows.take(layout.rows)), layout.stops
        # A caller may have set a predictor to other values than its terms give.
        for node in (key for key in scope.known if isinstance(key, Node) and not key.is_data):
            each.known[node] = np.broadcast_to(scope.known[node], scope.shape)[:, layout.rows]

        def by_lane(*values: Numeric) -> Floats:
            return np.array([np.broadcast_to(value, each.shape).T.ravel() for value in values])

        initial = by_lane(*map(each.of, self.initial)).astype(float)
        constants = by_lane(*map(each.of, self.constants.values()), layout.starts)
        places = by_lane(stops.first, stops.last, np.arange(scope.draws)[:, None])
        out, efforts = np.full((len(self.rates), scope.draws, len(stops.elapsed)), np.nan), []
        for lanes in (slice(low, low + LANES) for low in range(0, places.shape[1], LANES)):
            problems = Problems(self._slopes, stops.elapsed, initial[:, lanes], constants[:, lanes], *places[:, lanes])
            efforts.append(solve(problems, tolerance, out))
        return out, Effort(max(effort.steps for effort in efforts), sum(effort.stiff_lanes for effort in efforts))

    def _solved(self, whole: Scope, positions: Ints, starts: Floats, times: Floats) -> tuple[Floats, Ints]:
        """The states at these rows' stops, and each row's stop."""
        part = whole if np.array_equal(positions, np.arange(len(whole.rows))) else whole.chunk(positions)
        layout = self._layout(part.rows, starts[positions], times[positions])
        return self._solve(part, layout, float(np.clip(self.tolerance / 10, 1e-12, 1e-7)))[0], layout.stops.of_rows

    def values(self, scope: Scope) -> Floats:
        """Shape (states, draws, rows). Rows are solved a window at a time, and the last two windows are kept."""
        whole = scope.whole
        if self not in whole.known:
            whole.known[self] = np.arange(len(whole.rows)), self.times(whole.rows), {}, threading.Lock()
        everything, times, kept, lock = whole.known[self]
        size = max(1, WINDOW_CELLS // (len(self.rates) * scope.draws))
        windows, places = np.divmod(wanted := everything[scope.positions], size)
        found = np.empty((len(self.rates), scope.draws, len(wanted)))
        if len(needed := np.unique(windows).tolist()) > 2:
            solved, stops = self._solved(whole, wanted, *times)
            found, needed = solved[:, :, stops], []
        for window in needed:
            with lock:
                if window not in kept:
                    for old in list(kept)[:-1]:
                        del kept[old]
                    kept[window] = self._solved(whole, everything[window * size :][:size], *times)
                solved, stops = kept[window]
            found[:, :, windows == window] = solved[:, :, stops[places[windows == window]]]
        found[:, :, np.isnan(times[1][wanted])] = np.nan
        return found

    def _survey(self, writer: Writer, layout: Layout) -> tuple[Floats, float, Effort]:
        """From a trial solution: the sizes at which each state and the time must be resolved, and the effort."""
        point = writer.pilot.point
        scope = Scope(point or typical_values(self.parameters), writer.rows, 1, groups=None if point else ())
        solved, effort = self._solve(scope, layout, 1e-5)
        units, first = [], layout.stops.first
        for name, sizes in zip(self.rates, np.nan_to_num(np.abs(solved[:, 0]), posinf=0), strict=True):
            peaks = np.maximum.reduceat(sizes, first)
            unit = peaks[peaks > 0].min(initial=np.inf)
            if name in self.observed:  # a formula may take the logarithm of its least value
                unit = max(sizes[sizes > 0].min(initial=np.inf), 1e-9 * unit)
            units.append(unit)
        found = np.array(units)
        found[np.isinf(found)] = found.min() if np.isfinite(found).any() else 1
        # Stan's first step is 0.1, and must not be so long that it leaves the rates' domain.
        pace = layout.stops.elapsed.max() / max(effort.steps, 100) or 1.0
        return np.exp2(np.floor(np.log2(found))), float(np.exp2(np.floor(np.log2(pace)))), effort

    def _choice(self, writer: Writer, layout: Layout, effort: Effort) -> str:
        """Until the mode is known, the stiff solver also serves where the priors make stiffness likely."""
        if self.solver != "auto":
            return self.solver
        if effort.stiff_lanes or writer.pilot.point or not writer.tuning.with_likelihood:
            return "stiff" if effort.stiff_lanes else "nonstiff"
        values = self.parameters.draw(np.random.default_rng(0), SURVEY_DRAWS)
        effort = self._solve(Scope(values, writer.rows, SURVEY_DRAWS, groups=()), layout, 1e-4)[1]
        return "stiff" if effort.stiff_lanes > STIFF_SHARE * SURVEY_DRAWS * len(layout.rows) else "nonstiff"

    def _function(self) -> tuple[str, str]:
        """The rates in Stan, with states and time in the survey's units. Returns its body and further arguments."""
        rates, held = self._held
        names = {name: f"c{k}" for k, name in enumerate([*self.constants, *held], 1)}
        codes = {TIME: "time"} | {name: f"y{k}" for k, name in enumerate(rates, 1)} | names
        body = [f"real y{k} = unit[{k}] * y[{k}];" for k in range(1, len(rates) + 1)]
        if TIME in names_in(*rates.values()):
            body.append("real time = start + pace * t;")
        named = {name: Code(code) for name, code in codes.items()}
        slopes = [f"gain[{k}] * ({with_names(rate, named)})" for k, rate in enumerate(rates.values(), 1)]
        body.append("return [" + ",\n          ".join(slopes) + "]';")
        return "\n  ".join(body), "".join(f", real {c}" for c in names.values())

    def stan(self, writer: Writer) -> dict[str, Code]:
        writer.geometry |= Geometry.NEEDS_PILOT
        layout = self._layout(writer.rows, *self.times(writer.rows))
        survey = self._survey(writer, layout)
        solver, (rates, held) = self._choice(writer, layout, survey[-1]), self._held
        values = {name: layout.at(tree, layout.stops.series, layout.stops.middles) for name, tree in held.items()}
        if linear := writer.tuning.enabled and self.solver == "auto" and LinearSystem.of(rates):
            writer.used("the matrix exponential")
            constants = {name: writer.of(node) for name, node in self.constants.items()}
            initial = [writer.of(node) for node in self.initial]
            solution = linear.write(writer.program, layout.stops, layout.rows, constants, values, initial, solver)
            states = [f"{solution}[:, {k}]" for k in range(1, len(rates) + 1)]
        else:
            writer.used(f"the {solver} solver")
            states = self._integrated(writer, layout, solver, list(values.values()), survey)
        stop = writer.indexes("stop", layout.stops.of_rows, writer.row_count)
        return {name: Code(f"{state}[{stop}]", True) for name, state in zip(rates, states, strict=True)}

    def _integrated(
        self, writer: Writer, layout: Layout, solver: str, held: list[Floats], survey: tuple[Floats, float, Effort]
    ) -> list[str]:
        """Each state at every stop, from one of Stan's solvers."""
        program, stops, (units, pace, effort) = writer.program, layout.stops, survey
        is_search = writer.tuning.enabled and not writer.pilot.point
        begins, ends = stops.pieces()
        series = program.size("n_series", len(layout.rows))
        pieces = program.size("n_pieces", len(begins), "stretches over which the rates are smooth")
        count = program.size("n_stops", len(stops.elapsed), "times at which the solver stops")
        unit = program.data("state_unit", units, str(len(units)))
        row = program.indexes("series_row", layout.rows, series)
        initial = "[" + ", ".join(str(writer.of(node).at(f"{row}[s]")) for node in self.initial) + f"]' ./ {unit}"
        arguments = "".join(f", {writer.of(node).at(f'{row}[s]')}" for node in self.constants.values())
        arguments += "".join(f", {program.data('switch_value', values[ends], pieces)}[k]" for values in held)
        (body, constants), solution = self._function(), program.name("solution")
        program.fragment(
            "ode",
            f"The states {', '.join(self.rates)}",
            **{"body": body, "constants": constants, "arguments": arguments, "solver": SOLVERS[solver]},
            **{"S": len(units), "J": series, "K": pieces, "M": count, "unit": unit, "solution": solution},
            initial=initial,
            # Without jumps, an initial value that is data stays data, and the solver tracks no derivative in it.
            resumed=f"{solution}[first]" if stops.restarts.sum() > len(layout.rows) else initial,
            pace=program.data("time_unit", pace),
            start=program.data("series_start", layout.starts, series),
            origin=program.indexes("series_stop", stops.first, series),
            owner=program.indexes("piece_series", stops.series[begins], pieces),
            begins=program.indexes("piece_first", begins, pieces),
            ends=program.indexes("piece_last", ends, pieces),
            elapsed=program.data("elapsed", stops.elapsed / pace, count),
            tolerance=program.data("tolerance", self.tolerance),
            # Before the mode is known, the states' units may be far too large.
            floor=program.data("absolute_tolerance", self.tolerance * (1 if writer.pilot.point else 1e-3)),
            limit=program.data("step_limit", max(SEARCH_STEPS if is_search else SAMPLING_STEPS, 50 * effort.steps)),
        )
        return [f"{unit}[{k}] * to_vector({solution}[:, {k}])" for k in range(1, len(units) + 1)]


class State(Traceable):
    is_rowwise = False  # a new series may start at its first row

    def __init__(self, system: System, name: str) -> None:
        self.system, self.about = system, name

    def inputs(self) -> list[Node]:
        return [*self.system.initial, *self.system.constants.values()]

    def value(self, scope: Scope) -> Numeric:
        if (key := (self.system, "states")) not in scope.known:
            scope.known[key] = self.system.values(scope)
        return scope.known[key][list(self.system.rates).index(self.about)]

    def fault(self, scope: Scope) -> Fault | None:
        system = self.system
        given = {name: scope.of(node) for name, node in system.constants.items()}
        given |= dict(zip(system.rates, map(scope.of, system.initial), strict=True))
        given[TIME] = system.times(scope.rows)[0]
        at_start = (find_fault(rate, given, len(scope.rows)) for rate in system.rates.values())
        words = f"the state {self.about} overflows or is undefined"
        return next(filter(None, at_start), Fault(system.rates[self.about], np.isnan(scope.of(self)[0]), words))

    def stan(self, writer: Writer) -> Code:
        codes = writer.once(self.system, lambda: self.system.stan(writer))
        return writer.local("state", codes[self.about], self.about)
