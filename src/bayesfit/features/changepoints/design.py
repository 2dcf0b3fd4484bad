"""The columns and coefficients of a segment's formula, in which powers of the axis count from its change point."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.design import Design
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.formula.expand import Product, Terms
from bayesfit.formula.tree import Binary, Call, Name, Number, Tree
from bayesfit.notation.mathml import parameter
from bayesfit.notation.symbols import Notation
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Vector, Writer, declaration
from bayesfit.terms.linear import Coefficients
from bayesfit.terms.node import Scope
from bayesfit.terms.term import DenseTerm


def power_of(tree: Tree, axis: Name | None) -> int:
    """1 for the axis, k for I(x^k), and 0 for anything else."""
    match tree:
        case Name() | Call("I", (Name(),)) if axis in (tree, *tree.children()):
            return 1
        case Call("I", (Binary("^", base, Number(power)),)) if base == axis and power >= 1 and power.is_integer():
            return int(power)
    return 0


class LocalDesign(Design):
    """`distance` gives what stands for the axis in its powers. By default that is 1, which leaves them out."""

    def __init__(self, terms: Terms, axis: Name | None, columns: Columns) -> None:
        super().__init__(terms.intercept, terms.products, columns)
        self.axis = axis
        self.distance: Callable[[Floats], Floats] = np.ones_like

    @property
    def terms(self) -> list[Product]:
        """The intercept is the empty product."""
        return [(), *self.products] if self.intercept else list(self.products)

    def degree(self, product: Product) -> int:
        return sum(power_of(tree, self.axis) for tree in product)

    def part(self, terms: Collection[Product]) -> LocalDesign:
        """Some of the terms, with the contrasts that they have among all."""
        kept = [i for i, product in enumerate(self.products) if product in terms]
        products, full, nests = ([each[i] for i in kept] for each in (self.products, self.full, self.nests))
        columns = [column for column in self.columns if column.product in terms]
        return self.replaced(intercept=() in terms, products=tuple(products), full=full, nests=nests, columns=columns)

    def _block(self, tree: Tree, full: bool, rows: Table) -> Floats:
        if self.axis and (power := power_of(tree, self.axis)):
            return self.distance(self.source.on(rows).finite(self.axis))[None] ** power
        return super()._block(tree, full, rows)

    def shown(self, product: Product) -> Product | None:
        """The powers of the axis are written with the segment."""
        return tuple(tree for tree in product if not power_of(tree, self.axis))


class SegmentCoefficients(Coefficients):
    """Those of one parameter in all its segments, as one vector."""

    def uncentring(self) -> Floats:
        """The matrix that takes them from the scale of their priors to results."""
        matrix = np.eye(len(self.scalars))
        for row, scalar in enumerate(self.scalars):
            for other, weight in scalar.centring:
                matrix[row, self.scalars.index(other)] -= weight
        return matrix

    @declaration
    def as_results(self, writer: Writer) -> Vector:
        """Stan's vector of them, with no intercept centred."""
        vector, size = writer.of(self)
        if any(scalar.centring for scalar in self.scalars):
            value = f"{writer.data('b_uncentring', self.uncentring(), size, size)} * {vector}"
            vector = writer.define("transformed parameters", f"vector[{size}]", "b_uncentred", value)
        return Vector(vector, size)

    def code(self, scalar: Scalar, writer: Writer) -> Code:
        return Code(f"{self.as_results(writer).name}[{self.scalars.index(scalar) + 1}]")


class SegmentColumns(DenseTerm):
    """The columns of a segment that have one power of the axis, and stay in force equally long."""

    def __init__(self, design: LocalDesign, scalars: list[Scalar], whole: SegmentCoefficients) -> None:
        self.design, self.scalars, self.whole, self.width = design, scalars, whole, len(scalars)
        self.about = "columns of " + ", ".join(scalar.name for scalar in scalars)
        self.is_scalar = self.width == 1 and not design.shown(design.terms[0])

    def matrix(self, rows: Table) -> Floats:
        return self.design.matrix(rows)

    def coefficients(self, values: Values) -> Floats:
        return np.column_stack([values[scalar.name] for scalar in self.scalars])

    @declaration
    def stan_vector(self, writer: Writer) -> Vector:
        size = writer.size("P", self.width)
        places = writer.indexes("columns", [self.whole.scalars.index(s) for s in self.scalars], size)
        return Vector(f"{self.whole.as_results(writer).name}[{places}]", size)

    def value(self, scope: Scope) -> Numeric:
        return scope.stacked(self.scalars) if self.is_scalar else super().value(scope)

    def stan(self, writer: Writer) -> Code:
        return self.whole.code(self.scalars[0], writer) if self.is_scalar else super().stan(writer)

    def notation(self, notation: Notation) -> list[Markup]:
        return notation.terms(self.design, self.design.columns, [parameter(scalar.name) for scalar in self.scalars])
