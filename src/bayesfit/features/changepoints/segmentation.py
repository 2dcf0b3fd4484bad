"""A segment model's change points, and the parameters that change at them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.data.table import Table
from bayesfit.features.changepoints.design import SegmentCoefficients
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import AXIS, Past, Piece, Piecewise, Place, past, place
from bayesfit.frozen import Frozen
from bayesfit.model.model import row_chunks
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.table import ParameterTable
from bayesfit.stancode.writer import Planned
from bayesfit.terms.context import Units
from bayesfit.terms.node import Data, Node, Scope

MEAN, NOISE = "mu", "sigma"


@dataclass
class ChangingParameter(Frozen):
    """A family's parameter, or a lag's coefficient. With no `units` it is one number per run of segments."""

    node: Piecewise
    units: Callable[[], Units] | None = None
    coefficients: SegmentCoefficients = field(default_factory=lambda: SegmentCoefficients([]))


class Segmentation(Frozen, Planned[None]):
    """In Stan it is the joint prior of the change points, with their order."""

    role = ""

    def __init__(self, points: list[ChangePoint], axis: Data, rows: Table, table: ParameterTable) -> None:
        self.points, self.axis, self.rows, self.table = points, axis, rows, table
        self.segments = range(len(points) + 1)
        self.parameters: dict[str, ChangingParameter] = {}
        # No prior keeps lags with formulas stationary. Each of these is negative on a row where they are not.
        self.margins: list[Node] = []
        self.geometry: dict[str, Node] = {AXIS.name: axis}  # the nodes that the pieces' shapes name
        node = None
        for point in points:
            node = Place(point, node)
            self.geometry |= {place(point.index).name: node, past(point.index).name: Past(axis, node)}

    def pieces(self) -> list[tuple[str, Piece]]:
        return [(name, piece) for name, changing in self.parameters.items() for piece in changing.node.pieces]

    def jumps(self, point: ChangePoint) -> bool:
        """Whether a parameter changes abruptly there."""
        return any(piece.jumps_at(point.index) for _, piece in self.pieces())

    def is_stepped(self, point: ChangePoint) -> bool:
        """Whether the likelihood is a step function of it."""
        return self.jumps(point) and not point.is_off_axis

    def bending(self, point: ChangePoint) -> list[tuple[str, Piece]]:
        """The pieces whose values on later rows depend on where it lies, each with its parameter's name."""
        return [(name, piece) for name, piece in self.pieces() if piece.bends_at(point.index)]

    @cached_property
    def future(self) -> list[ChangePoint]:
        """The last change points, if they bear on no row and no other parameter. They are drawn after the fit."""
        found = list[ChangePoint]()
        for point in reversed(self.points):
            others = (scalar for scalar in self.table.scalars.values() if scalar not in found)
            if not point.is_future or any(point.name in scalar.referents for scalar in others):
                break
            found.insert(0, point)
        return found

    @cached_property
    def fitted(self) -> list[ChangePoint]:
        return [point for point in self.points if point not in self.future]

    def naming(self, point: ChangePoint) -> list[Scalar]:
        """The parameters whose priors name it, other than as the lower limit of the next change point."""
        scalars = (scalar for scalar in self.table.scalars.values() if scalar not in self.future)
        naming = (scalar for scalar in scalars if point.name in scalar.referents)
        return [scalar for scalar in naming if not (point.next and scalar is point.next and point.next.follows)]

    @cached_property
    def target(self) -> Floats | None:
        """The response on the link scale, or None for a model without one."""
        units = self.parameters[MEAN].units
        return units().target if units else None

    def is_stationary(self, values: Values) -> Bools:
        """For each draw, whether the lags are stationary and invertible on every fitted row."""
        draws = len(next(iter(values.values())))
        found = np.ones(draws, dtype=bool)
        for part in map(Scope(values, self.rows, draws).chunk, row_chunks(len(self.rows), draws)):
            for margin in self.margins:
                found &= (np.broadcast_to(part.of(margin), part.shape) >= 0).all(axis=1)
        return found
