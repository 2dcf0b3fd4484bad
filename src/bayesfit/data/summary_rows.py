"""Finds the rows that sum up the others: totals, means and sds, whatever their label.

A row at either end is one if its numbers agree with a statistic of the rest too well for chance. A label such as
`Mean`, or one that no other row has, lets a weaker agreement count.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.table import Column

MOST_AT_AN_END = 8  # rows: room for a count, a mean, an sd, the quartiles and the range
MOST_COLUMNS = 30  # so many settle it, and a wide file stays quick
ROWS_SAMPLED = 2000  # to judge how often an ordinary row agrees
# The chance of such an agreement in an ordinary row, below which it counts: alone, and with an odd label.
UNLABELLED_CHANCE, LABELLED_CHANCE = 1e-4, 0.03
# The rows of what `_statistics` gives.
SUM, MEAN, SD = range(3)

# These name nothing but a summary. The others may be a rating, a sector, a state or a person.
_SURE = "total|totals|grand total|subtotal|sum|mean|median|summe|gesamt|totaal|totale|mittelwert"
_LIKELY = "means|average|averages|avg|insgesamt|durchschnitt|moyenne|media|média|promedio|gemiddelde|suma|soma"
_SUMMARY_WORDS = frozenset(f"{_SURE}|{_LIKELY}".split("|"))
_WHOLE_LABEL = r"n|count|min(imum)?|max(imum)?|sd|s\.d|std|st\.? ?dev|standard \w+|sem?|var(iance)?|overall|all"


def summary_rows(columns: Collection[Column], count: int) -> Ints:
    """The positions of the rows that sum up the others."""
    numeric = [c.numbers for c in columns if c.numbers is not None and not c.is_date and not c.levels][:MOST_COLUMNS]
    labelled = [column for column in columns if column.codes is not None][:MOST_COLUMNS]
    if not numeric or count < 3:
        return np.empty(0, np.int64)
    with np.errstate(all="ignore"):
        ends = _Ends(numeric, labelled, count)
        found = np.zeros(len(ends.rows), bool)
        while (more := ends.next_block(found)) is not None:
            found[more] = True
        return np.array(sorted({*ends.rows[found].tolist(), *_subtotals(numeric, labelled)}), np.int64)


def _is_summary(label: str) -> bool:
    return bool(re.fullmatch(rf"({_SURE})\W*(\(.*\))?", label.lower()))


def _mentions_summary(label: str) -> bool:
    return not _SUMMARY_WORDS.isdisjoint(re.findall(r"\w+", label.lower()))


def _names_statistic(label: str) -> bool:
    return _mentions_summary(label) or bool(re.fullmatch(rf"({_WHOLE_LABEL})\W*", label.lower()))


def _powers(distances: Floats) -> Floats:
    """The count, the sum and the sum of squares."""
    if not math.isfinite(total := distances.sum()):
        distances = distances[np.isfinite(distances)]
        total = distances.sum()
    return np.array([len(distances), total, np.einsum("i,i", distances, distances)])


def _statistics(powers: Floats, centre: Floats) -> Floats:
    """Each column's sum, mean, sd, sd that divides by n, standard error and variance."""
    n, first, second = powers
    variance = (second - first**2 / n) / (n - 1)
    spreads = np.sqrt([variance, variance * (n - 1) / n, variance / n])
    return np.array([first + n * centre, first / n + centre, *spreads, variance])


def _last_digit(values: Floats) -> Floats:
    """The unit that each number seems rounded to."""
    units = 10.0 ** -np.arange(10)
    scaled = values[..., None] / units
    return np.maximum(np.max(units * (np.abs(scaled - np.round(scaled)) < 1e-5), axis=-1), 1e-9 * np.abs(values))


class _Ends:
    """The first and the last rows of a table. The rows between them are summed once."""

    def __init__(self, numeric: list[Floats], labelled: list[Column], count: int) -> None:
        inside = slice(min(count, MOST_AT_AN_END), max(min(count, MOST_AT_AN_END), count - MOST_AT_AN_END))
        self.rows = np.array([*range(inside.start), *range(inside.stop, count)])
        self.cells = np.array([numbers[self.rows] for numbers in numeric]).T
        self.cells[~np.isfinite(self.cells)] = np.nan
        self.units = _last_digit(self.cells)
        self.sample = np.array([numbers[inside][:: 1 + count // ROWS_SAMPLED] for numbers in numeric]).T
        # Distances from one of a column's own values keep its variance accurate.
        self.centre = np.nan_to_num(np.fmin.reduce(self.cells))
        self.inside = np.array([_powers(n[inside] - c) for n, c in zip(numeric, self.centre, strict=True)]).T
        distances = self.cells - self.centre
        self.powers = np.nan_to_num(np.stack([~np.isnan(distances), distances, distances**2], axis=1))
        self.labels, self.is_odd = _odd_labels(labelled, self.rows, count)
        # In a short table, a label of one row is less odd.
        self.labelled_chance = min(LABELLED_CHANCE, count / 1000)

    def next_block(self, found: Bools) -> Ints | None:
        """The fewest further rows, at one end or both, that sum up those that would be left."""
        left = np.flatnonzero(~found)
        # A real row must not be taken along, so the rows of a block are few unless their labels are odd.
        first, last = (min(MOST_AT_AN_END, 3 + int(self.is_odd[end].sum())) for end in np.array_split(left, 2))
        sizes = [(head, tail) for head in range(first + 1) for tail in range(last + 1)]
        for head, tail in sorted((size for size in sizes if 0 < sum(size) <= len(left) - 2), key=sum):
            block = np.concatenate([left[:head], left[len(left) - tail :]])
            if head and tail and not self.is_odd[block].all():
                continue
            if self._sums_up(block, left[head : len(left) - tail], bool(found.any())):
                return block
        return None

    def _sums_up(self, block: Ints, body: Ints, follows_another: bool) -> bool:
        powers = self.inside + self.powers[body].sum(axis=0)
        statistics, chances = _statistics(powers, self.centre), []
        for row in block:
            has_numbers, labels = not np.isnan(self.cells[row]).all(), self.labels[row]
            if has_numbers and any(map(_names_statistic if follows_another else _is_summary, labels)):
                chances.append(0.0)
            else:
                chances.append(self._chance(row, statistics, powers[0]))
            if chances[-1] >= LABELLED_CHANCE and has_numbers and not self.is_odd[row]:
                return False
        if any(chance < self.labelled_chance for chance in np.array(chances)[self.is_odd[block]]):
            return True
        return min(chances) < UNLABELLED_CHANCE or math.prod(chances) < UNLABELLED_CHANCE / 10

    def _chance(self, row: int, statistics: Floats, counts: Floats) -> float:
        """The chance that an ordinary row agrees so well: 1 if this one does not, and 0 if its label confirms it."""
        cells = self.cells[row]
        # The statistic may be rounded, and may come from the cells as they were before they were rounded.
        slack = np.tile(self.units[row] * (0.5 + counts**-0.5), (len(statistics), 1))
        slack[SUM] += 5e-4 * np.abs(cells)
        telling = ~np.isnan(cells) & (statistics[SD] > 0)
        agrees = (np.abs(statistics - cells) <= slack) & telling
        if agrees[SUM].any():  # A row of totals may hold means where a total makes no sense.
            agrees[SUM] |= agrees[MEAN]
        statistic = int(np.argmax(agrees.sum(axis=1)))
        matched, filled = np.flatnonzero(agrees[statistic]), int(telling.sum())
        # It may also hold rates and ids.
        needed = [filled, filled / 2, 1][int(self.is_odd[row]) + (statistic == SUM)]
        if len(matched) < max(1, needed):
            return 1
        if 2 * len(matched) >= filled and any(map(_names_statistic, self.labels[row])):
            return 0
        others = np.concatenate([self.sample, np.delete(self.cells, row, axis=0)])
        chances = (
            _chance_of(cells[i], slack[statistic, i], others[:, i], statistics[MEAN, i], statistics[SD, i])
            for i in matched
        )
        return min(1, math.comb(filled, len(matched)) * math.prod(chances))


def _chance_of(value: float, slack: float, others: Floats, mean: float, sd: float) -> float:
    """The chance that a further row lies so near `value`: by the other rows, or a Cauchy curve where those are few."""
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
                # Among numbers, a word is out of place, but `<0.1` is an observation.
                is_alone = others_repeat if column.numbers is None else texts[code][0].isalpha()
                is_odd[index] |= is_alone or _names_statistic(texts[code])
    return labels, is_odd


def _subtotals(numeric: list[Floats], labelled: list[Column]) -> list[int]:
    """Rows called a total or a mean, most of which are that of the rows since the one before."""
    for column in labelled:
        if len(column.labels) > ROWS_SAMPLED or not _mentions_summary(" ".join(column.labels)):
            continue
        rows = np.flatnonzero(column.holds(set(filter(_mentions_summary, column.labels))))
        starts = np.append(0, rows[:-1] + 1)
        sizes = rows - starts
        for numbers in numeric if np.sum(sizes > 1) >= 2 else ():
            running = np.append(0, np.nancumsum(numbers))
            sums, stated = running[rows] - running[starts], numbers[rows]
            slack = _last_digit(stated) / 2 + 5e-4 * np.abs(stated)
            # The middle of a run of whole numbers is their mean, and a constant is its own.
            is_mean = (np.abs(sums / sizes - stated) <= slack) & (stated % 1 != 0)
            agrees = ((np.abs(sums - stated) <= slack) | is_mean) & (stated != numbers[rows - 1])
            if np.mean(agrees[sizes > 1]) > 0.75:
                return list(rows.tolist())
    return []
