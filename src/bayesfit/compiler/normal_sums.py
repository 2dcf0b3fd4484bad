"""A Gaussian likelihood from cross-products, so that its cost is free of the row count.

Its largest latent values, such as a block of group deviations, are integrated out and drawn exactly afterwards.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.latent.marginal import subtract_latents
from bayesfit.data.table import Table
from bayesfit.families.family import Family
from bayesfit.formula.parse import template
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import LatentTerm, sparse_terms
from bayesfit.terms.least_squares import compact
from bayesfit.terms.node import Scope, Value
from bayesfit.terms.predictor import Predictor


@dataclass(frozen=True)
class NormalSums:
    """The form of a normal likelihood with one sigma, whose mean is linear in coefficients and latent values."""

    predictor: Predictor
    sigma: Value
    response: Response
    family: Family

    @classmethod
    def of(cls, likelihood: Likelihood) -> NormalSums | None:
        """Returns None if the form does not suit the likelihood."""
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
        """The response on the scale of its mean, less the offsets."""
        y = self.response.evaluate(template(self.family.rough), rows)
        return np.asarray(y - self.predictor.offset(Scope({}, rows, 1)))

    def stan(self, writer: Writer) -> None:
        sigma, rows = writer.of(self.sigma), writer.all_rows
        count = writer.size("n_summed", len(rows), "rows")
        (residuals,) = reduced_residuals(writer, {writer.role: (self, np.arange(len(rows)))})
        squares = writer.define("model", "real", "squares", f"dot_self({residuals})")
        subtract_latents(writer, self.predictor, self.less_offsets(rows), self.sigma, squares)
        writer.add("model", f"target += -{count} * log({sigma}) - 0.5 * {squares} / square({sigma});")


def _width(responses: Sequence[NormalSums]) -> int:
    return sum(term.width for sums in responses for term in sums.predictor.dense) + len(responses)


def reduction_pays(responses: Sequence[NormalSums], row_count: int) -> bool:
    """Whether these responses have dense terms only, and no more columns than there are rows."""
    return _width(responses) <= row_count and not any(sparse_terms(sums.predictor.terms) for sums in responses)


def _triangular_factor(rows: Table, parts: list[tuple[NormalSums, Ints]]) -> Floats:
    """R with the cross-products of [X | y] for all the parts side by side."""
    columns = [(sums.predictor.dense, sums.less_offsets(rows), positions) for sums, positions in parts]
    match columns:
        case [([term], y, positions)] if np.array_equal(positions, np.arange(len(rows))):
            if (ready := term.factor_with(y)) is not None:
                return ready

    def block(chunk: slice) -> Floats:
        found = []
        for dense, y, positions in columns:
            chosen = positions[chunk]
            matrix = np.column_stack([*(term.matrix(rows.take(chosen)) for term in dense), y[chosen]])
            found.append(matrix * (chosen >= 0)[:, None])
        return np.hstack(found)

    return compact(block, len(rows), _width([sums for sums, _ in parts]))


def reduced_residuals(writer: Writer, parts: Mapping[str, tuple[NormalSums, Ints]]) -> list[str]:
    """Names short vectors that have the same cross-products as these vectors of residuals about the dense terms.

    Each part, under its role, is a response's residuals on the given rows, with -1 for a zero.
    """
    factor = _triangular_factor(writer.all_rows, list(parts.values()))
    size, names = writer.size("n_reduced", len(factor), "rows of a QR factor, which stands in for the data"), []
    for role, (sums, _) in parts.items():
        with writer.in_role(role):
            fitted = []
            for term in sums.predictor.dense:
                (vector, count), matrix = term.stan_vector(writer), factor[:, : term.width]
                fitted.append(f"{writer.data('X_reduced', matrix, size, count, about=term.about)} * {vector}")
                factor = factor[:, term.width :]
            y, factor = writer.data("y_reduced", factor[:, 0], size, about=sums.response.name), factor[:, 1:]
            names.append(writer.define("model", f"vector[{size}]", "residual", " - ".join([y, *fitted])))
    writer.used("sufficient statistics")
    return names
