"""A quantity's expected value over unknowns that differ by draw: mediators, and the deviations of a new group."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError
from bayesfit.posterior.angles import as_vectors, direction, unwrapped, wrapped
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.scenario import as_scenario, carried, with_draws
from bayesfit.terms.node import Scope

PILOT_ROWS, PILOT_DRAWS = 8192, 64  # of the trial that chooses the quadrature rules
TOLERANCE = 0.003  # of a row's posterior sd
MAX_POINTS = 20_000  # over all unknowns; each costs a whole prediction
Points = Iterator[tuple[Numeric, Scope]]


class Unknown(Protocol):
    def sizes(self, quantity: Quantity) -> Sequence[int]:
        """The sizes of its quadrature rules, from the coarsest to the finest."""

    def points(self, scope: Scope, quantity: Quantity, size: int) -> Points:
        """Each point's weight, and the scope in which the unknown has that value."""

    def simulated(self, scope: Scope, compute: Callable[[Scope], Floats]) -> Floats:
        """Calls `compute` with the unknown drawn at random."""


def _points(scope: Scope, quantity: Quantity, rules: Sequence[tuple[Unknown, int]]) -> Points:
    if not rules:
        yield 1.0, scope
        return
    (unknown, size), *rest = rules
    for weight, outer in unknown.points(scope, quantity, size):
        for share, inner in _points(outer, quantity, rest):
            yield weight * share, inner


def _integral(scope: Scope, quantity: Quantity, unknowns: Sequence[Unknown], sizes: Sequence[int]) -> Numeric:
    total = mass = 0.0
    for weight, point in _points(scope, quantity, list(zip(unknowns, sizes, strict=True))):
        values = carried(quantity, quantity.inputs, point)
        values = as_vectors(values) if quantity.is_angle else values
        weight = weight[..., None] if np.ndim(weight) and values.ndim > 2 else weight
        total, mass = total + weight * values, mass + weight
    return direction(total) if quantity.is_angle else total / mass


def _adequate_sizes(whole: Scope, quantity: Quantity, unknowns: Sequence[Unknown]) -> list[int]:
    """Picks each unknown's first rule that the next one confirms in a trial. A straight line needs two points."""
    # Few draws and many rows, since a term may bend on a few rows only.
    count = len(whole.rows)
    rows = whole.rows if count <= PILOT_ROWS else whole.rows.take(np.linspace(0, count - 1, PILOT_ROWS).astype(int))
    pilot = with_draws(whole, slice(0, None, max(1, whole.draws // PILOT_DRAWS)), rows)
    ladders = [unknown.sizes(quantity) for unknown in unknowns]
    sizes = [ladder[0] for ladder in ladders]
    found = _integral(pilot, quantity, unknowns, sizes)
    for k in reversed(range(len(unknowns))):
        for size in ladders[k][1:]:
            finer = _integral(pilot, quantity, unknowns, [*sizes[:k], size, *sizes[k + 1 :]])
            error = np.abs(wrapped(finer - found) if quantity.is_angle else finer - found).mean(axis=0)
            spread = (unwrapped(finer) if quantity.is_angle else finer).std(axis=0)
            # A row far out in a tail has next to no sd, and must not decide for all.
            floor = np.maximum(np.median(np.nan_to_num(spread), axis=0), 1e-7 * np.abs(finer[0]))
            allowed = TOLERANCE * np.maximum(spread, floor)
            if np.isfinite(error).any() and not (error > allowed).any():
                break
            sizes[k], found = size, finer
            if math.prod(sizes) > MAX_POINTS:
                cause = f"{quantity.name} bends in too many mediators and deviations to integrate over them all"
                raise InputError(cause, remedy="Fix some with --hold or --groups, or use --type link.")
    return sizes


def evaluate(quantity: Quantity, scope: Scope) -> Numeric:
    """Computes a quantity with the scope's unknowns integrated out or, for a new observation, drawn."""
    unknowns = as_scenario(scope).unknowns
    if quantity.is_random:

        def drawn(inner: Scope, level: int = 0) -> Floats:
            if level == len(unknowns):
                return quantity(inner)
            return unknowns[level].simulated(inner, lambda given: drawn(given, level + 1))

        return drawn(scope)
    if not unknowns:
        return carried(quantity, quantity.inputs, scope)
    whole, key = scope.whole, (quantity, "quadrature")
    if key not in whole.known:
        whole.known[key] = _adequate_sizes(whole, quantity, unknowns)
    return _integral(scope, quantity, unknowns, whole.known[key])
