"""What nodes and likelihoods write their equations with, under the names that their results have."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from markupsafe import Markup

from bayesfit.data.design import Design, DesignColumn
from bayesfit.formula.tree import Tree
from bayesfit.notation.mathml import applied, below, bracketed, expression, number, parameter, row, word, words

# Beyond these, an equation shows its first and last parts with an ellipsis between.
MOST_COLUMNS, MOST_TERMS = 3, 40
ROW, TIMES = word("i"), Markup('<mspace width="0.2em"></mspace>')


@dataclass(frozen=True)
class Line:
    left: Markup
    relation: str
    right: list[Markup]  # pieces between which a long line may break
    note: str = ""


class Notated(Protocol):
    def notation(self, notation: Notation) -> list[Markup]: ...


def distribution(name: str, *arguments: Markup) -> Markup:
    return applied(name.upper() if name == "lkj" else name[:1].upper() + name[1:].replace("_", " "), *arguments)


def added(parts: list[Markup]) -> list[Markup]:
    shown = parts if len(parts) <= MOST_TERMS else [*parts[:MOST_TERMS], words("…")]
    return [*shown[:1], *(row(Markup('<mo form="infix">+</mo>'), part) for part in shown[1:])] or [number(0)]


def product(*factors: Markup) -> Markup:
    return row(TIMES.join(factors))


def subscript(grouping: str) -> Markup:
    """Row i's level of a grouping."""
    return row(word(grouping), bracketed(ROW, "[]"))


@dataclass(frozen=True)
class Notation:
    columns: Collection[str]
    named: Mapping[str, Markup]  # the symbols of non-linear parameters and states

    def symbol(self, name: str) -> Markup:
        return self.named.get(name) or (self.by_row(name) if name in self.columns else parameter(name))

    def by_row(self, text: str) -> Markup:
        return below(word(text) if text in self.columns else words(text), ROW)

    def written(self, tree: Tree) -> Markup:
        return expression(tree, self.symbol)

    def whole(self, node: Notated) -> Markup:
        """The node's notation, in brackets if it is a sum."""
        parts = added(node.notation(self))
        return bracketed(row(*parts)) if parts[1:] else parts[0]

    def terms(self, design: Design, columns: list[DesignColumn], coefficients: list[Markup]) -> list[Markup]:
        """Each coefficient times its column."""
        found = list[Markup]()
        pairs = (pair for pair in zip(columns, coefficients, strict=True) if design.shown(pair[0].product) is not None)
        for _, alike in itertools.groupby(pairs, lambda pair: pair[0].term):
            products = [product(coefficient, *self._column(design, column)) for column, coefficient in alike]
            found += products if len(products) <= MOST_COLUMNS else [products[0], words("…"), products[-1]]
        return found

    def _column(self, design: Design, column: DesignColumn) -> list[Markup]:
        shown = design.shown(column.product) or ()
        if all(design.variables[tree] is None for tree in shown) and column.label == column.term:
            return [self.written(tree) for tree in shown]
        return [below(word(column.label), ROW)] if shown else []
