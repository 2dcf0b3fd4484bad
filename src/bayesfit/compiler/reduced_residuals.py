"""Short vectors with the cross-products of several vectors of residuals, so that the cost is free of the rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.stancode.writer import Writer
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.least_squares import triangular


def reduced_residuals(writer: Writer, parts: Sequence[tuple[NormalSums, Ints]]) -> list[str] | None:
    """Each part is a response's residuals on the given rows, with -1 for a zero. None if it would not pay."""
    rows = writer.all_rows
    width = sum(term.width for sums, _ in parts for term in sums.predictor.dense) + len(parts)
    if width > len(rows) or any(sparse_terms(sums.predictor.terms) for sums, _ in parts):
        return None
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
