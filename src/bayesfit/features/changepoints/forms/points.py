"""The forms of the change points that are not summed over, and their joint prior.

A change point is a parameter between bounds, and its groups' deviations are rejected where they break the order. Or
else its groups' places are mapped to lie between their neighbours, and it is their mean.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayesfit.features.changepoints.forms.expression_graph import ExpressionGraph
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import places_code
from bayesfit.features.changepoints.segmentation import Segmentation
from bayesfit.features.changepoints.starts import find_start, in_order
from bayesfit.formula.tree import Number
from bayesfit.parameters.stan import prior_code, state_prior
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Guess, Part, Writer, declaration

DERIVED = "transformed parameters"
# The map that confines a group's place bends over its standard error, but over no more than this share of the axis.
SOFTEST = 1 / 30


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


def confine(writer: Writer, point: ChangePoint, value: Code, low: str, high: str) -> None:
    margins = (Code(margin, value.is_vector) for margin in (f"{value} - {low}", f"{high} - {value}"))
    wall(writer, *margins, about=f"the limits of {point.name}")


def _prior_limit(point: ChangePoint, side: int, writer: Writer) -> str:
    """The lower (0) or upper (1) limit of its own prior, as Stan can take it in a bound."""
    limit = point.limit(side) if point.referents else Number(point.own_range[side])
    with writer.in_role(point.stem):
        return str(prior_code(writer, point, limit, ("prior_low#", "prior_high#")[side]))


@declaration
def _range_end(point: ChangePoint, side: int, writer: Writer) -> str:
    """The lower (0) or upper (1) end of the range that its groups may have."""
    return writer.data(f"range_{('low', 'high')[side]}_{point.stem}", (point.low, point.high)[side])


class PointPlan:
    """Chooses the forms. Varying change points are mapped if it `maps`, where they can be.

    It is itself the form of their joint prior, with walls for the order that no bound or map keeps.
    """

    def __init__(self, segmentation: Segmentation, left_out: list[ChangePoint], maps: bool) -> None:
        self.points, self.left_out, self.start = segmentation.fitted, left_out, find_start(segmentation)
        self.sampled = [point for point in self.points if point not in left_out]
        varying = (p for p in self.sampled if maps and p.shifts and not (p.is_fixed or segmentation.naming(p)))
        self.mapped = [point for point in varying if not self.start.groups[point.index].is_near_limit]
        self.direct = [point for point in self.sampled if point not in self.mapped]
        self.forms: dict[Any, Part[Any]] = {point: FuturePoint(point, self) for point in segmentation.future}
        for point in self.sampled:
            if not point.is_fixed:
                self.forms[point] = (MeanOfGroups if point in self.mapped else SampledPoint)(point, self)
            if point.shifts:
                self.forms[point.shifts] = (MappedShifts if point in self.mapped else AddedShifts)(point, self)
        self.forms[segmentation] = self

    def start_of(self, point: ChangePoint, known: Guess) -> float:
        """A start that keeps the order, inside the declared bounds."""
        names = [other.name for other in self.points]
        allowed = dict(zip(names, in_order(self.points, [known[name] for name in names]), strict=True))
        return point.typical({**known, **allowed})[0]

    def stan(self, writer: Writer) -> None:
        for point in self.points:
            with writer.in_role(point.stem):
                self._write_walls(point, writer)
                # A prior that names a summed jump is part of that sum.
                if not any(other.name in point.referents for other in self.left_out):
                    self._write_prior(point, writer)

    def _write_walls(self, point: ChangePoint, writer: Writer) -> None:
        previous, is_unbounded = neighbours(point, self.direct)[0], point.shifts or (point.is_fixed and point.referents)
        if point in self.mapped and not point.is_flat:
            confine(writer, point, Code(writer.of(point)), *(_prior_limit(point, side, writer) for side in (0, 1)))
        if point in self.direct and is_unbounded:
            confine(writer, point, places_code(point, writer), *(_range_end(point, side, writer) for side in (0, 1)))
        if point in self.direct and previous and (is_unbounded or previous.shifts):
            margin = Code.of("{} - {}", edge_code(point, previous, writer), edge_code(previous, point, writer))
            wall(writer, margin, about=f"{point.name} comes after {previous.name}")

    def _write_prior(self, point: ChangePoint, writer: Writer) -> None:
        if point in self.sampled and not point.is_fixed and point.prior.kind != "uniform":
            state_prior(writer, point, writer.of(point))
        if point.normaliser:
            graph = ExpressionGraph(writer)
            writer.add("model", f"target += -{graph.code(graph.log_mass(point, point.normaliser))};")


@dataclass(frozen=True)
class PointForm:
    point: ChangePoint
    plan: PointPlan


class FuturePoint(PointForm):
    """It lies beyond the rows, so any place there serves until it is drawn from its prior, after the fit."""

    def stan(self, writer: Writer) -> str:
        name = self.point.name
        return writer.data(self.point.stem, self.plan.start.guesses[name], about=f"stands for {name}, drawn later")


class SampledPoint(PointForm):
    """A parameter whose bounds keep it after the previous one of its kind."""

    def stan(self, writer: Writer) -> str:
        point, stem, previous = self.point, self.point.stem, neighbours(self.point, self.plan.direct)[0]
        low, high = writer.data(f"lowest_{stem}", point.floor), writer.data(f"highest_{stem}", point.ceiling)
        if point.referents:
            low = f"fmax({low}, {_prior_limit(point, 0, writer)})"
            high = f"fmin({high}, {_prior_limit(point, 1, writer)})"
        if previous:
            between = [each.spacing for each in self.plan.points[previous.index + 1 : point.index + 1]]
            (least, most), before = map(sum, zip(*between, strict=True)), previous.operand(writer)
            earliest = f"{before} + {writer.data(f'least_gap_{stem}', least)}" if least else before
            low = f"fmax({low}, {earliest})"
            high = f"fmin({high}, {before} + {writer.data(f'most_gap_{stem}', most)})" if most < np.inf else high
        name = writer.define("parameters", f"real<lower={low}, upper={high}>", stem, about=point.name)
        writer.starters.append(lambda known: {name: self.plan.start_of(point, known)})
        writer.results[point.name] = (name, ())
        return name


class MeanOfGroups(PointForm):
    def stan(self, writer: Writer) -> str:
        point = self.point
        name = writer.define(DERIVED, "real", point.stem, f"mean({places_code(point, writer)})", point.name)
        writer.results[point.name] = (name, ())
        return name


class AddedShifts(PointForm):
    """The groups' places are the change point plus their deviations."""

    def stan(self, writer: Writer) -> str:
        centre, shifts = writer.of(self.point), writer.name("shifts")
        size = self._declare_zero_sum(writer, shifts, shifts)
        return writer.define(DERIVED, f"vector[{size}]", "places", f"{centre} + {shifts}")

    def _declare_zero_sum(self, writer: Writer, name: str, deviations: str) -> str:
        """Declares a partially non-centred vector, and states the prior of the `deviations`. Returns their size."""
        shifts, rough = self.point.shifts, self.plan.start.groups[self.point.index]
        assert shifts
        size = writer.size("J", shifts.size, f"levels of {shifts.grouping.name}")
        unshrunk = (rough.places - rough.places.mean()) * (1 + 1 / (rough.information * rough.sd**2))
        slots = {"sd": writer.of(shifts.sd), "z": writer.standard("shifts_raw", {size: shifts.size})}
        slots["information"] = writer.data("information", rough.information)
        slots |= {"estimates": writer.data("estimates", unshrunk, size), "scale": writer.name("shifts_scale")}
        writer.fragment("cp_shifts", shifts.name, J=size, zero_sum=name, shifts=deviations, **slots)
        writer.results[shifts.name] = (deviations, (slice(None),))
        return size


class MappedShifts(AddedShifts):
    """The groups' places are a free centre plus deviations, mapped to lie between the neighbouring change points."""

    def stan(self, writer: Writer) -> str:
        point, plan, rough = self.point, self.plan, self.plan.start.groups[self.point.index]
        low = self._limit(neighbours(point, plan.sampled)[0], 0, writer)
        high = self._limit(neighbours(point, plan.direct)[1], 1, writer)
        guess = writer.data("centre_guess", rough.places.mean())
        unit = writer.data("centre_unit", np.sqrt(rough.variance / len(rough.places)))
        centre = writer.define("parameters", f"real<offset={guess}, multiplier={unit}>", "centre")
        writer.starters.append(lambda known: {centre: plan.start_of(point, known)})
        slots = {word: writer.name(word) for word in ("zero_sum", "unconfined", "over", "under", "places", "shifts")}
        size = self._declare_zero_sum(writer, slots["zero_sum"], slots["shifts"])
        slots["softness"] = writer.data("softness", np.minimum(rough.errors, SOFTEST * point.span), size)
        writer.fragment("cp_confined", point.name, J=size, centre=centre, low=low, high=high, **slots)
        return slots["places"]

    def _limit(self, other: ChangePoint | None, side: int, writer: Writer) -> str:
        """The neighbour before (0) or after (1), or the end of the range where that may be nearer."""
        if not other:
            return _range_end(self.point, side, writer)
        edge, tighter = edge_code(other, self.point, writer), ("fmax", "fmin")[side]
        return f"{tighter}({edge}, {_range_end(self.point, side, writer)})" if other.leaves_axis else str(edge)
