"""The forms of indexed parameters, as in `a[site]`. They may have any prior, so they are no `LatentGaussian`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.latent.equations import NormalEquations
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.compiler.small_probabilities import is_far_below_one
from bayesfit.model.model import Model
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import declare_bounded, prior_code, state_prior
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.writer import Element, Geometry, Part, Vector, Writer
from bayesfit.terms.levels import Levels


@dataclass(frozen=True, eq=False)
class CentredLevels:
    """Levels that have the same prior, declared as they are."""

    scalars: list[Scalar]
    about: str
    role: str
    open_above: bool

    def stan(self, writer: Writer) -> Vector:
        if self.scalars[0].referents:  # with a learned spread, the joint mode lies in the neck of a funnel
            writer.geometry |= Geometry.MISLEADING_MODE | Geometry.HIERARCHY
        name = declare_bounded(writer, self.scalars, self.about, self.open_above)
        return Vector(name, f"rows({name})")


@dataclass(frozen=True, eq=False)
class PartiallyNonCentredLevels:
    """Levels that have the same hierarchical prior, each standardised by its approximate posterior.

    Each level's log likelihood is taken as a parabola with these normal equations. Zeros make the form non-centred.
    """

    scalars: list[Scalar]
    about: str
    role: str
    ZtWZ: Floats
    ZtWy: Floats

    def stan(self, writer: Writer) -> Vector:
        first, size = self.scalars[0], writer.size("n_levels", len(self.scalars))
        prior, is_log = first.prior, first.prior.kind == "lognormal"
        texts = ("mu", "sigma") if is_log else (prior.distribution.centre, prior.distribution.width)
        centre, width = (prior_code(writer, first, prior.derived(text), "levels_prior#") for text in texts)
        name = writer.name("log_levels" if is_log else "levels")
        ZtWZ = writer.data("ZtWZ", self.ZtWZ, size, about="the precision that each level's rows give it")
        slots = {"J": size, "ZtWZ": ZtWZ, "ZtWy": writer.data("ZtWy", self.ZtWy, size), "sds": writer.name("levels_sd")}
        raw, centre = writer.standard("levels_raw", {size: len(self.scalars)}), centre.operand(Precedence.PRODUCT)
        writer.fragment("latent_indexed", self.about, values=name, raw=raw, centre=centre, width=width, **slots)
        if is_log:
            writer.add("model", f"target += sum({name});", "the Jacobian of exp")
            name = writer.define("transformed parameters", f"vector[{size}]", "levels", f"exp({name})", self.about)
        state_prior(writer, first, name)
        writer.geometry |= Geometry.HIERARCHY
        writer.results |= {scalar.name: (name, (place,)) for place, scalar in enumerate(self.scalars)}
        return Vector(name, size)


@dataclass(frozen=True, eq=False)
class LevelByRow:
    """The node's value on each row, from the vectors of levels and then the single ones."""

    node: Levels
    role: str
    vectors: list[Part[Vector]]
    singles: list[Scalar]
    places: Ints  # of each level among all those

    def stan(self, writer: Writer) -> Code:
        parts = [writer.of(vector).name for vector in self.vectors]
        if self.singles:
            parts.append(f"[{', '.join(map(writer.of, self.singles))}]'")
        with writer.in_role(self.role):
            places = self.places[self.node.codes(writer.rows)]
            index = writer.indexes("level", places, writer.row_count, about=self.node.by.name)
        return Code(reduce("append_row({}, {})".format, parts), True).at(index, True)


def _equations(node: Levels, pilot: Pilot, plan: Plan, is_log: bool) -> tuple[Floats, Floats]:
    """Z'WZ and Z'Wy of every level or of its logarithm, where a pilot has measured them."""
    equations = NormalEquations.zeros(len(node.scalars), 1)
    if pilot.point and plan.tuning.latents == "partially non-centred":
        rows = pilot.curvature(node.predictor)
        at, slope = (np.log(rows.at), rows.at) if is_log else (rows.at, 1.0)
        weight, codes = rows.weight * slope**2, node.codes(pilot.model.rows)
        equations.add_rows(codes, np.ones((len(codes), 1)), [0], weight, weight * at + rows.score * slope)
    precision = equations.ZtWZ.ravel()
    return precision, np.where(precision > 0, equations.ZtWy[0], 0)


def _vector(node: Levels, role: str, levels: list[int], pilot: Pilot, plan: Plan) -> Part[Vector]:
    scalars = [node.scalars[level] for level in levels]
    first, is_log = scalars[0], scalars[0].prior.kind == "lognormal"
    is_unbounded = not first.limits(1) and len(first.limits(0)) == (1 if is_log else 0)  # as it is sampled
    if first.referents and is_unbounded and plan.tuning.latents != "centred":
        ZtWZ, ZtWy = _equations(node, pilot, plan, is_log)
        return PartiallyNonCentredLevels(scalars, node.about, role, ZtWZ[levels], ZtWy[levels])
    return CentredLevels(scalars, node.about, role, plan.tuning.enabled and is_far_below_one(first))


@planning(Stage.PARAMETERS)
def vectorise_levels(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """Levels that have the same prior become one vector, unless a bound or another prior needs them singly."""
    for number, node in enumerate(model.find(Levels), 1):
        role, by_prior = f"indexed{number}", dict[object, list[int]]()
        for level, scalar in enumerate(node.scalars):
            is_single = scalar.is_fixed or scalar.is_needed or scalar.circle
            by_prior.setdefault(scalar if is_single else scalar.prior, []).append(level)
        singles = [levels[0] for levels in by_prior.values() if len(levels) == 1]
        vectors = {_vector(node, role, levels, pilot, plan): levels for levels in by_prior.values() if len(levels) > 1}
        for vector, levels in vectors.items():
            plan = plan.with_forms({node.scalars[level]: Element(vector, i) for i, level in enumerate(levels)})
        places = np.argsort([*(level for levels in vectors.values() for level in levels), *singles])
        form = LevelByRow(node, role, list(vectors), [node.scalars[level] for level in singles], places)
        plan = plan.with_forms({node: form})
    return plan
