"""The left side of a formula: the response and what is known about how it was observed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.evaluate import Columns
from bayesfit.data.factors import Factor
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, listing
from bayesfit.families.family import Family
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Name, Tree, label, names_in, show
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT, Additions
from bayesfit.likelihoods.limits import is_impossible
from bayesfit.parameters.circle import Circle, unwound
from bayesfit.terms.context import Context
from bayesfit.terms.node import Data

KINDS = {RIGHT: "right-censored", LEFT: "left-censored", INTERVAL: "interval-censored"}
MOST_CODES = 6  # a column with more holds measurements
UNWOUND = "unwound"  # in expressions: an angle with the whole turns that it has made
# A lone level still says which way it points.
FAILURES = ("no", "n", "false", "f")
SUCCESSES = ("yes", "y", "true", "t")


def _counted(weights: Floats, noun: str = "row") -> str:
    count = f"{weights.sum():,.1f}".removesuffix(".0")
    return f"{count} {noun}" if count == "1" else f"{count} {noun}s"


def _of_categories(name: str, kind: str, levels: Sequence[str], codes: Floats, weights: Floats) -> str:
    """`codes` number the levels from 0."""
    if kind == "binary":
        failure, success = [f'"{level}"' for level in levels] or ("0", "1")
        failures, successes = (_counted(weights[codes == code]) for code in (0, 1))
        return f"In {name}, success is {success} ({successes}) and failure is {failure} ({failures})."
    if kind == "ordered":
        unused = [level for code, level in enumerate(levels) if not weights[codes == code].any()]
        empty = f" No row has {listing(unused)}." if unused else ""
        return f"The order of {name} is {' < '.join(levels)}.{empty}"
    return f'In {name}, the reference category is "{levels[0]}".'


def _of_censoring(name: str, column: str, kinds: Floats, labels: np.ndarray, weights: Floats) -> str:
    """`labels` holds each row's cell of the column that the kinds come from, if there is just one."""
    has_codes = 0 < len(set(labels)) <= MOST_CODES

    def counted(kind: int, noun: str) -> str:
        rows = kinds == kind
        codes = f" ({column} is {listing(sorted(set(labels[rows])))})" if has_codes and rows.any() else ""
        return _counted(weights[rows], noun) + codes

    censored = [counted(kind, f"{words} row") for kind, words in KINDS.items() if (kinds == kind).any()]
    return f"{name} has {counted(NONE, 'observed event')} and {', '.join(censored) or 'no censored rows'}."


class Response(Frozen):
    """`data` holds a family's inputs from the rows: `y`, `trials` and the rest."""

    def __init__(
        self,
        tree: Tree,
        additions: tuple[Tree, ...],
        family: Family,
        context: Context,
        may_be_missing: bool = False,
        trends: Sequence[Tree] = (),
    ) -> None:
        """`trends` are the numeric predictors along which an angle may turn."""
        self._trends = trends
        self.tree, self.name, self.may_be_missing = tree, label(tree), may_be_missing
        self.columns: Columns = context.columns
        self.is_measured = self.is_in(context.rows)
        self.levels: list[str] = []
        self._factor: Factor | None = None
        self.parts = self._parts(family)
        self.additions = Additions(additions, family, self.name, context.columns, tree.where)
        self.data: dict[str, Data] = dict(self.additions.data)
        if family.response == "counts":
            self.levels = [label(part) for part in self.parts]
            for k, part in enumerate(self.parts):
                self.data[f"y{k}"] = Data(lambda rows, part=part: self._numbers(rows, part), "y", show(part))  # type: ignore[misc]
        else:
            self._find_levels(family)
            self.data["y"] = Data(self._read, "y", self.name)
        self.circle = Circle(self._direction()) if family.support.is_circular else None
        if self.is_measured and not self.columns.fitted_state.is_closed:
            context.notes += self._understood(family, context.rows)
        context.weights = self.weights(context.rows)

    def weights(self, rows: Table) -> Floats | None:
        """Returns each row's weight, or None if every row counts once or none counts."""
        found = np.broadcast_to(self.data["weights"].read(rows), len(rows)) if "weights" in self.data else None
        return found if found is not None and found.any() else None

    def _direction(self) -> float:
        def learn() -> float:
            return round(float(np.nanmean(self._unwound(self.columns.table))), 2) if self.is_measured else 0.0

        fitted_state, key = self.columns.fitted_state, f"direction of {self.name}"
        return float(fitted_state.entries.get(key, 0.0) if fitted_state.is_closed else fitted_state.recall(key, learn))

    def _unwound(self, rows: Table) -> Floats:
        angles = self._read(rows).copy()
        is_seen = ~np.isnan(angles)
        angles[is_seen] = unwound(angles[is_seen], [self.columns.on(rows).finite(x)[is_seen] for x in self._trends])
        return angles

    def _understood(self, family: Family, rows: Table) -> Iterator[str]:
        """Says how the response was read, so that a reversed coding shows at once. Rows count by their weights."""
        weights = self.data["weights"].read(rows) if "weights" in self.data else np.ones(len(rows))
        if "weights" in self.data:
            yield f"A weight counts as that many copies of its row, so {self.name} has {_counted(weights)}."
        if family.has_categories:
            yield _of_categories(self.name, family.response, self.levels, self.observed(rows), weights)
        elif family.has_trials:
            trials = _counted(weights * self.data["trials"].read(rows), "trial")
            yield f"{self.name} counts successes: {np.nansum(weights * self._read(rows)):,.0f} in {trials}."
        if call := self.additions.calls.get("cens"):
            names = [name for name in names_in(call["x"]) if name in rows]
            column = names[0] if len(names) == 1 else ""
            labels = rows.column(column).texts() if column else np.empty(0)
            yield _of_censoring(self.name, column, self.data["censoring"].read(rows), labels, weights)

    def is_in(self, rows: Table) -> bool:
        """Whether the rows have the response, as those for `prior-predict` or `predict` may not."""
        return all(name in rows or name == "pi" for name in names_in(self.tree))

    def _parts(self, family: Family) -> tuple[Tree, ...]:
        parts = self.tree.arguments if isinstance(self.tree, Call) and self.tree.function == "cbind" else ()
        if family.response == "counts" and len(parts) < 2:
            remedy = "Write cbind(a, b, c) | trials(n) ~ ..., with a column of counts for each kind."
            raise InputError(f"{family.name} needs several columns on the left", self.tree.where, remedy)
        if parts and family.response != "counts":
            remedy = "For successes write y | trials(n) ~ ... For several responses, list a formula for each."
            raise InputError("cbind() is for the multinomial family only", self.tree.where, remedy)
        return parts

    def _find_levels(self, family: Family) -> None:
        declared = isinstance(self.tree, Name) and self.tree.name in self.columns.factors
        if family.response == "number":
            return
        if not (self.is_measured or declared):
            if family.response == "binary":
                return
            remedy = f"List them under data.factors, as in {self.name}: [low, middle, high]."
            raise InputError(f"the categories of {self.name} are not known", self.tree.where, remedy)
        columns, key = self.columns, f"response {self.name}"
        if not declared and (levels := columns.fitted_state.recall(key, lambda: self._implied(family))):
            if levels == ["0", "1"] and family.response == "binary":
                return
            columns = Columns(columns.table, columns.fitted_state, {**columns.factors, self.name: levels})
        self._factor = Factor(self.tree, columns)
        self.levels = self._factor.levels
        most = 2 if family.response == "binary" else family.max_categories
        if not 2 <= len(self.levels) <= most:
            wanted = "two levels" if most == 2 else f"2 to {most} categories"
            remedy = "Check the column and the family. A category that no row has goes under data.factors."
            cause = f"{family.name} needs {wanted}, and {self.name} has: {listing(self.levels)}"
            raise InputError(cause, self.tree.where, remedy)

    def _implied(self, family: Family) -> list[str] | None:
        """Returns the levels that the values imply, though some may not occur."""
        column, where = self.columns.column(self.tree), self.tree.where
        if column.numbers is None:
            seen = sorted(set(column.texts()))
            if family.response == "ordered":
                remedy = f"List them from low to high under data.factors. They are: {listing(seen)}."
                raise InputError(f"the order of the categories of {self.name} is not known", where, remedy)
            if family.response == "binary" and len(seen) == 1 and seen[0].lower() in FAILURES + SUCCESSES:
                return [f"not {seen[0]}", seen[0]][:: 1 if seen[0].lower() in SUCCESSES else -1]
            return None
        values = np.unique(self._numbers(self.columns.table, self.tree))
        if family.response == "binary" and set(values) <= {0, 1}:
            return ["0", "1"]
        whole = np.all(values == np.floor(values)) and np.ptp(values) < min(family.max_categories, 2 * len(values))
        if family.response == "ordered" and whole and isinstance(self.tree, Name):
            # A rating that nobody chose keeps its threshold.
            return [str(value) for value in range(int(values[0]), int(values[-1]) + 1)]
        return None

    def _numbers(self, rows: Table, tree: Tree) -> Floats:
        columns = self.columns.on(rows)
        if not self.may_be_missing:
            return columns.finite(tree)
        gaps = [rows.column(name).missing() for name in names_in(tree) if name in rows]
        return columns.finite(tree, lambda values: np.any(gaps, axis=0))

    def _read(self, rows: Table) -> Floats:
        return self._factor.codes(rows).astype(float) if self._factor else self._numbers(rows, self.tree)

    def observed(self, rows: Table) -> Floats:
        """Returns a value for each row, with categories numbered from 0; or for a multinomial a count of each kind."""
        return np.column_stack([self._numbers(rows, p) for p in self.parts]) if self.parts else self._read(rows)

    def evaluate(self, tree: Tree, rows: Table) -> Numeric:
        """Returns the value of an expression in the data, such as a family's `rough`."""
        given = {name: self.data[name].read(rows) for name in names_in(tree) if name in self.data}
        if UNWOUND in names_in(tree):
            given[UNWOUND] = self._unwound(rows)
        return np.broadcast_to(Evaluator(given)(tree), len(rows))

    def least(self, rows: Table) -> float:
        """Returns a value that some row is known not to exceed."""
        tree = f"ifelse(censoring == {RIGHT}, inf, ifelse(censoring == {INTERVAL}, y2, y))"
        return float(np.nanmin(self.evaluate(template(tree if "censoring" in self.data else "y"), rows)))

    def require_complete(self, feature: str, where: Location | None, remedy: str) -> None:
        """Refuses gaps and every addition but weights, for a feature that needs each row's residual."""
        for name in (name for name in self.additions.calls if name != "weights"):
            cause = f"{feature} cannot be combined with {name}()"
            raise InputError(cause, self.additions.calls[name].call.where, "Remove one.")
        if self.may_be_missing and self.is_measured and np.isnan(self.observed(self.columns.table)).any():
            raise InputError(f"{feature} needs {self.name} on every row", where, remedy)

    def check(self, family: Family, rows: Table) -> None:
        """Refuses any value that the family cannot give."""
        if self.parts:
            counts = self.observed(rows)
            valid = np.all((counts >= 0) & (counts % 1 == 0), axis=1)
            bad = ~valid | (counts.sum(axis=1) != self.data["trials"].read(rows))
        else:
            bad = self.evaluate(template(family.support.test), rows) == 0
            self.additions.check(self._read(rows), rows)
            if "censoring" in self.data:
                # What is known to lie above zero need not be above it itself.
                bad &= (self._read(rows) != family.support.floor) | (self.data["censoring"].read(rows) < RIGHT)
                impossible = is_impossible(family, "lb" in self.data)
                if not bad.any() and (empty := self.evaluate(impossible, rows) == 1).any():
                    cause = f"censoring leaves {self.name} no possible value on {rows.place(empty)}"
                    meaning = "Right-censored means above the value, left-censored at most the value."
                    raise InputError(cause, self.additions.calls["cens"].call.where, f"{meaning} Correct those rows.")
        if bad.any():
            values = listing((f"{value:g}" for value in np.unique(self.observed(rows)[bad])), 4)
            words = "counts that sum to the trials" if self.parts else family.support.words
            cause = f"{family.name} takes {words}, but {self.name} is {values} on {rows.place(bad)}"
            raise InputError(cause, self.tree.where, "Correct or filter those rows, or choose another family.")
