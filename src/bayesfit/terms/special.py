"""What a call such as s(x) or mo(x) adds to a predictor."""

from __future__ import annotations

from abc import ABC
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.bases import Basis
from bayesfit.data.design import Design
from bayesfit.data.factors import Factor
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.expand import Product
from bayesfit.formula.tree import Call, Number, Tree, label, show
from bayesfit.frozen import Frozen
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.prior import Default, rounded
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Context
from bayesfit.terms.linear import SLOPE_WIDTH, Linear
from bayesfit.terms.node import Data, Node, Scope
from bayesfit.terms.predictor import Predictor


class Slope(Node):
    """One coefficient of a linear term."""

    is_rowwise = True

    def __init__(self, linear: Linear, index: int) -> None:
        self.linear, self.index, self.name = linear, index, linear.scalars[index].name
        self.column = linear.columns[index]

    def value(self, scope: Scope) -> Numeric:
        return scope.values[self.name][:, None]

    def stan(self, writer: Writer) -> Code:
        return Code(f"{self.linear.stan_vector(writer)[0]}[{self.index + 1}]")


class Special(Frozen, ABC):
    """A straight part, whose columns join the formula's slopes with their priors and speed-ups, and the rest."""

    takes: tuple[str, ...] = ("x",)
    required = 1
    is_centred = True  # see DesignColumn
    shows_slopes = True  # in the report's equation, unless its nodes' notation stands for them too

    def __init__(self, call: Call, predictor: Predictor, context: Context) -> None:
        self.call, self.predictor, self.context = call, predictor, context
        if len(call.arguments) > self.required:
            remedy = f"It takes one predictor. Name any further argument: {', '.join(self.takes[self.required :])}."
            cause = f"too many unnamed arguments to {call.function}()"
            raise InputError(cause, call.where, remedy if self.takes[self.required :] else "It takes one predictor.")
        self.arguments = Arguments(call, self.takes, self.required)
        self.x = self.arguments["x"]
        self.term = f"{call.function}({label(self.x)})"
        self.labels: list[str] = []  # of the straight part's columns

    def matrix(self, rows: Table) -> Floats:
        """Gives the straight part, with a column for each label."""
        return np.zeros((len(rows), 0))

    def nodes(self, slopes: list[Slope]) -> list[Node]:
        """Gives the rest of the term, from the coefficients of the straight part."""
        return []

    def named(self, word: str, part: str = "") -> tuple[str, list[str]]:
        """A result's name, as in sds_sigma_x:g[A], and its more general keys."""
        naming = self.predictor.naming
        whole = f"{word}_{naming.tagged(label(self.x))}"
        return whole + part, [word, *(f"{word}_{tag}" for tag in naming.tags), whole]

    def key(self, setting: str) -> str:
        """Where the model's fitted state holds a revised default. Formulas that have the same call share it."""
        return f"{setting} for {show(self.call)}"

    def settled(self, setting: str, first: Any) -> Any:
        return self.context.columns.fitted_state.entries.get(self.key(setting), first)

    def revised(self, **settings: float) -> dict[str, Any]:
        """Entries for the fitted state, for those of the settings that the call leaves out."""
        return {self.key(name): value for name, value in settings.items() if name not in self.arguments}

    def restate(self, **arguments: float) -> None:
        """Has the stored spec write out the arguments that were revised."""
        revised = tuple((name, Number(value)) for name, value in arguments.items() if self.settled(name, None))
        if revised:
            self.context.restated[self.call] = replace(self.call, options=self.call.options + revised)

    def positive(self, word: str, part: str, default: Default | str) -> Scalar:
        scalar = Scalar(*self.named(word, part), default, stem=word, rank=1, low=0)
        return self.context.parameters.add(scalar, self.call.where)

    def spread_prior(self, unit: float = 1.0) -> str | None:
        """As wide as a slope's, for the sd of a curve that is about `unit` high when that sd is one."""
        spread = self.predictor.units().spread
        return f"student_t(3, 0, {rounded(SLOPE_WIDTH * spread / unit)})" if spread else None


class Known(Data):
    """A part of a predictor that the data give."""

    def __init__(self, term: Special) -> None:
        super().__init__(lambda rows: term.context.columns.on(rows).finite(term.x), "known", show(term.call))
        self.tree = term.x


class Offset(Special):
    def nodes(self, slopes: list[Slope]) -> list[Node]:
        return [Known(self)]


class WiderDesign(Design):
    """Its products may hold special terms, which stand for their straight parts. Those products come last."""

    left_out: Collection[Tree] = ()  # special terms that count as ones
    kept = slice(None)  # of the products' columns

    def __init__(
        self, intercept: bool, products: Sequence[Product], context: Context, specials: Mapping[Tree, Special]
    ) -> None:
        self.specials = {tree: specials[tree] for product in products for tree in product if tree in specials}
        shown = (each for each in products if all(specials[tree].labels for tree in each if tree in specials))
        ordered = sorted(shown, key=lambda product: any(tree in specials for tree in product))
        super().__init__(intercept, tuple(ordered), context.columns)
        for index, column in enumerate(self.columns):
            if own := [specials[tree] for tree in column.product if tree in specials]:
                term = ":".join(specials[tree].term if tree in specials else label(tree) for tree in column.product)
                self.columns[index] = replace(column, term=term, is_centred=all(each.is_centred for each in own))

    def column_without(self, index: int, specials: Sequence[Special]) -> WiderDesign:
        """The design of one column alone, with these terms left out of its product."""
        column = self.columns[index]
        product, at = column.product, [each for each in self.columns if each.product == column.product].index(column)
        alone = self.replaced(intercept=False, products=(product,), full=[self._full_by_product[product]], nests=[None])
        return alone.replaced(columns=[column], kept=slice(at, at + 1), left_out=[each.call for each in specials])

    def matrix(self, rows: Table) -> Floats:
        return super().matrix(rows)[:, self.kept]

    def values(self, rows: Table) -> Floats:
        """Gives the one column of a design from `column_without`."""
        return self.matrix(rows)[:, 0]

    def shown(self, product: Product) -> Product | None:
        return product if all(self.specials[tree].shows_slopes for tree in product if tree in self.specials) else None

    def _variable(self, tree: Tree) -> Factor | Basis | None:
        return None if tree in self.specials else super()._variable(tree)

    def _labels(self, tree: Tree, full: bool) -> list[str]:
        return self.specials[tree].labels if tree in self.specials else super()._labels(tree, full)

    def _block(self, tree: Tree, full: bool, rows: Table) -> Floats:
        if tree in self.left_out:
            return np.ones((1, len(rows)))
        return self.specials[tree].matrix(rows).T if tree in self.specials else super()._block(tree, full, rows)
