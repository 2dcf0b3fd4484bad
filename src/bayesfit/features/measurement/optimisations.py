"""A Gaussian likelihood with the true values of its noisy predictors integrated out, and drawn exactly afterwards."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation
from bayesfit.data.table import Table
from bayesfit.features.measurement.term import MeasurementError, NoisyBlock
from bayesfit.formula.parse import template
from bayesfit.formula.tree import names_in, show
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.inputs import Multiplied, times
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor


@dataclass(frozen=True, eq=False)
class NoisyNormal:
    """The form of such a likelihood. Its mean is the sum of `rest`, and of each error times its slope."""

    likelihood: Likelihood
    mean: Predictor
    block: NoisyBlock
    rest: list[Node]
    slopes: list[list[Node]]  # for each noisy predictor, the terms that add up to its slope on a row

    def observed(self, rows: Table) -> Floats:
        """The response, on the scale where it is normal."""
        return self.likelihood.response.evaluate(template(self.likelihood.family.rough), rows)

    def _integrate(self, writer: Writer) -> tuple[str, str]:
        """Adds the measurements' density. Gives what to subtract from the response's mean, and to add to its variance.

        Each row's covariance of the measurements is factored by Cholesky's method, a vector for each entry.
        """
        block, factor, scores, loadings, variances = self.block, list[list[str]](), list[str](), list[str](), []
        sds, cor = [writer.of(each.sd) for each in block.members], block.correlation and writer.of(block.correlation)

        def less(first: object, left: list[str], right: list[str]) -> Code:
            return Code(" - ".join([str(first), *map("{} .* {}".format, left, right)]), True)

        for k, (member, terms) in enumerate(zip(block.members, self.slopes, strict=True)):
            (measured, se), row, slope = member.read(writer.rows), list[str](), self.mean.sum_of(terms, writer)
            with writer.in_role(member.role):
                x, slope = writer.column("x", measured, show(member.x)), writer.local("slope", slope)
                noise = writer.column("se_squared", se**2, show(member.se))
                for j, earlier in enumerate(factor):
                    covariance = f"{sds[k]} * {sds[j]} * dot_product({cor}[{k + 1}], {cor}[{j + 1}])"
                    entry = less(covariance, row, earlier).operand(Precedence.PRODUCT)
                    row.append(str(writer.local("cholesky#", Code(f"{entry} ./ {earlier[j]}", True))))
                slots = {
                    "variance": less(f"square({sds[k]}) + {noise}", row, row),
                    "residual": less(f"{x} - {writer.of(member.mean)}", row, scores).operand(),
                    "covariance": less(times(slope, noise), row, loadings).operand(Precedence.PRODUCT),
                }
                names = {stem: writer.name(stem) for stem in ("sd", "z", "loading")}
            about = f"Measurements of {show(member.x)}"
            writer.fragment("true_values_integrated", about, N=writer.row_count, **slots, **names)
            factor.append([*row, names["sd"]])
            scores.append(names["z"])
            loadings.append(names["loading"])
            variances.append(f"{times(Code.of('square({})', slope), noise)} - square({names['loading']})")
        return " - ".join(map("{} .* {}".format, loadings, scores)), " + ".join(variances)

    def stan(self, writer: Writer) -> None:
        likelihood, rest = self.likelihood, self.mean.sum_of(self.rest, writer)
        codes = {name: writer.of(likelihood.inputs[name]) for name in names_in(likelihood.scale)}
        scale, (shifts, variance) = rowwise_code(likelihood.scale, codes, writer, "noise"), self._integrate(writer)
        about = "given the measurements, with the true values integrated out"
        mean = writer.local("mu", Code(f"{rest} - {shifts}", True), about)
        sd = writer.local("sd_y", Code(f"sqrt(square({scale}) + {variance})", True))
        y = writer.column("y", self.observed(writer.rows), likelihood.name)
        writer.add("model", f"{y} ~ normal({mean}, {sd});")
        writer.recoveries.append(self._recover)
        writer.used("true values integrated out")

    def _recover(self, values: Values, rng: np.random.Generator | None) -> Values:
        members, seed = self.block.members, int(rng.integers(2**62)) if rng else None
        scope = Scope(values, self.block.context.rows, len(values[members[0].sd.name]))
        return {member.name: ConditionalValues(self, scope, k, seed) for k, member in enumerate(members)}


@dataclass(frozen=True)
class ConditionalValues:
    """One predictor's true values given each draw of the rest, made on demand as `self[:, rows]`."""

    form: NoisyNormal
    scope: Scope
    index: int
    seed: int | None  # None for their means

    @property
    def shape(self) -> tuple[int, int]:
        return self.scope.shape

    def __getitem__(self, index: tuple[slice, Ints | slice]) -> Floats:
        form, block, rows = self.form, self.form.block, np.arange(self.shape[1])[index[1]]
        scope = self.scope.chunk(rows)
        shape, rng = (3, *scope.shape, len(block.members)), stream(self.seed or 0, "latents", int(rows[0]))
        noise = np.zeros(shape) if self.seed is None else rng.standard_normal(shape)
        true, covariance = block.given_measured(scope.values, scope.rows, noise)
        # Matheron's rule once more, with the response as one further measurement.
        slopes = np.stack(np.broadcast_arrays(*(sum(map(scope.of, each)) for each in form.slopes)), axis=2)
        rest, scale = sum(map(scope.of, form.rest)), form.likelihood.evaluate(scope, form.likelihood.scale)
        drawn = rest + (slopes * (true - block.read(scope.rows)[0])).sum(axis=2) + scale * noise[2, ..., 0]
        gap = form.observed(scope.rows) - drawn
        shared = np.einsum("drjk,drk->drj", covariance, slopes)
        moved = shared[..., self.index] * gap / (scale**2 + (shared * slopes).sum(axis=2))
        return np.asarray(true[..., self.index] + moved)[index[0]]


@optimisation(Stage.MARGINALS)
def integrate_true_values(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """Sampled, the true values and sigma form a funnel whenever the errors explain much of the response."""
    errors = model.find(MeasurementError)
    readers = {node: count for node in model.nodes if (count := sum(each in errors for each in node.inputs()))}
    if not errors or any(count > 1 or not isinstance(node, Multiplied) for node, count in readers.items()):
        return plan  # it takes terms that are linear in the errors, as me(x):z is and me(x):me(w) is not
    block, slopes = errors[0].block, [list[Node]() for _ in errors]
    for error in errors:
        for factors in (node.inputs() for node in readers if error in node.inputs()):
            slopes[error.index].append(Multiplied([factor for factor in factors if factor is not error]))
    for each in model.likelihoods:
        mean, is_normal = each.predictor, each.is_independent and each.is_normal and each.link.name == "identity"
        is_plain = is_normal and not (each.weights or each.response.may_be_missing)
        if is_plain and isinstance(mean, Predictor) and {*readers} <= {*mean.terms}:
            rest = [term for term in mean.terms if term not in readers]
            return plan.with_forms({each: NoisyNormal(each, mean, block, rest, slopes)})
    return plan
