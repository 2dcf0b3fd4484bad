"""The normal equations of several small latents at once, with the free coefficients and larger latents solved for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.latent.equations import NormalEquations, WorkingModel, rough_factor
from bayesfit.compiler.latent.forms import RIDGE
from bayesfit.compiler.latent.thresholds import ThresholdTerm
from bayesfit.compiler.pilot import Pilot
from bayesfit.data.design import chunks
from bayesfit.terms.inputs import ScaledDense
from bayesfit.terms.latent import LatentGaussian, Loading, sparse_terms
from bayesfit.terms.linear import Linear
from bayesfit.terms.term import DenseTerm

# Of conjugate gradients. The solution only guides a change of variables, so one that falls short costs time alone.
TOLERANCE, MOST_ITERATIONS = 1e-7, 200


def _spans(widths: Mapping[Any, int], first: int = 0) -> dict[Any, Ints]:
    """The columns of each part, when they are laid side by side."""
    starts = first + np.cumsum([0, *widths.values()])
    return {part: start + np.arange(width) for start, (part, width) in zip(starts, widths.items(), strict=False)}


def _free_directions(term: DenseTerm, terms: Iterable[DenseTerm]) -> Floats:
    """The directions, as columns, in which a term's coefficients may be moved once all the terms are declared."""
    if isinstance(term, ThresholdTerm):
        return np.ones((term.width, 1))
    # Another term's coefficients have by then been computed from such a slope, and would not follow it.
    copied = {each.slope.name for each in terms if isinstance(each, ScaledDense)}
    scalars = term.scalars if isinstance(term, Linear) else []
    is_free = [not scalar.joint and scalar.is_free and scalar.name not in copied for scalar in scalars]
    return np.eye(term.width)[:, np.flatnonzero(is_free)]


class JointEquations:
    """Its columns are the small latents, then the dense terms, and last the working response."""

    def __init__(self, small: list[LatentGaussian], working: list[WorkingModel], pilot: Pilot) -> None:
        self.working, self.pilot, self.rows = working, pilot, pilot.model.rows
        self.spans: dict[LatentGaussian, Ints] = _spans({each: each.size * each.width for each in small})
        self.size = sum(map(len, self.spans.values()))
        self.dense: dict[DenseTerm, Ints] = _spans({t: t.width for each in working for t in each.dense}, self.size)
        self.width = self.size + sum(map(len, self.dense.values()))

    def _chunks(self, working: WorkingModel) -> Iterator[tuple[slice, Floats, Floats]]:
        """Gives the rows, the design C and [WC | Wy], a chunk at a time."""
        terms, weight = sparse_terms(working.terms), working.parabola.weight
        loadings = [term.loading(self.rows) for term in terms if term.latent in self.spans]
        Wy = working.weighted_response([*working.dense, *terms], weight)
        for part in chunks(len(self.rows), self.width):
            rows = self.rows.take(part)
            design = np.zeros((len(rows), self.width))
            for term in working.dense:
                design[:, self.dense[term]] = term.matrix(rows)
            for each in loadings:
                columns = self.spans[each.latent].reshape(each.latent.width, -1)[each.positions][:, each.codes[part]]
                design[np.arange(len(rows)), columns] += each.matrix[part].T
            yield part, design, np.column_stack([design * weight[part, None], Wy[part]])

    def _standard_design(self, loading: Loading, span: Ints, width: int) -> Any:
        """The sparse design of a larger latent's standardised values, at the pilot's covariance."""
        from scipy.sparse import csr_array

        entries = loading.matrix @ rough_factor(loading.latent, self.pilot)[loading.positions]
        columns = span.reshape(loading.latent.width, -1).T[loading.codes]
        row_starts = np.arange(len(entries) + 1) * loading.latent.width
        return csr_array((entries.ravel(), columns.ravel(), row_starts), shape=(len(entries), width))

    def _cross_products(self, directions: Floats) -> Floats:
        """[C'WC | C'Wy] along these directions of C, with the larger latents integrated out."""
        larger = {w: [t for t in sparse_terms(w.terms) if t.latent not in self.spans] for w in self.working}
        spans = _spans({t.latent: t.latent.size * t.latent.width for terms in larger.values() for t in terms})
        count = sum(map(len, spans.values()))
        cross, ZtWC = np.zeros((self.width, self.width + 1)), np.zeros((count, self.width + 1))
        ZtWZ = []
        for working, terms in larger.items():
            Z: Any = sum(self._standard_design(term.loading(self.rows), spans[term.latent], count) for term in terms)
            for part, design, weighted in self._chunks(working):
                cross += design.T @ weighted
                if terms:
                    ZtWC += Z[part].T @ weighted
            if terms:
                ZtWZ.append(Z.T @ Z.multiply(working.parabola.weight[:, None]))
        cross = directions.T @ cross
        return cross - _solved(sum(ZtWZ), ZtWC[:, :-1] @ directions).T @ ZtWC if ZtWZ else cross

    def reduced(self) -> tuple[NormalEquations, dict[DenseTerm, Floats]]:
        """The equations of the small latents, and the multiples of them by which each dense term gives way."""
        size, identity = self.size, np.eye(self.width)
        free = {term: found for term in self.dense if (found := _free_directions(term, self.dense)).size}
        directions = np.hstack([identity[:, :size], *(identity[:, self.dense[t]] @ own for t, own in free.items())])
        cross = self._cross_products(directions)
        for term in free:
            for column, scalar in zip(self.dense[term], term.scalars, strict=True):  # type: ignore[attr-defined]
                if directions[column].any():
                    centre, width = scalar.typical()
                    cross[:, [column, -1]] += np.outer(directions[column], [1, centre]) / width**2
        own = cross[size:, :-1] @ directions[:, size:]
        units = np.sqrt(np.abs(np.diag(own)))[:, None]
        solved = np.linalg.pinv(own / units / units.T) @ (cross[size:] / units) / units
        left = cross[:size] - cross[:size, :-1] @ directions[:, size:] @ solved
        ZtWX = {term: left[:, None, span] for term, span in self.dense.items()}
        shear = directions[:, size:] @ solved[:, :size]
        equations = NormalEquations(_positive(left[:, :size])[None], left[:, -1:], ZtWX)
        return equations, {term: shear[self.dense[term]] for term in free}


def _solved(ZtWZ: Any, right_sides: Floats) -> Floats:
    """Solves (I + Z'WZ) x = h for each column h, without the fill-in of a factor of crossed groupings."""
    from scipy.sparse import diags_array, eye_array
    from scipy.sparse.linalg import cg

    precision = (ZtWZ + eye_array(ZtWZ.shape[0])).tocsr()
    scales = diags_array(1 / precision.diagonal())
    return np.array([cg(precision, h, rtol=TOLERANCE, maxiter=MOST_ITERATIONS, M=scales)[0] for h in right_sides.T]).T


def _positive(matrix: Floats) -> Floats:
    """The nearest symmetric matrix with no eigenvalue at or below zero, on the scale of its diagonal."""
    units = np.sqrt(np.abs(np.diag(matrix)))
    scales = np.outer(units, units)
    roots, axes = np.linalg.eigh(np.divide(matrix, scales, out=np.zeros_like(scales), where=scales > 0))
    found = (axes * roots.clip(RIDGE)) @ axes.T * scales
    return (found + found.T) / 2
