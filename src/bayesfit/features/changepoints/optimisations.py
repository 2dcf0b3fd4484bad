"""The passes that plan a segment model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.features.changepoints.forms.points import PointPlan, wall
from bayesfit.features.changepoints.forms.predictors import with_predictor
from bayesfit.features.changepoints.jumps.drawn import draw_jumps, moved_coefficients
from bayesfit.features.changepoints.jumps.routes import Routes
from bayesfit.features.changepoints.jumps.summed import JumpSum, jump_sums
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.changepoints.starts import find_start
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Geometry, Guess, Part, Writer

# NUTS never stops beyond a wall of this height, but its paths may pass there without being called divergent.
PASSABLE = 500.0


@planning(Stage.STARTS)
def search_along_axis(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    found = model.find(Piecewise)
    return plan.with_guesses(find_start(found[0].segmentation).guesses) if found else plan


@planning(Stage.WRAPPERS)
def route_change_points(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """Each is sampled, mapped, summed, proposed or drawn later. The coefficients and the likelihood depend on which."""
    if not (found := model.find(Piecewise)):
        return plan
    segmentation, likelihood, tuning = found[0].segmentation, model.likelihoods[0], plan.tuning
    routes = Routes(segmentation, likelihood, tuning.enabled and tuning.with_likelihood)
    plan = plan.with_forms(PointPlan(segmentation, routes.left_out, tuning.enabled).forms)
    for jump_sum in (sums := list(jump_sums(routes))):
        plan = plan.with_forms(jump_sum.forms())
    for name, changing in segmentation.parameters.items():
        plan = with_predictor(plan, pilot, routes, name, changing.units()) if changing.units else plan
    plan = plan.with_forms({likelihood: SegmentDensity(routes, sums, plan.forms[likelihood])})
    rivals = [_as_sampled(rival, routes) for rival in routes.start.rivals if tuning.with_likelihood]
    return replace(plan, other_starts=(*plan.other_starts, *rivals))


def _as_sampled(results: Guess, routes: Routes) -> Guess:
    """The coefficients as Stan has them: on the scale of their priors, with summed jumps at their anchors."""
    known = dict(results)
    for jump in routes.summed:
        known |= moved_coefficients(jump, known, jump.anchor - known[jump.point.name])
    return {name: value + routes.segmentation.table.scalars[name].offset(known) for name, value in known.items()}


@dataclass(frozen=True, eq=False)
class SegmentDensity:
    """The form of the likelihood: the sums over jumps and, unless one holds the true density, the form `by_row`."""

    routes: Routes
    sums: list[JumpSum]
    by_row: Part[None]

    def stan(self, writer: Writer) -> None:
        routes, segmentation = self.routes, self.routes.segmentation
        sampled = [p for p in segmentation.fitted if p not in routes.left_out and (p.shifts or not p.is_fixed)]
        if sampled or routes.proposed or any(point.shifts for point in routes.left_out):
            writer.geometry |= Geometry.KINKS
        if any(map(segmentation.is_stepped, sampled)):
            writer.geometry |= Geometry.STEPS | Geometry.MISLEADING_MODE
        jumps = [partial(draw_jumps, writer.of(each)) for each in self.sums]
        writer.recoveries += [self._hold_future, *jumps, self._draw_future] if segmentation.future else jumps
        if not routes.summed:
            writer.of(self.by_row)
        if margins := segmentation.margins:
            wall(writer, *map(writer.of, margins), about="the lags are stationary on every row", height=PASSABLE)

    def _hold_future(self, values: Values, rng: np.random.Generator | None) -> dict[str, Floats]:
        """Places beyond the rows, which serve until the future change points are drawn."""
        draws, guesses = len(next(iter(values.values()))), self.routes.start.guesses
        return {point.name: np.full(draws, guesses[point.name]) for point in self.routes.segmentation.future}

    def _draw_future(self, values: Values, rng: np.random.Generator | None) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        if rng:
            for point in self.routes.segmentation.future:
                found |= point.draw(rng, len(values[point.name]), {**values, **found})
        return found
