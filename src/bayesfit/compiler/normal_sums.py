"""A Gaussian likelihood from cross-products, so that its cost is free of the row count.

Its largest latent values, such as a block of group deviations, are integrated out and drawn exactly afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.latent.marginal import subtract_latents
from bayesfit.data.table import Table
from bayesfit.families.family import Family
from bayesfit.formula.parse import template
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import LatentTerm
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
        if not all(term.is_data or term in mean.dense or isinstance(term, LatentTerm) for term in mean.terms):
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
        rows, dense = writer.all_rows, self.predictor.dense
        y = self.less_offsets(rows)
        sigma, factor = str(writer.of(self.sigma)), self._factor(rows, y)
        vectors = [term.stan_vector(writer) for term in dense]
        count = writer.size("n_summed", len(rows), "rows")
        width = " + ".join(size for _, size in vectors) or "0"
        residuals = writer.data("y_reduced", factor[:, -1], f"{width} + 1", about=self.response.name)
        if dense:
            about = "a QR factor, which has the cross-products of the rows"
            reduced = writer.data("X_reduced", factor[:, :-1], f"{width} + 1", width, about=about)
            residuals += f" - {reduced} * {reduce('append_row({}, {})'.format, (v for v, _ in vectors))}"
        squares = writer.define("model", "real", "squares", f"dot_self({residuals})", "of the residuals")
        subtract_latents(writer, self.predictor, y, self.sigma, squares)
        writer.add("model", f"target += -{count} * log({sigma}) - 0.5 * {squares} / square({sigma});")
        writer.used("sufficient statistics")
