"""Where each row's group has its change points, and which of them the row lies past."""

from __future__ import annotations

from typing import Any

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.factors import Grouping
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts
from bayesfit.notation.mathml import bracketed, number, parameter, row, sign, word
from bayesfit.notation.symbols import Line, Notation, distribution, subscript
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope


def places_code(point: ChangePoint, writer: Writer) -> Code:
    """A number, or a vector with an element per group."""
    return writer.of(point.shifts) if point.shifts else Code(writer.of(point))


@declaration
def _group_index(grouping: Grouping, writer: Writer) -> str:
    return writer.indexes("group", grouping.match(writer.rows)[0], writer.row_count, about=grouping.name)


class Place(Node):
    """A change point, with its group's deviation unless the scope leaves that out."""

    is_rowwise = True

    def __init__(self, point: ChangePoint, previous: Place | None) -> None:
        self.point, self.previous, self.about = point, previous, point.name
        self.grouping, self.role = point.grouping, point.stem

    def group_names(self) -> set[str]:
        shifts = self.point.shifts
        return {"cp", shifts.name, shifts.grouping.name} if shifts else set()

    def value(self, scope: Scope) -> Numeric:
        shifts, place = self.point.shifts, scope.values[self.point.name][:, None]
        if shifts and (scope.groups is None or self in scope.groups):
            codes, unseen = shifts.grouping.match(scope.rows)
            groups, at = np.unique(np.minimum(codes, shifts.size - 1), return_inverse=True)
            place = place + np.take(np.asarray(scope.values[shifts.name][:, groups]), at, axis=1)
            if unseen:
                place = np.where(codes < shifts.size, place, self._fresh(scope, shifts))
        # With only some deviations left out, the rest could overtake a neighbour.
        return np.maximum(place, scope.of(self.previous)) if self.previous and scope.groups is not None else place

    def _fresh(self, scope: Scope, shifts: Shifts) -> Floats:
        """The places of unseen groups: normal about the change point, and cut to keep the order."""
        from scipy.special import ndtr, ndtri

        point, (codes, unseen) = self.point, shifts.grouping.match(scope.rows)
        streams = (stream(scope.seed, f"new level of {shifts.name}", *label.encode()) for label in unseen)
        uniforms = np.stack([rng.random(scope.draws) for rng in streams], axis=1)
        low: Any = point.low
        if self.previous:
            low, earlier = scope.of(self.previous), self.previous.point
            if earlier.grouping is not point.grouping:
                low = np.maximum(low, earlier.edge(earlier.places(scope.values), point))
        later = point.next
        while later and later.grouping is point.grouping:
            later = later.next
        high = later.edge(later.places(scope.values), point) if later else point.high
        low, high = np.maximum(low, point.low), np.minimum(high, point.high)
        centre, sd = scope.values[point.name][:, None], scope.values[shifts.sd.name][:, None]
        below, above = ndtr((low - centre) / sd), ndtr((high - centre) / sd)
        probability = below + np.take(uniforms, (codes - shifts.size).clip(0), axis=1) * (above - below)
        return np.asarray(np.clip(centre + sd * ndtri(probability), low, high))

    def stan(self, writer: Writer) -> Code:
        places = places_code(self.point, writer)
        if not self.grouping:
            return places
        return writer.local("place", places.at(_group_index(self.grouping, writer), True), self.about)

    def notation(self, notation: Notation) -> list[Markup]:
        shifts = self.point.shifts
        return [
            parameter(self.point.name),
            *([parameter(shifts.name, subscript(shifts.grouping.name))] if shifts else []),
        ]

    def definitions(self, notation: Notation) -> list[Line]:
        if not (shifts := self.point.shifts):
            return []
        note = f"for each {shifts.grouping.name} j; they sum to zero and keep the order"
        normal = distribution("normal", number(0), parameter(shifts.sd.name))
        return [Line(parameter(shifts.name, word("j")), "∼", [normal], note)]


class Past(Node):
    """1 on the rows at or after a change point, and 0 on the others."""

    is_rowwise = True

    def __init__(self, axis: Node, place: Place) -> None:
        self.axis, self.place, self.about = axis, place, f"1 from {place.about} on"
        self.role = place.role

    def inputs(self) -> list[Node]:
        return [self.axis, self.place]

    def value(self, scope: Scope) -> Numeric:
        return (scope.of(self.axis) >= scope.of(self.place)).astype(float)

    def stan(self, writer: Writer) -> Code:
        """Stan compares no vectors, but a distance under the divisor has the floor -1 or 0."""
        beyond = writer.data("beyond_axis", 2.0 * self.place.point.span)
        share = f"({writer.of(self.axis)} - {writer.of(self.place)}) / {beyond}"
        share = f"fmin(fmax({share}, -0.5), 0.5)" if self.place.point.leaves_axis else share
        return writer.local("past", Code(f"1 + floor({share})", True), self.about)

    def notation(self, notation: Notation) -> list[Markup]:
        return [bracketed(row(notation.whole(self.axis), sign(">="), notation.whole(self.place)), "[]")]
