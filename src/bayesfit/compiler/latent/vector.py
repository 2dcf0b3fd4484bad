"""The partially non-centred form of one long vector of latent values, such as the weights of a smooth."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.equations import NormalEquations
from bayesfit.compiler.latent.forms import NonCentred, declare
from bayesfit.compiler.latent.working import WorkingModel, rough_sds
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.data.design import chunks
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import LatentGaussian, LatentTerm
from bayesfit.terms.linear import Linear
from bayesfit.terms.term import DenseTerm

CHOLESKY_LIMIT = 80  # values; beyond it, factoring their precision at every step costs more than it gives
LOOSE = 3  # an sd of the values, in their median standard errors, at which most of them follow the rows
RIDGE = 1e-10  # of the trace. Rounding must not leave a negative eigenvalue, which a large sd would blow up.


@dataclass(frozen=True, eq=False)
class PartiallyNonCentredVector:
    """The values are standardised by their approximate posterior, given the dense terms before them."""

    latent: LatentGaussian
    fragment: str  # the way in which their precision is factored
    constants: dict[str, Floats]  # the fragment's vectors and square matrices, by slot
    equations: NormalEquations
    # Free coefficients give way to the values by these multiples of them. A shear needs no Jacobian.
    shears: dict[DenseTerm, Floats]

    def stan(self, writer: Writer) -> str:
        width = self.latent.stan_covariance(writer).width
        slots = {slot: writer.data(slot, value, *[width] * value.ndim) for slot, value in self.constants.items()}
        if self.latent.shared_sd:
            slots["sd"] = writer.of(self.latent.shared_sd)
        slots["right_side"] = self.equations.right_side(writer, width, "ZtW")
        name = declare(writer, self.latent, self.fragment, **slots)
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


def _eliminate_free_coefficients(
    terms: list[DenseTerm], joint: Floats
) -> tuple[NormalEquations, dict[DenseTerm, Floats]]:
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


def _with_vector(plan: Plan, pilot: Pilot, term: LatentTerm) -> Plan:
    latent, working = term.latent, WorkingModel.of(term.predictor, pilot)
    terms = working.dense[: working.dense.index(term) + 1]  # type: ignore[arg-type]
    equations, shears = _eliminate_free_coefficients(terms, _joint_equations(working, terms))
    ZtWZ = equations.ZtWZ[0]
    if latent.shared_sd:  # the precision's axes are then the same at every step
        information, axes = np.linalg.eigh(ZtWZ)
        ZtWX = {other: np.tensordot(axes.T, cross, 1) for other, cross in equations.ZtWX.items()}
        equations = NormalEquations(np.diag(information)[None], axes.T @ equations.ZtWy, ZtWX)
        fragment, constants = "partial_shared_sd", {"information": information, "axes": axes}
        if (middle := np.median(information)) > 0:
            # A fast wave has a mode of its own, which no search from a nearly straight line would reach.
            plan = replace(plan, other_starts=(*plan.other_starts, {latent.shared_sd.name: LOOSE / np.sqrt(middle)}))
    elif latent.width > CHOLESKY_LIMIT:
        sds = rough_sds(latent, pilot)
        precision = np.eye(latent.width) + sds * ZtWZ * sds[:, None]
        scales = np.sqrt(np.diag(precision))
        inverse = np.linalg.inv(np.linalg.cholesky(precision / scales / scales[:, None])).T
        fragment, constants = "partial_large", {"information": np.diag(ZtWZ), "inverse_factor": inverse}
    else:
        fragment, constants = "partial", {"ZtWZ": ZtWZ}
    return plan.with_forms({latent: PartiallyNonCentredVector(latent, fragment, constants, equations, shears)})


@planning(Stage.PARAMETERS)
def parameterise_latent_vectors(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """They are never centred, since the rows say little of a basis's last functions."""
    for term in model.nodes:
        if isinstance(term, LatentTerm) and term.latent.is_vector:
            if plan.tuning.latents == "non-centred":
                plan = plan.with_forms({term.latent: NonCentred(term.latent)})
            else:
                plan = _with_vector(plan, pilot, term)
    return plan
