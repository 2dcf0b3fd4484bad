"""The pass that decides how Stan solves a system."""

from __future__ import annotations

from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, Tuning, planning
from bayesfit.features.ode.forms import Integrated, LinearSystem, MatrixExponential, Solution
from bayesfit.features.ode.state import State
from bayesfit.features.ode.survey import Survey, is_often_stiff
from bayesfit.features.ode.system import System
from bayesfit.model.model import Model

# Least limits on the steps between two stops. A search that meets its limit is stiff enough to change solver.
SEARCH_STEPS, SAMPLING_STEPS = 2_500, 50_000
STEP_MARGIN = 50  # times the steps of the trial solution, since other parameters may need many more
UNPILOTED = 1e-3  # of the absolute tolerance: before the mode is known, the states' units may be far too large


@planning(Stage.PARAMETERS)
def choose_solver(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    systems = dict.fromkeys(state.system for state in model.find(State))
    return plan.with_forms({system: _solution(system, model, pilot, plan.tuning) for system in systems})


def _solution(system: System, model: Model, pilot: Pilot, tuning: Tuning) -> Solution:
    survey, stiffness = Survey.of(system, model.rows, pilot.point), system.spec.solver
    if system.spec.solver == "auto":
        # Until the mode is known, the stiff solver also serves where the search for it is likely to need one.
        is_searching = tuning.with_likelihood and not pilot.point
        is_stiff = survey.is_stiff or (is_searching and is_often_stiff(system, model.rows, survey.layout))
        stiffness = "stiff" if is_stiff else "nonstiff"
        if tuning.enabled and (linear := LinearSystem.of(system.held[0])):
            return MatrixExponential(system, survey, stiffness, linear)
    least_steps = SEARCH_STEPS if tuning.enabled and not pilot.point else SAMPLING_STEPS
    absolute_tolerance = system.spec.tolerance * (1 if pilot.point else UNPILOTED)
    return Integrated(system, survey, stiffness, absolute_tolerance, max(least_steps, STEP_MARGIN * survey.steps))
