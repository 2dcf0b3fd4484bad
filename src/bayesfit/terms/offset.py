"""`offset(x)`: a known part of a predictor."""

from __future__ import annotations

from bayesfit.data.evaluate import Columns
from bayesfit.formula.tree import Tree, show
from bayesfit.terms.node import Data, Node
from bayesfit.terms.special import Slope, Special


class Known(Data):
    def __init__(self, tree: Tree, columns: Columns, about: str) -> None:
        super().__init__(lambda rows: columns.on(rows).finite(tree), "known", about)
        self.tree = tree


class Offset(Special):
    def nodes(self, slopes: list[Slope]) -> list[Node]:
        return [Known(self.x, self.context.columns, show(self.call))]
