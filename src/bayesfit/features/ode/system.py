"""A system of differential equations, and its solution in numpy."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.features.ode.solver import Effort, Problems, solve
from bayesfit.features.ode.stops import Stops, Switch, find_stops
from bayesfit.features.ode.switches import TIME, hold_switches, switches
from bayesfit.features.ode.times import Times
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Tree, names_in
from bayesfit.frozen import Frozen
from bayesfit.parameters.table import ParameterTable
from bayesfit.parameters.typical import typical_values
from bayesfit.spec.schema import OdeSpec
from bayesfit.stancode.writer import Planned
from bayesfit.terms.node import Node, Scope

WINDOW_CELLS = 2**22  # values that are solved together and kept for later chunks of rows
LANES = 2**13  # solved together, so that they stay in a processor's cache
TOLERANCES = 1e-12, 1e-7  # numpy solves a tenth finer than Stan, but not beyond rounding, nor coarsely enough to show


@dataclass(frozen=True)
class Layout:
    """Rows as a solver sees them. Series that are alike in all that the system reads are solved once."""

    starts: Floats  # of each series
    rows: Ints  # one of each series
    stops: Stops
    at: Callable[[Tree, Ints, Floats], Floats]  # a function of time and data, by series and time since its start


@dataclass(eq=False, repr=False)
class System(Frozen, Planned[list[str]]):
    """The rates name the states, `TIME` and the `constants`, which like `initial` do not change within a series.

    Its form in Stan gives each state's value on every row.
    """

    spec: OdeSpec
    written: Mapping[str, tuple[Tree, Tree]]  # each state's rate and initial value, as in the spec
    rates: Mapping[str, Tree]  # by state
    initial: list[Node]
    constants: Mapping[str, Node]
    columns: list[str]  # that those nodes read
    times: Times
    observed: list[str]  # the states that formulas name
    parameters: ParameterTable
    role = ""  # all responses share it

    @property
    def inputs(self) -> list[Node]:
        return [*self.initial, *self.constants.values()]

    @property
    def _known(self) -> set[str]:
        return {name for name, node in self.constants.items() if node.is_data}

    @cached_property
    def held(self) -> tuple[dict[str, Tree], dict[str, Tree]]:
        """The rates with a name for each switch that is constant between stops, and the trees of those names."""
        return hold_switches(self.rates, self._known)

    def layout(self, rows: Table, starts: Floats, times: Floats) -> Layout:
        columns = [rows.column(name) for name in self.columns if name in rows]
        keys = np.column_stack([starts, *(np.asarray(c.numbers if c.codes is None else c.codes) for c in columns)])
        _, first, series = np.unique(np.nan_to_num(keys), return_index=True, return_inverse=True, axis=0)
        fixed = switches(self.rates.values(), self._known)
        estimated = [tree for tree in switches(self.rates.values(), self.constants) if tree not in fixed]
        each = Scope(typical_values(self.parameters) if estimated else {}, rows.take(first), 1, groups=())

        def at(tree: Tree, owners: Ints, elapsed: Floats) -> Floats:
            names = names_in(tree).keys() - {TIME}
            given = {name: np.broadcast_to(each.of(self.constants[name]), each.shape)[0, owners] for name in names}
            return Evaluator(given | {TIME: starts[first[owners]] + elapsed})(tree)

        kinds = ([Switch(partial(at, tree), tree.where) for tree in trees] for trees in (fixed, estimated))
        stops = find_stops(series.ravel(), np.nan_to_num(times - starts), starts[first], *kinds)
        return Layout(starts[first], first, stops, at)

    def slopes(self, elapsed: Floats, states: Floats, constants: Floats) -> Floats:
        names, slopes = [*self.rates, *self.constants], np.empty(states.shape)
        given = Evaluator(dict(zip([TIME, *names], [constants[-1] + elapsed, *states, *constants[:-1]], strict=True)))
        for k, rate in enumerate(self.rates.values()):
            slopes[k] = given.number(rate)
        return slopes

    def solve(self, scope: Scope, layout: Layout, tolerance: float) -> tuple[Floats, Effort]:
        """The states as (states, draws, stops), with NaN from where a draw's solution overflows or stalls."""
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
            problems = Problems(self.slopes, stops.elapsed, initial[:, lanes], constants[:, lanes], *places[:, lanes])
            efforts.append(solve(problems, tolerance, out))
        return out, Effort(max(effort.steps for effort in efforts), sum(effort.stiff_lanes for effort in efforts))

    def _solved(self, whole: Scope, positions: Ints, starts: Floats, times: Floats) -> tuple[Floats, Ints]:
        """The states at these rows' stops, and each row's stop."""
        part = whole if np.array_equal(positions, np.arange(len(whole.rows))) else whole.chunk(positions)
        layout = self.layout(part.rows, starts[positions], times[positions])
        return self.solve(part, layout, float(np.clip(self.spec.tolerance / 10, *TOLERANCES)))[0], layout.stops.of_rows

    def values(self, scope: Scope) -> Floats:
        """The states as (states, draws, rows). Rows are solved a window at a time, and the last two are kept."""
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
