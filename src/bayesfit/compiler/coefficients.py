"""A vector of coefficients in Stan, sampled on a whitened basis with the priors on the user's scale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, triangle
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.model.model import Model
from bayesfit.parameters.shrinkage import Shrinkage
from bayesfit.parameters.stan import state_priors
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.writer import Element, Guess, Part, Vector, Writer
from bayesfit.terms.linear import Coefficients, Linear

VAGUE = 1e50  # a prior's width that adds nothing to the evidence


@dataclass(frozen=True)
class Stretch:
    """Factors on the coefficients that move with other parameters: Stan's vector, and its value at a start."""

    code: str
    at: Callable[[Guess], Floats]


@dataclass(frozen=True, eq=False)
class Shrunk:
    """The form of a shrinkage prior, given the rough precision that the data give each slope."""

    prior: Shrinkage
    information: Floats

    def stan(self, writer: Writer) -> str:
        return self.prior.declare(writer, self.information)


class CoefficientVector:
    """The form of a predictor's coefficients. The free ones are shift + basis * Stan's parameter + coupling * the rest.

    `evidence` is a rough likelihood, as rows [A | y] of least squares.
    """

    def __init__(
        self, coefficients: Coefficients, evidence: Floats, pilot: Pilot, plan: Plan, stretch: Part[Stretch] | None
    ) -> None:
        self.coefficients, self.stretch, self.whiten = coefficients, stretch, plan.tuning.enabled
        self.scalars = scalars = coefficients.scalars
        self.free = [i for i, scalar in enumerate(scalars) if not scalar.joint and scalar.is_free]
        self.single = [i for i, scalar in enumerate(scalars) if not scalar.joint and not scalar.is_free]
        self.shrunk = [i for i, scalar in enumerate(scalars) if scalar.joint]
        self.order, count = self.free + self.single + self.shrunk, len(self.free)

        centres, widths = np.array([(0, VAGUE) if s.joint else s.typical(plan.guesses) for s in scalars]).T
        widths = np.maximum(widths, 1e-9 * np.abs(centres) + 1e-100)
        rows = np.vstack([evidence, np.column_stack([np.diag(1 / widths), centres / widths])])
        factor, unshrunk = triangle(rows[:, [*self.order, -1]])[: len(scalars)], count + len(self.single)
        inverse = np.linalg.inv(factor[:count, :count])
        fitted = np.linalg.solve(factor[:unshrunk, :unshrunk], factor[:unshrunk, -1])
        bounded = zip((scalars[i] for i in self.single), fitted[count:].tolist(), strict=True)
        self.guesses = {scalar.name: value for scalar, value in bounded if scalar.guess is None}
        self.information = (factor[unshrunk:, unshrunk:-1] ** 2).sum(axis=0)  # of each shrunk slope
        self.coupling, self.basis = -inverse @ factor[:count, count:-1], pilot.bases.get(coefficients, inverse)
        self.shift = inverse @ factor[:count, -1]
        if estimates := pilot.estimates:
            self.shift = [estimates[scalars[i].name] for i in self.free] - self.coupling @ self._held_at(estimates)

    def _held_at(self, known: Guess) -> Floats:
        single = [self.scalars[i].typical(known)[0] for i in self.single]
        return np.array(single + [known.get(self.scalars[i].name, 0) for i in self.shrunk])

    def _start(self, known: Guess, stretch: Stretch | None) -> Floats:
        expected = self.shift + self.coupling @ self._held_at(known)
        guesses = [known.get(self.scalars[i].name, self.scalars[i].guess) for i in self.free]
        factors = stretch.at(known)[self.free] if stretch else np.ones(len(self.free))
        wanted = np.array([e if g is None else g / f for g, e, f in zip(guesses, expected, factors, strict=True)])
        return np.linalg.solve(self.basis, wanted - expected) if self.whiten else wanted

    def stan(self, writer: Writer) -> Vector:
        scalars, free, single, shrunk = self.scalars, self.free, self.single, self.shrunk
        stretch, held = writer.of(self.stretch) if self.stretch else None, single + shrunk
        size, value = writer.size("P", len(scalars)), ""
        free_size = writer.size("P_free", len(free)) if held and free else size
        if free:
            value = raw = writer.define("parameters", f"vector[{free_size}]", "b_white" if self.whiten else "b_free")
            writer.starters.append(lambda known: {raw: self._start(known, stretch)})
        if free and self.whiten:
            shifted = writer.data("b_shift", self.shift, free_size)
            value = f"{shifted} + {writer.data('b_basis', self.basis, free_size, free_size)} * {raw}"
            writer.whitenings[self.coefficients] = raw, self.basis
        if held:
            others = "[" + ", ".join(writer.of(scalars[i]) for i in single) + "]'"
            if shrunk and (joint := scalars[shrunk[0]].joint):
                others = f"append_row({others}, {writer.of(joint)})" if single else writer.of(joint)
            if free and self.whiten:
                columns = f"{size} - {free_size}" if shrunk else str(len(held))
                value += f" + {writer.data('b_coupling', self.coupling, free_size, columns)} * {others}"
            value = f"append_row({value}, {others})" if free else others
            if free or shrunk:
                value += f"[{writer.indexes('b_order', np.argsort(self.order), size)}]"
        value = f"{Code(value).operand(Precedence.PRODUCT)} .* {stretch.code}" if stretch else value
        about = ", ".join(scalar.name for scalar in scalars)
        vector = writer.define("transformed parameters", f"vector[{size}]", "b", value, about)
        writer.results.update({scalars[i].name: (vector, (i,)) for i in free})
        state_priors(writer, vector, size, {i: scalars[i] for i in free}, is_whole=not held)
        if free and self.whiten:
            writer.used("whitened coefficients")
        return Vector(vector, size)


def with_coefficients(
    plan: Plan, pilot: Pilot, coefficients: Coefficients, evidence: Floats, stretch: Part[Stretch] | None = None
) -> Plan:
    """The plan with these coefficients declared as one vector."""
    form, scalars = CoefficientVector(coefficients, evidence, pilot, plan, stretch), coefficients.scalars
    plan = plan.with_forms({coefficients: form} | {scalars[i]: Element(coefficients, i) for i in form.free})
    if form.whiten and form.shrunk and isinstance(prior := scalars[form.shrunk[0]].joint, Shrinkage):
        plan = plan.with_forms({prior: Shrunk(prior, form.information)})
    return plan.with_guesses(form.guesses)


@planning(Stage.PARAMETERS)
def vectorise_coefficients(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for linear in model.find(Linear):
        plan = with_coefficients(plan, pilot, linear.vector, np.sqrt(linear.units().weight) * linear.factor)
    return plan
