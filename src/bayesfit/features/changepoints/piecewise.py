"""A parameter that changes along an axis: a sum of pieces, each in force on a run of segments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markupsafe import Markup

from bayesfit.arrays import Numeric
from bayesfit.features.changepoints.design import SegmentColumns
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Name, Number, Tree, names_in, summands, total
from bayesfit.notation.mathml import expression
from bayesfit.notation.symbols import Notation
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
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
        self, segmentation: Segmentation, pieces: list[Piece], geometry: Mapping[str, Node], segments: range, stem: str
    ) -> None:
        """`geometry` has the nodes that the shapes name."""
        self.segmentation = segmentation
        self.pieces, self.geometry, self.segments, self.stem = pieces, geometry, segments, stem
        nodes, parts = dict(geometry), []
        for number, (piece, shape) in enumerate(self.shapes()):
            nodes[f"piece_{number}"] = piece.node
            parts.append(times(Name(f"piece_{number}"), shape))
        self.tree = total(*parts)
        self.nodes = {name: nodes[name] for name in names_in(self.tree)}
        self.about = f"segments {segments[0] + 1} to {segments.stop}" if segments[1:] else f"segment {segments.stop}"

    def shapes(self) -> Iterator[tuple[Piece, Tree]]:
        return ((piece, shape) for piece in self.pieces if (shape := piece.shape(self.segments)) is not None)

    def within(self, segments: range, places: Mapping[str, Node]) -> Piecewise:
        """The same parameter on rows that lie in these segments, with some change points put elsewhere."""
        return Piecewise(self.segmentation, self.pieces, {**self.geometry, **places}, segments, self.stem)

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
