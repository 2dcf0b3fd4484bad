"""Cross-products as a triangular factor, which keeps their digits and is built a chunk of rows at a time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesfit.arrays import Floats, triangle
from bayesfit.data.design import chunks

COLLINEAR = 1e-11
WELL_CONDITIONED = 1e-4


def triangular(block: Callable[[slice], Floats], count: int, width: int) -> Floats:
    """A square R with R'R = A'A, where `block` gives rows of A."""
    if count > 50 * width:
        # Several times quicker than QR, and as good unless columns are nearly collinear.
        gram = sum((part := block(rows)).T @ part for rows in chunks(count, width))
        norms = np.sqrt(np.diag(gram))
        if np.all((norms > 1e-100) & (norms < 1e100)):
            unit = gram / np.outer(norms, norms)
            if np.linalg.eigvalsh(unit)[0] > WELL_CONDITIONED:
                return np.linalg.cholesky(unit).T * norms
    factor = np.zeros((width, width))
    for rows in chunks(count, width):
        factor = triangle(np.vstack([factor, block(rows)]))
    return factor


def compact(block: Callable[[slice], Floats], count: int, width: int) -> Floats:
    """As `triangular`, but with no more rows than A has, so that wide data cost no square matrix."""
    return triangle(block(slice(count))) if count < width else triangular(block, count, width)


def unexplained(factor: Floats) -> Floats:
    """The length of each column's residual on the others: zero if they explain it wholly."""
    norms = np.linalg.norm(factor, axis=0)
    _, singular, directions = np.linalg.svd(factor / np.where(norms > 0, norms, 1), full_matrices=False)
    is_null = singular < COLLINEAR
    inflation = ((directions[~is_null] / singular[~is_null, None]) ** 2).sum(axis=0)
    involved = (directions[~is_null] ** 2).sum(axis=0) < 1 - 1e-10
    return np.where(involved, 0, norms / np.sqrt(np.where(involved, 1, inflation)))
