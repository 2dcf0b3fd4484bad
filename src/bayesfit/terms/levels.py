"""`a[sex]` in a non-linear expression: a parameter for each level."""

from __future__ import annotations

from markupsafe import Markup

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.errors import InputError, located
from bayesfit.formula.tree import Indexed
from bayesfit.notation.mathml import parameter
from bayesfit.notation.symbols import Notation, subscript
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Planned
from bayesfit.terms.context import Context, Naming, Units
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor

MAX_LEVELS = 2000  # each is a line of the summary; beyond that, a group term is the tool


class Levels(Planned[Code], Node):
    is_rowwise = True

    def __init__(self, written: Indexed, context: Context) -> None:
        self.about, self.stem, table = written.name, written.stem, context.parameters
        with located(written.where):
            self.by = Grouping(written.columns, context.columns)
        if len(self.by.levels) > MAX_LEVELS:
            cause = f"{written.name} would be {len(self.by.levels):,} parameters, and the limit is {MAX_LEVELS:,}"
            remedy = f"Write {written.stem}, and give it the line {written.stem} ~ 1 + (1 | {self.by.name})."
            raise InputError(cause, written.where, remedy)
        columns = [column.name for column in written.columns]
        keys = [f"{written.stem}[{gap.join(columns)}]" for gap in (":", ",", ", ")] + [written.name]
        keys = keys if table.matches(keys) else [written.stem, written.name]
        self.scalars = [
            table.add(Scalar(f"{written.stem}[{level}]", keys, None, stem="levels"), written.where)
            for level in self.by.levels
        ]
        given = [table.matches(scalar.keys) for scalar in self.scalars]
        if not all(given):
            remedy = f"Give one for all its levels, as in {written.name}: normal(0, 1)."
            raise InputError(f"{self.scalars[given.index([])].name} has no prior", written.where, remedy)
        # As a predictor, it is told how much the rows say of each level.
        self.predictor = Predictor(Naming((written.name,), False), self._units, Scope({}, context.rows, 1), "by_level")
        self.predictor.terms.append(self)

    def _units(self, offset: Floats | float) -> Units:
        centre, width = self.scalars[0].typical()
        return Units(centre, width, min(width, abs(centre) or width), width)

    def codes(self, rows: Table) -> Ints:
        codes, unseen = self.by.match(rows)
        if unseen:
            for factor in self.by.factors:
                factor.codes(rows)
            raise InputError(f'{self.about} has no level "{unseen[0]}", as on {rows.place(codes == len(self.scalars))}')
        return codes

    def value(self, scope: Scope) -> Numeric:
        return scope.stacked(self.scalars)[:, self.codes(scope.rows)]

    def notation(self, notation: Notation) -> list[Markup]:
        return [parameter(self.stem, subscript(self.by.name))]
