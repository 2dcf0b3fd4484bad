"""Many initial value problems at once, in numpy. Each lane takes its own steps, so a wild one spoils no other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints

# Derivatives (states, lanes), given times (lanes,), states (states, lanes) and constants (constants, lanes).
Rates = Callable[[Floats, Floats, Floats], Floats]
Slope = Callable[[Floats, Floats], Floats]

# Dormand and Prince (1980). The last row gives the solution.
STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
SWEEPS = 6  # of the stiff method, and so its order
# A lane is stiff once stability has held back this many steps, and would go on to cost so many more.
HELD_STEPS, STEPS_AHEAD = 20, 1500
STEPS_PER_STOP = 20
INSIDE = 1e-10  # rates are read this far inside an interval, since they may jump at its ends


def _dormand_prince(slope: Slope, t: Floats, y: Floats, h: Floats, size: Floats) -> tuple[Floats, Floats, Bools]:
    """The new state, its error, and whether stability and not accuracy limits the step (Hairer and Wanner, IV.2)."""
    slopes, new = np.empty((len(ERROR), *y.shape)), y
    slopes[0] = slope(t, y)
    for stage, weights in enumerate(STAGES, 1):
        before, new = new, y + h * np.einsum("i,i...", weights, slopes[:stage])
        slopes[stage] = slope(t + sum(weights) * h, new)
    is_held = h * np.abs((slopes[-1] - slopes[-2]) / size).max(axis=0) > np.abs((new - before) / size).max(axis=0)
    return new, h * np.einsum("i,i...", ERROR, slopes), is_held


def _inverses(matrices: Floats) -> Floats:
    """Gauss-Jordan along a last axis of lanes. A singular one gives NaN, where LAPACK would fail them all."""
    for k in range(len(matrices)):
        pivot, column = 1 / matrices[k, k], matrices[:, k].copy()
        column[k] = matrices[:, k] = 0
        matrices[k, k] = 1
        matrices[k] *= pivot
        matrices -= column[:, None] * matrices[k]
    return matrices


def _extrapolated_euler(slope: Slope, t: Floats, y: Floats, h: Floats, size: Floats) -> tuple[Floats, Floats, Bools]:
    """Linearly implicit Euler steps, extrapolated (Deuflhard, 1985). The Jacobian need not be exact."""
    identity, level, nudges = np.eye(len(y))[:, :, None], slope(t, y), 1e-7 * size
    jacobian = np.stack([slope(t, y + axis * nudges) - level for axis in identity], axis=1) / nudges
    jacobian[~np.isfinite(jacobian)] = 0
    table: list[Floats] = []
    for count in range(1, SWEEPS + 1):
        part, change = h / count, np.zeros(y.shape)
        inverse = part * _inverses(identity - part * jacobian)
        for k in range(1, count + 1):
            change += np.einsum("ij...,j...->i...", inverse, slope(t + k * part, y + change))
        earlier, table = table, [change]
        for back, coarser in enumerate(earlier, 1):
            table.append(table[-1] + (table[-1] - coarser) * (count - back) / back)
    return y + table[-1], table[-1] - table[-2], np.zeros(len(t), dtype=bool)


@dataclass(frozen=True)
class Method:
    step: Callable[[Slope, Floats, Floats, Floats, Floats], tuple[Floats, Floats, Bools]]
    order: int
    floor: float  # errors are relative, down to this share of a state's largest value so far
    steps: int  # the most, besides those for stops


EXPLICIT = Method(_dormand_prince, 5, 1e-16, 10_000)
IMPLICIT = Method(_extrapolated_euler, SWEEPS, 1e-6, 2_000)


@dataclass(frozen=True)
class Problems:
    """A lane starts at `times[first]`, and stops at each later time up to `times[last]`."""

    rates: Rates
    times: Floats
    initial: Floats  # (states, lanes)
    constants: Floats
    first: Ints
    last: Ints
    draw: Ints


@dataclass(frozen=True)
class Effort:
    steps: int  # of the slowest lane
    stiff_lanes: int


def solve(problems: Problems, tolerance: float, out: Floats) -> Effort:
    """Fills `out`, which is (states, draws, times). A lane that overflows or stalls leaves the rest of it alone."""
    out[:, problems.draw, problems.first] = problems.initial
    lanes = np.flatnonzero((problems.first < problems.last) & np.isfinite(problems.initial).all(axis=0))
    with np.errstate(all="ignore"):
        steps, hard = _advance(problems, lanes, EXPLICIT, tolerance, out)
        more, failed = _advance(problems, hard, IMPLICIT, tolerance, out)
    return Effort(max(steps, more), len(hard) - len(failed))


def _advance(problems: Problems, lanes: Ints, method: Method, tolerance: float, out: Floats) -> tuple[int, Ints]:
    """Returns the steps taken, and the lanes that did not finish."""
    times, unfinished = problems.times, [lanes[:0]]
    y, constants, stop = problems.initial[:, lanes], problems.constants[:, lanes], problems.first[lanes] + 1
    t, peak, held = times[stop - 1], np.abs(y), np.zeros(len(lanes), dtype=int)
    wanted = 0.01 * (times[stop] - t)
    limit, steps = method.steps + STEPS_PER_STOP * int((problems.last - problems.first).max()), 0

    def slope(at: Floats, state: Floats) -> Floats:
        return problems.rates(np.minimum(np.maximum(at, begin + margin), end - margin), state, constants)

    def sizes(state: Floats) -> Floats:
        largest = np.maximum(peak, np.abs(state))
        return np.abs(state) + method.floor * (largest + 1e-6 * largest.max(axis=0)) + 1e-200

    while len(lanes) and steps < limit:
        steps += 1
        begin, end, last = times[stop - 1], times[stop], problems.last[lanes]
        margin, shortest = INSIDE * np.minimum(begin, end - begin), 1e-14 * t + 1e-25 * end
        wanted = np.maximum(wanted, shortest)
        arrives, h, size = wanted >= end - t, np.minimum(wanted, end - t), sizes(y)
        new, error, is_held = method.step(slope, t, y, h, size)
        excess = np.nan_to_num((np.abs(error) / np.maximum(size, sizes(new))).max(axis=0) / tolerance, nan=np.inf)
        taken = excess <= 1
        if (stalls := ~taken & (h <= shortest)).any():
            # No step has a small relative error where a rate jumps and its state is near zero.
            taken |= stalls & ((np.abs(error) <= 1e-6 * peak) | (peak == 0)).all(axis=0)
        arrives &= taken
        y, t = np.where(taken, new, y), np.where(arrives, end, t + h * taken)
        following = h * np.clip(0.85 * excess ** (-1 / method.order), 0.1, 5)
        wanted = np.where(arrives, np.maximum(wanted, following), following)
        peak, held, is_finite = np.maximum(peak, np.abs(y)), held + (taken & is_held), np.isfinite(y).all(axis=0)
        arrives &= is_finite
        out[:, problems.draw[lanes[arrives]], stop[arrives]] = y[:, arrives]
        stop += arrives
        is_stiff = taken & is_held & (held > HELD_STEPS) & (times[last] - t > STEPS_AHEAD * wanted)
        gives_up = is_stiff | ~is_finite | (stalls & ~taken)
        if not (going := (stop <= last) & ~gives_up).all():
            unfinished.append(lanes[gives_up])
            kept = lanes, y, constants, stop, t, peak, held, wanted
            lanes, y, constants, stop, t, peak, held, wanted = (np.compress(going, a, axis=-1) for a in kept)
    return steps, np.concatenate([*unfinished, lanes])
