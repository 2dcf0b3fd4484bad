"""The `by` of a smooth or a Gaussian process: a curve for each level of a factor, or one times a number."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.design import Design
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import Tree, label, show
from bayesfit.frozen import Frozen
from bayesfit.terms.context import Context

MAX_CURVES = 50  # each has its own weights and sd


class By(Frozen):
    def __init__(self, tree: Tree | None, context: Context) -> None:
        self.design = Design(False, ((tree,),), context.columns) if tree else None
        self.parts = [f":{column.label}" for column in self.design.columns] if self.design else [""]
        self.is_number = tree is not None and self.parts == [f":{label(tree)}"]
        self.unit = 1.0
        if tree and len(self.parts) > MAX_CURVES:
            raise InputError(f"{show(tree)} has over {MAX_CURVES} levels", tree.where, "Use a group term for it.")
        if self.is_number:
            self.unit = float(np.sqrt(np.mean(self.matrix(context.rows) ** 2))) or 1.0

    def matrix(self, rows: Table) -> Floats:
        """The number that multiplies each curve on each row: (rows, parts)."""
        return self.design.matrix(rows) if self.design else np.ones((len(rows), 1))
