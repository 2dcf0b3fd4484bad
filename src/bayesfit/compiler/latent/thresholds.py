"""The thresholds of an ordinal model with groups, as the intercept that they stand in for.

Raising every threshold and every deviation alike changes no row. Unless the deviations are standardised given the
thresholds, that is a long, narrow ridge.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.equations import WorkingModel
from bayesfit.compiler.latent.forms import PartiallyNonCentred
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan
from bayesfit.data.table import Table
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import state_priors
from bayesfit.stancode.writer import Element, Guess, Vector, Writer
from bayesfit.terms.curvature import STEP, Curvature, row_curvature
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.linear import Coefficients
from bayesfit.terms.node import Value
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.term import DenseTerm


class ThresholdTerm(DenseTerm):
    """Minus the thresholds' weighted mean, as a term of a working model."""

    def __init__(self, vector: Coefficients, weights: Floats) -> None:
        self.vector, self.scalars, self.weights, self.width = vector, vector.scalars, weights, len(weights)

    def matrix(self, rows: Table) -> Floats:
        return np.tile(-self.weights, (len(rows), 1))

    def coefficients(self, values: Values) -> Floats:
        return np.column_stack([values[scalar.name] + scalar.offset(values) for scalar in self.scalars])

    def stan_vector(self, writer: Writer) -> Vector:
        return writer.of(self.vector)


class ThresholdVector:
    """The form of the thresholds: one vector, whitened on a scale that has no bounds."""

    def __init__(self, term: ThresholdTerm, pilot: Pilot) -> None:
        self.term, self.rise, self.key = term, bool(term.scalars[-1].above), tuple(term.scalars)
        self.shift, self.basis = self._unbounded(pilot.estimates), pilot.bases.get(self.key, np.eye(term.width))

    def _unbounded(self, known: Guess) -> Floats:
        values = _typical(self.term.scalars, known)
        return np.append(self.term.weights @ values, np.log(np.diff(values))) if self.rise else values

    def stan(self, writer: Writer) -> Vector:
        scalars, size = self.term.scalars, writer.size("n_thresholds", self.term.width)
        raw, about = (
            writer.define("parameters", f"vector[{size}]", "thresholds_white"),
            ", ".join(s.name for s in scalars),
        )
        writer.starters.append(lambda known: {raw: np.linalg.solve(self.basis, self._unbounded(known) - self.shift)})
        writer.whitenings[self.key] = raw, self.basis
        shift = writer.data("thresholds_shift", self.shift, size)
        value = f"{shift} + {writer.data('thresholds_basis', self.basis, size, size)} * {raw}"
        if self.rise:
            free = writer.define("transformed parameters", f"vector[{size}]", "thresholds_free", value)
            name, weights = writer.name("thresholds"), writer.data("thresholds_weight", self.term.weights, size)
            writer.fragment("latent_thresholds", about, T=size, values=name, free=free, weights=weights)
        else:
            name = writer.define("transformed parameters", f"vector[{size}]", "thresholds", value, about)
        writer.results |= {scalar.name: (name, (place,)) for place, scalar in enumerate(scalars)}
        state_priors(writer, name, size, dict(enumerate(scalars)), is_whole=True)
        return Vector(name, size)


def _typical(scalars: list[Scalar], known: Guess) -> Floats:
    return np.array([scalar.typical(known)[0] for scalar in scalars])


def _weights(scalars: list[Scalar], predictor: Predictor, pilot: Pilot) -> Floats:
    """How far the rows' best common shift follows each threshold. One between rare categories counts for little."""
    pulls = np.zeros(len(scalars))
    for place, scalar in enumerate(scalars if pilot.point else ()):
        raised = {**pilot.point, scalar.name: pilot.point[scalar.name] + STEP}
        pulls[place] = np.sum(row_curvature(pilot.model, raised, predictor).score - pilot.curvature(predictor).score)
    return pulls.clip(0) / pulls.clip(0).sum() if pulls.max() > 0 else np.full(len(scalars), 1 / len(scalars))


def _move_freely(scalars: list[Scalar], model: Model) -> bool:
    """Whether nothing but their own order bounds these thresholds, or ties them to other parameters."""
    others = (each for each in model.parameters.parameters if each not in scalars)
    if any(needed in scalars for each in others for needed in each.needs()):
        return False
    return not any(s.is_fixed or s.referents or s.limits(0) or s.limits(1) for s in scalars)


def _with_term(plan: Plan, pilot: Pilot, predictor: Predictor, scalars: list[Scalar]) -> Plan:
    term = ThresholdTerm(Coefficients(scalars, predictor.role), _weights(scalars, predictor, pilot))

    def curvature() -> Curvature:
        rows = pilot.curvature(predictor)
        return replace(rows, at=rows.at - term.weights @ _typical(scalars, pilot.estimates))

    working = WorkingModel(pilot, [*predictor.terms, term], curvature)
    for latent in (each.latent for each in sparse_terms(predictor.terms)):
        if isinstance(form := plan.forms[latent], PartiallyNonCentred):
            plan = plan.with_forms({latent: replace(form, working={**form.working, predictor: working})})
    elements = {scalar: Element(term.vector, place) for place, scalar in enumerate(scalars)}
    return plan.with_forms({term.vector: ThresholdVector(term, pilot), **elements})


def with_thresholds(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """The plan with the deviations of each ordinal predictor standardised given its thresholds."""
    for likelihood in model.likelihoods:
        nodes, predictor = map(likelihood.inputs.get, likelihood.family.thresholds), likelihood.predictor
        scalars = [node.scalar for node in nodes if isinstance(node, Value)]
        if (
            scalars
            and isinstance(predictor, Predictor)
            and sparse_terms(predictor.terms)
            and _move_freely(scalars, model)
        ):
            plan = _with_term(plan, pilot, predictor, scalars)
    return plan
