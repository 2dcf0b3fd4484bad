"""Categories: their levels, learned once and matched by label."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.data.evaluate import Columns
from bayesfit.data.steps import loosely
from bayesfit.data.table import Column, Table, in_order
from bayesfit.errors import InputError, suggest
from bayesfit.formula.tree import Name, Tree, label, show, spell
from bayesfit.frozen import Frozen

DECIMAL = re.compile(r"-?(0|[1-9]\d*)\.\d+")


def _plain(text: str) -> str:
    """`7.0` is `7`, but `007` is not."""
    return spell(float(text)) if DECIMAL.fullmatch(text) else text


def levels_key(tree: Tree) -> str:
    """Where the fitted state keeps a factor's levels."""
    return f"levels of {label(tree)}"


class Factor(Frozen):
    def __init__(self, tree: Tree, columns: Columns) -> None:
        self.tree, self.columns = tree, columns
        self.declared = list(columns.factors.get(tree.name, ())) if isinstance(tree, Name) else []
        self.levels: list[str] = columns.fitted_state.recall(levels_key(tree), self._learn)
        self._positions = {_plain(level): i for i, level in enumerate(self.levels)}
        self._positions.update({level: i for i, level in enumerate(self.levels)})

    def _column(self, rows: Table) -> Column:
        column = self.columns.on(rows).column(self.tree)
        if (missing := column.missing(tuple(self.declared))).any():
            remedy = "Fill those cells, or leave the rows out."
            raise InputError(f"{show(self.tree)} has no value on {rows.place(missing)}", self.tree.where, remedy)
        return column

    def _learn(self) -> list[str]:
        if self.declared:
            return self.declared
        rows = self.columns.table
        if levels := (column := self._column(rows)).levels:
            return list(levels)
        codes, labels = column.labelled
        counts = np.bincount(codes, minlength=len(labels))
        seen: dict[str, int] = {}
        for code in np.flatnonzero(counts).tolist():
            if (first := seen.setdefault(loosely(labels[code]), code)) != code:
                rare, usual = sorted((first, code), key=lambda c: counts[c])
                raise InputError(
                    f'{show(self.tree)} has "{labels[rare]}" on {rows.place(codes == rare)} and "{labels[usual]}" '
                    "elsewhere, which differ only by case, spaces or a full stop",
                    self.tree.where,
                    "Use one spelling. If they are different levels, list all levels under data.factors.",
                )
        return in_order([labels[code] for code in seen.values()])

    def match(self, rows: Table) -> tuple[Ints, list[str]]:
        """Each row's level, and the labels that were not fitted. Those number on from the last level."""
        codes, labels = self._column(rows).labelled
        if len(labels) > len(codes):  # as in a chunk of rows
            used, codes = np.unique(codes, return_inverse=True)
            labels = tuple(labels[code] for code in used.tolist())
        positions, unseen = np.zeros(len(labels), dtype=np.intp), list[str]()
        for place in np.flatnonzero(np.bincount(codes)).tolist():
            text = labels[place]
            position = self._positions.get(text, self._positions.get(_plain(text)))
            if position is None:
                position = len(self.levels) + len(unseen)
                unseen.append(text)
            positions[place] = position
        return positions[codes], unseen

    def codes(self, rows: Table) -> Ints:
        codes, unseen = self.match(rows)
        if unseen:
            known = "data.factors lists" if self.declared else "The fitted levels are"
            cause = f'{show(self.tree)} has the unknown level "{unseen[0]}" on {rows.place(codes == len(self.levels))}'
            raise InputError(cause, self.tree.where, suggest(unseen[0], self.levels, known))
        return codes


# The rows that each grouping matched last, since every term of a grouping asks for the same ones in turn.
_last_matches: WeakKeyDictionary[Grouping, tuple[Table, tuple[Ints, list[str]]]] = WeakKeyDictionary()


class Grouping(Frozen):
    """The groups of one factor, or of each combination of several that occurs."""

    def __init__(self, trees: Sequence[Tree], columns: Columns) -> None:
        self.name = ":".join(map(label, trees))
        self.factors = [Factor(tree, columns) for tree in trees]
        self.levels: list[str] = self.factors[0].levels
        if len(trees) > 1:
            self.levels = columns.fitted_state.recall(f"groups of {self.name}", lambda: self._combine(columns.table)[1])
        self._positions = {level: i for i, level in enumerate(self.levels)}
        if not columns.fitted_state.is_closed:
            for factor in self.factors:
                factor.codes(columns.table)

    def _combine(self, rows: Table) -> tuple[Ints, list[str]]:
        codes, labels = np.zeros(len(rows), dtype=np.int64), [list[str]()]
        for factor in self.factors:
            own, unseen = factor.match(rows)
            names = factor.levels + unseen
            pairs, codes = np.unique(codes * len(names) + own, return_inverse=True)
            parts = [divmod(pair, len(names)) for pair in pairs.tolist()]
            labels = [[*labels[outer], _guarded(names[inner])] for outer, inner in parts]
        return codes, [":".join(each) for each in labels]

    def match(self, rows: Table) -> tuple[Ints, list[str]]:
        """Each row's group, and the labels that were not fitted. Those number on from the last group."""
        last = _last_matches.get(self)  # read once, since threads share it
        if last is None or last[0] is not rows:
            last = _last_matches[self] = rows, self._match(rows)
        return last[1]

    def _match(self, rows: Table) -> tuple[Ints, list[str]]:
        if len(self.factors) == 1:
            return self.factors[0].match(rows)
        codes, labels = self._combine(rows)
        unseen = [text for text in labels if text not in self._positions]
        extra = {text: len(self.levels) + i for i, text in enumerate(unseen)}
        return np.array([self._positions.get(text, extra.get(text)) for text in labels])[codes], unseen


def _guarded(text: str) -> str:
    """Quotes a label if need be, so that ("1:1", "2") and ("1", "1:2") stay two groups."""
    return json.dumps(text, ensure_ascii=False) if ":" in text or '"' in text else text
