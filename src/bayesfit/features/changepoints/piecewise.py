"""A parameter that changes along an axis: a sum of pieces, each in force on a run of segments.

Their shapes rest on where each row's group has its change points, and on which of those the row lies past.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.factors import Grouping
from bayesfit.features.changepoints.design import SegmentColumns
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Name, Number, Tree, names_in, summands, total
from bayesfit.notation.mathml import bracketed, expression, number, parameter, row, sign, word
from bayesfit.notation.symbols import Line, Notation, distribution, subscript
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.streams import stream
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.node import Node, Scope

if TYPE_CHECKING:
    from bayesfit.features.changepoints.segmentation import Segmentation

AXIS = Name("x")
ONE = Number(1)


def place(index: int) -> Name:
    """Where a row's group has this change point."""
    return Name(f"place_{index}")


def past(index: int) -> Name:
    """1 on the rows at or after it, and 0 on the others."""
    return Name(f"past_{index}")


def times(*factors: Tree) -> Tree:
    product: Tree = ONE
    for factor in factors:
        product = factor if product == ONE else product if factor == ONE else Binary("*", product, factor)
    return product


@dataclass(frozen=True)
class Piece:
    """A node times a power of the distance covered in segment `start`, from there up to segment `stop`.

    Segments count from 0, and change point k ends segment k.
    """

    node: Node
    start: int
    stop: int
    degree: int = 0

    @property
    def columns(self) -> list[SegmentColumns]:
        """Its population-level terms."""
        return [term for term in self.node.inputs() if isinstance(term, SegmentColumns)]

    def shape(self, segments: range) -> Tree | None:
        """What multiplies the node, on rows known to lie in these segments. None if it is not in force there."""
        start, first, last = self.start, segments[0], segments[-1]
        if start > last or self.stop <= first:
            return None
        on = past(start - 1) if start > first and not self.degree else ONE
        window = template("on - off", on=on, off=past(self.stop - 1)) if self.stop <= last else on
        if not self.degree:
            return window
        distance: Tree = place(start) if start < first else AXIS
        if first <= start < last and self.stop > start + 1:
            distance = template("pmin(x, end)", end=place(start))
        if start:
            distance = template("x - begin", x=distance, begin=place(start - 1))
        if start > first:
            distance = template("pmax(x, 0)", x=distance)
        return times(Binary("^", distance, Number(self.degree)) if self.degree > 1 else distance, window)

    def jumps_at(self, index: int) -> bool:
        return self.stop == index + 1 or (self.start == index + 1 and not self.degree)

    def bends_at(self, index: int) -> bool:
        """Whether its value on the later rows depends on where this change point lies."""
        return bool(self.degree) and self.start in (index, index + 1) and self.stop > index + 1


class Piecewise(Node):
    is_rowwise = True

    def __init__(
        self, segmentation: Segmentation, pieces: list[Piece], stem: str, segments: range | None = None
    ) -> None:
        """With `segments`, it holds only on the rows that lie in those."""
        self.segmentation, self.pieces, self.stem = segmentation, pieces, stem
        self.segments = segments = segments or segmentation.segments
        nodes, parts = dict(segmentation.geometry), []
        for index, (piece, shape) in enumerate(self.shapes()):
            nodes[f"piece_{index}"] = piece.node
            parts.append(times(Name(f"piece_{index}"), shape))
        self.tree = total(*parts)
        self.nodes = {name: nodes[name] for name in names_in(self.tree)}
        self.about = f"segments {segments[0] + 1} to {segments.stop}" if segments[1:] else f"segment {segments.stop}"

    def shapes(self) -> Iterator[tuple[Piece, Tree]]:
        return ((piece, shape) for piece in self.pieces if (shape := piece.shape(self.segments)) is not None)

    def within(self, segments: range, places: Mapping[str, Node]) -> Piecewise:
        """The same parameter on rows that lie in these segments, with some change points put elsewhere."""
        part = Piecewise(self.segmentation, self.pieces, self.stem, segments)
        return part.replaced(nodes={name: places.get(name, node) for name, node in part.nodes.items()})

    def inputs(self) -> list[Node]:
        return list(self.nodes.values())

    def value(self, scope: Scope) -> Numeric:
        return Evaluator({name: scope.of(node) for name, node in self.nodes.items()})(self.tree)

    def stan(self, writer: Writer) -> Code:
        writer.of(self.segmentation)
        codes = {name: writer.of(node) for name, node in self.nodes.items()}
        return rowwise_code(self.tree, codes, writer, self.stem, self.about)

    def notation(self, notation: Notation) -> list[Markup]:
        return [expression(part, lambda key: notation.whole(self.nodes[key])) for _, part in summands(self.tree)]


def places_code(point: ChangePoint, writer: Writer) -> Code:
    """A number, or a vector with an element per group."""
    return Code(writer.of(point.shifts), True) if point.shifts else Code(writer.of(point))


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
        deviation = [parameter(shifts.name, subscript(shifts.grouping.name))] if shifts else []
        return [parameter(self.point.name), *deviation]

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
