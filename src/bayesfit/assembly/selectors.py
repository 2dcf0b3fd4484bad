"""Writes out `.` and `columns("gene*")`, once, so that all else, a stored run too, sees only named columns."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesfit.data.bases import BASES
from bayesfit.data.design import FACTOR_CALLS
from bayesfit.data.steps import Steps
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, Mistakes, listing, plural
from bayesfit.formula.expand import flat_summands, has_intercept, is_group, is_selector, selectors_in, split_response
from bayesfit.formula.tree import (
    Binary,
    Call,
    Lagged,
    Name,
    Number,
    Sum,
    Text,
    Tree,
    Unary,
    names_in,
    quoted,
    show,
    summands,
    total,
    walk,
)
from bayesfit.formula.unsupported import not_supported
from bayesfit.spec.document import Document
from bayesfit.terms.registry import SERIES_TERMS, is_special

# Like splines and further terms, these say all that the model makes of their column, so `.` leaves it out.
STANDS_FOR_COLUMN = {"offset", "scale", "center", *FACTOR_CALLS, *BASES, *SERIES_TERMS}
# The word id, as in id, patient_id or SubjectID, and what R and pandas call a column of row names.
ID_NAME = re.compile(r"(?i:(^|[\W_])id($|[\W_])|^(row_?names?|unnamed: 0)$)|[a-z](ID|Id)$")
SHOWN = 6  # columns in a note
FEW_VALUES = 5  # so few distinct values are categories or doses, however few the rows
# A summand with its sign, and the column that it is about if it is a name or comes from a selector.
Summand = tuple[str, Tree, str | None]


def _doubt(name: str, column: Column) -> str | None:
    """Why a column is unlikely to be meant as a predictor."""
    present = ~column.missing()
    if not present.any():
        return "is empty"
    if column.numbers is None:
        count = len(np.unique(column.labelled[0][present]))
        if count > max(FEW_VALUES, present.sum() / 2) and not column.levels:
            return f"looks like an identifier or free text: it has {count:,} values on {present.sum():,} rows"
    values = present if column.numbers is None else column.numbers[present]
    if ID_NAME.search(name) and np.all(values % 1 == 0):
        return "looks like an identifier"
    if len(values) > FEW_VALUES and values[0] in (0, 1) and np.all(np.diff(values) == 1):
        return "looks like an identifier: it numbers the rows"
    return None


def _is_constant(column: Column) -> bool:
    cells = column.numbers if column.codes is None else column.codes
    return cells is not None and len(cells) > 1 and not column.missing().any() and bool(np.ptp(cells) == 0)


def _groupings(tree: Tree) -> Iterator[Tree]:
    return (node.right for node in walk(tree) if isinstance(node, Binary) and is_group(node))


def _reserved(lines: list[Tree], steps: Steps) -> set[str]:
    """The columns on the left of any line, the groupings, and those that would give a response away."""
    lefts = [line.left for line in lines if isinstance(line, Binary)]
    sources = steps.sources(names_in(*(split_response(left)[0] for left in lefts))).keys()
    made_from = (name for name in steps.derived if steps.sources([name]).keys() & sources)
    return {*names_in(*lefts, *_groupings(total(*lines))), *steps.sources(names_in(*lefts)), *made_from}


def _spoken_for(right: Tree) -> Iterator[str]:
    """The columns that have a term of their own in place of a slope. A factor under `by` still needs its own."""
    yield from (name for name, node in names_in(right).items() if isinstance(node, Lagged))
    for call in (node for node in walk(right) if isinstance(node, Call)):
        if not any(selectors_in(call)) and (call.function in STANDS_FOR_COLUMN or is_special(call.function)):
            yield from names_in(*call.arguments, *(value for key, value in call.options if key != "by"))


class ColumnSelection:
    """The right side of one line, with the columns that its selectors take."""

    def __init__(self, right: Tree, table: Table, steps: Steps, reserved: set[str]) -> None:
        self.table, self.steps, self.left_out = table, steps, reserved | set(_spoken_for(right))
        self.columns = dict.fromkeys([*table.columns, *steps.derived])
        # Beside an intercept they say nothing. A filter or a batch's groups often leave such columns.
        plain = (name for name in table.columns if name not in self.left_out and name not in steps.derived)
        self.constant = {name for name in plain if _is_constant(table.columns[name])} if has_intercept(right) else set()
        self._matched_by: dict[str, Tree] = {}  # of each column that one matched
        self.right = self._terms(right)
        matched = [name for name in self._matched_by if name not in self.left_out]
        written = names_in(self.right)
        self.taken = [name for name in matched if name in written and name not in self.constant]
        self.passed_over = [name for name in matched if name in self.constant and name not in written]
        if is_group(self.right):  # Printed alone, it would lose the brackets that it needs.
            self.right = total(Number(1), self.right)
        self._refuse_doubtful({part.name for sign, part in summands(right) if sign == "+" and isinstance(part, Name)})

    def _matches(self, pattern: Tree) -> list[str]:
        names = list(self.columns)
        match pattern:
            case Text(text):
                return [name for name in names if fnmatch.fnmatchcase(name, text.replace("[", "[[]"))]
            case Binary(":", Name() as first, Name() as last):
                low, high = sorted(names.index(self._known(end)) for end in (first, last))
                return names[low : high + 1]
        remedy = 'Write a pattern in quotes, as in columns("gene*"), or a range, as in columns(q1:q20).'
        raise InputError(f"{show(pattern)} is neither a pattern nor a range", pattern.where, remedy)

    def _known(self, node: Name) -> str:
        if node.name not in self.columns:
            self.table.column(node.name, node.where)
        return node.name

    def _selected(self, selector: Tree) -> list[str]:
        if isinstance(selector, Call) and (selector.options or not selector.arguments):
            raise InputError("columns() takes patterns or ranges", selector.where, 'Write columns("gene*").')
        found = list(self.columns) if isinstance(selector, Name) else []
        for pattern in selector.children():
            if not (matches := self._matches(pattern)):
                remedy = f"* stands for any text and ? for one character. The columns are: {listing(self.columns)}."
                raise InputError(f"no column matches {show(pattern)}", pattern.where, remedy)
            found += matches
        return list(dict.fromkeys(found))

    def _each(self, tree: Tree, sign: str) -> dict[str, Tree]:
        """The term for each column that a selector takes, within any functions such as `scale(.)`."""
        if is_selector(tree):
            found = self._selected(tree)
            if not (
                names := [name for name in found if sign == "-" or not (name in self.left_out or name in self.constant)]
            ):
                remedy = f"Each of these is constant, or the model has another use for it: {listing(found)}."
                raise InputError("this takes no column", tree.where, remedy)
            self._matched_by = dict.fromkeys(found if sign == "+" else (), tree) | self._matched_by
            return {name: Name(name) for name in names}
        if not isinstance(tree, Call) or not tree.arguments or any(selectors_in(total(*tree.children()[1:]))):
            remedy = "It is a term, or a function's whole first argument, as in scale(.) - id."
            raise InputError("a set of columns cannot stand here", next(selectors_in(tree)).where, remedy)
        first, *rest = tree.arguments
        return {name: replace(tree, arguments=(term, *rest)) for name, term in self._each(first, sign).items()}

    def _terms(self, tree: Tree) -> Tree:
        if not any(selectors_in(tree)):
            return tree
        if isinstance(tree, Binary):
            return replace(tree, left=self._terms(tree.left)) if is_group(tree) else tree.map(self._terms)
        parts: list[Summand] = []
        for sign, part in _signed(tree):
            if not isinstance(part, Binary | Sum) and any(selectors_in(part)):
                found: list[Summand] = [(sign, term, name) for name, term in self._each(part, sign).items()]
            elif sign == "-" and isinstance(part, Name):
                found = [(sign, part, self._known(part))]
            else:
                found = [(sign, self._terms(part), part.name if isinstance(part, Name) else None)]
            parts = parts + found if sign == "+" else _without(parts, found)
        if not any(sign == "+" for sign, _, _ in parts):
            raise InputError("this leaves no column", tree.where, "Remove fewer.")
        signs, terms = zip(*dict.fromkeys((sign, term) for sign, term, _ in parts), strict=True)
        first = terms[0] if signs[0] == "+" else Unary("-", terms[0])
        return Sum(("+", *signs[1:]), (first, *terms[1:])) if terms[1:] else first

    def _refuse_doubtful(self, named: set[str]) -> None:
        meant, mistakes = {*named, *self.steps.derived, *self.steps.spec.factors}, Mistakes()
        for name in self.taken:
            where = self._matched_by[name].where
            if "`" in name or not name:
                cause = f'this takes column "{name}", which a formula cannot name'
                mistakes.found.append(InputError(cause, where, "Rename it in the file."))
            elif name not in meant and (doubt := _doubt(name, self.table.columns[name])):
                remedy = f"Leave it out with - {quoted(name)}, or add + {quoted(name)} if it is a predictor."
                mistakes.found.append(InputError(f'this takes column "{name}", which {doubt}', where, remedy))
        mistakes.check()


def _signed(tree: Tree) -> Iterator[tuple[str, Tree]]:
    """The summands, with `- (a + b)` as `- a - b`."""
    for sign, part in flat_summands(tree):
        is_list = isinstance(part, Sum) and "-" not in part.signs
        yield from ((sign, each) for each in (part.children() if is_list else (part,)))


def _without(parts: list[Summand], removed: list[Summand]) -> list[Summand]:
    """A column that is taken away is not written at all, so that its gaps cost no row and new rows need not have it."""
    names, terms = {name for _, _, name in removed if name}, {term for _, term, _ in removed}
    kept = [part for part in parts if part[2] not in names and part[1] not in terms]
    # A product such as a * b holds terms that only the formula's algebra can take away.
    within = names_in(*(term for _, term, name in kept if name is None))
    return kept + [part for part in removed if part[2] is None or part[2] in within]


def with_named_columns(document: Document, table: Table, steps: Steps) -> tuple[Document, list[str]]:
    """The document with its selectors written out, and a note for each line that had one."""
    spec, notes, table = document.spec, list[str](), steps.select(table, [])[0]
    for index, text in enumerate(spec.segments):
        for misplaced in selectors_in(document.tree(text, "segments", index)):
            raise not_supported("a set of columns in a segment", misplaced.where, "List the predictors.")
    sections: dict[tuple[str, ...], list[str]] = {("formula",): spec.formula}
    sections |= {("mixture", name, "formula"): own.formula for name, own in spec.mixture.items() if own and own.formula}
    trees = {(path, i): document.tree(text, *path, i) for path in sections for i, text in enumerate(sections[path])}
    written = {path: list(texts) for path, texts in sections.items()}
    for (path, index), line in trees.items():
        if not (selector := next(selectors_in(line), None)):
            continue
        *left, right = line.children()
        is_parameter = left and isinstance(left[0], Name) and left[0].name not in (*table.columns, *steps.derived)
        if (spec.nonlinear or spec.ode) and not (is_parameter and (index or len(path) > 1)):
            remedy = "Name a parameter here, and give it a line such as a ~ ."
            raise not_supported("a set of columns in a non-linear expression", selector.where, remedy)
        for misplaced in selectors_in(total(*left, *_groupings(right))):
            raise InputError("a set of columns cannot be a response or a grouping", misplaced.where, "Name each.")
        selection = ColumnSelection(right, table, steps, _reserved(list(trees.values()), steps))
        written[path][index] = " ".join([*map(show, left), "~", show(selection.right)])
        subject = show(left[0]) if left else f"class {path[1]}"
        count = plural(len(selection.taken), "column")
        notes.append(f"The formula for {subject} takes {count}: {listing(selection.taken, SHOWN)}.")
        if selection.passed_over:
            notes[-1] += f" It leaves out what is the same on every row: {listing(selection.passed_over, SHOWN)}."
    mixture = {
        name: own and own.model_copy(update={"formula": written.get(("mixture", name, "formula")) or own.formula})
        for name, own in spec.mixture.items()
    }
    return replace(document, spec=spec.model_copy(update={"formula": written["formula",], "mixture": mixture})), notes
