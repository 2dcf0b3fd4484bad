"""The intercept and slopes of a predictor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.design import Design, chunks
from bayesfit.data.table import Table
from bayesfit.errors import InputError, listing
from bayesfit.frozen import Frozen
from bayesfit.notation.mathml import parameter
from bayesfit.notation.symbols import Notation
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.prior import rounded
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Planned, Vector, Writer
from bayesfit.terms.context import Context, Naming, Units
from bayesfit.terms.least_squares import compact, unexplained
from bayesfit.terms.node import Scope
from bayesfit.terms.term import DenseTerm

SLOPE_WIDTH = 2.5
FEW_ROWS = 5  # with no more than these, the want of rows is likelier a slip than a wide study


def intercept_prior(units: Units) -> str | None:
    if units.centre is None or not units.scale:
        return None
    return f"student_t(3, {rounded(units.centre, units.scale)}, {rounded(units.scale)})"


class Coefficients(Frozen, Planned[Vector]):
    """Parameters that Stan has as one vector."""

    def __init__(self, scalars: list[Scalar], role: str = "") -> None:
        self.scalars, self.role = scalars, role


class Linear(DenseTerm):
    def __init__(
        self,
        design: Design,
        naming: Naming,
        units: Callable[[], Units],
        context: Context,
        thresholds: Sequence[Scalar] = (),
        role: str = "",
    ) -> None:
        """`thresholds` stand in for the intercept of an ordinal model."""
        self.design, self.units, self.rows, self.weights = design, units, context.rows, context.weights
        self.parameters = context.parameters
        self.skipped = int(bool(thresholds) and design.intercept)
        self.columns = design.columns[self.skipped :]
        self.width = len(self.columns)
        self.has_intercept = design.intercept and not thresholds
        self.scalars = []
        for index, column in enumerate(self.columns):
            name, keys = naming.coefficient(column)
            scalar = Scalar(name, keys, partial(self._default, index), stem="coefficient#", rank=naming.rank)
            self.scalars.append(context.parameters.add(scalar, column.product[0].where if column.product else None))
        for scalar, column in zip(self.scalars, self.columns, strict=True):
            scalar.role, scalar.words = role, naming.lead + column.words
            scalar.reference = (reference := design.reference(column)) and naming.lead + reference
        self.vector, self.role = Coefficients(self.scalars, role), role
        self.about = "columns of " + ", ".join(scalar.name for scalar in self.scalars)
        self.means = np.array(context.columns.fitted_state.recall(f"means of {self.scalars[0].name}", self._means))
        intercepts = thresholds or self.scalars[: self.has_intercept]
        named = context.parameters.matches([scalar.name for scalar in intercepts])
        self.is_centred = naming.centres and bool(intercepts) and not named
        if self.is_centred:
            sign = -1 if thresholds else 1
            slopes = list(zip(self.scalars, (sign * self.means).tolist(), strict=True))[self.has_intercept :]
            for intercept in intercepts:
                intercept.centring, intercept.is_centred = slopes, True

    def _raw(self, rows: Table) -> Floats:
        return self.design.matrix(rows)[:, self.skipped :]

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the data."""
        count = len(self.rows)
        return np.broadcast_to(1 / count, count) if self.weights is None else self.weights / self.weights.sum()

    def _means(self) -> list[float]:
        first, parts = self._raw(self.rows.take(slice(1)))[0], chunks(len(self.rows), self.width)
        # About the first row, so that a constant column centres to exactly zero.
        means = first + sum(self.shares[rows] @ (self._raw(self.rows.take(rows)) - first) for rows in parts)
        return np.where([bool(column.product) and column.is_centred for column in self.columns], means, 0).tolist()

    def linear_design(self) -> Design:
        return self.design

    def matrix(self, rows: Table) -> Floats:
        matrix = self._raw(rows)
        if self.is_centred:
            matrix -= self.means
        return matrix

    def coefficients(self, values: Values) -> Floats:
        return np.column_stack([values[s.name] + s.offset(values) for s in self.scalars])

    @cached_property
    def target(self) -> Floats:
        units = self.units()
        return np.full(len(self.rows), units.centre or 0.0) if units.target is None else units.target

    @cached_property
    def factor(self) -> Floats:
        def block(rows: slice) -> Floats:
            return np.vstack([self.matrix(self.rows.take(rows)).T, self.target[rows]]).T

        return compact(block, len(self.rows), self.width + 1)

    def factor_with(self, response: Floats) -> Floats | None:
        return self.factor if np.array_equal(response, self.target) else None

    @cached_property
    def _own_variation(self) -> Floats:
        """The root mean square of the part of each column that the others do not explain."""
        columns = self.factor[:, :-1]
        lengths = unexplained(columns)
        if not lengths.all():
            # The user's priors may settle what the data cannot.
            defaults = [i for i, s in enumerate(self.scalars) if s.key is None or not self.columns[i].product]
            lengths[defaults] = unexplained(columns[:, defaults])
            if stuck := [i for i in defaults if not lengths[i] and self.columns[i].product]:
                raise self._deficient(stuck)
        if self.weights is None:
            return lengths / np.sqrt(len(self.rows))

        def block(rows: slice) -> Floats:
            return self.matrix(self.rows.take(rows)) * np.sqrt(self.shares[rows, None])

        # Where only rows of no weight tell columns apart, they still give the units.
        weighted = unexplained(compact(block, len(self.rows), self.width))
        return np.where(weighted > 0, weighted, lengths / np.sqrt(len(self.rows)))

    def _deficient(self, stuck: list[int]) -> InputError:
        norms = np.linalg.norm(self.factor[:, :-1], axis=0)
        empty = [i for i in stuck if not norms[i]]
        labels = listing(self.columns[i].label for i in empty or stuck)
        remedy = f"Remove a term, or give {self.scalars[(empty or stuck)[-1]].name} a prior of its own."
        if len(stuck) >= len(self.rows) > FEW_ROWS:
            key = self.scalars[stuck[-1]].keys[0]
            cause = f"{len(self.rows):,} rows cannot settle {len(stuck):,} slopes without a prior that you choose"
            remedy = f"Under priors, give {key}: horseshoe() if few of them matter, or a normal if many do."
        elif cell := self.design.empty_cell(self.columns[(empty or stuck)[-1]].product, self.rows):
            cause = f"no row has {cell}, so the data cannot settle {labels}"
        elif empty or len(stuck) == 1:
            cause = f"{labels} is constant: it is the same on all {len(self.rows):,} rows used"
        else:
            cause = f"the data cannot tell {labels} apart: one is a combination of the others"
        return InputError(cause, self.columns[(empty or stuck)[-1]].product[0].where, remedy)

    def _default(self, index: int) -> str | None:
        units = self.units()
        if units.is_periodic:
            self.parameters.never_widened.add(self.scalars[index])
        if not self.columns[index].product:
            return intercept_prior(units)
        response = units.spread if self.design.intercept else units.size
        return f"normal(0, {rounded(SLOPE_WIDTH * response / self._own_variation[index])})" if response else None

    def stan_vector(self, writer: Writer) -> Vector:
        return writer.of(self.vector)

    def notation(self, notation: Notation) -> list[Markup]:
        return notation.terms(self.design, self.columns, [parameter(scalar.name) for scalar in self.scalars])

    def value(self, scope: Scope) -> Numeric:
        return super().value(scope) if self.design.products else scope.stacked(self.scalars)

    def stan(self, writer: Writer) -> Code:
        if not self.design.products:
            return Code(f"{self.stan_vector(writer)[0]}[1]")
        return super().stan(writer)
