"""A segment model's change points and piecewise parameters, which are declared to Stan together."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.features.changepoints.design import Coefficients
from bayesfit.features.changepoints.guide import guide_groups
from bayesfit.features.changepoints.nodes import Past, Place
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import AXIS, Piece, Piecewise, past, place
from bayesfit.features.changepoints.sampled import Sampled
from bayesfit.features.changepoints.starts import Regression, Search, Start, even_start
from bayesfit.features.changepoints.stretch import find_ramps, stretch
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.table import ParameterTable
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Units
from bayesfit.terms.curvature import Curvature
from bayesfit.terms.node import Data, Node, Value

MEAN, NOISE = "mu", "sigma"


@dataclass(frozen=True)
class Changing:
    """A family's parameter, or a lag's coefficient. With no `units` it is one number per run of segments."""

    node: Piecewise
    units: Callable[[], Units] | None = None
    coefficients: Coefficients = field(default_factory=Coefficients)


class Layout:
    def __init__(self, points: list[ChangePoint], axis: Data, rows: Table, table: ParameterTable) -> None:
        self.points, self.axis, self.rows, self.table = points, axis, rows, table
        self.segments = range(len(points) + 1)
        self.parameters: dict[str, Changing] = {}
        self.geometry: dict[str, Node] = {AXIS.name: axis}
        node = None
        for point in points:
            node = Place(point, node)
            self.geometry |= {place(point.index).name: node, past(point.index).name: Past(axis, node)}

    def piecewise(self, pieces: list[Piece], stem: str) -> Piecewise:
        return Piecewise(pieces, self.geometry, self.segments, stem, self.declare)

    def pieces(self) -> list[tuple[str, Piece]]:
        return [(name, piece) for name, changing in self.parameters.items() for piece in changing.node.pieces]

    def jumps(self, point: ChangePoint) -> bool:
        """Whether a parameter changes abruptly there."""
        return any(piece.jumps_at(point.index) for _, piece in self.pieces())

    @cached_property
    def future(self) -> list[ChangePoint]:
        """The last change points, if they bear on no row and no other parameter. They are drawn after the fit."""
        found = list[ChangePoint]()
        for point in reversed(self.points):
            if not point.is_future or any(
                point.name in s.referents for s in self.table.scalars.values() if s not in found
            ):
                break
            found.insert(0, point)
        return found

    @cached_property
    def fitted(self) -> list[ChangePoint]:
        return [point for point in self.points if point not in self.future]

    def held_future(self, values: Values, rng: np.random.Generator | None = None) -> dict[str, Floats]:
        """Places beyond the rows, which serve until the future change points are drawn."""
        draws = len(next(iter(values.values())))
        return {point.name: np.full(draws, self.start.centres[point.index]) for point in self.future}

    def drawn_future(self, values: Values, rng: np.random.Generator | None) -> dict[str, Floats]:
        found = self.held_future(values)
        if rng is None:
            return found
        for point in self.future:
            found |= point.draw(rng, len(found[point.name]), {**values, **found})
        return found

    def is_stepped(self, point: ChangePoint) -> bool:
        """Whether the likelihood is a step function of it."""
        return self.jumps(point) and not point.is_off_axis

    def naming(self, point: ChangePoint) -> list[Scalar]:
        """The parameters whose priors name it, other than as the lower limit of the next change point."""
        scalars = (scalar for scalar in self.table.scalars.values() if scalar not in self.future)
        naming = (scalar for scalar in scalars if point.name in scalar.referents)
        return [scalar for scalar in naming if not (point.next and scalar is point.next and point.next.follows)]

    def bending(self, point: ChangePoint) -> list[tuple[str, Piece]]:
        return [(name, piece) for name, piece in self.pieces() if piece.bends_at(point.index)]

    def _regression(self, name: str, target: Floats, part: Ints | slice = slice(None)) -> Regression:
        changing, rows = self.parameters[name], self.rows.take(part)
        return Regression(changing.node, changing.coefficients, rows, self.axis.read(rows), target[part])

    @cached_property
    def _target(self) -> Floats | None:
        units = self.parameters[MEAN].units
        return units().target if units else None

    @cached_property
    def _search(self) -> Search:
        others = [piece for name, piece in self.pieces() if name != MEAN]
        noisy = [p.index for p in self.points if any(o.jumps_at(p.index) or o.bends_at(p.index) for o in others)]
        return Search(self.points, noisy)

    @cached_property
    def start(self) -> Start:
        if (target := self._target) is None or not self.points:
            return even_start(self.points)
        return self._search.find(lambda part: self._regression(MEAN, target, part), self.rows)

    def pinned(self, point: ChangePoint, offset: float = 0) -> dict[str, Node]:
        """Stand-ins for its nodes, with each group's place held this far from its start."""
        places, grouping = self.start.of_groups(point) + offset, point.grouping
        at = Data(lambda rows: places[grouping.match(rows)[0] if grouping else 0], "anchor", f"near {point.name}")
        is_past = Data(lambda rows: 1.0 * (self.axis.read(rows) >= at.read(rows)), "past_anchor")
        return {place(point.index).name: at, past(point.index).name: is_past}

    def guesses(self, places: Floats) -> dict[str, float]:
        """The change points at these places, and the mean's coefficients that go with them."""
        assert self._target is not None
        scalars = [*self.points, *self.parameters[MEAN].coefficients.scalars]
        values = [*places, *self._regression(MEAN, self._target).fit(list(places))[0]]
        return {scalar.name: float(value) for scalar, value in zip(scalars, values, strict=True)}

    def declare(self, writer: Writer, summed: Collection[ChangePoint] = ()) -> None:
        """The first call decides which change points Stan leaves out."""
        writer.once(self, lambda: self._declare(writer, summed))

    def left_out(self, writer: Writer) -> list[ChangePoint]:
        """The change points that are no parameters of Stan's, once declared."""
        return writer.once((self, "left out"), list)

    def _declare(self, writer: Writer, summed: Collection[ChangePoint]) -> None:
        program, start = writer.program, self.start
        self.left_out(writer).extend(point for point in self.points if point in summed)
        for point in self.points:
            point.guess = float(start.centres[point.index])
            if point.shifts:
                point.shifts.sd.guess = start.spreads[point.index].sd
        for point in summed:
            program.once(point, str)
        for point in self.future:
            program.once(point, partial(program.data, "cp_future", point.guess, about=f"stands for {point.name}"))
        Sampled(writer, self.fitted, start).declare(summed, [point for point in self.points if self.naming(point)])
        places = start.by_row(self.points, self.rows)
        variances = self._variances(places)
        for name, changing in self.parameters.items():
            if changing.units:
                self._declare_coefficients(writer, name, changing.units(), places, variances)
            elif name == NOISE:
                self._guess_noise(changing.node, places, variances)

    def _variances(self, places: list[Numeric]) -> Floats:
        """Of each row's residual on the link scale."""
        if self._target is None:
            return np.ones(len(self.rows))
        regression = self._regression(MEAN, self._target)
        runs = self._search.runs(regression, places)
        return np.asarray(self._search.variances(runs, regression.fit(places)[1])[runs])

    def _guess_noise(self, node: Piecewise, places: list[Numeric], variances: Floats) -> None:
        geometry = self._regression(NOISE, variances).geometry(places)
        for piece, shape in node.shapes():
            inside = np.broadcast_to(geometry(shape), len(variances)) > 0
            if isinstance(piece.node, Value) and self._target is not None:
                piece.node.scalar.guess = float(np.sqrt(variances[inside if inside.any() else slice(None)].mean()))

    def _declare_coefficients(
        self, writer: Writer, name: str, units: Units, places: list[Numeric], variances: Floats
    ) -> None:
        changing, ones = self.parameters[name], np.ones(len(variances))
        target, weights = (units.centre or 0) * ones, units.weight * ones
        if self._target is not None and name == MEAN:
            target, weights = self._target, 1 / variances
        elif self._target is not None and name == NOISE:
            target, weights = 0.5 * np.log(variances), 2 * ones
        regression = self._regression(name, target)
        if scalars := changing.coefficients.scalars:
            ramps = find_ramps(changing.node.pieces, scalars, self.fitted) if writer.tuning.enabled else []
            ramps = [ramp for ramp in ramps if not (ramp.end.is_off_axis or ramp.end in self.left_out(writer))]
            stretched = stretch(writer, ramps, self.start.centres, self.left_out(writer)) if ramps else None
            changing.coefficients.declare(writer, regression.evidence(places, weights), stretched)

        def held(rows: Table) -> tuple[Regression, list[Numeric]]:
            x = self.axis.read(rows)
            return Regression(changing.node, changing.coefficients, rows, x, x), self.start.by_row(self.points, rows)

        guide_groups(writer, changing.node, changing.coefficients, held, Curvature(target, 0 * ones, weights))
