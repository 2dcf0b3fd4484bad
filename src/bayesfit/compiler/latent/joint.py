"""Groupings with few levels, standardised together, with the coefficients giving way to them.

The rows fix only the sum of an intercept and a grouping's mean, or of a level and those nested in it. How the sum is
split depends on the sds, which few levels leave uncertain. So a form that takes one grouping at a time has funnels.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.compiler.latent.equations import rough_sds
from bayesfit.compiler.latent.forms import CHOLESKY_LIMIT, PartiallyNonCentred, state_results
from bayesfit.compiler.latent.joint_equations import JointEquations
from bayesfit.compiler.latent.thresholds import with_thresholds
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import LatentGaussian, sparse_terms

FEW_LEVELS = 12  # with more, an sd is known well enough for the largest grouping to go level by level
CHEAP_VALUES = 32  # whose Cholesky factor costs little beside any rows
ROWS_PER_ENTRY = 4  # of a larger factor, at which it adds about a quarter to the cost of a gradient


@dataclass(frozen=True, eq=False)
class JointlyNonCentred:
    """Several latents as one vector, in which each is stacked by column."""

    equations: JointEquations
    role = "joint"

    def _places(self) -> Ints:
        """Where each entry of the prior's precision is, in a list of a zero and then each latent's own precision."""
        places, first = np.zeros((self.equations.size,) * 2, dtype=int), 1
        for latent, span in self.equations.spans.items():
            own = first + np.arange(latent.width**2).reshape(latent.width, -1)
            # One triangle serves for both, since Stan refuses a matrix that rounding has left asymmetric.
            places[np.ix_(span, span)] = np.kron(np.minimum(own, own.T), np.eye(latent.size, dtype=int))
            first += own.size
        return places.ravel()

    def stan(self, writer: Writer) -> dict[LatentGaussian, str]:
        spans, (equations, shears) = self.equations.spans, self.equations.reduced()
        size, inverses = writer.size("M", self.equations.size, "deviations that are sampled together"), {}
        for latent in spans:
            _, width, factor = latent.stan_covariance(writer)
            with writer.in_role(latent.role):
                kind = f"matrix[{width}, {width}]"
                inverses[latent] = writer.define("transformed parameters", kind, "L_inverse", f"inverse({factor})")
        precisions = (f"to_vector(crossprod({inverse}))" for inverse in inverses.values())
        slots = {
            "right_side": equations.right_side(writer, size, "ZtW"),
            "ZtWZ": writer.data("ZtWZ", equations.ZtWZ[0], size, size),
            "entries": reduce("append_row({}, {})".format, precisions, "0"),
            "places": writer.indexes("precision_entry", self._places(), f"{size} * {size}"),
            "raw": writer.standard("r_raw", {size: self.equations.size}),
            "log_jacobian": writer.name("log_jacobian"),
        }
        joint, about = writer.name("r"), ", ".join(latent.about for latent in spans)
        writer.fragment("latent_joint", about, M=size, values=joint, **slots)
        for term, shear in shears.items():
            vector, count = term.stan_vector(writer)
            moved = f"{writer.data('shear#', shear, count, size)} * {joint}"
            writer.add("transformed parameters", f"{vector} -= {moved};", "these give way to the deviations")
        writer.used("small groupings centred together")
        return {latent: self._member(writer, latent, joint, inverse) for latent, inverse in inverses.items()}

    def _member(self, writer: Writer, latent: LatentGaussian, joint: str, inverse: str) -> str:
        size, width, factor = latent.stan_covariance(writer)
        with writer.in_role(latent.role):
            name, places = writer.name("r"), writer.indexes("place", self.equations.spans[latent], f"{size} * {width}")
        slots = {"J": size, "K": width, "L": factor, "inverse": inverse, "joint": joint, "places": places}
        writer.fragment("latent_joint_member", latent.about, values=name, **slots)
        state_results(writer, latent, name)
        return name


@dataclass(frozen=True, eq=False)
class JointMember:
    """The form of a latent that is sampled together with others."""

    latent: LatentGaussian
    joint: JointlyNonCentred

    def stan(self, writer: Writer) -> str:
        return writer.of(self.joint)[self.latent]


def _small(forms: list[PartiallyNonCentred], model: Model, pilot: Pilot) -> list[PartiallyNonCentred]:
    """The smallest of these forms, for as long as they gain by going together and their factor is cheap."""
    summed = [sums.predictor for sums in map(NormalSums.of, model.likelihoods) if sums]
    rows = 0 if len(summed) == len(model.likelihoods) else len(model.rows)  # that a gradient goes through
    room = np.clip(np.sqrt(rows / ROWS_PER_ENTRY), CHEAP_VALUES, CHOLESKY_LIMIT)
    small = []
    for form in sorted(forms, key=lambda each: each.latent.order):
        latent, beside = form.latent, (term for each in form.working for term in sparse_terms(each.terms))
        is_largest = all(term.latent.order <= latent.order for term in beside)
        if is_largest and (latent.size > FEW_LEVELS or any(each in summed for each in form.working)):
            continue  # level by level it is standardised well, or else it is integrated out
        room -= latent.size * latent.width
        if room < 0 or not rough_sds(latent, pilot).all():  # an sd that is fixed at zero has no precision
            break
        small.append(form)
    return small


@optimisation(Stage.PARAMETERS)
def join_small_groupings(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    # Elsewhere a predictor's own parabola is a poor guide, since its coefficients act together with others.
    is_regression = model.is_regular and not model.document.spec.segments
    if not (is_regression and plan.tuning.latents == "partially non-centred"):
        return plan
    plan = with_thresholds(model, pilot, plan)
    small = _small([form for form in plan.forms.values() if isinstance(form, PartiallyNonCentred)], model, pilot)
    working = {predictor: each for form in small for predictor, each in form.working.items()}
    joint = JointlyNonCentred(JointEquations([form.latent for form in small], list(working.values()), pilot))
    return plan.with_forms({form.latent: JointMember(form.latent, joint) for form in small})
