"""Which jumps can be summed out at a cost in proportion to the rows, and how."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.features.changepoints.design import SegmentColumns
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import Piece, times
from bayesfit.features.changepoints.segmentation import MEAN, Segmentation
from bayesfit.features.changepoints.starts import find_start
from bayesfit.features.series import Autocorrelated
from bayesfit.formula.tree import Binary, Number, Tree, names_in, total
from bayesfit.likelihoods.likelihood import Likelihood, guards
from bayesfit.parameters.scalar import Scalar

# For each coefficient that moves: a weight, another coefficient and a power of the distance moved.
Moves = dict[Scalar, list[tuple[float, Scalar, int]]]
EXACT = 1e-9  # a relative error that can only be rounding
ROUGH_DEGREE = 6  # of the polynomial that stands for a density which is none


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

    def affected(self, segmentation: Segmentation) -> list[Scalar]:
        """The coefficients whose priors' arguments move."""
        scalars = segmentation.table.scalars.values()
        return [s for s in scalars if s in self.moves or any(other in self.moves for other, _ in s.centring)]

    @property
    def knots(self) -> Floats:
        """The distances from the anchor at which the polynomial is evaluated: Chebyshev's points."""
        turns = (np.arange(self.degree + 1) + 0.5) / (self.degree + 1)
        return np.asarray(self.reach * np.cos(np.pi * turns))


def _columns(pieces: list[Piece], segmentation: Segmentation) -> tuple[list[Scalar], Floats]:
    parts = [term for piece in pieces for term in piece.columns]
    matrices = [np.zeros((len(segmentation.rows), 0)), *(part.matrix(segmentation.rows) for part in parts)]
    return [scalar for part in parts for scalar in part.scalars], np.hstack(matrices)


def _moves(point: ChangePoint, segmentation: Segmentation) -> Moves | None:
    """How the coefficients move, by the binomial theorem. None unless each power comes with all the lower ones."""
    moves: Moves = {}
    for name, piece in segmentation.bending(point):
        if piece.start == point.index or piece.columns != piece.node.inputs():
            return None
        alike = [p for p in segmentation.parameters[name].node.pieces if (p.start, p.stop) == (piece.start, piece.stop)]
        sources, wanted = _columns([piece], segmentation)
        for degree in range(piece.degree):
            scalars, basis = _columns([other for other in alike if other.degree == degree], segmentation)
            weights = np.linalg.lstsq(basis, wanted)[0].round(12)
            if np.abs(basis @ weights - wanted).max() > EXACT * np.abs(wanted).max():
                return None
            for row, column in np.argwhere(np.abs(weights) > EXACT):
                weight = math.comb(piece.degree, degree) * float(weights[row, column])
                moves.setdefault(scalars[row], []).append((weight, sources[column], piece.degree - degree))
    return moves


class Routes:
    """The largest set of jumps that can be `summed` together, and the rest, which are `proposed`.

    Other change points are sampled as they are, and so are all of them unless it `can_sum`.
    """

    def __init__(self, segmentation: Segmentation, likelihood: Likelihood, can_sum: bool) -> None:
        self.segmentation, self.start, self.likelihood = segmentation, find_start(segmentation), likelihood
        self.serial = likelihood if isinstance(likelihood, Autocorrelated) else None
        # Whether a row's log density is quadratic in the mean's predictor.
        self.is_quadratic = likelihood.is_normal and likelihood.link.name == "identity"
        # Of lags, only one that is stationary in every segment has an exact sum. Others serve only to propose.
        self.is_exact = not self.serial or (self.serial.process.is_first_order and not segmentation.margins)
        can_sum = can_sum and bool(self.serial or self._extrapolates())
        # Those that are no parameters of Stan's.
        self.left_out = [point for point in segmentation.points if can_sum and self._can_leave_out(point)]
        self.summed = max(self._summable_sets() if self.is_exact else [], key=_places_summed, default=[])
        self.proposed = [self._proposed(p) for p in self.left_out if p not in (jump.point for jump in self.summed)]

    def _extrapolates(self) -> bool:
        """Whether a segment's mean is valid on other segments' rows too, as summing needs it to be."""
        pieces = self.segmentation.parameters[MEAN].node.pieces
        terms = [term for piece in pieces for term in piece.node.inputs() or [piece.node]]
        is_level = all(isinstance(term, SegmentColumns) and term.is_scalar for term in terms)
        return not guards(self.likelihood.family) or (is_level and not any(piece.degree for piece in pieces))

    def _summable_sets(self) -> list[list[Jump]]:
        """Where rows depend on those before them, one common jump at most is summed."""
        found = [jump for point in self.left_out if not self._must_be_picked(point) and (jump := self._exact(point))]
        if self.serial:
            return [[jump] for jump in found if not jump.point.shifts]
        sets = [[jump] for jump in found]
        for grouping in dict.fromkeys(jump.point.grouping for jump in found):
            alike = [jump for jump in found if jump.point.grouping is grouping and (not grouping or jump.point.is_flat)]
            # A polynomial's rows must run to the end of the axis.
            sets.append([jump for jump in alike if not jump.degree or jump is alike[-1]])
        return sets

    def _can_leave_out(self, point: ChangePoint) -> bool:
        """Whether Stan can do without it as a parameter."""
        segmentation = self.segmentation
        if point.is_fixed or not segmentation.is_stepped(point):
            return False
        if point.shifts:
            is_named = segmentation.naming(point) or (point.next and point.next.follows)
            return not (point.referents or is_named or self.start.groups[point.index].is_pressed)
        later = [other for other in segmentation.points[point.index + 1 :] if not (other.is_fixed or other.shifts)]
        # A parameter's bounds cannot name what is no parameter.
        free = [p for p in later if point.name not in names_in(p.limit(0), p.limit(1)) or self._can_leave_out(p)]
        return set(segmentation.naming(point)) <= set(free)

    def _must_be_picked(self, point: ChangePoint) -> bool:
        """Whether another sum needs its place: that of a jump whose prior names it, or names one in the same prior."""
        later = [other for other in self.left_out if other.index > point.index]
        naming = self.segmentation.naming(point)
        return any(each in later or any(other.name in each.referents for other in later) for each in naming)

    def _exact(self, point: ChangePoint) -> Jump | None:
        if not point.shifts and (moves := _moves(point, self.segmentation)):
            jump = Jump(point, self.start.guesses[point.name], moves)
            if all(scalar.is_free for scalar in jump.affected(self.segmentation)):
                return jump
        return self._polynomial(point)

    def _polynomial(self, point: ChangePoint) -> Jump | None:
        bending = self.segmentation.bending(point)
        if bending and not (self.is_quadratic and all(name == MEAN for name, _ in bending)):
            return None
        degree = 2 * max((piece.degree for _, piece in bending), default=0)
        return Jump(point, self.start.guesses[point.name], degree=degree, reach=point.span / 4 if degree else 0)

    def _proposed(self, point: ChangePoint) -> Jump:
        if exact := self._polynomial(point):
            return replace(exact, is_proposed=True)
        # A rough polynomial holds only between its knots, so they reach as far as any group's place may.
        doubt = self.start.groups[point.index].errors.max() if point.shifts else 0
        anchor, reach = self.start.guesses[point.name], float(np.clip(6 * doubt, point.span / 3, point.span))
        return Jump(point, anchor, degree=ROUGH_DEGREE, reach=reach, is_proposed=True, is_rough=True)


def _places_summed(jumps: list[Jump]) -> int:
    return sum(jump.point.shifts.size if jump.point.shifts else 1 for jump in jumps)
