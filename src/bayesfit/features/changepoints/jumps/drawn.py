"""Draws summed jumps back, exactly, given each draw of the rest: forward filtering and backward sampling."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.design import CHUNK_CELLS
from bayesfit.features.changepoints.jumps.gaps import IMPOSSIBLE
from bayesfit.features.changepoints.jumps.regimes import Regime
from bayesfit.features.changepoints.jumps.routes import Jump
from bayesfit.features.changepoints.jumps.summed import ForwardSum
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Name
from bayesfit.parameters.base import Values
from bayesfit.terms.node import Scope

# How far below its best regime a row may count. Further, it would only cost the running sums their digits.
DEPTH = 1e6
LEAST_DRAWS = 8  # in a chunk, so that long series do not go draw by draw


def moved_coefficients(jump: Jump, values: Values, distance: Any) -> dict[str, Any]:
    at = Evaluator({**values, "`distance": distance})
    return {s.name: at(jump.moved(s, lambda other: Name(other.name), Name("`distance"))) for s in jump.moves}


def draw_jumps(summed: ForwardSum, values: Values, rng: np.random.Generator | None) -> dict[str, Floats]:
    """With no generator, each jump lies at the median of its distribution."""
    gaps, jumps, draws = summed.gaps, summed.jumps, len(next(iter(values.values())))

    def uniform(*shape: int) -> Floats:
        return rng.random(shape) if rng else np.full(shape, 0.5)

    values = {**{key: uniform(draws, gaps.group_count) for key in summed.placements.uniforms}, **values}
    places = np.empty((len(jumps), draws, gaps.group_count))
    for group in range(gaps.group_count):
        step = max(CHUNK_CELLS // (len(gaps.rows_of(group)) + 1), LEAST_DRAWS)
        for part in (slice(start, min(start + step, draws)) for start in range(0, draws, step)):
            some = {name: drawn[part] for name, drawn in values.items()}
            picks = some[summed.pick][None, :, group] if summed.pick else uniform(len(jumps), part.stop - part.start)
            places[:, part, group] = _draw_group(summed, some, group, picks)
    results = {}
    for jump, drawn in zip(jumps, places, strict=True):
        results[jump.point.name] = centre = drawn.mean(axis=1)
        if jump.point.shifts:
            results[jump.point.shifts.name] = drawn - centre[:, None]
        results |= moved_coefficients(jump, values, centre - jump.anchor)
    return results


def _running(densities: Floats) -> Floats:
    """The sum over the rows before each gap."""
    sums = np.zeros((len(densities), densities.shape[1] + 1))
    np.cumsum(densities, axis=1, out=sums[:, 1:])
    return sums


def _draw_group(summed: ForwardSum, values: Values, group: int, picks: Floats) -> Floats:
    """One group's places, with the shape (jumps, draws) that `picks` has."""
    gaps, (count, draws) = summed.gaps, picks.shape
    rows, counts = gaps.rows_of(group), summed.writer.counts
    scope, shape = Scope(values, summed.writer.rows, draws), (draws, len(rows) + 1)
    placements, runs = summed.placements, summed.placements.runs
    at = placements.graph.evaluator(placements.given(values, group), gaps.gaps_of(group))

    def densities(regime: Regime) -> Floats:
        found = regime.value(scope, rows) if len(rows) else np.zeros((draws, 0))
        return np.asarray(np.fmax(found if counts is None else found * counts[rows], IMPOSSIBLE))

    leading, trailing = [densities(each) for each in summed.leading], [densities(each) for each in summed.trailing]
    if count > 1:
        best = reduce(np.maximum, leading + trailing)
        leading[1:] = [np.maximum(each, best - DEPTH) for each in leading[1:]]
    passes = [gaps.passed_by(jump, group) for jump in range(count)]
    passed = [_running(each * own) for each, own in zip(leading, passes, strict=True)]
    tails = [_running((each * passes[-1])[:, ::-1])[:, ::-1] for each in trailing]
    # For each jump: by the first jump in its gap, its log weight in each gap.
    reached, ways = [passed[0]], list[list[Floats]]()
    for last in range(count):
        if last and gaps.offsets[last] > gaps.offsets[last - 1]:
            held = passed[last] - _running(leading[last] * passes[last - 1])
            ways[-1], reached = ([each + held for each in logs] for logs in (ways[-1], reached))
        if last:
            earlier = np.logaddexp.accumulate(reduce(np.logaddexp, ways[-1]) - passed[last], axis=1)
            reached.append(passed[last] + np.column_stack([np.full(draws, IMPOSSIBLE), earlier[:, :-1]]))
        ways.append([so_far + at(runs[begin, last].weight) for begin, so_far in enumerate(reached)])
    for begin, way in enumerate(ways[-1]):
        mixed = [at(mix) * tail for mix, tail in zip(runs[begin, count - 1].mixing, tails, strict=False)]
        way += sum(mixed or tails)

    places, pending, limit = np.empty((count, draws)), np.full(draws, count - 1), np.full(draws, shape[1])
    for last in reversed(range(count)):
        if last < count - 1:
            is_open = np.arange(shape[1]) < limit[:, None]
            ways[last] = [np.where(is_open, way - passed[last + 1], IMPOSSIBLE) for way in ways[last]]
        begins, picked = np.divmod(_pick(np.hstack(ways[last]), picks[last]), shape[1])
        is_due = pending == last
        for begin in np.unique(begins[is_due]).tolist():
            chosen = np.flatnonzero(is_due & (begins == begin))
            for jump in range(begin, last + 1):
                places[jump, chosen] = np.broadcast_to(at(runs[begin, jump].place), shape)[chosen, picked[chosen]]
            pending[chosen], limit[chosen] = begin - 1, picked[chosen]
    return places


def _pick(logs: Floats, uniforms: Floats) -> Ints:
    """Inverts each row's distribution function."""
    running = np.cumsum(np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -700)), axis=1)
    return np.asarray((running < uniforms[:, None] * running[:, -1:]).sum(axis=1))
