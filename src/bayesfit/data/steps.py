"""The data steps of a spec, in order: filter, missing, head, derive."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Bools
from bayesfit.data.across_rows import lagged
from bayesfit.data.doubts import literals_in, refuse_likely_codes, refuse_summary_rows
from bayesfit.data.evaluate import Columns
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, Mistakes, listing, plural, suggest
from bayesfit.formula.functions import CONSTANTS, MISSING_TESTS, SUMMARIES
from bayesfit.formula.tree import Binary, Call, Lagged, Name, Text, Tree, names_in, substitute, walk
from bayesfit.frozen import Frozen
from bayesfit.spec.document import Document

MOST_GAP_NOTES = 20  # gaps in more columns than this, as in wide data, share one note


@dataclass(frozen=True)
class Counts:
    read: int
    filtered: int
    dropped: int
    beyond_head: int
    used: int

    def __str__(self) -> str:
        head = f", {self.beyond_head:,} beyond head" if self.beyond_head else ""
        return (
            f"Rows: {self.read:,} read, {self.filtered:,} filtered, {self.dropped:,} dropped{head}, {self.used:,} used."
        )


class Steps(Frozen):
    def __init__(self, document: Document, fitted_state: FittedState) -> None:
        self.document, self.spec, self.fitted_state = document, document.spec.data, fitted_state
        self.notes: list[str] = []
        self.derived: dict[str, Tree] = {}
        mistakes = Mistakes()
        for name, text in self.spec.derive.items():
            with mistakes.caught():
                self.derived[name] = document.tree(text, "data", "derive", name)
        with mistakes.caught():
            self.filter = document.tree(self.spec.filter, "data", "filter") if self.spec.filter else None
        mistakes.check()

    def sources(self, names: Iterable[str | Name]) -> dict[str, Name]:
        """The file's columns that new rows need for these, which may be derived."""
        nodes = (Name(name) if isinstance(name, str) else name for name in names)
        return self._behind(nodes, lambda tree: _unless_tested(self._unlearned(tree)))

    def _unlearned(self, tree: Tree) -> Tree:
        """The tree without the summaries that are known by now, whose columns new rows need not have."""
        if isinstance(tree, Call) and tree.function in SUMMARIES and not tree.options and self.fitted_state.is_closed:
            return Text("")
        return tree.map(self._unlearned)

    def select(
        self,
        table: Table,
        used: Collection[Name],
        optional: Collection[Name] = (),
        scales: Collection[str] | None = None,
    ) -> tuple[Table, Counts]:
        """The rows to fit. Only the `used` columns can cost a row: the model reads `optional` ones, gaps and all.

        Only `scales` keep the categories that no row has. With None all columns do, for a later selection.
        """
        read = len(table)
        if not read:
            raise InputError(f"{table.source} has no rows", self.document.at("data"), "Check the file.")
        self._check_coded_columns(table)
        if self.filter:
            table = table.take(np.flatnonzero(self._passing(table, self.filter)))
        passed = len(table)
        table = self._without_summaries(table)
        table = self._with_earlier_rows(table, (behind := self._behind([*used, *optional])).values())
        needed = {name: node for name, node in self.sources(used).items() if name in table}
        if (incomplete := self._incomplete(table, needed)).any():
            table = table.take(np.flatnonzero(~incomplete))
        complete = len(table)
        table = table.take(slice(self.spec.head))
        if self.spec.summary_rows == "error":
            refuse_summary_rows(table)
        table = self._checked(table, (names_in(self.filter) if self.filter else {}) | behind)
        counts = Counts(read, read - passed, passed - complete, complete - len(table), len(table))
        return _with_fitted_levels(table, scales), counts

    def with_lags(self, table: Table, names: Iterable[Name]) -> tuple[Table, Bools]:
        """Adds the lags among these names that the table lacks. Also gives the rows that have no earlier row."""
        are_first = np.zeros(len(table), dtype=bool)
        for node in (node for node in names if isinstance(node, Lagged) and node.name not in table):
            call: Tree = node.call
            for name, tree in reversed(self.derived.items()):
                call = substitute(call, {name: tree})
            assert isinstance(call, Call)
            inner, inner_first = self.with_lags(table, names_in(call).values())
            column, is_first = lagged(Columns(inner, factors=self.spec.factors), call, inner_first)
            if isinstance(lagging := node.call.arguments[0] if node.call.arguments else None, Name):
                column = replace(column, levels=tuple(self.spec.factors.get(lagging.name, column.levels)))
            table, are_first = table.with_columns({node.name: column}), are_first | is_first
        return table, are_first

    def _with_earlier_rows(self, table: Table, names: Iterable[Name]) -> Table:
        lags = [node for node in names if isinstance(node, Lagged) and node.name not in table]
        if not lags:
            return table
        table = self._checked(table, self._behind(names_in(*(lag.call for lag in lags)).values()))
        table, are_first = self.with_lags(table, lags)
        if are_first.all():
            raise InputError(f"no row has an earlier row for {lags[0].name}", lags[0].where, "Check by, time and n.")
        self.notes.append(f"Dropped {plural(int(are_first.sum()), 'row')} with no earlier row for lag().")
        return table.take(np.flatnonzero(~are_first))

    def _behind(self, names: Iterable[Name], part: Callable[[Tree], Tree] = lambda tree: tree) -> dict[str, Name]:
        """The file's columns that these rest on, through the `part` of each derivation that counts."""
        found = names_in(*names)
        for name, tree in reversed(self.derived.items()):
            if found.pop(name, None):
                found = names_in(part(tree)) | found
        return found

    def _check_coded_columns(self, table: Table) -> None:
        """A misspelt name would leave its codes in the data."""
        known = {name.casefold() for name in table.columns}
        for name in self.spec.na if isinstance(self.spec.na, dict) and table.is_whole else ():
            if name.casefold() not in known:
                remedy = suggest(name, list(table.columns), f"{table.source} has")
                raise InputError(f'no column named "{name}"', self.document.key_at("data", "na", name), remedy)

    def _without_summaries(self, table: Table) -> Table:
        if self.spec.summary_rows == "error":  # before their empty cells are blamed
            refuse_summary_rows(table.take(slice(self.spec.head)))
        if self.spec.summary_rows != "drop" or not (rows := np.isin(table.lines, table.summary_lines)).any():
            return table
        if rows.all():
            raise InputError("only summary rows pass the filter", self.document.at("data", "filter"), "Check it.")
        self.notes.append(f"Dropped {plural(int(rows.sum()), 'summary row')}: {table.place(rows)}.")
        return table.take(np.flatnonzero(~rows))

    def _checked(self, table: Table, names: Mapping[str, Name]) -> Table:
        """Refuses likely codes for missing values in these columns, and notes how they were read.

        A value is real if data.factors lists it, or if a column that derives from its own names it.
        """
        meant = {name: list(self.spec.factors.get(name, ())) for name in table.columns if name in names}
        for tree in self.derived.values():
            for name in names_in(tree).keys() & meant.keys():
                meant[name] += literals_in(tree)
        refuse_likely_codes(table, {name: real for name, real in meant.items() if name not in table.faults}, names)
        notes = (f'Column "{name}" {note}.' for name in meant if (note := table.columns[name].note))
        self.notes += [*table.notes, *notes]
        columns = {**table.columns, **{name: replace(table.columns[name], likely_codes=(), note="") for name in meant}}
        return replace(table, columns=columns, summary_lines=(), notes=(), is_whole=False)

    def factors(self, rows: Table) -> dict[str, list[str]]:
        """The levels of each column of categories. The spec's word stands above the source's."""
        return {name: list(column.levels) for name, column in rows.columns.items() if column.levels} | self.spec.factors

    def _passing(self, table: Table, test: Tree) -> Bools:
        for name, node in names_in(test).items():
            if name in self.derived and name not in table:
                remedy = "The filter runs before derive: write it in terms of the file's columns."
                raise InputError(f'"{name}" does not exist yet', node.where, remedy)
        columns = Columns(self.with_lags(table, names_in(test).values())[0], factors=self.spec.factors)
        with np.errstate(all="ignore"):
            verdict = np.broadcast_to(columns.number(test), len(table))
        if not np.isin(verdict[~np.isnan(verdict)], (0, 1)).all():
            raise InputError("the filter is not a test", test.where, "Write a comparison, such as age >= 18.")
        absent = _absent_levels(test, table)
        if not (verdict == 1).any():
            hints = (f'No row has {n} "{text}". It has: {listing(table.columns[n].labels)}.' for n, text in absent)
            raise InputError(
                f"no row of {table.source} passes the filter",
                test.where,
                " ".join(hints) or "Check its values and units with bayesfit describe.",
            )
        # A run keeps its notes, so they quote neither the filter nor the rows that it left out.
        for name in dict(absent):
            self.notes.append(f"The filter compares {name} with a value that no row has. Check its spelling.")
        if (unknown := np.isnan(verdict)).any():
            self.notes.append(f"The filter left out {table.place(unknown)}, where a value that it needs is missing.")
        return verdict == 1

    def _incomplete(self, table: Table, names: Mapping[str, Name]) -> Bools:
        incomplete, mistakes, notes = np.zeros(len(table), dtype=bool), Mistakes(), dict[str, str]()
        for name in names:
            column = table.column(name)
            missing = column.missing(tuple(self.spec.factors.get(name, ())))
            if not missing.any():
                continue
            incomplete |= missing
            cause = f'column "{name}" has no value on {table.place(missing)}'
            words = sorted(set(column.texts()[missing]) - {""}) if column.numbers is None else []
            level = f' If "{words[0]}" is a level, list it under data.factors.' if words else ""
            if self.spec.missing == "drop":
                notes[name] = f"Dropped {plural(int(missing.sum()), 'row')}: {cause}.{level}"
            else:
                remedy = f"Fill those cells, or set data.missing to drop to leave the rows out.{level}"
                mistakes.found.append(InputError(cause, names[name].where, remedy))
        mistakes.check()
        if len(notes) > MOST_GAP_NOTES:
            dropped = plural(int(incomplete.sum()), "row")
            self.notes.append(f"Dropped {dropped} for gaps in {len(notes):,} columns: {listing(notes, 6)}.")
        else:
            self.notes += notes.values()
        if incomplete.all():
            raise InputError(f"every row lacks one of {listing(names)}", self.document.at("data"), "Check the file.")
        return incomplete

    def derive(self, table: Table, lacking: Collection[str] | None = None) -> Table:
        """Adds the derived columns. One that rests on a `lacking` column is left out, or kept as given.

        With None, as for new rows, any column may be lacking.
        """
        absent = set(lacking or ())
        for name, tree in self.derived.items():
            read = names_in(self._unlearned(tree) if lacking is None else tree)
            needs = {n for n in read if n not in table and n not in CONSTANTS}
            if needs and (lacking is None or needs <= absent):
                absent.add(name)
                continue
            columns = Columns(table, self.fitted_state, self.spec.factors, f"{name}: ")
            table = table.with_columns({name: columns.column(tree)})
        return table


def _unless_tested(tree: Tree) -> Tree:
    """The tree without a column that it tests with is_missing(), since it deals with the gaps itself."""
    tests = (node for node in walk(tree) if isinstance(node, Call) and node.function in MISSING_TESTS)
    tested = {argument for test in tests for argument in test.arguments[:1]}

    def without(node: Tree) -> Tree:
        return Text("") if node in tested else node.map(without)

    return without(tree) if tested else tree


def _with_fitted_levels(table: Table, scales: Collection[str] | None) -> Table:
    """A frame remembers the categories of rows that are long gone, and a predictor has no use for them."""
    table = table.compacted()
    columns = dict(table.columns)
    for name, column in table.columns.items() if scales is not None else ():
        if column.levels and not (name in (scales or ()) and (column.is_ordered or len(column.levels) == 2)):
            columns[name] = replace(column, levels=tuple(filter(set(column.labels).__contains__, column.levels)))
    return replace(table, columns=columns)


def _absent_levels(test: Tree, table: Table) -> list[tuple[str, str]]:
    """The columns and texts that match no row. A filter on `male` would pass over `Male` in silence."""
    absent = []
    for node in walk(test):
        if not (isinstance(node, Binary) and isinstance(node.left, Name) and node.op in ("==", "!=", "%in%")):
            continue
        labels = table.columns.get(node.left.name, Column()).labels
        for text in (n for n in walk(node.right) if isinstance(n, Text) and labels):
            if near := [label for label in labels if label != text.value and loosely(label) == loosely(text.value)]:
                cause = f'column "{node.left.name}" has "{near[0]}", which differs from this only by case or spaces'
                listed = {n.value for n in walk(test) if isinstance(n, Text)}
                if not listed.issuperset(near):
                    raise InputError(cause, text.where, "Use one spelling in the file and here, or name both here.")
            elif text.value not in labels and not table.columns[node.left.name].is_date:
                absent.append((node.left.name, text.value))
    return absent


def loosely(label: str) -> str:
    """The label without what a slip of typing adds: case, spaces, a full stop, another form of the same letters."""
    return "".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def check_factors(factors: Mapping[str, list[str]], table: Table, document: Document, lacking: Collection[str]) -> None:
    for name, levels in factors.items():
        if name not in lacking:
            table.column(name, document.key_at("data", "factors", name))
        if len(set(levels)) < len(levels) or not levels:
            raise InputError(f"the levels of {name} must be distinct", document.at("data", "factors", name))
