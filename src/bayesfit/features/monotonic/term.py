"""`mo(x)`: an ordered predictor whose steps all go one way (Bürkner and Charpentier, 2020)."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.design import DesignColumn, is_far_from_zero
from bayesfit.data.factors import Factor
from bayesfit.data.table import Table
from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import Call, Name, Text, label, show
from bayesfit.parameters.base import Values
from bayesfit.parameters.simplex import Simplex
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.context import Context
from bayesfit.terms.inputs import NodeInput
from bayesfit.terms.node import Node
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import WiderDesign
from bayesfit.terms.term import DenseTerm

MAX_STEPS = 100  # each is a column of the design; with more, a smooth serves better


class UnevenSteps(DenseTerm):
    """The steps above the lowest level, each by its size as a multiple of the average, less their count."""

    def __init__(self, term: Monotonic, shares: Simplex, role: str) -> None:
        self.term, self.shares, self.role = term, shares, role
        self.width, self.about = term.steps, f"steps of {term.term}"

    def matrix(self, rows: Table) -> Floats:
        return (self.term.matrix(rows) > np.arange(self.width)).astype(float)

    def ordinal_columns(self) -> set[str]:
        return {self.term.x.name} if isinstance(self.term.x, Name) else set()

    def coefficients(self, values: Values) -> Floats:
        return self.width * self.shares.shares(values) - 1

    @declaration
    def stan_vector(self, writer: Writer) -> tuple[str, str]:
        size, about = writer.size("K", self.width), f"{self.shares.own_key} over its mean, less one"
        value = f"{size} * {writer.of(self.shares)} - 1"
        return writer.define("transformed parameters", f"vector[{size}]", "uneven", value, about), size


class Monotonic(NodeInput):
    """The levels are those under data.factors, or else every whole number from the least to the greatest."""

    takes = ("x", "id")
    is_centred = False  # as in brms, the Intercept prior holds at the lowest level

    def __init__(self, call: Call, predictor: Predictor, context: Context) -> None:
        super().__init__(call, predictor, context)
        columns, self.labels, self.id = context.columns, [self.term], self.arguments.get("id")
        if self.id and not isinstance(self.id, Text):
            raise self.arguments.wrong("id", "a name in quotes")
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

    def _simplex(self, column: DesignColumn) -> Simplex:
        """It is named as the column is, with x in place of mo(x)."""
        naming, at, own = self.predictor.naming, column.product.index(self.call), label(self.x)
        name = naming.tagged(":".join([*column.parts[:at], own, *column.parts[at + 1 :]]))
        keys = [*self.named("simo")[1][:-1], f"simo_{naming.tagged(column.term.replace(self.term, own, 1))}"]
        shares = Simplex(f"simo_{name}", [str(k) for k in range(1, self.steps + 1)], keys, rank=2, stem="simo#")
        return self.context.parameters.add(shares, self.call.where)

    def _note_origin(self, others: WiderDesign) -> None:
        """With a simplex for each term, the model changes with the origin of what mo() is multiplied by."""
        values = others.values(self.context.rows)
        if values.any() and is_far_from_zero(values[values != 0]):  # zeros may be a factor's
            self.context.notes.append(
                f"{others.columns[0].label} has steps of its own, so those of {self.term} hold where the other "
                "predictor is 0, which lies far outside the data. That is slow to fit. Centre the predictor, or share "
                f'one set of steps: mo({show(self.x)}, id = "a").'
            )

    def gap(self, others: WiderDesign) -> Node:
        """As in brms, each column has its own simplex, unless terms of one formula share an id."""
        column, shared = others.columns[0], self.context.shared
        if (key := (Monotonic, self.predictor, self.id or (self.term, frozenset(column.parts)))) not in shared:
            shared[key] = self._simplex(column)
            if not self.id and others.products[0][1:]:
                self._note_origin(others)
        shares = shared[key]
        if len(shares.names) != self.steps:
            cause = f"{show(self.x)} has {self.steps} steps, and another term of this id has {len(shares.names)}"
            raise InputError(cause, self.call.where, "Give them different ids.")
        role = f"mo{1 + sum(isinstance(each, UnevenSteps) for each in shared.values())}"
        gap: Node = shared.setdefault((self, shares), UnevenSteps(self, shares, role))
        return gap
