"""The passes that plan a segment model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.coefficients import with_coefficients
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.features.changepoints.forms.likelihood import SegmentDensity
from bayesfit.features.changepoints.forms.linearised import with_linearised
from bayesfit.features.changepoints.forms.points import point_forms
from bayesfit.features.changepoints.forms.stretch import SampledByRise
from bayesfit.features.changepoints.jumps.drawn import moved_coefficients
from bayesfit.features.changepoints.jumps.routes import Jump, Router
from bayesfit.features.changepoints.jumps.summed import jump_sums
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import Piecewise
from bayesfit.features.changepoints.segmentation import MEAN, NOISE, Segmentation
from bayesfit.features.changepoints.starts import Regression, Start, find_start
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Guess
from bayesfit.terms.context import Units
from bayesfit.terms.curvature import Curvature

# What one normal row says of the log of its sd.
LOG_SD_INFORMATION = 2.0


def _segmentation_of(model: Model) -> Segmentation | None:
    return next((node.segmentation for node in model.find(Piecewise)), None)


@planning(Stage.STARTS)
def search_along_axis(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    segmentation = _segmentation_of(model)
    return plan.with_guesses(find_start(segmentation).guesses) if segmentation else plan


@planning(Stage.PARAMETERS)
def route_change_points(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """Each is sampled, mapped, summed, proposed or left for after the fit. The coefficients' forms depend on which."""
    if not (segmentation := _segmentation_of(model)):
        return plan
    start, tuning, likelihood = find_start(segmentation), plan.tuning, model.likelihoods[0]
    can_sum = tuning.enabled and tuning.with_likelihood
    summed, proposed = Router(segmentation, start, likelihood).routes() if can_sum else ([], [])
    left_out = [point for point in segmentation.points if point in (jump.point for jump in summed + proposed)]
    plan = plan.with_forms(point_forms(segmentation, start, left_out, tuning.enabled))
    for jump_sum in jump_sums(segmentation, start, likelihood, summed, proposed):
        plan = plan.with_forms(jump_sum.forms())
    for name, changing in segmentation.parameters.items():
        if changing.units:
            plan = _with_predictor(plan, pilot, segmentation, name, changing.units(), left_out)
    rivals = [_as_sampled(segmentation, rival, summed) for rival in start.rivals if tuning.with_likelihood]
    return replace(plan, other_starts=(*plan.other_starts, *rivals))


@planning(Stage.WRAPPERS)
def add_up_segments(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    if not (segmentation := _segmentation_of(model)):
        return plan
    likelihood = model.likelihoods[0]
    return plan.with_forms({likelihood: SegmentDensity.of(segmentation, plan.forms, plan.forms[likelihood])})


def _with_predictor(
    plan: Plan, pilot: Pilot, segmentation: Segmentation, name: str, units: Units, left_out: list[ChangePoint]
) -> Plan:
    """Whitens one parameter's coefficients, and centres its group terms, as if the change points lay at the start."""
    changing, start = segmentation.parameters[name], find_start(segmentation)
    target, weights = _rough_rows(segmentation, start, name, units)
    if (coefficients := changing.coefficients).scalars:
        places = start.by_row(segmentation.points, segmentation.rows)
        evidence = Regression(segmentation, name, segmentation.rows, target).evidence(places, weights)
        evidence = np.column_stack([evidence[:, :-1] @ coefficients.uncentring(), evidence[:, -1]])
        usual = {**start.guesses, **pilot.estimates}
        stretch = SampledByRise.of(changing, segmentation.fitted, usual, left_out) if plan.tuning.enabled else None
        # The curvature at a mode holds for one place of the change points only, so the pilot's bases are left out.
        plan = with_coefficients(plan, Pilot(pilot.model, pilot.point), coefficients, evidence, stretch)
    return with_linearised(plan, pilot, segmentation, name, Curvature(target, np.zeros(len(target)), weights))


def _rough_rows(segmentation: Segmentation, start: Start, name: str, units: Units) -> tuple[Floats, Floats]:
    """What each row suggests for this parameter's predictor, and with what precision."""
    ones = np.ones(len(segmentation.rows))
    if segmentation.target is not None and name == MEAN:
        return segmentation.target, 1 / start.variances
    if segmentation.target is not None and name == NOISE:
        return 0.5 * np.log(start.variances), LOG_SD_INFORMATION * ones
    return (units.centre or 0) * ones, units.weight * ones


def _as_sampled(segmentation: Segmentation, results: Guess, summed: list[Jump]) -> Guess:
    """The coefficients as Stan has them: on the scale of their priors, with summed jumps at their anchors."""
    known = dict(results)
    for jump in summed:
        known |= moved_coefficients(jump, known, jump.anchor - known[jump.point.name])
    return {name: value + segmentation.table.scalars[name].offset(known) for name, value in known.items()}
