"""Group terms: `(1 + x | g)`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial, reduce

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Numeric
from bayesfit.data import weighted
from bayesfit.data.design import Design, DesignColumn, is_far_from_zero
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.features.groups.block import GroupBlock, GroupColumn
from bayesfit.formula.expand import GroupTerms
from bayesfit.formula.tree import names_in
from bayesfit.notation.mathml import applied, below, bracketed, listed, number, parameter, word
from bayesfit.notation.symbols import Line, Notation, distribution, product, subscript
from bayesfit.parameters.centring import GroupSd
from bayesfit.parameters.table import ParameterTable
from bayesfit.priors.prior import rounded
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Context, Naming
from bayesfit.terms.latent import FEW_VALUES, LatentTerm, Loading
from bayesfit.terms.linear import SLOPE_WIDTH
from bayesfit.terms.node import Scope
from bayesfit.terms.predictor import Predictor

MAX_VARYING = 30  # coefficients in a block; their correlations grow as the square


class GroupTerm(LatentTerm):
    def __init__(
        self, written: GroupTerms, predictor: Predictor, naming: Naming, context: Context, design: Design
    ) -> None:
        """The `design` has the columns that vary, which need not be those that are written."""
        self.predictor, self.design, self.rows, self.weights = predictor, design, context.rows, context.weights
        key = frozenset(written.grouping)
        if key not in context.blocks:
            earlier = sum(isinstance(block, GroupBlock) for block in context.blocks.values())
            context.blocks[key] = GroupBlock(Grouping(written.grouping, context.columns), earlier + 1)
        self.block: GroupBlock = context.blocks[key]
        grouping, first = self.block.grouping.name, len(self.block.columns)
        self.latent, self.about, self.role = self.block, self.block.about, self.block.role
        self.positions = list(range(first, first + len(self.design.columns)))
        self._check(written)
        for index, column in enumerate(self.design.columns):
            name, keys = naming.spread(grouping, column)
            sd = GroupSd(name, keys, partial(self._default, index), stem="sd#", rank=1, low=0)
            context.parameters.add(sd, written.tree.where)
            if self.block.size <= FEW_VALUES:
                context.parameters.never_widened.add(sd)
            clique = (written.link or self) if written.correlated else (self, index)
            array, array_label = naming.deviations(grouping, column)
            self.block.columns.append(GroupColumn(sd, naming.tagged(column.label), array, array_label, clique))
        self.block.terms.append(self)
        self.grouping = self.block.grouping
        # Correlated terms that share the first of these are centred together, on the columns of the second.
        self.centred_on: tuple[Hashable, Design] = predictor, self.design
        self.block.centrings.append(partial(self._centre, context))

    def group_names(self) -> set[str]:
        return {"predictor", self.block.grouping.name, *(self.block.columns[i].array for i in self.positions)}

    def linear_design(self) -> Design:
        return self.design

    def centres(self) -> dict[tuple[str, str | None], str]:
        own, naming = (self.block.columns[i] for i in self.positions), self.predictor.naming
        pairs = zip(own, self.design.columns, strict=True)
        return {(each.array, each.array_label): naming.coefficient(column)[0] for each, column in pairs}

    def result_words(self) -> dict[str, str]:
        block, by = self.block, self.block.grouping.name
        words = {column.sd.name: f"SD of {column.label} by {by}" for column in block.columns}
        for correlation, members in block.correlations:
            for name, pair in zip(correlation.names, correlation.pairs, strict=True):
                first, second = (block.columns[members[i]].label for i in pair)
                words[name] = f"Correlation of {first} and {second} by {by}"
        return words

    def _check(self, written: GroupTerms) -> None:
        where, name = written.tree.where, self.block.grouping.name
        if not self.positions:
            raise InputError(f"nothing varies by {name} here", where, f"Write (1 | {name}), or remove the term.")
        if self.positions[-1] >= MAX_VARYING:
            remedy = f"For a factor with many levels, write (1 | {name}:factor)."
            raise InputError(f"over {MAX_VARYING} coefficients would vary by {name}", where, remedy)
        if self.block.size < 2:
            remedy = "Remove the term, or check data.filter."
            raise InputError(f'{name} has one group only: "{self.block.grouping.levels[0]}"', where, remedy)

    def _default(self, index: int) -> str | None:
        (matrix, positions), units = self.centred_columns(self.rows), self.predictor.units()
        # Enough groups bound their sd, and a prior as wide as a slope's then seldom needs widening.
        scale = SLOPE_WIDTH * units.spread if units.spread and self.block.size > FEW_VALUES else units.scale
        column = matrix[:, positions.index(self.positions[index])]
        unit = float(weighted.sd(column, self.weights) or abs(column[0]) or 1)
        return f"student_t(3, 0, {rounded(scale / unit)})" if scale else None

    def _centre(self, context: Context) -> None:
        """Centres the columns that are correlated with this term's, unless a prior is stated at zero."""
        block, parameters = self.block, context.parameters

        def kind(term: GroupTerm) -> Hashable:
            return block.columns[term.positions[0]].clique, term.centred_on[0]

        terms = [term for term in block.terms if isinstance(term, GroupTerm) and kind(term) == kind(self)]
        if terms[0] is not self:
            return
        positions = [position for term in terms for position in term.positions]
        columns = [column for term in terms for column in term.design.columns]
        if not any(column.product for column in columns):
            return
        matrix = np.hstack([term.centred_on[1].matrix(self.rows) for term in terms])
        is_correlated = len({block.columns[i].clique for i in positions}) == 1
        lower = _lower_columns(columns, matrix) if is_correlated else [[] for _ in columns]
        moved = [block.columns[positions[j]].sd for j in sorted(set().union(*lower))]
        named = {name for prior in parameters.given.values() for name in prior.references}
        stated = [sd for sd in moved if sd.name in named or _is_stated_at_zero(sd, parameters)]
        if moved and not stated:
            found = context.columns.fitted_state.recall(
                f"centring of {moved[0].name}", lambda: _uncentring(matrix, lower, self.weights).tolist()
            )
            block.uncentring[np.c_[positions], positions] = found
            for sd in moved:
                sd.centre()
        for column, values, earlier in zip(columns, matrix.T, lower, strict=True):
            if (stated or not earlier) and is_far_from_zero(values):
                context.notes.append(self._origin_note(column.label, stated))

    def _origin_note(self, column: str, stated: list[GroupSd]) -> str:
        far = f"{column} = 0, which lies far outside the data"
        if stated:
            return (
                f"The priors of {stated[0].name} and of its correlations hold at {far}, and may decide the slopes. "
                f"Centre {column}, or state the prior as {stated[0].centred_key}."
            )
        name = self.block.grouping.name
        return (
            f"The slopes of {column} by {name} turn about {far}. With no correlated intercept that origin is part "
            f"of the model: centre {column}, or write (1 + {column} | {name})."
        )

    def value(self, scope: Scope) -> Numeric:
        if scope.groups is not None and self not in scope.groups:
            return np.zeros((1, 1))
        deviations, places = self.block.at(scope)
        columns = zip(self.positions, self.design.columns, self.design.matrix(scope.rows).T, strict=True)
        by_row = ((np.take(deviations[:, :, at], places, axis=1), column, z) for at, column, z in columns)
        return reduce(np.add, (r * z if column.product else r for r, column, z in by_row))

    def centred_columns(self, rows: Table) -> tuple[Floats, list[int]]:
        """What multiplies the centred deviations, and those deviations' positions."""
        matrix, block = self.design.matrix(rows), self.block
        if not block.covariances:
            return matrix, self.positions
        reached = np.flatnonzero(block.uncentring[self.positions].any(axis=0)).tolist()
        return matrix @ block.uncentring[np.c_[self.positions], reached], reached

    def loading(self, rows: Table) -> Loading:
        return Loading((self,), self.block.grouping.match(rows)[0], *self.centred_columns(rows))

    def stan(self, writer: Writer) -> Code:
        deviations, index, parts = writer.of(self.block), self.block.stan_index(writer), []
        matrix, positions = self.centred_columns(writer.rows)
        own = dict(zip(self.positions, self.design.columns, strict=True))
        for at, z in zip(positions, matrix.T, strict=True):
            part, about = f"{deviations}[:, {at + 1}][{index}]", own[at].label if at in own else "centring"
            parts.append(part if at in own and not own[at].product else f"{writer.column('z#', z, about)} .* {part}")
        return Code(" + ".join(parts), True)

    def _symbol(self, position: int, group: Markup) -> Markup:
        column = self.block.columns[position]
        if column.array_label is None:
            return parameter(column.array, group)
        return below(word("r"), group, word(column.label))

    def notation(self, notation: Notation) -> list[Markup]:
        symbols = [self._symbol(position, subscript(self.block.grouping.name)) for position in self.positions]
        return notation.terms(self.design, self.design.columns, symbols)

    def definitions(self, notation: Notation) -> list[Line]:
        block, lines = self.block, list[Line]()
        if self is not block.terms[0]:
            return []
        index, note = product(word(block.grouping.name), word("j")), f"for j from 1 to {block.size:,}"
        symbols = [self._symbol(position, index) for position in range(len(block.columns))]
        sds = [parameter(column.sd.name) for column in block.columns]
        for correlation, members in block.correlations:
            joint = applied("MVNormal", number(0), product(word("S"), parameter(correlation.own_key), word("S")))
            lines.append(Line(bracketed(listed(symbols[i] for i in members)), "∼", [joint], note))
            lines.append(Line(word("S"), "=", [applied("diag", *(sds[i] for i in members))]))
        alone = (i for i in range(len(sds)) if not any(i in members for _, members in block.correlations))
        return lines + [Line(symbols[i], "∼", [distribution("normal", number(0), sds[i])], note) for i in alone]


def _is_stated_at_zero(sd: GroupSd, parameters: ParameterTable) -> bool:
    keys = parameters.matches([*sd.keys[:-1], sd.centred_key, sd.name])
    return bool(keys) and keys[-1:] != parameters.matches([sd.centred_key])


def _lower_columns(columns: Sequence[DesignColumn], matrix: Floats) -> list[list[int]]:
    """For each column, the earlier ones that a shift of its predictors' origins would mix into it.

    Those are the terms in the same predictors or fewer: the intercept and `x` for `x:z` or `I(x^2)`. A
    factor with all its levels stands in for an intercept.
    """
    terms = [column.term for column in columns]
    whole = {term for term in set(terms) if np.all(matrix[:, np.equal(terms, term)].sum(axis=1) == 1)}
    names = [set() if column.term in whole else set(names_in(*column.product)) for column in columns]
    rank = [(len(own), terms.index(term)) for own, term in zip(names, terms, strict=True)]
    return [[j for j, other in enumerate(names) if other <= own and rank[j] < rank[i]] for i, own in enumerate(names)]


def _uncentring(matrix: Floats, lower: list[list[int]], weights: Floats | None) -> Floats:
    """T such that each column of `matrix @ T` is its residual on the lower ones.

    T also takes the coefficients of those residuals to the coefficients of `matrix`.
    """
    change = np.eye(len(lower))
    residuals = matrix * (1.0 if weights is None else np.sqrt(weights)[:, None])
    for i in sorted(range(len(lower)), key=lambda i: len(lower[i])):
        if lower[i]:
            norms = np.linalg.norm(residuals[:, lower[i]], axis=0)
            norms[norms == 0] = 1
            slopes = np.linalg.lstsq(residuals[:, lower[i]] / norms, residuals[:, i])[0] / norms
            residuals[:, i] -= residuals[:, lower[i]] @ slopes
            change[:, i] -= change[:, lower[i]] @ slopes
    return change
