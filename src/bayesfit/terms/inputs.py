"""Terms whose input is a node, such as me(x, se) or mo(x), in slopes, interactions and group slopes.

Data stand in for each such input in the design, which keeps names, default priors and the sampler's guides as they
are for columns. The nodes here add what is left: with x = s + gap, b * x * z is b * s * z + b * z * gap.
"""

from __future__ import annotations

import itertools
import operator
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.notation.symbols import Notation
from bayesfit.parameters.base import Values
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.node import Data, Node, Scope
from bayesfit.terms.special import Slope, Special, WiderDesign
from bayesfit.terms.term import DenseTerm

MAX_INPUTS = 4  # in one interaction, which takes a node for each subset of them


class NodeInput(Special):
    """A term that may be used as a column of numbers is. It has one label, and `matrix` gives its stand-in."""

    @abstractmethod
    def gap(self, others: WiderDesign) -> Node:
        """Its value less the stand-in, in one column of a design. `others` is that column without this term."""


@dataclass(eq=False)
class Multiplied(Node):
    """A product of nodes."""

    factors: list[Node]
    is_rowwise = True

    def inputs(self) -> list[Node]:
        return self.factors

    def value(self, scope: Scope) -> Numeric:
        return reduce(operator.mul, map(scope.of, self.factors))

    def stan(self, writer: Writer) -> Code:
        return reduce(times, map(writer.of, self.factors))

    def notation(self, notation: Notation) -> list[Markup]:
        return []  # the design's column shows the input itself


class ScaledDense(DenseTerm):
    """A slope times a column times a dense term. That is dense too, so Gaussian models keep their cross-products."""

    def __init__(self, slope: Slope, column: WiderDesign, term: DenseTerm) -> None:
        self.slope, self.column, self.term = slope, column, term
        self.width, self.about = term.width, f"{term.about}, for {slope.name}"
        self.role = "_".join(filter(None, [f"slope{slope.index + 1}", slope.linear.role]))

    def matrix(self, rows: Table) -> Floats:
        return self.column.matrix(rows) * self.term.matrix(rows)

    def ordinal_columns(self) -> set[str]:
        return self.term.ordinal_columns()

    def coefficients(self, values: Values) -> Floats:
        return self.term.coefficients(values) * values[self.slope.name][:, None]

    @declaration
    def stan_vector(self, writer: Writer) -> tuple[str, str]:
        vector, size = self.term.stan_vector(writer)
        value = f"{writer.of(self.slope)} * {vector}"
        return writer.define("transformed parameters", f"vector[{size}]", "gap", value, self.about), size

    def notation(self, notation: Notation) -> list[Markup]:
        return []  # the design's column shows the input itself


def times(left: Code, right: Code) -> Code:
    """Their product on each row."""
    sign = ".*" if left.is_vector and right.is_vector else "*"
    return Code.of(f"{{}} {sign} {{}}", left.operand(Precedence.PRODUCT), right.operand())


def _gaps(design: WiderDesign) -> Iterator[tuple[int, WiderDesign, list[Node]]]:
    """Each column's products of gaps: the column's place, what is left of it without those inputs, and the gaps."""
    for index, column in enumerate(design.columns):
        inputs = [each for each in map(design.specials.get, column.product) if isinstance(each, NodeInput)]
        if len(inputs) > MAX_INPUTS:
            cause = f"{column.term} multiplies over {MAX_INPUTS} terms such as {inputs[0].term}"
            raise InputError(cause, inputs[0].call.where, "Keep to lower interactions, as in (a + b + c)^2.")
        gaps = {each: each.gap(design.column_without(index, [each])) for each in inputs}
        for count in range(1, len(inputs) + 1):
            for chosen in itertools.combinations(inputs, count):
                yield index, design.column_without(index, chosen), [gaps[each] for each in chosen]


def slope_gaps(design: WiderDesign, slopes: list[Slope]) -> Iterator[Node]:
    """What the inputs add to the population-level terms."""
    for index, rest, gaps in _gaps(design):
        slope = slopes[index - len(design.columns)]  # from the end, since thresholds may take the intercept's place
        if len(gaps) == 1 and isinstance(gaps[0], DenseTerm):
            yield ScaledDense(slope, rest, gaps[0])
        elif len(gaps) == len(rest.products[0]):
            yield Multiplied([slope, *gaps])
        else:
            others = Data(rest.values, "x_with#", f"the other factors of {slope.column.label}")
            yield Multiplied([slope, others, *gaps])


def group_gaps(design: WiderDesign, population: WiderDesign, term: Any) -> Iterator[Node]:
    """What the inputs add to a group term: its deviations, on one column at a time, times the gaps."""
    known = {frozenset(column.parts) for column in population.columns}
    for column in design.columns:
        calls = [tree for tree in column.product if tree in design.specials]
        if calls and not (frozenset(column.parts) in known and population.specials.keys() >= {*calls}):
            remedy = "Add the term outside the brackets too, written the same way."
            raise InputError(f"{column.label} varies by group, but has no common slope", calls[0].where, remedy)
    for index, rest, gaps in _gaps(design):
        yield Multiplied([term.replaced(positions=[term.positions[index]], design=rest), *gaps])
