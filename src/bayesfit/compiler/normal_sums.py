"""A Gaussian likelihood from cross-products, so that its cost is free of the row count.

The largest block of group deviations is integrated out, and drawn exactly afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.table import Table
from bayesfit.families.family import Family
from bayesfit.features.groups.equations import ConditionalDraws, GroupEquations
from bayesfit.features.groups.term import GroupTerm, declare_deviations, group_terms, loadings
from bayesfit.formula.parse import template
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Writer
from bayesfit.terms.least_squares import triangular
from bayesfit.terms.node import Scope, Value
from bayesfit.terms.predictor import Predictor


@dataclass(frozen=True)
class NormalSums:
    predictor: Predictor
    sigma: Value
    response: Response
    family: Family

    @classmethod
    def of(cls, likelihood: Likelihood) -> NormalSums | None:
        """None unless the likelihood has this form."""
        response, mean, sigma = likelihood.response, likelihood.predictor, likelihood.inputs.get("sigma")
        if not (likelihood.is_independent and likelihood.is_normal and likelihood.link.name == "identity"):
            return None
        if response.additions.calls or response.may_be_missing:
            return None
        if not (isinstance(mean, Predictor) and isinstance(sigma, Value)):
            return None
        if not all(term.is_data or term in mean.dense or isinstance(term, GroupTerm) for term in mean.terms):
            return None
        return cls(mean, sigma, response, likelihood.family)

    def less_offsets(self, rows: Table) -> Floats:
        y = self.response.evaluate(template(self.family.rough), rows)
        return np.asarray(y - self.predictor.offset(Scope({}, rows, 1)))

    def _factor(self, rows: Table, y: Floats) -> Floats:
        dense = self.predictor.dense
        if len(dense) == 1 and (ready := dense[0].factor_with(y)) is not None:
            return ready

        def block(part: slice) -> Floats:
            return np.column_stack([*(term.matrix(rows.take(part)) for term in dense), y[part]])

        return triangular(block, len(rows), sum(term.width for term in dense) + 1)

    def stan(self, writer: Writer) -> None:
        program, rows, dense = writer.program, writer.all_rows, self.predictor.dense
        y = self.less_offsets(rows)
        sigma, factor = str(writer.of(self.sigma)), self._factor(rows, y)
        vectors = [term.stan_vector(writer) for term in dense]
        count = program.size("n_summed", len(rows), "rows")
        width = " + ".join(size for _, size in vectors) or "0"
        residuals = program.data("y_reduced", factor[:, -1], f"{width} + 1", about=self.response.name)
        if dense:
            about = "a QR factor, which has the cross-products of the rows"
            reduced = program.data("X_reduced", factor[:, :-1], f"{width} + 1", width, about=about)
            residuals += f" - {reduced} * {reduce('append_row({}, {})'.format, (v for v, _ in vectors))}"
        squares = program.define("model", "real", "squares", f"dot_self({residuals})", "of the residuals")
        self._write_groups(writer, y, squares, sigma)
        program.add("model", f"target += -{count} * log({sigma}) - 0.5 * {squares} / square({sigma});")
        writer.used("sufficient statistics")

    def _write_groups(self, writer: Writer, y: Floats, squares: str, sigma: str) -> None:
        program, rows = writer.program, writer.all_rows
        found, terms = loadings(self.predictor, rows), group_terms(self.predictor)
        for place, loading in enumerate(found):
            block = loading.block
            equations = GroupEquations(block, rows)
            equations.add(loading, np.ones(len(y)), y, self.predictor.dense, found[:place])
            about = f"Groups of {block.grouping.name}"
            if loading is found[-1] and terms[block] == block.terms and len(block.arrays[0].shape) > 1:
                program.include("groups")
                slots = equations.stan(writer, partial(declare_deviations, writer=writer))
                program.fragment("gaussian_integral", about, squares=squares, sigma=sigma, **slots)
                writer.recoveries.append(partial(self._recover, equations))
                writer.used("group deviations integrated out")
            else:
                program.include("group_quadratic")
                deviations = declare_deviations(block, writer)
                slots = equations.stan(writer, partial(declare_deviations, writer=writer))
                program.fragment("gaussian_groups", about, squares=squares, r=deviations, **slots)

    def _recover(self, equations: GroupEquations, values: Values, rng: np.random.Generator | None) -> Values:
        seed = int(rng.integers(2**62)) if rng else None
        draws = ConditionalDraws(equations, values, values[self.sigma.scalar.name], seed)
        return {equations.block.arrays[0].name: draws}
