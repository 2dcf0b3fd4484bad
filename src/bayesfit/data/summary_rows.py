"""Finds the rows that sum up the others: totals, means and sds, whatever their label.

A row at either end is one if its numbers agree with a statistic of the rest too well for chance. A label such as
`Mean`, or one that no other row has, lets a weaker agreement count.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.table import Column

MOST_AT_AN_END = 8
MOST_COLUMNS = 30
ROWS_SAMPLED = 2000
# The chance of such an agreement in an ordinary row, below which it counts: alone, and with an odd label.
UNLABELLED_CHANCE, LABELLED_CHANCE = 1e-4, 0.05
_TOTAL = r"(grand |sub-?)?totals?|sum|summe|gesamt|insgesamt|totale|totaal|suma|soma|итого|合計|合计|总计"
_MEAN = r"means?|averages?|avg|mittelwert|durchschnitt|moyenne|media|média|promedio|gemiddelde|平均"
_OTHER = (
    r"sd|s\.d|std|stdev|st\.? ?dev|standard (deviation|error)|sem?|var|variance|median|min(imum)?|max(imum)?|n|count"
)
_IS_TOTAL = re.compile(rf"({_TOTAL})\W*(\(.*\))?", re.I)
_NAMES_A_GROUP_SUMMARY = re.compile(rf"\b({_TOTAL}|{_MEAN})\b", re.I)
_NAMES_A_STATISTIC = re.compile(rf"\b({_TOTAL}|{_MEAN}|overall|all)\b|^({_OTHER})\W*$", re.I)


def summary_rows(columns: Iterable[Column], count: int) -> Ints:
    """Their positions."""
    columns = list(columns)
    numeric = [c.numbers for c in columns if c.numbers is not None and not c.is_date and not c.levels][:MOST_COLUMNS]
    labelled = [column for column in columns if column.codes is not None][:MOST_COLUMNS]
    if not numeric or count < 3:
        return np.empty(0, np.int64)
    with np.errstate(all="ignore"):
        ends = _Ends(numeric, labelled, count)
        found = np.zeros(len(ends.rows), bool)
        while (more := ends.next_block(found)) is not None:
            found |= more
        return np.union1d(ends.rows[found], _subtotals(numeric, labelled)).astype(np.int64)


@dataclass(frozen=True)
class _Moments:
    """Of each column, as powers of the distance from `centre`, which keeps the variance accurate."""

    centre: Floats
    powers: Floats  # (3, columns): the count, the sum and the sum of squares

    def statistics(self) -> Floats:
        """The sum, mean, sd, the sd that divides by n, the standard error and the variance."""
        n, first, second = self.powers
        variance = (second - first**2 / n) / (n - 1)
        spreads = np.sqrt([variance, variance * (n - 1) / n, variance / n])
        return np.array([first + n * self.centre, first / n + self.centre, *spreads, variance])


def _powers(distances: Floats) -> Floats:
    if not math.isfinite(total := distances.sum()):
        distances = distances[np.isfinite(distances)]
        total = distances.sum()
    return np.array([len(distances), total, distances @ distances])


def _last_digit(values: Floats) -> Floats:
    """The unit that each number seems rounded to."""
    units = 10.0 ** -np.arange(10)[:, None, None]
    is_multiple = np.abs(values / units - np.round(values / units)) < 1e-5
    return np.maximum(np.max(units * is_multiple, axis=0), 1e-9 * np.abs(values))


class _Ends:
    """The first and the last rows of a table. The rows between them are summed once."""

    def __init__(self, numeric: list[Floats], labelled: list[Column], count: int) -> None:
        self.rows = np.union1d(np.arange(min(count, MOST_AT_AN_END)), np.arange(max(0, count - MOST_AT_AN_END), count))
        inside = slice(MOST_AT_AN_END, max(MOST_AT_AN_END, count - MOST_AT_AN_END))
        self.cells = np.array([numbers[self.rows] for numbers in numeric]).T
        self.cells[~np.isfinite(self.cells)] = np.nan
        self.units = _last_digit(self.cells)
        self.sample = np.array([numbers[inside][:: 1 + count // ROWS_SAMPLED] for numbers in numeric]).T
        self.centre = np.nan_to_num(np.fmin.reduce(self.cells))
        self.inside = np.array([_powers(n[inside] - c) for n, c in zip(numeric, self.centre, strict=True)]).T
        distances = self.cells - self.centre
        self.powers = np.nan_to_num(np.stack([~np.isnan(distances), distances, distances**2], axis=1))
        self.labels, self.is_odd = _odd_labels(labelled, self.rows, count)

    def next_block(self, found: Bools) -> Bools | None:
        """The fewest further rows, at one end or both, that sum up those that would be left."""
        left = np.flatnonzero(~found)
        # A real row must not be taken along, so the rows of a block are few unless their labels are odd.
        first, last = (min(MOST_AT_AN_END, 3 + int(self.is_odd[end].sum())) for end in np.array_split(left, 2))
        sizes = [(a, b) for a in range(first) for b in range(last) if 0 < a + b <= len(left) - 2]
        for head, tail in sorted(sizes, key=sum):
            block = np.concatenate([left[:head], left[len(left) - tail :]])
            if head and tail and not self.is_odd[block].any():
                continue
            if self._sums_up(block, left[head : len(left) - tail], found.any()):
                return np.isin(np.arange(len(found)), block)
        return None

    def _sums_up(self, block: Ints, body: Ints, follows_another: bool) -> bool:
        moments = _Moments(self.centre, self.inside + self.powers[body].sum(axis=0))
        statistics, chances = moments.statistics(), []
        for row in block:
            chance = self._chance(row, body, statistics, moments.powers[0], follows_another)
            if chance == 1 and not self.is_odd[row] and not np.isnan(self.cells[row]).all():
                return False
            chances.append(chance)
        is_labelled = any(c < LABELLED_CHANCE for c, row in zip(chances, block, strict=True) if self.is_odd[row])
        is_sure = math.prod(chances) < UNLABELLED_CHANCE and (len(block) == 1 or max(chances) < LABELLED_CHANCE)
        return is_labelled or is_sure or min(chances) < UNLABELLED_CHANCE**2

    def _chance(self, row: int, body: Ints, statistics: Floats, counts: Floats, follows_another: bool) -> float:
        """That an ordinary row agrees so well. It is 1 if the row does not agree, and 0 if its label confirms it."""
        cells, labels = self.cells[row], self.labels[row]
        is_named = any(map(_NAMES_A_STATISTIC.search, labels))
        if not np.isnan(cells).all() and (any(map(_IS_TOTAL.fullmatch, labels)) or (is_named and follows_another)):
            return 0
        # The statistic may be rounded, and may come from the cells as they were before they were rounded.
        slack = self.units[row] * (0.5 + counts**-0.5) + np.zeros_like(statistics)
        slack[0] += 5e-4 * np.abs(cells)
        agrees = np.abs(statistics - cells) <= slack
        telling = ~np.isnan(cells) & (statistics[2] > 0)
        matched = np.flatnonzero(agrees.any(axis=0) & telling)
        # Totals often stand beside rates and ids that are no totals.
        needed = 1 if self.is_odd[row] else telling.sum() / 2 if agrees[0, telling].any() else telling.sum()
        if not len(matched) or len(matched) < needed:
            return 1
        if is_named and 2 * len(matched) >= telling.sum():
            return 0
        others = np.concatenate([self.sample, self.cells[body]])
        chance = float(math.comb(int(telling.sum()), len(matched)))
        for column in matched:
            width = slack[agrees[:, column], column].max()
            chance *= _chance_of(cells[column], width, others[:, column], *statistics[1:3, column])
        return min(chance, 1)


def _chance_of(value: float, slack: float, others: Floats, mean: float, sd: float) -> float:
    """That a further row lies so near `value`: by the other rows, or by a Cauchy curve where they are sparse."""
    others = others[np.isfinite(others)]
    curve = 2 * slack * sd / (math.pi * (sd**2 + (value - mean) ** 2))
    # In a series that doubles, as dilutions do, each value is nearly the sum of those before it.
    doubles = len(others) and math.isclose(value, 2 * others.max(), rel_tol=1e-2)
    return 1 if doubles else min(1, max(curve, np.sum(np.abs(others - value) <= slack) / (len(others) + 1)))


def _odd_labels(labelled: list[Column], rows: Ints, count: int) -> tuple[list[list[str]], Bools]:
    """Each row's labels that no other row has, and whether any of them is out of place."""
    labels: list[list[str]] = [[] for _ in rows]
    is_odd = np.zeros(len(rows), bool)
    for column in labelled:
        codes, texts = column.labelled
        uses = np.bincount(codes + 1, minlength=1)
        others_repeat = np.sum(uses == 1) <= min(MOST_AT_AN_END, count / 4)
        for index, (row, code) in enumerate(zip(rows.tolist(), codes[rows].tolist(), strict=True)):
            if code < 0:
                is_odd[index] |= uses[0] == np.sum(codes[rows] < 0) <= min(3, count / 4)
            elif uses[code + 1] == 1 and (column.numbers is None or np.isnan(column.numbers[row])):
                labels[index].append(texts[code])
                is_stray = column.numbers is not None
                is_odd[index] |= others_repeat or is_stray or bool(_NAMES_A_STATISTIC.search(texts[code]))
    return labels, is_odd


def _subtotals(numeric: list[Floats], labelled: list[Column]) -> Ints:
    """Rows called a total or a mean, most of which are that of the rows since the one before."""
    for column in labelled:
        if len(column.labels) > ROWS_SAMPLED:
            continue
        rows = np.flatnonzero(column.holds(set(filter(_NAMES_A_GROUP_SUMMARY.search, column.labels))))
        starts = np.append(0, rows[:-1] + 1)
        sizes = rows - starts
        if np.sum(sizes > 1) < 2:
            continue
        for numbers in numeric:
            running = np.append(0, np.nancumsum(numbers))
            sums, stated = running[rows] - running[starts], numbers[rows]
            slack = _last_digit(stated[None])[0] / 2 + 5e-4 * np.abs(stated)
            is_sum = np.abs(sums - stated) <= slack
            # The mean of a constant, or of a rounded few, says nothing.
            is_mean = (np.abs(sums / sizes - stated) <= slack) & (stated % 1 != 0) & (stated != numbers[rows - 1])
            if np.mean(((is_sum & (stated != numbers[rows - 1])) | is_mean)[sizes > 1]) > 0.75:
                return rows
    return np.empty(0, np.int64)
