"""Declares the change points that Stan samples, in order, with their groups' deviations."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np

from bayesfit.features.changepoints.expression_graph import ExpressionGraph
from bayesfit.features.changepoints.nodes import places_code
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts
from bayesfit.features.changepoints.starts import Start, in_order
from bayesfit.formula.tree import Number
from bayesfit.parameters.stan import prior_code
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer

DERIVED = "transformed parameters"
# NUTS never stops beyond a wall of this height, but its paths may pass there without being called divergent.
PASSABLE = 500.0


def edge_code(point: ChangePoint, other: ChangePoint, writer: Writer) -> Code:
    """As `ChangePoint.edge`."""
    places = places_code(point, writer)
    if not point.shifts or point.grouping is other.grouping:
        return places
    return Code(f"{'max' if point.index < other.index else 'min'}({places})")


def neighbours(point: ChangePoint, among: Collection[ChangePoint]) -> tuple[ChangePoint | None, ChangePoint | None]:
    ordered = sorted(among, key=lambda other: other.index)
    before = next((other for other in reversed(ordered) if other.index < point.index), None)
    return before, next((other for other in ordered if other.index > point.index), None)


def wall(program: Writer, *rooms: Code, height: float | None = None) -> None:
    """Rejects a point where any of these is negative, or lowers its log density by `height`."""
    least = reduce("fmin({}, {})".format, (f"min({room})" if room.is_vector else str(room) for room in rooms))
    program.add("model", f"target += {height} * (step({least}) - 1);" if height else f"target += log(step({least}));")


class Sampled:
    """A varying change point takes one of two forms.

    Its groups' places are mapped to lie between their neighbours, and it is their mean. Or it is `direct`: a
    parameter like one that does not vary, with deviations that are rejected where they break the order.
    """

    def __init__(self, writer: Writer, points: list[ChangePoint], start: Start) -> None:
        self.writer, self.program, self.points, self.start = writer, writer.program, points, start
        self.ledger = ExpressionGraph(self.program)

    def declare(self, summed: Collection[ChangePoint], named: Collection[ChangePoint]) -> None:
        """Other priors depend on those that are `named`."""
        sampled = [point for point in self.points if point not in summed]
        mapped = [p for p in sampled if p.shifts and p not in named and not self.start.spreads[p.index].is_near_limit]
        mapped = [point for point in mapped if self.writer.tuning.enabled and not point.is_fixed]
        direct = [point for point in sampled if point not in mapped]
        for point in direct:
            if not point.is_fixed:
                self._bounded(point, neighbours(point, direct)[0])
        for point in direct:
            self._walled(point, neighbours(point, direct)[0])
        for point in mapped:
            self._mapped(point, neighbours(point, sampled)[0], neighbours(point, direct)[1])
        # A prior that names a summed jump is part of that sum.
        for point in (p for p in self.points if not any(other.name in p.referents for other in summed)):
            if point in sampled and not point.is_fixed:
                self._prior(point)
            if point.normaliser:
                mass = self.ledger.define("cp_mass", self.ledger.of_prior(point.normaliser, point))
                self.program.add("model", f"target += -{self.ledger.code(mass)};", f"{point.name}'s prior moves")

    def value(self, point: ChangePoint, known: Mapping[str, float]) -> float:
        """A start inside the declared bounds."""
        wanted = [known.get(other.name, at) for other, at in zip(self.points, self.start.centres, strict=False)]
        allowed = dict(zip((other.name for other in self.points), in_order(self.points, wanted), strict=True))
        return point.typical({**known, **allowed})[0]

    def _limit(self, point: ChangePoint, side: int) -> str:
        """From its own prior. Parameters are written as Stan can take them in a bound."""
        limit = point.limit(side) if point.referents else Number(point.own_range[side])
        return str(prior_code(self.program, point, limit, f"cp_{('low', 'high')[side]}"))

    def _bounded(self, point: ChangePoint, previous: ChangePoint | None) -> None:
        program = self.program
        low, high = program.data("cp_floor", point.floor), program.data("cp_ceiling", point.ceiling)
        if point.referents:
            low, high = f"fmax({low}, {self._limit(point, 0)})", f"fmin({high}, {self._limit(point, 1)})"
        if previous:
            between = [each.spacing for each in self.points[previous.index + 1 : point.index + 1]]
            least, most = map(sum, zip(*between, strict=True))
            before = previous.operand(program)
            low = f"fmax({low}, {before} + {program.data('cp_least', least)})" if least else f"fmax({low}, {before})"
            high = f"fmin({high}, {before} + {program.data('cp_most', most)})" if most < np.inf else high
        name = program.define("parameters", f"real<lower={low}, upper={high}>", "cp", about=point.name)
        program.starters.append(lambda known: {name: self.value(point, known)})
        self._register(point, name)

    def _walled(self, point: ChangePoint, previous: ChangePoint | None) -> None:
        """Keeps in order what no declared bound does."""
        program = self.program
        if shifts := point.shifts:
            guided = self._guided(shifts, None)
            self._set_places(point, f"{program.of(point)} + {guided}")
        if shifts or (point.is_fixed and point.referents):
            own, axis = places_code(point, self.writer), self._range(point)
            wall(program, Code.of(f"{{}} - {axis[0]}", own), Code.of(f"{axis[1]} - {{}}", own))
        if previous and (shifts or previous.shifts or (point.is_fixed and point.referents)):
            wall(
                program,
                Code.of("{} - {}", *(edge_code(a, b, self.writer) for a, b in ((point, previous), (previous, point)))),
            )

    def _mapped(self, point: ChangePoint, previous: ChangePoint | None, following: ChangePoint | None) -> None:
        program, shifts, spread = self.program, point.shifts, self.start.spreads[point.index]
        assert shifts
        size, deviations = self._size(shifts), program.name("cp_shifts")
        unit = np.array([spread.places.mean(), np.sqrt(np.mean(spread.errors**2) / shifts.size)])
        units = program.data("cp_unit", unit, "2")
        centre = program.define("parameters", f"real<offset={units}[1], multiplier={units}[2]>", "cp_centre")
        program.starters.append(lambda known: {centre: self.value(point, known)})
        wanted = f"{centre} + {self._guided(shifts, deviations)}"
        low, high = (
            self._tighter(point, other, side) if other else self._range(point)[side]
            for side, other in enumerate((previous, following))
        )
        softness = program.data("cp_softness", np.minimum(spread.errors, point.span / 30), size)
        slots = {word: program.name(f"cp_{word}") for word in ("over", "under", "places")}
        about = f"{point.name} of each {shifts.grouping.name}"
        program.fragment(
            "cp_confined", about, J=size, wanted=f"({wanted})", low=low, high=high, softness=softness, **slots
        )
        name = program.define(DERIVED, "real", "cp", f"mean({slots['places']})", point.name)
        program.add(DERIVED, f"vector[{size}] {deviations} = {slots['places']} - {name};", shifts.name)
        program.once((point, "places"), lambda: Code(slots["places"], True))
        self._register(point, name)
        if not point.is_flat:
            wall(program, Code(f"{name} - {self._limit(point, 0)}"), Code(f"{self._limit(point, 1)} - {name}"))

    def _register(self, point: ChangePoint, name: str) -> None:
        self.program.once(point, lambda: name)
        self.program.results[point.name] = (name, ())

    def _range(self, point: ChangePoint) -> tuple[str, str]:
        key, data = ("axis", point if point.leaves_axis else None), self.program.data
        return self.program.once(key, lambda: (data("axis_low", point.low), data("axis_high", point.high)))

    def _tighter(self, point: ChangePoint, other: ChangePoint, side: int) -> Code:
        """A neighbour, or the end of the range if the neighbour may lie beyond that."""
        edge = edge_code(other, point, self.writer)
        return (
            Code.of(f"f{('max', 'min')[side]}({{}}, {self._range(point)[side]})", edge) if other.leaves_axis else edge
        )

    def _size(self, shifts: Shifts) -> str:
        about = f"levels of {shifts.grouping.name}"
        return self.program.once((shifts.grouping, "size"), lambda: self.program.size("J_cp", shifts.size, about))

    def _set_places(self, point: ChangePoint, value: str) -> None:
        assert point.shifts
        name = self.program.define(DERIVED, f"vector[{self._size(point.shifts)}]", "cp_places", value)
        self.program.once((point, "places"), lambda: Code(name, True))

    def _guided(self, shifts: Shifts, deviations: str | None) -> str:
        """A vector that sums to zero. It is the deviations, unless those go by another name."""
        program, spread, size = self.program, self.start.spreads[shifts.point.index], self._size(shifts)
        unshrunk = (spread.places - spread.places.mean()) * (1 + 1 / (spread.information * spread.sd**2))
        guided = program.name("cp_guided")
        program.fragment(
            "cp_shifts",
            f"Deviations of {shifts.point.name} by {shifts.grouping.name}, which sum to zero.",
            J=size,
            sd=program.of(shifts.sd),
            z=program.standard("cp_raw", {size: shifts.size}),
            information=program.data("cp_information", spread.information),
            estimates=program.data("cp_estimates", unshrunk, size),
            scale=program.name("cp_scale"),
            guided=guided,
            shifts=deviations or guided,
        )
        program.results[shifts.name] = (deviations or guided, (slice(None),))
        return guided

    def _prior(self, point: ChangePoint) -> None:
        ledger = self.ledger
        if (kernel := point.kernel(ledger.parameter(point))) != Number(0):
            density = ledger.define("cp_density", ledger.of_prior(kernel, point))
            self.program.add("model", f"target += {ledger.code(density)};", f"the prior of {point.name}")
