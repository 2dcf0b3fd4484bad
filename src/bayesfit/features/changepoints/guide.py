"""A piecewise predictor as a linear one, with its change points held still, for group terms to be sampled around."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.compiler.latent import WorkingModel, with_stand_in
from bayesfit.compiler.plan import Plan
from bayesfit.data.table import Table
from bayesfit.features.changepoints.design import Coefficients
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.changepoints.starts import Regression
from bayesfit.features.groups import GroupTerm
from bayesfit.formula.tree import Tree
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.curvature import Curvature
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.term import DenseTerm

# For some rows: the regression on them, and where their change points are held.
Held = Callable[[Table], tuple[Regression, list[Numeric]]]


class HeldColumns(DenseTerm):
    def __init__(self, whole: Coefficients, held: Held) -> None:
        self.whole, self.held, self.width = whole, held, len(whole.scalars)

    def matrix(self, rows: Table) -> Floats:
        regression, places = self.held(rows)
        return regression.matrix(places)

    def coefficients(self, values: Values) -> Floats:
        return np.column_stack([values[scalar.name] for scalar in self.whole.scalars])

    @declaration
    def stan_vector(self, writer: Writer) -> tuple[str, str]:
        return self.whole.vector(writer), writer.size("P", self.width)


def guide_groups(writer: Writer, node: Piecewise, whole: Coefficients, held: Held, rough: Curvature) -> None:
    """`rough` serves until an earlier pass has measured each piece's curvature."""

    def factor(shape: Tree, rows: Table) -> Floats:
        regression, places = held(rows)
        return np.broadcast_to(regression.geometry(places)(shape), len(rows))

    terms = [(term, shape) for piece, shape in node.shapes() for term in piece.node.inputs()]
    grouped = [(term, shape) for term, shape in terms if isinstance(term, GroupTerm)]
    if not grouped:
        return
    pilot, rows = writer.pilot, writer.all_rows
    scales: dict[Node, Floats] = {term: factor(shape, rows) for term, shape in grouped}
    shapes = {term.predictor: scales[term] for term, _ in grouped}
    if pilot.point:
        # A piece's slope is the whole's times its shape, and its curvature that times the shape again.
        scope, squares = Scope(pilot.point, rows, 1), sum(shape**2 for shape in shapes.values()) + 1e-300
        offsets = sum(
            scope.of(piece.node) * factor(shape, rows) for piece, shape in node.shapes() if piece.node.is_data
        )
        score = sum(pilot.curvature(piece).score * shape for piece, shape in shapes.items()) / squares
        weight = sum(pilot.curvature(piece).weight for piece in shapes) / squares
        rough = Curvature(np.ravel(scope.of(node) - offsets), np.asarray(score), np.asarray(weight))
    dense = [HeldColumns(whole, held)] if whole.scalars else []
    stand_in = WorkingModel(pilot, [*dense, *scales], lambda: rough, scales)
    writer.forms = with_stand_in(Plan(writer.tuning, writer.forms), stand_in).forms
