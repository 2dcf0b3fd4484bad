"""The gaps between rows in which a jump can lie."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.table import Table
from bayesfit.features.changepoints.parameters import ChangePoint


class Gaps:
    """A group of n rows has n + 1 gaps, some perhaps of no width. Without groups, all the rows are one.

    Jumps that must lie some distance apart are in plain order once each is moved back by its `offset`. The gaps then
    lie between the rows as moved back by every offset, and each jump passes only the copies that have its own.
    """

    def __init__(self, points: list[ChangePoint], rows: Table, x: Floats) -> None:
        grouping = points[0].grouping
        self.group_count = len(grouping.levels) if grouping else 1
        codes = grouping.match(rows)[0] if grouping else np.zeros(len(x), dtype=np.int64)
        self.offsets = np.cumsum([point.spacing[0] if point.previous in points else 0.0 for point in points])
        moves, copied = (each.ravel() for each in np.meshgrid(np.unique(self.offsets), np.arange(len(x))))
        order = np.lexsort((x[copied] - moves, codes[copied]))
        self.order, self.moves = copied[order], moves[order]
        self.firsts = np.searchsorted(codes[self.order], np.arange(self.group_count + 1))
        edges, ends = x[self.order] - self.moves, np.array([[p.low, p.high] for p in points]) - self.offsets[:, None]
        # Each gap's ends, and its group.
        self.low, self.high = (
            np.insert(edges, self.firsts[:-1], ends.min()),
            np.insert(edges, self.firsts[1:], ends.max()),
        )
        self.codes = np.repeat(np.arange(self.group_count), np.diff(self.firsts) + 1)

    def rows_of(self, group: int) -> Ints:
        return self.order[self.firsts[group] : self.firsts[group + 1]]

    def passed_by(self, jump: int, group: int) -> Bools:
        """Which of `rows_of` this jump passes."""
        return np.asarray(self.moves[self.firsts[group] : self.firsts[group + 1]] == self.offsets[jump])

    def beside(self, jump: int, side: int) -> Ints:
        """The row that this jump has before (0) or after (1) each gap, or -1."""
        rows = np.where(self.moves == self.offsets[jump], self.order, -1)
        return np.insert(rows, self.firsts[1:] if side else self.firsts[:-1], -1)

    def gaps_of(self, group: int) -> slice:
        return slice(self.firsts[group] + group, self.firsts[group + 1] + group + 1)
