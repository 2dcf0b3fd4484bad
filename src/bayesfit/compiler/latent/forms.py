"""The parameterisations of latent values, and the pass that gives each matrix of them the one asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.equations import NormalEquations
from bayesfit.compiler.latent.working import WorkingModel, rough_sds
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.latent import ALL, LatentGaussian, sparse_terms
from bayesfit.terms.predictor import Predictor


def _uncentred(latent: LatentGaussian, values: Values, rng: np.random.Generator | None) -> Values:
    draws = values[latent.arrays[0].name].shape[0]
    return latent.as_results(latent.uncentred(latent.seen(values, ALL, draws)))


def declare(writer: Writer, latent: LatentGaussian, form: str, **slots: str) -> str:
    """Writes the fragment that has this form for the latent's shape, and returns the name of its values."""
    size, width, factor = latent.stan_covariance(writer)
    if latent.is_vector:
        shape, stem, sizes = "vector", "weights", {width: latent.width}
    else:
        shape, stem, sizes = "matrix", "r", {size: latent.size, width: latent.width}
    raw, name = writer.standard(f"{stem}_raw", sizes), writer.name(stem)
    slots |= {"J": size, "K": width, "L": factor, "log_prior": writer.name("log_prior")}
    writer.fragment(f"latent_{shape}_{form}", latent.about, raw=raw, values=name, **slots)
    writer.geometry |= Geometry.HIERARCHY
    writer.results |= {array.name: (name, () if latent.is_vector else array.index) for array in latent.arrays}
    if latent.covariances:
        writer.recoveries.insert(0, partial(_uncentred, latent))  # first, since the others read results
    return name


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
def parameterise_latent_matrices(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for latent in dict.fromkeys(term.latent for term in sparse_terms(model.nodes)):
        if plan.tuning.latents == "non-centred":
            plan = plan.with_forms({latent: NonCentred(latent)})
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
