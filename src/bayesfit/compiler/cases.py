"""A row's log density as plain terms, sorted by the rows that take the same branch of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Call, Name, Sum, Tree, names_in, show, summands, walk
from bayesfit.priors.calls import DistributionEvaluator, distribution_of, spelled_out
from bayesfit.terms.node import Data, Node

MAX_INTEGER = 2**31 - 1  # in Stan
COUNTS = "count of identical rows"  # its name among the data


def is_pick(tree: Tree) -> bool:
    return isinstance(tree, Call) and tree.function == "pick"


def with_types(tree: Tree) -> list[tuple[Tree, bool]]:
    """Gives each argument, and whether Stan wants it as an integer."""
    found = distribution_of(tree)
    wholes = [found[0].discrete, *found[0].marked("#")] if found else [False] * len(tree.children())
    return list(zip(tree.children(), wholes, strict=True))


@dataclass(eq=False)
class Case:
    rows: Ints | None  # None for all
    condition: str = ""  # that picks them
    terms: list[tuple[str, Tree]] = field(default_factory=list)  # each with its sign


class RowTerms:
    """Spells densities out as arithmetic, and drops the terms that hold data alone unless it `keeps_constants`."""

    keeps_constants = False

    def __init__(self, rows: Table, counts: Floats | None, inputs: Mapping[str, Node], weights: Tree | None) -> None:
        """`counts` says how many rows each of these stands for."""
        self.row_count, self.inputs, self.weights = len(rows), inputs, weights
        self.data = {name: node.read(rows) for name, node in inputs.items() if isinstance(node, Data)}
        if counts is not None:
            self.data[COUNTS] = counts
            self.weights = Binary("*", weights, Name(COUNTS)) if weights else Name(COUNTS)

    def is_data(self, tree: Tree) -> bool:
        return all(name in self.data or name in CONSTANTS for name in names_in(tree))

    def evaluate(self, tree: Tree, case: Case) -> Numeric:
        given = {name: self.data[name] for name in names_in(tree) if name in self.data}
        if case.rows is not None:
            given = {name: value[case.rows] if np.ndim(value) else value for name, value in given.items()}
        return DistributionEvaluator(given, (self.count(case),))(tree)

    def count(self, case: Case) -> int:
        return self.row_count if case.rows is None else len(case.rows)

    def stays_whole(self, tree: Tree) -> bool:
        """Whether this term is not to be spelled out."""
        return False

    def has_huge_counts(self, call: Tree) -> bool:
        counts = (self.evaluate(part, Case(None)) for part, whole in with_types(call) if whole)
        return any(np.any(values > MAX_INTEGER) for values in counts)

    def cases(self, tree: Tree, sign: str = "+") -> list[Case]:
        self._found = {b"": Case(None)}
        self._gather(tree, self._found[b""], sign)
        return [case for case in self._found.values() if case.terms]

    def _gather(self, tree: Tree, case: Case, sign: str) -> None:
        found = distribution_of(tree)
        huge = found[0].huge if found and found[1] == "lpdf" and not self.keeps_constants else None
        if self.is_data(tree):
            case.terms += [(sign, tree)] if self.keeps_constants else []
        elif isinstance(tree, Sum):
            for own, part in summands(tree):
                self._gather(part, case, "+" if own == sign else "-")
        elif pick := next((n for n in walk(tree) if is_pick(n) and self.is_data(n.children()[0])), None):
            self._split(tree, pick.children()[0], case, sign)
        elif found and huge and self.has_huge_counts(tree):
            given = zip(["y", *found[0].arguments], tree.children(), strict=True)
            case.terms.append((sign, template(huge, **dict(given))))
        elif not self.stays_whole(tree) and (spelled := spelled_out(tree)) != tree:
            self._gather(spelled, case, sign)
        else:
            case.terms.append((sign, tree))

    def _split(self, tree: Tree, test: Tree, case: Case, sign: str) -> None:
        index = np.broadcast_to(self.evaluate(test, case), self.count(case))

        def chosen(node: Tree, number: int) -> Tree:
            if is_pick(node) and node.children()[0] == test:
                return chosen(node.children()[1 + number], number)
            return node.map(lambda child: chosen(child, number))

        for number in np.unique(index).astype(int).tolist():
            picked, inner = np.flatnonzero(index == number), case
            if len(picked) < len(index):
                rows = picked if case.rows is None else case.rows[picked]
                inner = self._found.setdefault(rows.tobytes(), Case(rows, f"({show(test)}) == {number}"))
            self._gather(chosen(tree, number), inner, sign)
