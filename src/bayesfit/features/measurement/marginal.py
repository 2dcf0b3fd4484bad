"""A Gaussian likelihood with the true values of its noisy predictors integrated out, and drawn exactly afterwards."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.features.measurement.term import ErrorEffect
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Tree, names_in, show
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor


def error_effects(predictor: Node | None) -> list[ErrorEffect]:
    terms = predictor.terms if isinstance(predictor, Predictor) else []
    return sorted((term for term in terms if isinstance(term, ErrorEffect)), key=lambda term: term.index)


def _integrate(effects: list[ErrorEffect], writer: Writer) -> tuple[str, str]:
    """Adds the measurements' density. Gives the mean and variance of the errors' effect, given the measurements.

    Each row's covariance of the measurements is factored by Cholesky's method, a vector for each entry.
    """
    program, block = writer.program, effects[0].block
    factor = program.of(block.correlation) if block.correlation else None
    sds = [program.of(member.sd) for member in block.members]
    root, gaps, loads, variances = list[list[str]](), list[str](), list[str](), list[str]()

    def local(stem: str, value: str) -> str:
        return program.define("model", f"vector[{writer.row_count}]", stem, value)

    def less(first: str, left: list[str], right: list[str]) -> str:
        return " - ".join([first, *(f"{a} .* {b}" for a, b in zip(left, right, strict=False))])

    for k, (member, effect) in enumerate(zip(block.members, effects, strict=True)):
        measured, se = member.read(writer.rows)
        x, noise = writer.column("x_measured", measured, show(member.x)), writer.column("x_variance", se**2)
        row: list[str] = []
        for j in range(k):
            covariance = f"{sds[k]} * {sds[j]} * dot_product({factor}[{k + 1}], {factor}[{j + 1}])"
            row.append(local("x_root", f"({less(covariance, row, root[j])}) ./ {root[j][j]}"))
        own = local("x_root", f"sqrt({less(f'square({sds[k]}) + {noise}', row, row)})")
        gaps.append(local("x_gap", f"({less(f'{x} - {program.of(member.mean)}', row, gaps)}) ./ {own}"))
        loads.append(local("x_load", f"({less(f'{writer.of(effect.slope)} * {noise}', row, loads)}) ./ {own}"))
        variances.append(f"square({writer.of(effect.slope)}) * {noise} - square({loads[k]})")
        root.append([*row, own])
        program.add("model", f"target += -sum(log({own})) - 0.5 * dot_self({gaps[k]});")
    return " + ".join(map("{} .* {}".format, loads, gaps)), " + ".join(variances)


class NoisyNormal(Likelihood):
    """Sampled, the true values and sigma form a funnel whenever the errors explain much of the response."""

    @property
    def scale(self) -> Tree:
        assert isinstance(self.family.density, Call)
        return self.family.density.arguments[-1]

    def stan(self, writer: Writer) -> None:
        mean, program, effects = self.predictor, writer.program, error_effects(self.predictor)
        block = effects[0].block
        is_plain = (
            self.is_normal and self.link.name == "identity" and not (self.weights or self.response.may_be_missing)
        )
        if not (writer.tuning.enabled and is_plain and isinstance(mean, Predictor) and block.uses == len(effects)):
            super().stan(writer)
            return
        rest = mean.sum_of([term for term in mean.terms if term not in effects], writer)
        codes = {name: writer.of(self.inputs[name]) for name in names_in(self.scale)}
        scale = rowwise_code(self.scale, codes, writer, "noise")
        shift, variance = _integrate(effects, writer)
        y = writer.column("y", self.response.evaluate(template(self.family.rough), writer.rows), self.name)
        about = "the true values are integrated out, and drawn exactly afterwards"
        program.add("model", f"{y} ~ normal({rest} - ({shift}), sqrt(square({scale}) + {variance}));", about)
        writer.recoveries.append(partial(self._recover, Scope({}, writer.all_rows, 1)))
        writer.used("true values integrated out")

    def _recover(self, fitted: Scope, values: Values, rng: np.random.Generator | None) -> Values:
        members, seed = error_effects(self.predictor)[0].block.members, int(rng.integers(2**62)) if rng else None
        scope = Scope(values, fitted.rows, len(values[members[0].sd.name]))
        return {member.name: ConditionalValues(self, scope, k, seed) for k, member in enumerate(members)}


@dataclass(frozen=True)
class ConditionalValues:
    """One predictor's true values given each draw of the rest, made on demand as `self[:, rows]`."""

    likelihood: NoisyNormal
    scope: Scope
    index: int
    seed: int | None  # None for their means

    @property
    def shape(self) -> tuple[int, int]:
        return self.scope.shape

    def __getitem__(self, index: tuple[slice, Ints | slice]) -> Floats:
        likelihood, rows = self.likelihood, np.arange(self.shape[1])[index[1]]
        scope, effects = self.scope.chunk(rows), error_effects(likelihood.predictor)
        block, shape = effects[0].block, (3, *scope.shape, len(effects))
        noise = (
            np.zeros(shape) if self.seed is None else stream(self.seed, "latents", int(rows[0])).standard_normal(shape)
        )
        true, covariance = block.given_measured(scope.values, scope.rows, noise)
        # Matheron's rule once more, with the response as one further measurement.
        slopes = np.stack([scope.of(effect.slope) for effect in effects], axis=2)
        rest = sum(scope.of(term) for term in likelihood.inputs["mu"].inputs() if term not in effects)
        scale = likelihood.evaluate(scope, likelihood.scale)
        drawn = rest + (slopes * (true - block.read(scope.rows)[0])).sum(axis=2) + scale * noise[2, ..., 0]
        gap = likelihood.response.evaluate(template(likelihood.family.rough), scope.rows) - drawn
        shared = np.einsum("drjk,drk->drj", covariance, slopes)
        moved = shared[..., self.index] * gap / (scale**2 + (shared * slopes).sum(axis=2))
        return np.asarray(true[..., self.index] + moved)[index[0]]
