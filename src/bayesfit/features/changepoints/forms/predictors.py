"""Plans a piecewise predictor as the linear one that it would be with the change points held at their starts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.coefficients import Stretch, with_coefficients
from bayesfit.compiler.latent import WorkingModel, with_stand_in
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan
from bayesfit.data.table import Table
from bayesfit.features.changepoints.jumps.routes import Routes
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.segmentation import MEAN, NOISE, ChangingParameter, Segmentation
from bayesfit.features.changepoints.starts import Regression, find_start, geometry_at
from bayesfit.features.groups import GroupTerm
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Guess, Vector, Writer
from bayesfit.terms.context import Units
from bayesfit.terms.curvature import Curvature
from bayesfit.terms.node import Node
from bayesfit.terms.term import DenseTerm

# A length counts as no less than this share of its usual one, so that a vanishing segment makes no funnel.
LEAST = 0.25
# A usual length is at least this share of the axis, even if the search found two change points together.
SHORTEST = 0.01
LOG_SD_INFORMATION = 2.0  # what one normal row says of the log of its sd


def with_predictor(plan: Plan, pilot: Pilot, routes: Routes, name: str, units: Units) -> Plan:
    """Whitens one parameter's coefficients, and gives its group terms a working model."""
    segmentation, start, ones = routes.segmentation, routes.start, np.ones(len(routes.segmentation.rows))
    changing, places = segmentation.parameters[name], start.by_row(segmentation.points, segmentation.rows)
    # What each row suggests for the predictor, and with what precision.
    target, weights = (units.centre or 0) * ones, units.weight * ones
    if segmentation.target is not None and name == MEAN:
        target, weights = segmentation.target, 1 / start.variances
    elif segmentation.target is not None and name == NOISE:
        target, weights = 0.5 * np.log(start.variances), LOG_SD_INFORMATION * ones
    terms: list[Node] = []
    if (coefficients := changing.coefficients).scalars:
        evidence = Regression(segmentation, name, segmentation.rows, target).evidence(places, weights)
        evidence = np.column_stack([evidence[:, :-1] @ coefficients.uncentring(), evidence[:, -1]])
        by_rise = SampledByRise(changing, routes, {**start.guesses, **pilot.estimates})
        stretch = by_rise if plan.tuning.enabled and by_rise.ramps else None
        # The curvature at a mode holds for one place of the change points only, so the pilot's bases are left out.
        plan = with_coefficients(plan, Pilot(pilot.model, pilot.point), coefficients, evidence, stretch)
        terms.append(HeldColumns(segmentation, name))
    if not any(isinstance(term, GroupTerm) for piece in changing.node.pieces for term in piece.node.inputs()):
        return plan
    geometry = geometry_at(segmentation.axis.read(segmentation.rows), places)
    shapes = {piece.node: geometry(shape) * ones for piece, shape in changing.node.shapes()}
    scales: dict[Node, Floats] = {t: shapes[node] for node in shapes for t in node.inputs() if isinstance(t, GroupTerm)}

    def curvature() -> Curvature:
        return _measured(pilot, changing.node, shapes) if pilot.point else Curvature(target, 0 * ones, weights)

    return with_stand_in(plan, WorkingModel(pilot, [*terms, *scales], curvature, scales))


def _measured(pilot: Pilot, whole: Node, shapes: Mapping[Node, Floats]) -> Curvature:
    """From the pieces with group terms, whose slope is the whole's times their shape, and curvature that again."""
    grouped = dict.fromkeys(term.predictor for node in shapes for term in node.inputs() if isinstance(term, GroupTerm))
    squares = sum(shapes[node] ** 2 for node in grouped)
    squares = np.where(squares > 0, squares, np.inf)  # a row that no group term reaches gets no weight
    offsets = sum(pilot.scope.of(node) * shape for node, shape in shapes.items() if node.is_data)
    score = sum(pilot.curvature(node).score * shapes[node] for node in grouped) / squares
    weight = sum(pilot.curvature(node).weight for node in grouped) / squares
    return Curvature(np.ravel(pilot.scope.of(whole) - offsets), np.asarray(score), np.asarray(weight))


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


class Ramp(NamedTuple):
    """A segment before a plateau, and the power of the axis that goes with each of a parameter's coefficients."""

    begin: ChangePoint
    end: ChangePoint
    powers: Floats

    def length(self, places: Guess) -> float:
        return places[self.end.name] - places[self.begin.name]


class SampledByRise:
    """Samples the slopes before a plateau by the rise that they give, since the plateau's rows fix that rise.

    A slope times its segment's length is then nearly constant, which would leave NUTS a thin, curved ridge.
    `usual` has the change points' rough places, and those that are no parameters of Stan's stay there.
    """

    def __init__(self, changing: ChangingParameter, routes: Routes, usual: Guess) -> None:
        self.usual, self.left_out, self.ramps = usual, routes.left_out, list[Ramp]()
        pieces, scalars, points = changing.node.pieces, changing.coefficients.scalars, routes.segmentation.fitted
        sloping = {piece.start for piece in pieces if piece.degree}
        for segment in sorted(k for k in sloping if 0 < k < len(points) and k + 1 not in sloping):
            powers, end = np.zeros(len(scalars)), points[segment]
            for piece in (piece for piece in pieces if piece.start == segment and piece.bends_at(segment)):
                powers[[scalars.index(s) for term in piece.columns for s in term.scalars if s.is_free]] = piece.degree
            if powers.any() and not (end.is_off_axis or end in self.left_out):
                self.ramps.append(Ramp(points[segment - 1], end, powers))

    def _unit(self, ramp: Ramp) -> float:
        return max(ramp.length(self.usual), SHORTEST * ramp.end.span)

    def _factors(self, known: Guess) -> Floats:
        places = {**self.usual, **known, **{point.name: self.usual[point.name] for point in self.left_out}}
        squares = (((ramp.length(places) / self._unit(ramp)) ** 2 + LEAST**2) / (1 + LEAST**2) for ramp in self.ramps)
        return np.prod([square ** (-r.powers / 2) for r, square in zip(self.ramps, squares, strict=True)], axis=0)

    def stan(self, writer: Writer) -> Stretch:
        size, terms = writer.size("P_stretched", len(self.ramps[0].powers)), []
        for ramp in self.ramps:
            with writer.in_role(f"segment{ramp.end.index + 1}"):
                is_held = ramp.begin in self.left_out
                begin = writer.data("usual_begin", self.usual[ramp.begin.name]) if is_held else writer.of(ramp.begin)
                length = f"({writer.of(ramp.end)} - {begin}) / {writer.data('usual_length', self._unit(ramp))}"
                powers = writer.data("stretch_powers", -ramp.powers / 2, size)
            terms.append(f"{powers} * log((square({length}) + {LEAST**2}) / {1 + LEAST**2})")
        logs = writer.define("transformed parameters", f"vector[{size}]", "log_stretch", " + ".join(terms))
        writer.add("model", f"target += sum({logs});", "slopes before a plateau are sampled by their rise")
        return Stretch(f"exp({logs})", self._factors)
