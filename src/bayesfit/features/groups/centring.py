"""Which columns of a group term are centred, and by how much."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.design import DesignColumn
from bayesfit.formula.tree import names_in


def lower_columns(columns: Sequence[DesignColumn], matrix: Floats) -> list[list[int]]:
    """For each column, the earlier ones that a shift of its predictors' origins would mix into it.

    Those are the terms in the same predictors or fewer: the intercept and `x` for `x:z` or `I(x^2)`. A
    factor with all its levels stands in for an intercept.
    """
    terms = [column.term for column in columns]
    whole = {term for term in set(terms) if np.all(matrix[:, np.equal(terms, term)].sum(axis=1) == 1)}
    names = [set() if column.term in whole else set(names_in(*column.product)) for column in columns]
    rank = [(len(own), terms.index(term)) for own, term in zip(names, terms, strict=True)]
    return [[j for j, other in enumerate(names) if other <= own and rank[j] < rank[i]] for i, own in enumerate(names)]


def uncentring(matrix: Floats, lower: list[list[int]], weights: Floats | None) -> Floats:
    """T such that each column of `matrix @ T` is its residual on the lower ones.

    T also takes the coefficients of those residuals to the coefficients of `matrix`.
    """
    change = np.eye(len(lower))
    residuals = matrix * (1.0 if weights is None else np.sqrt(weights)[:, None])
    for i in sorted(range(len(lower)), key=lambda i: len(lower[i])):
        if lower[i]:
            norms = np.linalg.norm(residuals[:, lower[i]], axis=0)
            norms[norms == 0] = 1
            slopes = np.linalg.lstsq(residuals[:, lower[i]] / norms, residuals[:, i])[0] / norms
            residuals[:, i] -= residuals[:, lower[i]] @ slopes
            change[:, i] -= change[:, lower[i]] @ slopes
    return change
