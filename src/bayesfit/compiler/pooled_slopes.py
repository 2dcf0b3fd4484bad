"""Slopes that share one prior, as one vector: those under a hyperprior, and those that outnumber the rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.plan import Tuning
from bayesfit.model.model import Model
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import Slopes
from bayesfit.parameters.stan import prior_code
from bayesfit.priors.prior import Prior
from bayesfit.stancode.code import Precedence
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.linear import Coefficients, Linear
from bayesfit.terms.predictor import Predictor

FEWEST_WIDE = 80  # slopes; for fewer, a square basis costs little however few the rows
UNCORRELATED = 0.01  # columns with no greater correlation are their own axes


def pooled_slopes(linear: Linear, tuning: Tuning) -> list[int]:
    """The places of the largest set of unbounded slopes with one prior, if they are better sampled together."""
    scalars, rows, by_prior = linear.scalars, len(linear.rows), dict[Prior, list[int]]()
    if not tuning.enabled or any(scalar.joint for scalar in scalars):
        return []
    for place, scalar in enumerate(scalars):
        if not (scalar.is_fixed or scalar.is_needed or scalar.limits(0) or scalar.limits(1)):
            by_prior.setdefault(scalar.prior, []).append(place)
    places = max(by_prior.values(), key=len, default=[])
    is_hierarchical = len(places) > 1 and scalars[places[0]].referents and tuning.latents != "centred"
    return places if is_hierarchical or len(places) > max(rows, FEWEST_WIDE) else []


def slopes_of(model: Model, scalar: Scalar) -> Slopes | None:
    return next((each for each in model.parameters.slopes.values() if scalar in each.scalars), None)


def can_separate(model: Model, coefficients: Coefficients, count: int) -> bool:
    """Whether so many slopes can split categories perfectly, whatever the data."""
    categorical = (each for each in model.likelihoods if each.family.has_categories)
    predictors = (node for each in categorical for node in each.nodes if isinstance(node, Predictor))
    vectors = (term.vector for predictor in predictors for term in predictor.terms if isinstance(term, Linear))
    return count > len(model.rows) and coefficients in vectors


def _are_uncorrelated(columns: Floats) -> bool:
    if len(columns) < columns.shape[1] - 1:
        return False
    products, lengths = np.triu(columns.T @ columns, 1), np.linalg.norm(columns, axis=0)
    return bool(np.all(np.abs(products) <= UNCORRELATED * np.outer(lengths, lengths)))


def reflections(columns: Floats) -> tuple[Floats, Floats]:
    """Gives L and R such that I - L R' is orthogonal, and its first columns are the principal axes of the rows.

    It is a product of Householder reflections, so it costs no square matrix where the rows are few.
    """
    axes = np.linalg.svd(columns, full_matrices=False)[2]
    normals = np.tril(np.linalg.qr(axes.T, mode="raw")[0].T, -1) + np.eye(*axes.T.shape)
    products = normals.T @ normals
    return normals, np.linalg.solve(np.triu(products) - np.diag(np.diag(products)) / 2, normals.T).T


@dataclass(frozen=True, eq=False)
class Pooled:
    """The slopes' vector. `evidence` is their rough likelihood, as rows [A | y] of least squares."""

    scalars: list[Scalar]
    evidence: Floats
    slopes: Slopes | None
    is_followed: bool  # whether that says how wide the posterior is, or only where its axes lie

    def stan(self, writer: Writer) -> str:
        first, count = self.scalars[0], len(self.scalars)
        size, columns, ones = writer.size("P_pooled", count), self.evidence[:, :-1], np.ones(count)
        if is_rotated := len(columns) > 0 and not _are_uncorrelated(columns):
            left, right = reflections(columns)
            columns, ones = columns - columns @ left @ right.T, ones - ones @ left @ right.T
        sums = {"information": (columns**2).sum(axis=0), "score": self.evidence[:, -1] @ columns}
        if not self.is_followed:
            sums = dict.fromkeys(sums, np.zeros(count))
        declare = partial(self.slopes.weighted, writer) if self.slopes else writer.data
        slots = {slot: declare(f"b_{slot}", values, size) for slot, values in sums.items()}
        for slot, text in (("centre", first.prior.distribution.centre), ("width", first.prior.distribution.width)):
            code = prior_code(writer, first, first.prior.derived(text), f"b_pooled_{slot}")
            slots[slot] = str(code.operand(Precedence.PRODUCT))
        vector = writer.name("b_on_axes" if is_rotated else "b_pooled")
        slots |= {"ones": writer.data("b_ones", ones, size, about="a vector of ones, on the axes"), "values": vector}
        slots |= {"sds": writer.name("b_pooled_sd"), "raw": writer.standard("b_raw", {size: count})}
        writer.fragment("pooled", f"The slopes under {first.prior}", P=size, **slots)
        if is_rotated:
            rank = writer.size("n_axes", left.shape[1])
            reflected = f"({writer.data('b_reflect_right', right.T, rank, size)} * {vector})"
            value = f"{vector} - {writer.data('b_reflect_left', left, size, rank)} * {reflected}"
            vector = writer.define(
                "transformed parameters", f"vector[{size}]", "b_pooled", value, "rotated back from the axes"
            )
        writer.geometry |= Geometry.HIERARCHY if first.referents else Geometry.SMOOTH
        writer.geometry |= Geometry.SMOOTH if self.is_followed else Geometry.MISLEADING_MODE
        writer.used("slopes with one prior sampled together")
        return vector
