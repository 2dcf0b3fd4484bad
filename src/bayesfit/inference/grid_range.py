"""Finds the box that holds a posterior, by coarse grids that close in on it."""

from __future__ import annotations

import numpy as np

from bayesfit.compiler.compiled import CompiledModel
from bayesfit.inference.lattice import GridAxis, Lattice
from bayesfit.inference.prepare import prepare

Box = dict[str, tuple[float, float]]
SURVEY_POINTS = {1: 200, 2: 50, 3: 22, 4: 12}  # along each parameter, by their number
MAX_SURVEYS = 25  # each can double a range, so these reach any range that a mode could have missed
TAIL = 2e-4  # of a parameter's posterior, that each side of its range may leave out


def fixed_bounds(compiled: CompiledModel, name: str) -> tuple[float, float]:
    """Gives a result's bounds, leaving out those that move with other parameters."""
    scalar = compiled.parameters.scalars.get(name)
    if scalar is None or scalar.centring:
        return -np.inf, np.inf
    low, high = (scalar.low, scalar.high) if scalar.referents else scalar.bounds({})
    return float(low), float(high)


def _first_box(compiled: CompiledModel, names: list[str], rng: np.random.Generator) -> Box:
    """Gives a box around every mode that matters."""
    prepared = prepare(compiled, rng)
    points = prepared.starts(100, rng)
    values = prepared.compiled.results(prepared.density.constrain(points), rng)
    box = {}
    for name in names:
        low, high = np.nanmin(values[name]), np.nanmax(values[name])
        margin, bounds = (high - low) / 10 or 1e-3 * (abs(low) or 1), fixed_bounds(compiled, name)
        box[name] = max(low - margin, bounds[0]), min(high + margin, bounds[1])
    return box


def _reach(shares: np.ndarray) -> int:
    """How many cells the start of a range should move outward; or inward, if negative."""
    count = len(shares)
    # What lies beyond is judged by the outermost cell's density, kept up over a fifth of the range.
    beyond = shares[0] * count / 5
    if beyond > 10 * TAIL:
        return count // 2
    if beyond > TAIL:
        return max(1, count // 6)
    quiet = np.maximum(np.cumsum(shares), np.maximum.accumulate(shares) * count / 5) < TAIL / 2
    return -max(0, int(quiet.sum()) - 1)


def survey(compiled: CompiledModel, names: list[str], rng: np.random.Generator) -> tuple[Lattice, bool]:
    """A coarse grid over the whole posterior, and whether its edges were found."""
    box, count = _first_box(compiled, names, rng), SURVEY_POINTS[len(names)]
    for _ in range(MAX_SURVEYS):
        lattice = Lattice(compiled, {name: GridAxis.filling(*box[name], count) for name in names})
        if lattice.is_empty:
            return lattice, False
        is_cut = is_loose = False
        for name, (low, high) in box.items():
            shares, width, bounds = lattice.marginal(name), (high - low) / count, fixed_bounds(compiled, name)
            below, above = _reach(shares), _reach(shares[::-1])
            box[name] = max(low - below * width, bounds[0]), min(high + above * width, bounds[1])
            is_cut |= box[name][0] < low or box[name][1] > high
            is_loose |= box[name][1] - box[name][0] < 0.75 * (high - low)
        if not (is_cut or is_loose):
            break
    return lattice, not is_cut
