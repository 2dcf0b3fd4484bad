"""`a[sex]` in a non-linear expression: a parameter for each level."""

from __future__ import annotations

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.errors import InputError, located
from bayesfit.formula.tree import Indexed
from bayesfit.notation.mathml import parameter
from bayesfit.notation.symbols import Notation, subscript
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import declare_bounded, prior_code, state_prior
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.context import Context, Naming, Units
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor

MAX_LEVELS = 2000  # each is a line of the summary; beyond that, a group term is the tool


class Levels(Node):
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

    def codes(self, rows: Table) -> Numeric:
        codes, unseen = self.by.match(rows)
        if unseen:
            for factor in self.by.factors:
                factor.codes(rows)
            raise InputError(f'{self.about} has no level "{unseen[0]}", as on {rows.place(codes == len(self.scalars))}')
        return codes

    def value(self, scope: Scope) -> Numeric:
        return scope.stacked(self.scalars)[:, self.codes(scope.rows)]

    def stan(self, writer: Writer) -> Code:
        program, by_prior = writer.program, dict[object, list[int]]()
        for level, scalar in enumerate(self.scalars):
            is_alone = scalar.is_fixed or scalar.is_needed or scalar.circle
            by_prior.setdefault(scalar if is_alone else scalar.prior, []).append(level)
        groups = [levels for levels in by_prior.values() if len(levels) > 1]
        alone = [levels[0] for levels in by_prior.values() if len(levels) == 1]
        parts = [self._declare(levels, writer) for levels in groups]
        parts += ["[" + ", ".join(program.of(self.scalars[level]) for level in alone) + "]'"] if alone else []
        vector = parts[0]
        for part in parts[1:]:
            vector = f"append_row({vector}, {part})"
        places = np.argsort([*(level for levels in groups for level in levels), *alone])
        index = program.indexes("level", places[self.codes(writer.rows)], writer.row_count, about=self.by.name)
        return Code(vector, True).at(index, True)

    def _declare(self, levels: list[int], writer: Writer) -> str:
        scalars = [self.scalars[level] for level in levels]
        first, program = scalars[0], writer.program
        is_log = first.prior.kind == "lognormal"
        is_shifted = not first.limits(1) and len(first.limits(0)) == is_log
        if first.referents and is_shifted and writer.tuning.latents != "centred":
            return self._noncentred(levels, writer, is_log)
        # With a learned spread, the joint mode lies in the neck of a funnel.
        if first.referents:
            writer.geometry |= Geometry.MISLEADING_MODE | Geometry.HIERARCHY
        from bayesfit.compiler.small_probabilities import is_far_below_one  # TRANSITIONAL

        name = declare_bounded(program, scalars, self.about, writer.tuning.enabled and is_far_below_one(first))
        for place, scalar in enumerate(scalars):
            writer.once(scalar, f"{name}[{place + 1}]".__str__)
        return name

    def _evidence(self, levels: list[int], writer: Writer, is_log: bool) -> tuple[Floats, Floats]:
        """Each level's log likelihood as a parabola: its precision, and that times its peak."""
        found = (
            writer.pilot.point
            and writer.tuning.latents == "partially non-centred"
            and writer.pilot.curvature(self.predictor)
        )
        if not found:
            return np.zeros(len(levels)), np.zeros(len(levels))
        at, slope = (np.log(found.at), found.at) if is_log else (found.at, 1.0)
        weight, codes = found.weight * slope**2, self.codes(writer.all_rows)
        precision, pull = (
            np.bincount(codes, w, len(self.scalars)) for w in (weight, weight * at + found.score * slope)
        )
        return precision[levels], np.where(precision > 0, pull, 0)[levels]

    def _noncentred(self, levels: list[int], writer: Writer, is_log: bool) -> str:
        """Each level about its rough conditional posterior, which leaves no funnel however much its rows say."""
        scalars, program = [self.scalars[level] for level in levels], writer.program
        first, size = scalars[0], program.size("n_levels", len(levels))
        law = first.prior.distribution
        writer.geometry |= Geometry.HIERARCHY
        centre, width = (
            prior_code(program, first, first.prior.derived(text), "levels_prior")
            for text in (("mu", "sigma") if is_log else (law.centre, law.width))
        )
        precision, pull = (program.data("levels_evidence", v, size) for v in self._evidence(levels, writer, is_log))
        raw, kind = program.standard("levels_raw", {size: len(levels)}), f"vector[{size}]"
        sd = program.define("transformed parameters", kind, "levels_sd", f"inv_sqrt({precision} + inv_square({width}))")
        value = f"square({sd}) .* ({pull} + ({centre}) / square({width})) + {sd} .* {raw}"
        name = program.define(
            "transformed parameters", kind, "levels", f"exp({value})" if is_log else value, self.about
        )
        program.add("model", f"target += sum(log({f'{sd} .* {name}' if is_log else sd}));")
        state_prior(program, first, name)
        for place, scalar in enumerate(scalars):
            writer.results[scalar.name] = (name, (place,))
            writer.once(scalar, f"{name}[{place + 1}]".__str__)
        return name

    def notation(self, notation: Notation) -> list[Markup]:
        return [parameter(self.stem, subscript(self.by.name))]
