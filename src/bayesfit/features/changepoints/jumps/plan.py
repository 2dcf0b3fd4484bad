"""Which jumps can be summed out at a cost in proportion to the rows, and how."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.features.changepoints.design import Part
from bayesfit.features.changepoints.layout import MEAN, Layout
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import Piece, times
from bayesfit.formula.tree import Binary, Number, Tree, names_in, total
from bayesfit.parameters.scalar import Scalar

# For each coefficient that moves: a weight, another coefficient and a power of the distance moved.
Moves = dict[Scalar, list[tuple[float, Scalar, int]]]
EXACT = 1e-9
ROUGH_DEGREE = 6


@dataclass(frozen=True)
class Jump:
    """The rows after a jump may depend on where it lies, through the slopes that count from it.

    Either Stan samples those segments' coefficients as they would be at the `anchor`, which frees the rows of it
    and `moves` the priors' arguments. Or the rows' log density is a polynomial in it, of this `degree`.

    A jump that `is_proposed` is summed with the other jumps held at their anchors, and perhaps by a polynomial that
    `is_rough`. That sum only picks its gap. Stan then divides the true density by the chance of the pick.
    """

    point: ChangePoint
    anchor: float
    moves: Moves = field(default_factory=dict)
    degree: int = 0
    reach: float = 0  # of the polynomial's knots, on either side of the anchor
    is_proposed: bool = False
    is_rough: bool = False

    def moved(self, scalar: Scalar, at_anchor: Callable[[Scalar], Tree], distance: Tree) -> Tree:
        """A coefficient when the jump lies this far past the anchor."""
        terms = (
            times(Number(weight), at_anchor(other), Binary("^", distance, Number(power)) if power > 1 else distance)
            for weight, other, power in self.moves.get(scalar, [])
        )
        return total(at_anchor(scalar), *terms)

    def affected(self, layout: Layout) -> list[Scalar]:
        """The coefficients whose priors' arguments move."""
        scalars = layout.table.scalars.values()
        return [s for s in scalars if s in self.moves or any(other in self.moves for other, _ in s.centring)]

    @property
    def knots(self) -> Floats:
        """The distances from the anchor at which the polynomial is evaluated: Chebyshev's points."""
        turns = (np.arange(self.degree + 1) + 0.5) / (self.degree + 1)
        return np.asarray(self.reach * np.cos(np.pi * turns))


def _columns(pieces: list[Piece], layout: Layout) -> tuple[list[Scalar], Floats]:
    parts = [term for piece in pieces for term in piece.node.inputs() if isinstance(term, Part)]
    matrices = [np.zeros((len(layout.rows), 0)), *(part.matrix(layout.rows) for part in parts)]
    return [scalar for part in parts for scalar in part.scalars], np.hstack(matrices)


def _moves(point: ChangePoint, layout: Layout) -> Moves | None:
    """By the binomial theorem, if each power of the axis comes with all the lower ones."""
    moves: Moves = {}
    for name, piece in layout.bending(point):
        if piece.start == point.index or not all(isinstance(term, Part) for term in piece.node.inputs()):
            return None
        alike = [p for p in layout.parameters[name].node.pieces if (p.start, p.stop) == (piece.start, piece.stop)]
        sources, wanted = _columns([piece], layout)
        for degree in range(piece.degree):
            scalars, basis = _columns([other for other in alike if other.degree == degree], layout)
            weights = np.linalg.lstsq(basis, wanted)[0].round(12)
            if np.abs(basis @ weights - wanted).max() > EXACT * np.abs(wanted).max():
                return None
            for row, column in np.argwhere(np.abs(weights) > EXACT):
                weight = math.comb(piece.degree, degree) * float(weights[row, column])
                moves.setdefault(scalars[row], []).append((weight, sources[column], piece.degree - degree))
    return moves


def _can_leave_out(point: ChangePoint, layout: Layout) -> bool:
    """Whether Stan can do without it as a parameter."""
    if point.is_fixed or not layout.is_stepped(point):
        return False
    if point.shifts:
        is_named = layout.naming(point) or (point.next and point.next.follows)
        return not (point.referents or is_named or layout.start.spreads[point.index].is_pressed)
    later = [other for other in layout.points[point.index + 1 :] if not (other.is_fixed or other.shifts)]
    # A parameter's bounds cannot name what is no parameter.
    free = [p for p in later if point.name not in names_in(p.limit(0), p.limit(1)) or _can_leave_out(p, layout)]
    return set(layout.naming(point)) <= set(free)


def _must_be_picked(point: ChangePoint, layout: Layout) -> bool:
    """Whether another sum needs its place: that of a jump whose prior names it, or names one in the same prior."""
    later = [other for other in layout.points[point.index + 1 :] if _can_leave_out(other, layout)]
    return any(each in later or any(other.name in each.referents for other in later) for each in layout.naming(point))


def _exact(point: ChangePoint, layout: Layout, is_quadratic: bool) -> Jump | None:
    if not point.shifts and (moves := _moves(point, layout)):
        jump = Jump(point, float(layout.start.centres[point.index]), moves)
        if all(scalar.is_free for scalar in jump.affected(layout)):
            return jump
    return _polynomial(point, layout, is_quadratic)


def _polynomial(point: ChangePoint, layout: Layout, is_quadratic: bool) -> Jump | None:
    anchor, bending = float(layout.start.centres[point.index]), layout.bending(point)
    if bending and not (is_quadratic and all(name == MEAN for name, _ in bending)):
        return None
    degree = 2 * max((piece.degree for _, piece in bending), default=0)
    return Jump(point, anchor, degree=degree, reach=point.span / 4 if degree else 0)


def _proposed(point: ChangePoint, layout: Layout, is_quadratic: bool) -> Jump:
    if exact := _polynomial(point, layout, is_quadratic):
        return replace(exact, is_proposed=True)
    doubt = layout.start.spreads[point.index].errors.max() if point.shifts else 0
    anchor, reach = float(layout.start.centres[point.index]), float(np.clip(6 * doubt, point.span / 3, point.span))
    return Jump(point, anchor, degree=ROUGH_DEGREE, reach=reach, is_proposed=True, is_rough=True)


def _largest(sets: list[list[Jump]], layout: Layout, is_quadratic: bool) -> tuple[list[Jump], list[Jump]]:
    summed = max(sets, key=lambda jumps: sum(j.point.shifts.size if j.point.shifts else 1 for j in jumps), default=[])
    points = (point for point in layout.points if point not in (jump.point for jump in summed))
    return summed, [_proposed(point, layout, is_quadratic) for point in points if _can_leave_out(point, layout)]


def _summable(layout: Layout, is_quadratic: bool) -> list[Jump]:
    points = (point for point in layout.points if _can_leave_out(point, layout) and not _must_be_picked(point, layout))
    return [jump for point in points if (jump := _exact(point, layout, is_quadratic))]


def plan_jumps(layout: Layout, is_quadratic: bool) -> tuple[list[Jump], list[Jump]]:
    """The largest set that can be summed together, and the rest, which are proposed.

    The rows' density `is_quadratic` in the mean, or not.
    """
    found = _summable(layout, is_quadratic)
    sets = [[jump] for jump in found]
    for grouping in dict.fromkeys(jump.point.grouping for jump in found):
        alike = [jump for jump in found if jump.point.grouping is grouping and (not grouping or jump.point.is_flat)]
        # A polynomial's rows must run to the end of the axis.
        sets.append([jump for jump in alike if not jump.degree or jump is alike[-1]])
    return _largest(sets, layout, is_quadratic)


def plan_serial_jumps(layout: Layout, is_quadratic: bool, can_sum: bool) -> tuple[list[Jump], list[Jump]]:
    """As `plan_jumps`, for rows that depend on those before them. One common jump at most is summed."""
    found = _summable(layout, is_quadratic) if can_sum else []
    return _largest([[jump] for jump in found if not jump.point.shifts], layout, is_quadratic)
