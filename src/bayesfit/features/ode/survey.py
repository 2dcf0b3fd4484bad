"""A trial solution, which shows the units and the kind of solver that Stan will need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.features.ode.system import Layout, System
from bayesfit.parameters.base import Values
from bayesfit.parameters.typical import typical_values
from bayesfit.terms.node import Scope

ROUGH, ROUGHER = 1e-5, 1e-4  # tolerances for one trial, and for the many that only count stiff series
PRIOR_DRAWS, STIFF_FRACTION = 100, 0.05  # if more of the priors' draws are stiff, a search would often meet one
DEEPEST = 1e-9  # of a state's peak; smaller values than this are not worth resolving
LEAST_STEPS = 100  # Stan's first step is 0.1 of a unit of time, and must not be so long as to leave the rates' domain


@dataclass(frozen=True, eq=False)
class Survey:
    """Its units are powers of two, so that rescaling rounds nothing."""

    layout: Layout
    state_units: Floats  # the size at which each state must be resolved
    time_unit: float
    steps: int  # of the slowest series
    is_stiff: bool

    @classmethod
    def of(cls, system: System, rows: Table, point: Values) -> Survey:
        """Solves at a pilot's point, or without one at the priors' typical values."""
        layout = system.layout(rows, *system.times(rows))
        scope = Scope(point or typical_values(system.parameters), rows, 1, groups=None if point else ())
        solved, effort = system.solve(scope, layout, ROUGH)
        found, first = [], layout.stops.first
        for name, sizes in zip(system.rates, np.nan_to_num(np.abs(solved[:, 0]), posinf=0), strict=True):
            peaks = np.maximum.reduceat(sizes, first)
            unit = peaks[peaks > 0].min(initial=np.inf)
            if name in system.observed:  # a formula may take the logarithm of its least value
                unit = max(sizes[sizes > 0].min(initial=np.inf), DEEPEST * unit)
            found.append(unit)
        units = np.array(found)
        units[np.isinf(units)] = units.min() if np.isfinite(units).any() else 1
        pace = layout.stops.elapsed.max() / max(effort.steps, LEAST_STEPS) or 1.0
        return cls(layout, _power_of_two(units), float(_power_of_two(pace)), effort.steps, effort.stiff_lanes > 0)


def _power_of_two(values: Numeric) -> Floats:
    return np.exp2(np.floor(np.log2(values)))


def is_often_stiff(system: System, rows: Table, layout: Layout) -> bool:
    """Whether the priors make stiffness likely."""
    values = system.parameters.draw(np.random.default_rng(0), PRIOR_DRAWS)
    effort = system.solve(Scope(values, rows, PRIOR_DRAWS, groups=()), layout, ROUGHER)[1]
    return effort.stiff_lanes > STIFF_FRACTION * PRIOR_DRAWS * len(layout.rows)
