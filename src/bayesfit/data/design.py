"""Design matrices: the columns that a formula's terms stand for."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.bases import BASES, Basis
from bayesfit.data.contrasts import Coding, contrasts, estimable, indicators
from bayesfit.data.evaluate import Columns
from bayesfit.data.factors import Factor
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, located
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.expand import Product, product_label
from bayesfit.formula.tree import Call, Name, Tree, label, show
from bayesfit.frozen import Frozen

MAX_COLUMNS = 5000
MAX_CELLS = 10**9
MAX_LEVELS, MAX_INTERACTIONS = 1000, 1000
LEAST_IDS = 100  # with more rows than this, a factor that differs on each of them is an id
CHUNK_CELLS = 2**18
FACTOR_CALLS = ("factor", "as.factor", "C")
INTERCEPT = "Intercept"


@dataclass(frozen=True)
class DesignColumn:
    term: str  # wool:tension
    label: str  # wool[B]:tension[M]
    product: Product
    is_centred: bool = True  # whether the Intercept prior holds at its mean
    parts: tuple[str, ...] = ()  # of the label: wool[B], tension[M]

    @property
    def words(self) -> str:
        """As in "wool: B × tension: M"."""
        names = (label(tree) for tree in self.product)
        parts = (
            f"{name}: {part[len(name) + 1 : -1]}" if part.startswith(f"{name}[") else part
            for name, part in zip(names, self.parts, strict=False)
        )
        return " × ".join(parts) or self.label


@dataclass(frozen=True)
class Nest:
    cells: Ints  # the combinations of levels that were fitted, a row each
    columns: Ints  # for each column of the term, a column of each factor's coding

    def check(self, cells: Ints, product: Product, rows: Table) -> None:
        sizes = np.vstack([cells, self.cells]).max(axis=0) + 1
        unseen = ~np.isin(*(np.ravel_multi_index(tuple(each.T), sizes) for each in (cells, self.cells)))
        if unseen.any():
            cause = f"no fitted row has the levels of {product_label(product)} on {rows.place(unseen)}"
            remedy = f"{label(product[-1])} is nested, so give it only with the levels that it was fitted in."
            raise InputError(cause, product[-1].where, remedy)


class Design(Frozen):
    """The intercept, if there is one, is the first column."""

    def __init__(self, intercept: bool, products: tuple[Product, ...], columns: Columns) -> None:
        self.intercept, self.products, self.source = intercept, products, columns
        self.variables: dict[Tree, Factor | Basis | None] = {}
        self._check_interactions([product for product in products if len(product) > 1])
        mistakes = Mistakes()
        for tree in dict.fromkeys(itertools.chain.from_iterable(products)):
            with mistakes.caught(), located(tree.where):
                self.variables[tree] = self._variable(tree)
        mistakes.check()
        # For each term, the variables that keep their first level.
        self.full = [self._uncontrasted(i) for i in range(len(products))]
        self._full_by_product = dict(zip(products, self.full, strict=True))
        self.columns = [DesignColumn(INTERCEPT, INTERCEPT, ())] if intercept else []
        self._codings: dict[tuple[Tree, bool], Coding] = {}
        self.nests = [self._nest(product, full) for product, full in zip(products, self.full, strict=True)]
        for product, full, nest in zip(products, self.full, self.nests, strict=True):
            labels = [self._labels(tree, tree in full) for tree in product]
            self._check_size(len(nest.columns) if nest else math.prod(map(len, labels)), product)
            every = (picks[::-1] for picks in itertools.product(*(range(len(own)) for own in reversed(labels))))
            for picks in nest.columns.tolist() if nest else every:
                parts = tuple(own[k] for own, k in zip(labels, picks, strict=True))
                self.columns.append(DesignColumn(product_label(product), ":".join(parts), product, parts=parts))
        self._check_interactions([column.product for column in self.columns if len(column.product) > 1])

    def coding(self, tree: Tree, full: bool) -> Coding | None:
        """None for what is no factor."""
        if isinstance(factor := self.variables[tree], Factor) and (tree, full) not in self._codings:
            given = self.source.contrasts
            kind = given if isinstance(given, str) else given.get(label(factor.tree), "treatment")
            self._codings[tree, full] = indicators(factor.levels) if full else contrasts(kind, factor.levels)
        return self._codings.get((tree, full))

    def is_cell_mean(self, column: DesignColumn) -> bool:
        """Whether it stands in for the intercept, as each level does in `0 + f`."""
        return self._full_by_product[column.product] == set(column.product)

    def reference(self, column: DesignColumn) -> str | None:
        """The level that a factor's main effect is a difference from, in words."""
        if len(column.product) != 1 or self.is_cell_mean(column):
            return None
        coding = self.coding(column.product[0], False)
        return f"{label(column.product[0])}: {coding.reference}" if coding and coding.reference else None

    def _cells(self, product: Product, rows: Table) -> Ints:
        """Each row's level of each factor."""
        factors = (self.variables[tree] for tree in product)
        return np.column_stack([factor.codes(rows) for factor in factors if isinstance(factor, Factor)])

    def _nest(self, product: Product, full: set[Tree]) -> Nest | None:
        """For `a:b` in `a / b`, where each level of a has only some levels of b."""
        if not 0 < len(full) < len(product):
            return None
        codings = [coding for tree in product if (coding := self.coding(tree, tree in full))]
        fitted_state, key = self.source.fitted_state, f"nested {product_label(product)} in {sorted(map(label, full))}"
        if len(codings) == len(product) and not fitted_state.is_closed:
            cells = np.unique(self._cells(product, self.source.table), axis=0)
            if len(cells) < math.prod(coding.matrix.shape[1] for coding in codings):
                fitted_state.recall(
                    key, lambda: [cells.tolist(), estimable(cells, codings, [t in full for t in product])]
                )
        found = fitted_state.entries.get(key)
        return Nest(*(np.array(part, dtype=np.intp).reshape(-1, len(product)) for part in found)) if found else None

    def _check_interactions(self, products: list[Product]) -> None:
        """One product for each column."""
        count, rows = len(products), len(self.source.table)
        # Wide data may cross each of their predictors with another, as in y ~ . * z.
        main_effects = len(set(itertools.chain.from_iterable(self.products)))
        if count > max(MAX_INTERACTIONS, rows, 2 * main_effects) and not self.source.fitted_state.is_closed:
            remedy = (
                f"Beyond {MAX_INTERACTIONS:,} there must be a row for each. Keep to pairs, as in (a + b + c)^2, "
                "or use a group term, such as (1 | a:b)."
            )
            cause = f"the interactions come to {count:,} columns or more, for {rows:,} rows"
            raise InputError(cause, products[-1][-1].where, remedy)

    def _variable(self, tree: Tree) -> Factor | Basis | None:
        """None for plain numbers."""
        if isinstance(tree, Call) and tree.function in BASES:
            return BASES[tree.function](tree, self.source)
        if isinstance(tree, Call) and tree.function in FACTOR_CALLS:
            if tree.options:
                remedy = "List the levels under data.factors, as in tension: [L, M, H]."
                raise InputError(f"{tree.function}() takes a column alone", tree.where, remedy)
            return self._factor(Arguments(tree, ["x"])["x"])
        contrasted = () if isinstance(self.source.contrasts, str) else self.source.contrasts
        declared = isinstance(tree, Name) and tree.name in (*self.source.factors, *contrasted)
        if declared or self.source.column(tree).numbers is None:
            return self._factor(tree)
        return None

    def _factor(self, tree: Tree) -> Factor:
        factor = Factor(tree, self.source)
        if len(factor.levels) < 2:
            cause = f'{show(tree)} is constant: it is "{factor.levels[0]}" on every row'
            raise InputError(cause, tree.where, "Remove it from the formula, or check data.filter.")
        count, rows = len(factor.levels), len(self.source.table)
        if (count > MAX_LEVELS or count == rows > LEAST_IDS) and not self.source.fitted_state.is_closed:
            remedy = (
                f"A factor takes up to {MAX_LEVELS:,} levels, and fewer than there are rows. If it names people or "
                f"other units, write (1 | {show(tree)}), or leave it out."
            )
            raise InputError(f"{show(tree)} has {count:,} levels on {rows:,} rows", tree.where, remedy)
        return factor

    def _uncontrasted(self, index: int) -> set[Tree]:
        """A factor loses its first level if the rest of its term is already spanned."""
        product = self.products[index]
        factors = {tree for tree in product if isinstance(self.variables[tree], Factor)}
        if not factors:
            return set()
        earlier = [set(other) for other in self.products[:index]] + ([set()] if self.intercept else [])

        def spanned(rest: set[Tree]) -> bool:
            return any(
                rest <= other and all(isinstance(self.variables[tree], Factor) for tree in other - rest)
                for other in reversed(earlier)
            )

        return {tree for tree in factors if not spanned(set(product) - {tree})}

    def _labels(self, tree: Tree, full: bool) -> list[str]:
        variable = self.variables[tree]
        if variable is None:
            return [label(tree)]
        coding = self.coding(tree, full)
        parts = range(1, variable.size + 1) if isinstance(variable, Basis) else coding.labels if coding else ()
        return [f"{label(tree)}[{part}]" for part in parts]

    def _check_size(self, added: int, product: Product) -> None:
        width = len(self.columns) + added
        if width > MAX_COLUMNS or width * len(self.source.table) > MAX_CELLS:
            cause = f"{product_label(product)} takes the design to {width:,} columns of {len(self.source.table):,} rows"
            remedy = (
                f"The limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. "
                "A factor with many levels suits a group term, such as (1 | id)."
            )
            raise InputError(cause, product[-1].where, remedy)

    def empty_cell(self, product: Product, rows: Table) -> str | None:
        """A combination of the term's levels that no row has, such as `wool[B]:tension[H]`."""
        factors = {tree: found for tree in product if isinstance(found := self.variables[tree], Factor)}
        sizes = [len(factor.levels) for factor in factors.values()]
        if not factors:
            return None
        cells = np.ravel_multi_index([factor.codes(rows) for factor in factors.values()], sizes)
        counts = np.bincount(cells, minlength=math.prod(sizes))
        levels = zip(factors.items(), np.unravel_index(counts.argmin(), sizes), strict=True)
        return None if counts.all() else ":".join(f"{label(tree)}[{f.levels[level]}]" for (tree, f), level in levels)

    def _block(self, tree: Tree, full: bool, rows: Table) -> Floats:
        """One variable's columns, as rows of the result."""
        variable = self.variables[tree]
        if variable is None:
            return self.source.on(rows).finite(tree)[None]
        if isinstance(variable, Factor):
            coding = self.coding(tree, full)
            assert coding
            return coding.matrix[:, variable.codes(rows)]
        return variable.matrix(rows).T

    def shown(self, product: Product) -> Product | None:
        """The part of a term that an equation shows beside its coefficient. None if it is shown elsewhere."""
        return product

    def matrix(self, rows: Table) -> Floats:
        blocks = [np.ones((int(self.intercept), len(rows)))]
        for product, full, nest in zip(self.products, self.full, self.nests, strict=True):
            block, *others = parts = [self._block(tree, tree in full, rows) for tree in product]
            if nest:
                nest.check(self._cells(product, rows), product, rows)
                block, others = np.prod([part[picks] for part, picks in zip(parts, nest.columns.T, strict=True)], 0), []
            for other in others:
                block = (other[:, None] * block).reshape(-1, len(rows))
            blocks.append(block)
        return np.concatenate(blocks).T


def is_far_from_zero(values: Floats) -> bool:
    """Whether zero lies further outside the values than their range is wide."""
    return bool(0 < np.ptp(values) < max(values.min(), -values.max()))


def chunks(count: int, width: int) -> Iterator[slice]:
    """Slices of rows whose matrix of this width fits a processor's cache, or is at least tall."""
    step = max(CHUNK_CELLS // max(width, 1), 4 * width)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
