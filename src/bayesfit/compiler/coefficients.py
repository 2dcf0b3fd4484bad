"""A vector of coefficients in Stan, sampled on a whitened basis with the priors on the user's scale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, triangle
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.compiler.pooled_slopes import Pooled, can_separate, pooled_slopes, slopes_of
from bayesfit.model.model import Model
from bayesfit.parameters.shrinkage import Shrinkage
from bayesfit.parameters.stan import state_prior, state_priors
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.writer import Element, Guess, Part, Vector, Writer
from bayesfit.terms.linear import Coefficients, Linear

WEAK_PRIOR = 3  # a prior so many times as wide as the rough likelihood hardly moves its coefficient
FLATTER = 1e3  # how much wider such a prior is taken to be, where sigma may be far below its rough value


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

    `evidence` is a rough likelihood, as rows [A | y] of least squares. The slopes under a shrinkage prior, or else the
    `pooled` ones, come as one vector.
    """

    def __init__(
        self,
        coefficients: Coefficients,
        evidence: Floats,
        pilot: Pilot,
        plan: Plan,
        stretch: Part[Stretch] | None,
        pooled: list[int],
    ) -> None:
        self.coefficients, self.stretch, self.whiten = coefficients, stretch, plan.tuning.enabled
        self.scalars = scalars = coefficients.scalars
        self.pooled, self.together = pooled, pooled or [i for i, scalar in enumerate(scalars) if scalar.joint]
        apart = sorted(set(range(len(scalars))).difference(self.together))
        self.free, self.single = [i for i in apart if scalars[i].is_free], [i for i in apart if not scalars[i].is_free]
        self.order, count = self.free + self.single + self.together, len(self.free)
        self.slopes = slopes_of(pilot.model, scalars[self.together[-1]]) if self.together else None

        centres, widths = np.array([scalars[i].typical(plan.guesses) for i in apart]).reshape(-1, 2).T
        widths = np.maximum(widths, 1e-9 * np.abs(centres) + 1e-100)
        # Slopes that outnumber the rows can fit them exactly. Then sigma may be tiny, and the free ones narrow with it.
        is_wide = self.whiten and not stretch and len(self.together) >= len(pilot.model.rows)
        is_weak = np.linalg.norm(evidence[:, apart], axis=0) * widths > WEAK_PRIOR
        self.noise = self.slopes.noise if self.slopes and is_wide and is_weak.all() else None
        # Priors are further rows. The slopes that go together get none, so that wide data cost no square matrix.
        priors, widths = np.zeros((len(apart), len(scalars) + 1)), widths * FLATTER if self.noise else widths
        priors[range(len(apart)), apart], priors[:, -1] = 1 / widths, centres / widths
        factor, known = triangle(np.vstack([evidence, priors])[:, [*self.order, -1]])[: len(scalars)], len(apart)
        inverse = np.linalg.inv(factor[:count, :count])
        fitted = np.linalg.solve(factor[:known, :known], factor[:known, -1])
        bounded = zip((scalars[i] for i in self.single), fitted[count:].tolist(), strict=True)
        self.guesses = {scalar.name: value for scalar, value in bounded if scalar.guess is None}
        self.remaining = factor[known:, known:]  # the evidence on those that go together, with the others solved for
        # Where the slopes can separate the outcomes, the likelihood is flat far out, and no parabola describes it.
        self.is_informed = not can_separate(pilot.model, coefficients, len(self.together))
        is_followed = self.is_informed and plan.tuning.latents != "non-centred"
        self.pool = Pooled([scalars[i] for i in pooled], self.remaining, self.slopes, is_followed)
        self.coupling, self.basis = -inverse @ factor[:count, count:-1], pilot.bases.get(coefficients, inverse)
        self.shift = inverse @ factor[:count, -1]
        if (estimates := pilot.estimates) and not self.noise:
            self.shift = [estimates[scalars[i].name] for i in self.free] - self.coupling @ self._held_at(estimates)

    def _held_at(self, known: Guess) -> Floats:
        single = [self.scalars[i].typical(known)[0] for i in self.single]
        return np.array(single + [known.get(self.scalars[i].name, 0) for i in self.together])

    def _start(self, known: Guess, stretch: Stretch | None) -> Floats:
        expected = self.shift + self.coupling @ self._held_at(known)
        guesses = [known.get(self.scalars[i].name, self.scalars[i].guess) for i in self.free]
        factors = stretch.at(known)[self.free] if stretch else np.ones(len(self.free))
        wanted = np.array([e if g is None else g / f for g, e, f in zip(guesses, expected, factors, strict=True)])
        return np.linalg.solve(self.basis, wanted - expected) if self.whiten else wanted

    def stan(self, writer: Writer) -> Vector:
        scalars, free, single, together = self.scalars, self.free, self.single, self.together
        stretch, held = writer.of(self.stretch) if self.stretch else None, single + together
        size, value = writer.size("P", len(scalars)), ""
        free_size = writer.size("P_free", len(free)) if held and free else size
        if free:
            value = raw = writer.define("parameters", f"vector[{free_size}]", "b_white" if self.whiten else "b_free")
            writer.starters.append(lambda known: {raw: self._start(known, stretch)})
        if free and self.whiten:
            shifted = writer.data("b_shift", self.shift, free_size)
            value = f"{shifted} + {writer.data('b_basis', self.basis, free_size, free_size)} * {raw}"
            if self.slopes and self.noise:
                sigma, unit = writer.of(self.noise), writer.data("per_rough_sigma", self.slopes.weight() ** 0.5)
                value += f" * ({sigma} * {unit})"
                writer.add("model", f"target += {free_size} * log({sigma});", "the Jacobian of that scale")
            writer.whitenings[self.coefficients] = raw, self.basis
            if not self.is_informed:  # rows that are separated say about as much as one
                writer.variances[raw] = len(writer.all_rows)
        if held:
            others = "[" + ", ".join(writer.of(scalars[i]) for i in single) + "]'"
            if together:
                rest = writer.of(scalars[together[0]].joint or self.pool)
                others = f"append_row({others}, {rest})" if single else rest
            if free and self.whiten:
                columns = f"{size} - {free_size}" if together else str(len(held))
                value += f" + {writer.data('b_coupling', self.coupling, free_size, columns)} * {others}"
            value = f"append_row({value}, {others})" if free else others
            if (free and not together) or self.order != sorted(self.order):
                value += f"[{writer.indexes('b_order', np.argsort(self.order), size)}]"
        value = f"{Code(value).operand(Precedence.PRODUCT)} .* {stretch.code}" if stretch else value
        about = ", ".join(scalar.name for scalar in scalars)
        vector = writer.define("transformed parameters", f"vector[{size}]", "b", value, about)
        writer.results.update({scalars[i].name: (vector, (i,)) for i in free + self.pooled})
        state_priors(writer, vector, size, {i: scalars[i] for i in free}, is_whole=not held)
        if self.pooled:  # on the vector itself, which a later form may shear
            with writer.in_role(""):
                pooled_size = writer.size(f"n_{vector}_pooled", len(self.pooled))
                places = writer.indexes(f"{vector}_pooled_places", self.pooled, pooled_size)
            alike = writer.define("model", f"vector[{pooled_size}]", "b_alike", f"{vector}[{places}]")
            state_prior(writer, scalars[self.pooled[0]], alike)
        if free and self.whiten:
            writer.used("whitened coefficients")
        return Vector(vector, size)


def with_coefficients(
    plan: Plan,
    pilot: Pilot,
    coefficients: Coefficients,
    evidence: Floats,
    stretch: Part[Stretch] | None = None,
    pooled: Sequence[int] = (),
) -> Plan:
    """The plan with these coefficients declared as one vector."""
    form, scalars = CoefficientVector(coefficients, evidence, pilot, plan, stretch, list(pooled)), coefficients.scalars
    plan = plan.with_forms(
        {coefficients: form} | {scalars[i]: Element(coefficients, i) for i in form.free + form.pooled}
    )
    prior = scalars[form.together[0]].joint if form.together else None
    if form.whiten and form.is_informed and isinstance(prior, Shrinkage):
        plan = plan.with_forms({prior: Shrunk(prior, (form.remaining[:, :-1] ** 2).sum(axis=0))})
    return plan.with_guesses(form.guesses)


@planning(Stage.PARAMETERS)
def vectorise_coefficients(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for linear in model.find(Linear):
        evidence, pooled = np.sqrt(linear.units().weight) * linear.factor, pooled_slopes(linear, plan.tuning)
        plan = with_coefficients(plan, pilot, linear.vector, evidence, pooled=pooled)
    return plan
