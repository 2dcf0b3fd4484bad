"""A piecewise predictor as a linear one, with its change points held still, for group terms to be sampled around."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent import WorkingModel, with_stand_in
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan
from bayesfit.data.table import Table
from bayesfit.features.changepoints.segmentation import Segmentation
from bayesfit.features.changepoints.starts import Regression, find_start, geometry_at
from bayesfit.features.groups import GroupTerm
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Vector, Writer
from bayesfit.terms.curvature import Curvature
from bayesfit.terms.node import Node
from bayesfit.terms.term import DenseTerm


class HeldColumns(DenseTerm):
    """All of one parameter's population-level columns, with the change points at their starts."""

    def __init__(self, segmentation: Segmentation, name: str) -> None:
        self.segmentation, self.name, self.whole = segmentation, name, segmentation.parameters[name].coefficients
        self.width = len(self.whole.scalars)

    def matrix(self, rows: Table) -> Floats:
        places = find_start(self.segmentation).by_row(self.segmentation.points, rows)
        return Regression(self.segmentation, self.name, rows, np.zeros(len(rows))).matrix(places)

    def coefficients(self, values: Values) -> Floats:
        return np.column_stack([values[scalar.name] for scalar in self.whole.scalars])

    def stan_vector(self, writer: Writer) -> Vector:
        return self.whole.as_results(writer)


def with_linearised(plan: Plan, pilot: Pilot, segmentation: Segmentation, name: str, rough: Curvature) -> Plan:
    """Gives this parameter's group terms a working model. `rough` serves until a pilot fit can be measured."""
    node, rows = segmentation.parameters[name].node, segmentation.rows
    grouped = {term: piece for piece in node.pieces for term in piece.node.inputs() if isinstance(term, GroupTerm)}
    if not grouped:
        return plan
    places = find_start(segmentation).by_row(segmentation.points, rows)
    geometry = geometry_at(segmentation.axis.read(rows), places)
    shapes = {piece: np.broadcast_to(geometry(shape), len(rows)) for piece, shape in node.shapes()}

    def measured() -> Curvature:
        """A piece's slope is the whole's times its shape, and its curvature is that times the shape again."""
        predictors = {term.predictor: shapes[piece] for term, piece in grouped.items()}
        own = [(pilot.curvature(predictor), shape) for predictor, shape in predictors.items()]
        squares = sum(shape**2 for _, shape in own) + np.finfo(float).tiny
        offsets = sum(pilot.scope.of(piece.node) * shape for piece, shape in shapes.items() if piece.node.is_data)
        score, weight = sum(each.score * shape for each, shape in own), sum(each.weight for each, _ in own)
        return Curvature(np.ravel(pilot.scope.of(node) - offsets), score / squares, weight / squares)

    dense = [HeldColumns(segmentation, name)] if segmentation.parameters[name].coefficients.scalars else []
    scales: dict[Node, Floats] = {term: shapes[piece] for term, piece in grouped.items()}
    curvature = measured if pilot.point else lambda: rough
    return with_stand_in(plan, WorkingModel(pilot, terms=[*dense, *grouped], curvature=curvature, scales=scales))
