"""A Gaussian likelihood with the true values of its noisy predictors integrated out, and drawn exactly afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation
from bayesfit.data.table import Table
from bayesfit.features.measurement.term import MeasurementError, NoisyBlock
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Tree, names_in, show
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.inputs import Multiplied, times
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor

# For each noisy predictor, the products that add up to its slope on a row.
Slopes = list[list[Multiplied]]


def _integrate(block: NoisyBlock, slopes: list[Code], writer: Writer) -> tuple[str, str]:
    """Adds the measurements' density. Gives the mean and variance of the errors' effect, given the measurements.

    Each row's covariance of the measurements is factored by Cholesky's method, a vector for each entry.
    """
    factor = writer.of(block.correlation) if block.correlation else None
    sds = [writer.of(member.sd) for member in block.members]
    root, gaps, loads, variances = list[list[str]](), list[str](), list[str](), list[str]()

    def local(stem: str, value: str) -> str:
        return writer.define("model", f"vector[{writer.row_count}]", stem, value)

    def less(first: str, left: list[str], right: list[str]) -> str:
        return " - ".join([first, *(f"{a} .* {b}" for a, b in zip(left, right, strict=False))])

    for k, (member, slope) in enumerate(zip(block.members, slopes, strict=True)):
        measured, se = member.read(writer.rows)
        x, noise = writer.column("x_measured", measured, show(member.x)), writer.column("x_variance", se**2)
        row: list[str] = []
        for j in range(k):
            covariance = f"{sds[k]} * {sds[j]} * dot_product({factor}[{k + 1}], {factor}[{j + 1}])"
            row.append(local("x_root", f"({less(covariance, row, root[j])}) ./ {root[j][j]}"))
        own = local("x_root", f"sqrt({less(f'square({sds[k]}) + {noise}', row, row)})")
        gaps.append(local("x_gap", f"({less(f'{x} - {writer.of(member.mean)}', row, gaps)}) ./ {own}"))
        loads.append(local("x_load", f"({less(str(times(slope, noise)), row, loads)}) ./ {own}"))
        variances.append(f"{times(Code.of('square({})', slope), noise)} - square({loads[k]})")
        root.append([*row, own])
        writer.add("model", f"target += -sum(log({own})) - 0.5 * dot_self({gaps[k]});")
    return " + ".join(map("{} .* {}".format, loads, gaps)), " + ".join(variances)


@dataclass(frozen=True, eq=False)
class NoisyNormal:
    """The form of such a likelihood. Its mean is the sum of `rest`, and of each error times its slope."""

    likelihood: Likelihood
    block: NoisyBlock
    rest: list[Node]
    slopes: Slopes

    @property
    def scale(self) -> Tree:
        return self.likelihood.family.density.children()[-1]

    def observed(self, rows: Table) -> Floats:
        """The response, on the scale where it is normal."""
        return self.likelihood.response.evaluate(template(self.likelihood.family.rough), rows)

    def stan(self, writer: Writer) -> None:
        def total(terms: Sequence[Node]) -> Code:
            return Code.of(" + ".join("{}" for _ in terms), *map(writer.of, terms))

        rest = total(self.rest)
        codes = {name: writer.of(self.likelihood.inputs[name]) for name in names_in(self.scale)}
        scale = rowwise_code(self.scale, codes, writer, "noise")
        shift, variance = _integrate(self.block, [writer.local("slope", total(each)) for each in self.slopes], writer)
        y = writer.column("y", self.observed(writer.rows), self.likelihood.name)
        about = "the true values are integrated out, and drawn exactly afterwards"
        writer.add("model", f"{y} ~ normal({rest} - ({shift}), sqrt(square({scale}) + {variance}));", about)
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
        shape = (3, *scope.shape, len(block.members))
        noise = (
            np.zeros(shape) if self.seed is None else stream(self.seed, "latents", int(rows[0])).standard_normal(shape)
        )
        true, covariance = block.given_measured(scope.values, scope.rows, noise)
        # Matheron's rule once more, with the response as one further measurement.
        slopes = np.stack(np.broadcast_arrays(*(sum(map(scope.of, each)) for each in form.slopes)), axis=2)
        rest, scale = sum(map(scope.of, form.rest)), form.likelihood.evaluate(scope, form.scale)
        drawn = rest + (slopes * (true - block.read(scope.rows)[0])).sum(axis=2) + scale * noise[2, ..., 0]
        gap = form.observed(scope.rows) - drawn
        shared = np.einsum("drjk,drk->drj", covariance, slopes)
        moved = shared[..., self.index] * gap / (scale**2 + (shared * slopes).sum(axis=2))
        return np.asarray(true[..., self.index] + moved)[index[0]]


def _slopes(errors: list[MeasurementError], readers: list[Node]) -> Slopes | None:
    """None unless these terms are linear in the errors, as me(x):z is and me(x):me(w) is not."""
    slopes: Slopes = [[] for _ in errors]
    for term in readers:
        error, *others = (each for each in errors if each in term.inputs())
        if others or not isinstance(term, Multiplied):
            return None
        slopes[error.index].append(Multiplied([factor for factor in term.factors if factor is not error]))
    return slopes


@optimisation(Stage.MARGINALS)
def integrate_true_values(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """Sampled, the true values and sigma form a funnel whenever the errors explain much of the response."""
    if not (found := model.find(MeasurementError)):
        return plan
    block = found[0].block
    readers = [node for node in model.nodes if not {*found}.isdisjoint(node.inputs())]
    for each in model.likelihoods:
        terms = each.predictor.terms if isinstance(each.predictor, Predictor) else []
        is_normal = each.is_independent and each.is_normal and each.link.name == "identity"
        is_plain = is_normal and not (each.weights or each.response.may_be_missing)
        if is_plain and {*readers} <= {*terms} and (slopes := _slopes(block.errors, readers)):
            rest = [term for term in terms if term not in readers]
            return plan.with_forms({each: NoisyNormal(each, block, rest, slopes)})
    return plan
