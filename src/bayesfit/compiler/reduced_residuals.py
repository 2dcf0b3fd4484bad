"""Short vectors with the cross-products of several vectors of residuals, so that the cost is free of the rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.least_squares import triangular


def _width(responses: Sequence[NormalSums]) -> int:
    return sum(term.width for sums in responses for term in sums.predictor.dense) + len(responses)


def reduction_pays(responses: Sequence[NormalSums], row_count: int) -> bool:
    """Whether these responses have dense terms only, and no more columns than there are rows."""
    return _width(responses) <= row_count and not any(sparse_terms(sums.predictor.terms) for sums in responses)


def reduced_residuals(writer: Writer, parts: Sequence[tuple[NormalSums, Ints]]) -> list[str]:
    """Stan's name for each part, which is a response's residuals on the given rows, with -1 for a zero."""
    rows, width = writer.all_rows, _width([sums for sums, _ in parts])
    responses = [sums.less_offsets(rows) for sums, _ in parts]

    def block(chunk: slice) -> Floats:
        found = []
        for (sums, positions), y in zip(parts, responses, strict=True):
            chosen = positions[chunk]
            columns = [y[chosen], *(term.matrix(rows.take(chosen)) for term in sums.predictor.dense)]
            found.append(np.column_stack(columns) * (chosen >= 0)[:, None])
        return np.hstack(found)

    factor, size, names = triangular(block, len(rows), width), writer.size("n_reduced", width), []
    for sums, _ in parts:
        value, factor = writer.data("y_reduced", factor[:, 0], size, about=sums.response.name), factor[:, 1:]
        for term in sums.predictor.dense:
            vector, count = term.stan_vector(writer)
            value += f" - {writer.data('X_reduced', factor[:, : term.width], size, count)} * {vector}"
            factor = factor[:, term.width :]
        names.append(writer.define("model", f"vector[{size}]", "residual", value, "with the rows' cross-products"))
    writer.used("sufficient statistics")
    return names
