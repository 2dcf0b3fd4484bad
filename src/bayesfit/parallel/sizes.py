"""A study's design at several sample sizes: so many groups, and so many rows at each point."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, Location, located
from bayesfit.parallel.groups import split

# `10,20,40`, or the numbers themselves.
Counts = int | str | Iterable[int | str]
# `id=10,20`, or `arm/id=10,20` for so many in each arm; or such names with their counts.
GroupsLike = str | Sequence[str] | Mapping[str, Counts]
MAX_ROWS, MAX_SIZES = 10**6, 200  # far beyond any study that could be fitted hundreds of times


def _counts(given: Counts, where: Location) -> list[int]:
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    words = [word.strip() for part in parts for word in str(part).split(",")]
    if not (words and all(word.isdecimal() and len(word) < 10 and 1 <= int(word) <= MAX_ROWS for word in words)):
        raise InputError(f"sizes are whole numbers from 1 to {MAX_ROWS:,}", where, "List them, as in 10,20,40.")
    return sorted(set(map(int, words)))


def _resized(table: Table, parts: list[np.ndarray], times: int = 1) -> Table:
    if (count := sum(map(len, parts)) * times) > MAX_ROWS:
        raise InputError(f"a design would have {count:,} rows", remedy=f"It may have up to {MAX_ROWS:,}.")
    return table.take(np.repeat(np.concatenate(parts), times))


@dataclass(frozen=True)
class Repeats:
    counts: list[int]
    name = "repeat"
    label = "Rows per design point"

    def applied(self, table: Table, count: int) -> Table:
        return _resized(table, [np.arange(len(table))], count)


@dataclass(frozen=True)
class Groups:
    column: str
    within: list[str]
    counts: list[int]
    where: Location

    @property
    def name(self) -> str:
        return "/".join([*self.within, self.column])

    @property
    def label(self) -> str:
        return f"Number of {self.column}" + (f" in each {' and '.join(self.within)}" if self.within else "")

    def applied(self, table: Table, count: int) -> Table:
        """Each new group has the rows of one that the table has, taken evenly from all; or else all of its rows."""
        parts = []
        with located(self.where):
            for cell in split(table, self.within).values() if self.within else [np.arange(len(table))]:
                known = list(split(table.take(cell), [self.column]).values()) if self.column in table else [slice(None)]
                templates = [cell[rows] for rows in known]
                parts += [templates[int((k + 0.5) * len(templates) / count)] for k in range(count)]
                if len(parts) > MAX_ROWS:
                    break
            rows = _resized(table, parts)
        numbers = np.repeat(np.arange(1.0, len(parts) + 1), list(map(len, parts)))
        return rows.with_columns({self.column: Column(numbers)})


Dimension = Groups | Repeats


def read_dimensions(groups: GroupsLike, repeat: Counts) -> list[Dimension]:
    """Reads --groups and --repeat, and returns them in the order that they are applied."""
    texts = [groups] if isinstance(groups, str) else groups
    pairs = texts.items() if isinstance(texts, Mapping) else (text.partition("=")[::2] for text in texts)
    found: list[Groups] = []
    for names, counts in pairs:
        where = Location.of_option("--groups", f"{names}={counts}")
        *within, column = (name.strip().strip("`") for name in names.split("/"))
        if not column or (isinstance(counts, str) and not counts):
            remedy = "Write id=10,20,40, or arm/id=10,20 for so many in each arm."
            raise InputError("this needs a column and its numbers of groups", where, remedy)
        if column in (*within, *(each.column for each in found)):
            raise InputError(f"{column} is given twice", where, f"List its numbers once, as in {column}=10,20.")
        found.append(Groups(column, within, _counts(counts, where), where))
    dimensions: list[Dimension] = [*found, Repeats(_counts(repeat, Location("--repeat")))]
    if (count := math.prod(len(each.counts) for each in dimensions)) > MAX_SIZES:
        raise InputError(f"these sizes make {count:,} designs", remedy=f"Ask for up to {MAX_SIZES}.")
    return dimensions


def designs(table: Table, dimensions: Sequence[Dimension]) -> Iterator[tuple[tuple[int, ...], Table]]:
    """Every combination of the sizes, and its rows."""
    for counts in itertools.product(*(each.counts for each in dimensions)):
        rows = table
        for dimension, count in zip(dimensions, counts, strict=True):
            rows = dimension.applied(rows, count)
        yield counts, replace(rows, source="the design", lines=np.arange(1, len(rows) + 1))
