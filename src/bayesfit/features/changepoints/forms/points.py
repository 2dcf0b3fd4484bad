"""The forms of the change points that are not summed over, and their joint prior.

A change point is a parameter between bounds, and its groups' deviations are rejected where they break the order. Or
else its groups' places are mapped to lie between their neighbours, and it is their mean.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.features.changepoints.forms.expression_graph import ExpressionGraph
from bayesfit.features.changepoints.nodes import places_code
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts
from bayesfit.features.changepoints.segmentation import Segmentation
from bayesfit.features.changepoints.starts import GroupPlaces, Start, in_order
from bayesfit.formula.tree import Number
from bayesfit.parameters.base import Values
from bayesfit.parameters.stan import prior_code, state_prior
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Guess, Part, Writer, declaration

DERIVED = "transformed parameters"
# The map that confines a group's place bends over its standard error, but over no more than this share of the axis.
SOFTEST = 1 / 30


def point_forms(
    segmentation: Segmentation, start: Start, left_out: list[ChangePoint], maps: bool
) -> dict[Any, Part[Any]]:
    """For all but the jumps that are `left_out`. Varying change points are mapped if `maps`, where they can be."""
    points = segmentation.fitted
    sampled = [point for point in points if point not in left_out]
    varying = (point for point in sampled if point.shifts and not (point.is_fixed or segmentation.naming(point)))
    mapped = [point for point in varying if maps and not start.groups[point.index].is_near_limit]
    direct = [point for point in sampled if point not in mapped]
    forms: dict[Any, Part[Any]] = {segmentation: OrderedPriors(points, direct, mapped, left_out)}
    forms |= {point: FuturePoint(point, start.guesses[point.name]) for point in segmentation.future}
    forms |= {
        point: SampledPoint(point, neighbours(point, direct)[0], points) for point in direct if not point.is_fixed
    }
    for point in sampled:
        if point.shifts and point in mapped:
            beside = neighbours(point, sampled)[0], neighbours(point, direct)[1]
            forms[point.shifts] = MappedShifts(point.shifts, start.groups[point.index], beside, points)
            forms[point] = MeanOfGroups(point)
        elif point.shifts:
            forms[point.shifts] = AddedShifts(point.shifts, start.groups[point.index])
    return forms


def neighbours(point: ChangePoint, among: Collection[ChangePoint]) -> tuple[ChangePoint | None, ChangePoint | None]:
    """The nearest of these before it, and the nearest after it."""
    ordered = sorted(among, key=lambda other: other.index)
    before = next((other for other in reversed(ordered) if other.index < point.index), None)
    return before, next((other for other in ordered if other.index > point.index), None)


def edge_code(point: ChangePoint, other: ChangePoint, writer: Writer) -> Code:
    """Stan's code for `ChangePoint.edge`."""
    places = places_code(point, writer)
    if not point.shifts or point.grouping is other.grouping:
        return places
    return Code(f"{'max' if point.index < other.index else 'min'}({places})")


def wall(writer: Writer, *margins: Code, about: str, height: float | None = None) -> None:
    """Rejects a point where any of these is negative, or lowers its log density by `height`."""
    least = reduce("fmin({}, {})".format, (f"min({each})" if each.is_vector else str(each) for each in margins))
    term = f"{height} * (step({least}) - 1)" if height else f"log(step({least}))"
    writer.add("model", f"target += {term};", about)


def add_prior(point: ChangePoint, variable: str, writer: Writer) -> None:
    """States its prior on this variable, with no regard to the limits. A uniform one needs no statement."""
    if point.prior.kind != "uniform":
        state_prior(writer, point, variable)


def _start_of(point: ChangePoint, points: list[ChangePoint], known: Guess) -> float:
    """A start that keeps the order, inside the declared bounds."""
    names = [other.name for other in points]
    allowed = dict(zip(names, in_order(points, [known[name] for name in names]), strict=True))
    return point.typical({**known, **allowed})[0]


def _prior_limit(point: ChangePoint, side: int, writer: Writer) -> str:
    """The lower (0) or upper (1) limit of its own prior, as Stan can take it in a bound."""
    limit = point.limit(side) if point.referents else Number(point.own_range[side])
    with writer.in_role(point.stem):
        return str(prior_code(writer, point, limit, ("prior_low", "prior_high")[side]))


@declaration
def _range_end(point: ChangePoint, side: int, writer: Writer) -> Code:
    """The lower (0) or upper (1) end of the range that its groups may have."""
    return Code(writer.data(f"range_{('low', 'high')[side]}_{point.stem}", (point.low, point.high)[side]))


@declaration
def _group_count(shifts: Shifts, writer: Writer) -> str:
    return writer.size("J", shifts.size, f"levels of {shifts.grouping.name}")


@dataclass(frozen=True)
class FuturePoint:
    """It lies beyond the rows, so any place there serves until it is drawn from its prior, after the fit."""

    point: ChangePoint
    stand_in: float

    def stan(self, writer: Writer) -> str:
        return writer.data(self.point.stem, self.stand_in, about=f"stands for {self.point.name}, which is drawn later")

    def held(self, values: Values, rng: np.random.Generator | None) -> dict[str, Floats]:
        return {self.point.name: np.full(len(next(iter(values.values()))), self.stand_in)}

    def drawn(self, values: Values, rng: np.random.Generator | None) -> dict[str, Floats]:
        return self.point.draw(rng, len(values[self.point.name]), values) if rng else {}


@dataclass(frozen=True, eq=False)
class SampledPoint:
    """A parameter whose bounds keep it after `previous`. `points` are all that are fitted."""

    point: ChangePoint
    previous: ChangePoint | None
    points: list[ChangePoint]

    def stan(self, writer: Writer) -> str:
        point, previous = self.point, self.previous

        def number(word: str, value: float) -> str:
            return writer.data(f"{word}_{point.stem}", value)

        low, high = number("lowest", point.floor), number("highest", point.ceiling)
        if point.referents:
            low = f"fmax({low}, {_prior_limit(point, 0, writer)})"
            high = f"fmin({high}, {_prior_limit(point, 1, writer)})"
        if previous:
            between = [each.spacing for each in self.points[previous.index + 1 : point.index + 1]]
            least, most = map(sum, zip(*between, strict=True))
            before = previous.operand(writer)
            low = f"fmax({low}, {before} + {number('least_gap', least)})" if least else f"fmax({low}, {before})"
            high = f"fmin({high}, {before} + {number('most_gap', most)})" if most < np.inf else high
        name = writer.define("parameters", f"real<lower={low}, upper={high}>", point.stem, about=point.name)
        writer.starters.append(lambda known: {name: _start_of(point, self.points, known)})
        writer.results[point.name] = (name, ())
        return name


@dataclass(frozen=True)
class MeanOfGroups:
    point: ChangePoint

    def stan(self, writer: Writer) -> str:
        point = self.point
        name = writer.define(DERIVED, "real", point.stem, f"mean({places_code(point, writer)})", point.name)
        writer.results[point.name] = (name, ())
        return name


@dataclass(frozen=True, eq=False)
class AddedShifts:
    """The groups' places are the change point plus their deviations."""

    shifts: Shifts
    rough: GroupPlaces

    def stan(self, writer: Writer) -> Code:
        value = f"{writer.of(self.shifts.point)} + {self._summing_to_zero(writer)}"
        return Code(writer.define(DERIVED, f"vector[{_group_count(self.shifts, writer)}]", "places", value), True)

    def _summing_to_zero(self, writer: Writer, deviations: str | None = None) -> str:
        """A partially non-centred vector. It is the deviations, unless those are declared under another name."""
        shifts, rough, size = self.shifts, self.rough, _group_count(self.shifts, writer)
        unshrunk = (rough.places - rough.places.mean()) * (1 + 1 / (rough.information * rough.sd**2))
        name = writer.name("zero_sum" if deviations else "shifts")
        writer.fragment(
            "cp_shifts",
            f"Deviations of {shifts.point.name} by {shifts.grouping.name}, which sum to zero.",
            J=size,
            sd=writer.of(shifts.sd),
            z=writer.standard("shifts_raw", {size: shifts.size}),
            information=writer.data("information", rough.information),
            estimates=writer.data("estimates", unshrunk, size),
            scale=writer.name("shifts_scale"),
            zero_sum=name,
            shifts=deviations or name,
        )
        writer.results[shifts.name] = (deviations or name, (slice(None),))
        return name


@dataclass(frozen=True, eq=False)
class MappedShifts(AddedShifts):
    """The groups' places are a free centre plus deviations, mapped to lie between the change points `beside` them."""

    beside: tuple[ChangePoint | None, ChangePoint | None]
    points: list[ChangePoint]

    def stan(self, writer: Writer) -> Code:
        shifts, point, rough = self.shifts, self.shifts.point, self.rough
        low, high = (self._limit(side, writer) for side in (0, 1))
        size, deviations = _group_count(shifts, writer), writer.name("shifts")
        guess = writer.data("centre_guess", rough.places.mean())
        unit = writer.data("centre_unit", np.sqrt(rough.variance / shifts.size))
        centre = writer.define("parameters", f"real<offset={guess}, multiplier={unit}>", "centre")
        writer.starters.append(lambda known: {centre: _start_of(point, self.points, known)})
        slots = {word: writer.name(word) for word in ("unconfined", "over", "under", "places")}
        slots["zero_sum"] = self._summing_to_zero(writer, deviations)
        slots["softness"] = writer.data("softness", np.minimum(rough.errors, SOFTEST * point.span), size)
        about = f"{point.name} of each {shifts.grouping.name}."
        writer.fragment("cp_confined", about, J=size, centre=centre, low=low, high=high, shifts=deviations, **slots)
        return Code(slots["places"], True)

    def _limit(self, side: int, writer: Writer) -> Code:
        """The neighbour before (0) or after (1), or the end of the range where that may be nearer."""
        point = self.shifts.point
        if not (other := self.beside[side]):
            return _range_end(point, side, writer)
        edge, tighter = edge_code(other, point, writer), ("fmax({}, {})", "fmin({}, {})")[side]
        return Code.of(tighter, edge, _range_end(point, side, writer)) if other.leaves_axis else edge


@dataclass(frozen=True, eq=False)
class OrderedPriors:
    """The priors of the fitted change points, and walls for the order that no bound or map keeps."""

    points: list[ChangePoint]
    direct: list[ChangePoint]
    mapped: list[ChangePoint]
    left_out: list[ChangePoint]

    def stan(self, writer: Writer) -> None:
        for point in self.points:
            with writer.in_role(point.stem):
                self._write(point, writer)

    def _write(self, point: ChangePoint, writer: Writer) -> None:
        if point in self.direct:
            self._keep_order(point, neighbours(point, self.direct)[0], writer)
        elif point in self.mapped and not point.is_flat:
            mean, (low, high) = writer.of(point), (_prior_limit(point, side, writer) for side in (0, 1))
            wall(writer, Code(f"{mean} - {low}"), Code(f"{high} - {mean}"), about=f"the limits of {point.name}")
        if any(other.name in point.referents for other in self.left_out):
            return  # A prior that names a summed jump is part of that sum.
        if point not in self.left_out and not point.is_fixed:
            add_prior(point, writer.of(point), writer)
        if point.normaliser:
            graph = ExpressionGraph(writer)
            mass = graph.log_mass(point, point.normaliser)
            writer.add("model", f"target += -{graph.code(mass)};", f"renormalises {point.prior}, whose limits move")

    def _keep_order(self, point: ChangePoint, previous: ChangePoint | None, writer: Writer) -> None:
        difference = partial(Code.of, "{} - {}")
        is_unbounded = point.shifts or (point.is_fixed and point.referents)
        if is_unbounded:
            own, (low, high) = places_code(point, writer), (_range_end(point, side, writer) for side in (0, 1))
            wall(writer, difference(own, low), difference(high, own), about=f"the range of {point.name}")
        if previous and (is_unbounded or previous.shifts):
            margin = difference(edge_code(point, previous, writer), edge_code(previous, point, writer))
            wall(writer, margin, about=f"{point.name} comes after {previous.name}")
