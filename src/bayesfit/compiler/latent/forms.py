"""The parameterisations of latent values, and the pass that gives each `LatentGaussian` the one asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.equations import NormalEquations, WorkingModel, rough_sds
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.data.design import chunks
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.latent import ALL, LatentGaussian, LatentTerm, sparse_terms
from bayesfit.terms.linear import Linear
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.term import DenseTerm

CHOLESKY_LIMIT = 80  # values; beyond it, factoring their precision at every step costs more than it gives
LOOSE = 3  # an sd of the values, in their median standard errors, at which most of them follow the rows
RIDGE = 1e-10  # of the trace. Rounding must not leave a negative eigenvalue, which a large sd would blow up.


@dataclass(frozen=True, eq=False)
class Parameterised:
    """Latent values as a function of one raw parameter, by the fragment that has this `kind` for their shape."""

    latent: LatentGaussian
    kind: str
    constants: Mapping[str, Floats] = field(default_factory=dict)  # vectors and square matrices, by slot

    def stan(self, writer: Writer, **slots: str) -> str:
        latent, (size, width, factor) = self.latent, self.latent.stan_covariance(writer)
        if latent.is_vector:
            shape, stem, sizes = "vector", "weights", {width: latent.width}
        else:
            shape, stem, sizes = "matrix", "r", {size: latent.size, width: latent.width}
        raw, name = writer.standard(f"{stem}_raw", sizes), writer.name(stem)
        slots |= {slot: writer.data(slot, value, *[width] * value.ndim) for slot, value in self.constants.items()}
        slots |= {"J": size, "K": width, "L": factor, "log_prior": writer.name("log_prior")}
        writer.fragment(f"latent_{shape}_{self.kind}", latent.about, raw=raw, values=name, **slots)
        state_results(writer, latent, name)
        return name


def state_results(writer: Writer, latent: LatentGaussian, name: str) -> None:
    """Records that Stan's variable of this name holds the latent's sampled values."""

    def uncentred(values: Values, rng: np.random.Generator | None) -> Values:
        return latent.as_results(latent.uncentred(latent.seen(values, ALL, len(values[latent.arrays[0].name]))))

    writer.geometry |= Geometry.HIERARCHY
    writer.results |= {array.name: (name, () if latent.is_vector else array.index) for array in latent.arrays}
    if latent.covariances:
        writer.recoveries.insert(0, uncentred)  # first, since the others read results


@dataclass(frozen=True, eq=False)
class PartiallyNonCentred:
    """Each level is standardised by its approximate posterior given the other parameters.

    That centres it where its rows say much of it, and leaves it non-centred where they say little.
    """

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
        return Parameterised(self.latent, "partial").stan(writer, **slots)


@dataclass(frozen=True, eq=False)
class PartiallyNonCentredVector:
    """The values are standardised by their approximate posterior, given the dense terms before them."""

    form: Parameterised  # whose kind is the way in which their precision is factored
    equations: NormalEquations
    # Free coefficients give way to the values by these multiples of them. A shear needs no Jacobian.
    shears: dict[DenseTerm, Floats]

    def stan(self, writer: Writer) -> str:
        latent, width = self.form.latent, self.form.latent.stan_covariance(writer).width
        sd = writer.of(latent.shared_sd) if latent.shared_sd else ""
        name = self.form.stan(writer, sd=sd, right_side=self.equations.right_side(writer, width, "ZtW"))
        for term, shear in self.shears.items():
            vector, count = term.stan_vector(writer)
            moved = f"{writer.data('b_shear', shear, count, width)} * {name}"
            writer.add("transformed parameters", f"{vector} -= {moved};", "the coefficients give way to the weights")
        writer.used("basis weights centred by their information")
        return name


def _joint_equations(working: WorkingModel, terms: list[DenseTerm]) -> Floats:
    """[X'WX | X'Wy] for these terms side by side."""
    rows, weight, width = working.pilot.model.rows, working.parabola.weight, sum(term.width for term in terms)
    equations, Wy = NormalEquations.zeros(1, width), working.weighted_response(terms, weight)
    for part in chunks(len(rows), width):
        matrix = np.hstack([term.matrix(rows.take(part)) for term in terms])
        equations.add_rows(np.zeros(len(matrix), dtype=int), matrix, range(width), weight[part], Wy[part])
    return np.hstack([equations.ZtWZ[0], equations.ZtWy])


def _eliminate_free(terms: list[DenseTerm], joint: Floats) -> tuple[NormalEquations, dict[DenseTerm, Floats]]:
    """The last term's equations with the first term's unbounded coefficients solved for, and their shear."""
    first, own = terms[0], slice(-terms[-1].width - 1, -1)
    scalars = first.scalars if isinstance(first, Linear) else []
    free = [place for place, scalar in enumerate(scalars) if not scalar.joint and scalar.is_free]
    for place in free:
        centre, width = scalars[place].typical()
        joint[place, [place, -1]] += np.array([1, centre]) / width**2
    units = np.sqrt(joint[free, free])[:, None]
    solved = np.linalg.pinv(joint[np.ix_(free, free)] / units / units.T) @ (joint[free] / units) / units
    last, shear = joint[-terms[-1].width :], np.zeros((first.width, terms[-1].width))
    *crosses, ZtWZ, ZtWy = np.split(last - last[:, free] @ solved, np.cumsum([term.width for term in terms]), axis=1)
    ZtWZ = (ZtWZ + ZtWZ.T) / 2 + RIDGE * np.trace(last[:, own]) * np.eye(len(last))
    ZtWX = {term: cross[:, None] for term, cross in zip(terms[:-1], crosses, strict=True)}
    shear[free] = solved[:, own]
    return NormalEquations(ZtWZ[None], ZtWy, ZtWX), {first: shear} if free else {}


def _with_vector(plan: Plan, pilot: Pilot, latent: LatentGaussian) -> Plan:
    working = WorkingModel.of(latent.terms[0].predictor, pilot)
    terms = working.dense[: working.dense.index(latent.terms[0]) + 1]  # type: ignore[arg-type]
    equations, shears = _eliminate_free(terms, _joint_equations(working, terms))
    ZtWZ = equations.ZtWZ[0]
    if latent.shared_sd:  # the precision's axes are then the same at every step
        information, axes = np.linalg.eigh(ZtWZ)
        ZtWX = {other: np.tensordot(axes.T, cross, 1) for other, cross in equations.ZtWX.items()}
        equations = NormalEquations(np.diag(information)[None], axes.T @ equations.ZtWy, ZtWX)
        kind, constants = "partial_shared_sd", {"information": information, "axes": axes}
        if (middle := np.median(information)) > 0:
            # A fast wave has a mode of its own, which no search from a nearly straight line would reach.
            plan = replace(plan, other_starts=(*plan.other_starts, {latent.shared_sd.name: LOOSE / np.sqrt(middle)}))
    elif latent.width > CHOLESKY_LIMIT:
        sds = rough_sds(latent, pilot)
        precision = np.eye(latent.width) + sds * ZtWZ * sds[:, None]
        scales = np.sqrt(np.diag(precision))
        inverse = np.linalg.inv(np.linalg.cholesky(precision / scales / scales[:, None])).T
        kind, constants = "partial_large", {"information": np.diag(ZtWZ), "inverse_factor": inverse}
    else:
        kind, constants = "partial", {"ZtWZ": ZtWZ}
    form = PartiallyNonCentredVector(Parameterised(latent, kind, constants), equations, shears)
    return plan.with_forms({latent: form})


@planning(Stage.PARAMETERS)
def parameterise_latents(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for latent in dict.fromkeys(node.latent for node in model.nodes if isinstance(node, LatentTerm)):
        if plan.tuning.latents == "non-centred":
            plan = plan.with_forms({latent: Parameterised(latent, "non_centred")})
        elif latent.is_vector:  # never centred, since the rows say little of a basis's last functions
            plan = _with_vector(plan, pilot, latent)
        elif plan.tuning.latents == "centred":
            plan = plan.with_forms({latent: Parameterised(latent, "centred", {"units": rough_sds(latent, pilot)})})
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
