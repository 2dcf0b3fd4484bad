"""The parameterisations of latent values, and the pass that gives each `LatentGaussian` the one asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.declare import declare
from bayesfit.compiler.latent.equations import NormalEquations
from bayesfit.compiler.latent.vector import with_partially_non_centred_vector
from bayesfit.compiler.latent.working import WorkingModel, rough_sds
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import LatentGaussian, LatentTerm, sparse_terms
from bayesfit.terms.predictor import Predictor


@dataclass(frozen=True)
class NonCentred:
    """Standard normals times the covariance's factor, which suits levels that the rows say little of."""

    latent: LatentGaussian

    def stan(self, writer: Writer) -> str:
        return declare(writer, self.latent, "non_centred")


@dataclass(frozen=True, eq=False)
class Centred:
    """The values themselves in fixed units, which suits levels that the rows say much of."""

    latent: LatentGaussian
    units: Floats

    def stan(self, writer: Writer) -> str:
        width = self.latent.stan_covariance(writer).width
        return declare(writer, self.latent, "centred", units=writer.data("r_unit", self.units, width))


@dataclass(frozen=True, eq=False)
class PartiallyNonCentred:
    """Each level is standardised by its approximate posterior given the other parameters, which suits both."""

    latent: LatentGaussian
    working: Mapping[Predictor, WorkingModel]  # for each predictor that it enters

    def stan(self, writer: Writer) -> str:
        # Only now, since a later pass may integrate the values out.
        equations = NormalEquations.zeros(self.latent.size, self.latent.width)
        for working in dict.fromkeys(self.working.values()):
            working.add_to(equations, self.latent)
        writer.include("groups")
        slots = equations.slots(writer, self.latent, "ZtW")
        writer.used("groups centred by their information")
        return declare(writer, self.latent, "partial", **slots)


@planning(Stage.PARAMETERS)
def parameterise_latents(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for latent in dict.fromkeys(term.latent for term in model.find(LatentTerm)):
        if plan.tuning.latents == "non-centred":
            plan = plan.with_forms({latent: NonCentred(latent)})
        elif latent.is_vector:  # never centred, since the rows say little of a basis's last functions
            plan = with_partially_non_centred_vector(plan, pilot, latent)
        elif plan.tuning.latents == "centred":
            plan = plan.with_forms({latent: Centred(latent, rough_sds(latent, pilot))})
        else:
            working = {term.predictor: WorkingModel.of(term.predictor, pilot) for term in latent.terms}
            plan = plan.with_forms({latent: PartiallyNonCentred(latent, working)})
    return plan


def with_stand_in(plan: Plan, stand_in: WorkingModel) -> Plan:
    """The plan with the stand-in's sparse terms sampled around it, and not around their own predictors.

    It serves a feature that knows how several predictors add up, as the pieces of a segmented line do.
    """
    for term in sparse_terms(stand_in.terms):
        if isinstance(form := plan.forms[term.latent], PartiallyNonCentred):
            plan = plan.with_forms({term.latent: replace(form, working={**form.working, term.predictor: stand_in})})
    return plan
