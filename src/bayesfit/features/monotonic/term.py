"""`mo(x)`: an ordered predictor whose steps all go one way (Bürkner and Charpentier, 2020)."""

from __future__ import annotations

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats
from bayesfit.data.factors import Factor
from bayesfit.data.table import Table
from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import Call, Name, show
from bayesfit.notation.symbols import Notation
from bayesfit.parameters.base import Values
from bayesfit.parameters.simplex import Simplex
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.context import Context
from bayesfit.terms.node import Node
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import Slope, Special
from bayesfit.terms.term import DenseTerm

MAX_STEPS = 100


class UnevenSteps(DenseTerm):
    """How far each step is from the average one, which is the slope."""

    def __init__(self, term: Monotonic, slope: Slope) -> None:
        self.term, self.slope, self.width, self.about = term, slope, term.steps, f"steps of {term.term}"
        slope.linear.scalars[slope.index].is_needed = True
        name, keys = term.named("simo")
        shares = Simplex(name, [str(k) for k in range(1, self.width + 1)], keys, rank=2, stem="simo#")
        self.shares = term.context.parameters.add(shares, term.call.where)

    def matrix(self, rows: Table) -> Floats:
        return (self.term.matrix(rows) > np.arange(self.width)).astype(float)

    def coefficients(self, values: Values) -> Floats:
        return np.asarray(values[self.slope.name][:, None] * (self.width * self.shares.shares(values) - 1))

    @declaration
    def stan_vector(self, writer: Writer) -> tuple[str, str]:
        size = writer.size("K_steps", self.width)
        value = f"{writer.of(self.slope)} * ({size} * {writer.of(self.shares)} - 1)"
        return writer.define("transformed parameters", f"vector[{size}]", "uneven", value, self.about), size

    def notation(self, notation: Notation) -> list[Markup]:
        return []  # it is written with its slope


class Monotonic(Special):
    """The levels are those under data.factors, or else every whole number from the least to the greatest."""

    is_centred = False  # as in brms, the Intercept prior holds at the lowest level

    def __init__(self, call: Call, predictor: Predictor, context: Context) -> None:
        super().__init__(call, predictor, context)
        columns, self.labels = context.columns, [self.term]
        self.factor = Factor(self.x, columns) if isinstance(self.x, Name) and self.x.name in columns.factors else None
        if self.factor:
            self.least, self.steps = 0, len(self.factor.levels) - 1
        else:
            self.least, self.steps = columns.fitted_state.recall(f"range of {self.term}", self._range)
        if not 2 <= self.steps <= MAX_STEPS:
            remedy = "Use it without mo()." if self.steps < 2 else "List the levels under data.factors, or use s()."
            cause = f"mo() needs 3 to {MAX_STEPS + 1} levels, and {show(self.x)} has {self.steps + 1:,}"
            raise InputError(cause, call.where, remedy)

    def _range(self) -> list[int]:
        column = self.context.columns.column(self.x)
        if column.numbers is None:
            remedy = f"List them from low to high under data.factors. They are: {listing(sorted(set(column.texts())))}."
            raise InputError(f"the order of the levels of {show(self.x)} is not known", self.x.where, remedy)
        x = self.context.columns.finite(self.x)
        return [int(x.min()), int(x.max()) - int(x.min())]

    def matrix(self, rows: Table) -> Floats:
        """The number of steps above the lowest level."""
        if self.factor:
            return self.factor.codes(rows)[:, None].astype(float)
        steps = self.context.columns.on(rows).finite(self.x) - self.least
        if (bad := (steps % 1 != 0) | (steps < 0) | (steps > self.steps)).any():
            span = f"from {self.least} to {self.least + self.steps}"
            cause = f"{show(self.x)} is not a whole number {span} on {rows.place(bad)}"
            raise InputError(cause, self.x.where, "Correct those rows, or list the levels under data.factors.")
        return steps[:, None]

    def nodes(self, slopes: list[Slope]) -> list[Node]:
        return [UnevenSteps(self, slopes[0])]
