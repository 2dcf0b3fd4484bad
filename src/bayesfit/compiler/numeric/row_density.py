"""A likelihood's log density on each row, as a function of its inputs that is quick to call many times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.compiler.cases import Case, RowTerms
from bayesfit.compiler.numeric.closures import Closure, folded
from bayesfit.formula.tree import Binary, Sum, Unary, names_in


@dataclass(frozen=True)
class CaseDensity:
    """The density of the rows that take one branch, less its constants, with all that is data worked out."""

    density: Closure
    data: Mapping[str, Numeric]
    inputs: Mapping[str, int]  # the place of each among the model's inputs
    rows: Ints | None  # None for all

    @classmethod
    def of(cls, terms: RowTerms, case: Case, places: Mapping[str, int]) -> Self:
        (sign, first), *others = case.terms
        parts = first if sign == "+" else Unary("-", first), *(term for _, term in others)
        tree = Sum(("+", *(sign for sign, _ in others)), parts) if others else parts[0]
        tree = Binary("*", terms.weights, tree) if terms.weights else tree
        density, data = folded(tree, terms.is_data, lambda part: terms.evaluate(part, case))
        return cls(density, data, {name: places[name] for name in names_in(tree) if name in places}, case.rows)

    def part(self, rows: slice) -> Self:
        """Gives the same on a run of the model's rows."""
        own = rows if self.rows is None else slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))
        data = {name: value[own] if np.ndim(value) else value for name, value in self.data.items()}
        return replace(self, data=data, rows=None if self.rows is None else self.rows[own] - rows.start)

    def __call__(self, inputs: Sequence[Floats]) -> Floats:
        values = {name: inputs[place] for name, place in self.inputs.items()}
        if self.rows is not None:
            values = {name: x.take(self.rows, axis=1) if x.shape[1] > 1 else x for name, x in values.items()}
        return self.density({**self.data, **values})


def row_densities(cases: Sequence[CaseDensity], inputs: Sequence[Floats], shape: tuple[int, int]) -> Floats:
    """Adds up the cases, in an array of (points, rows). Each input has that shape, or one column for all rows."""
    if len(cases) == 1 and cases[0].rows is None:
        return found if (found := cases[0](inputs)).shape == shape else np.broadcast_to(found, shape)
    total = np.zeros(shape)
    for case in cases:
        total[:, slice(None) if case.rows is None else case.rows] += case(inputs)
    return total
