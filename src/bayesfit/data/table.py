"""Columns and tables: what a data file becomes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.numerals import number
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.formula.tree import spell

MISSING_LABELS = frozenset({"NA", "NaN", "nan", "#N/A"})


class Unsettled(Exception):
    """A cell has two readings. The arguments are the cell, what it could mean, and the remedy."""


def in_order(labels: Sequence[str]) -> list[str]:
    """Sorts labels as numbers if they all are, or else as text regardless of case."""
    try:
        return sorted(labels, key=lambda text: (float(text), text))
    except ValueError:
        return sorted(labels, key=lambda text: (text.casefold(), text))


@dataclass(frozen=True)
class Column:
    """Cells as numbers, as labels, or as both where the spelling matters (`007`, a stray `n/a`, dates).

    `numbers` is NaN where a cell is no number, and None for a column of text. Dates count days from
    1970-01-01. `codes` index `labels`, with -1 for an empty cell, and are None for plain numbers.
    """

    numbers: Floats | None = None
    codes: Ints | None = None
    labels: tuple[str, ...] = ()
    is_date: bool = False
    # The categories that the source declares, in order. Those that no row had are not among `labels`.
    levels: tuple[str, ...] = ()
    is_ordered: bool = False
    # How the cells were written, which new rows follow: a decimal mark, an order of dates, or "clock".
    convention: str = ""
    # What a fit that uses the column says of it. It quotes no cell.
    note: str = ""
    # Cells that may stand for a missing value. Using their rows is an error.
    likely_codes: tuple[str, ...] = ()

    def take(self, rows: Ints | slice) -> Column:
        numbers = None if self.numbers is None else self.numbers[rows]
        return replace(self, numbers=numbers, codes=None if self.codes is None else self.codes[rows])

    def compacted(self) -> Column:
        """The column without the labels and categories that only other rows had."""
        if self.codes is None:
            return self
        is_used = np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:] > 0
        if is_used.all():
            return self
        labels = tuple(compress(self.labels, is_used))
        gone = set(self.labels).difference(labels) if self.levels else ()
        codes = np.append(np.cumsum(is_used) - 1, -1).astype(np.int32)[self.codes]
        return replace(self, codes=codes, labels=labels, levels=tuple(x for x in self.levels if x not in gone))

    def holds(self, texts: Collection[str]) -> Bools:
        """The rows whose label, or the plain spelling of whose number, is among these."""
        numbers = [number(text, ".") for text in texts]
        if self.codes is None:
            assert self.numbers is not None
            return np.isin(self.numbers, numbers)
        found = np.array([*(label in texts for label in self.labels), False])[self.codes]
        return found if self.numbers is None or self.is_date else found | np.isin(self.numbers, numbers)

    @cached_property
    def labelled(self) -> tuple[Ints, tuple[str, ...]]:
        """Codes and labels, for any column. Some labels may be unused."""
        if self.codes is not None:
            return self.codes, self.labels
        assert self.numbers is not None
        values, codes = np.unique(self.numbers, return_inverse=True)
        labels = tuple(spell(value) for value in values[~np.isnan(values)].tolist())
        return np.where(np.isnan(self.numbers), -1, codes), labels

    def texts(self) -> np.ndarray:
        """Each cell's label, and "" for an empty one."""
        codes, labels = self.labelled
        return np.array([*labels, ""], dtype=object)[codes]

    def missing(self, levels: tuple[str, ...] = ()) -> Bools:
        """Empty cells and `NA`, unless it is among the declared `levels`."""
        if self.codes is None:
            assert self.numbers is not None
            return np.isnan(self.numbers)
        absent = [label in MISSING_LABELS and label not in (*levels, *self.levels) for label in self.labels]
        return np.array([*absent, True])[self.codes]


@dataclass(frozen=True)
class Table:
    """Named columns, with the file and the line that each row came from."""

    source: str
    columns: Mapping[str, Column]
    lines: Ints
    # Columns that cannot be used as they stand (an ambiguous `1,234`). Only using one is an error.
    faults: Mapping[str, InputError] = field(default_factory=dict)
    # The lines that seem to sum up the other rows. Using one is an error.
    summary_lines: tuple[int, ...] = ()
    # What a fit says of the file. They quote no cell.
    notes: tuple[str, ...] = ()
    # Each row's number, where blank lines or cells of several lines make `lines` skip.
    row_numbers: Ints | None = None
    is_whole: bool = False  # whether it has every column of its source, as a run's rows or a grid have not

    @property
    def positions(self) -> Ints:
        """They rise by one with each row of the source, so rows that were left out show as gaps."""
        return self.lines if self.row_numbers is None else self.row_numbers

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def column(self, name: str, where: Location | None = None) -> Column:
        if name in self.faults:
            raise self.faults[name]
        if name not in self.columns:
            remedy = suggest(name, list(self.columns), f"{self.source} has")
            raise InputError(f'no column named "{name}"', where, remedy)
        return self.columns[name]

    def take(self, rows: Ints | slice) -> Table:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        row_numbers = None if self.row_numbers is None else self.row_numbers[rows]
        return replace(self, columns=columns, lines=self.lines[rows], row_numbers=row_numbers)

    def with_columns(self, columns: Mapping[str, Column]) -> Table:
        faults = {name: fault for name, fault in self.faults.items() if name not in columns}
        return replace(self, columns={**self.columns, **columns}, faults=faults)

    def compacted(self) -> Table:
        """The table without the labels and categories that only other rows had."""
        return replace(self, columns={name: column.compacted() for name, column in self.columns.items()})

    def without(self, names: Collection[str]) -> Table:
        return replace(self, columns={name: c for name, c in self.columns.items() if name not in names})

    def place(self, rows: Bools) -> str:
        """Names the marked rows for a message, as in `lines 4, 9 of heights.csv`."""
        lines = self.lines[rows]
        more = f" and {len(lines) - 6:,} more" if len(lines) > 6 else ""
        return f"{'lines' if len(lines) > 1 else 'line'} {listing(lines[:6])}{more} of {self.source}"

    def numbers(self, name: str, where: Location | None = None) -> Floats:
        """A column's numbers, NaN where missing. Text or a stray cell is an error that names it."""
        column = self.column(name, where)
        numbers = np.full(len(self), np.nan) if column.numbers is None else column.numbers
        if column.codes is not None and (stray := np.isnan(numbers) & ~column.missing()).any():
            cells = listing((f'"{text}"' for text in dict.fromkeys(column.texts()[stray])), 4)
            kind = "a date" if column.is_date else "a number"
            if column.numbers is None:
                remedy = f'Compare it, as in {name} == "{column.texts()[stray][0]}". As a response, it needs '
                remedy += "the bernoulli, categorical or cumulative family."
                raise InputError(f'column "{name}" holds text ({cells}) where numbers are needed', where, remedy)
            raise InputError(
                f'column "{name}" holds {cells} where {kind} is needed, on {self.place(stray)}',
                where,
                "Correct those cells, or list them under data.na if they stand for a missing value. "
                "If the column holds categories, list them under data.factors.",
            )
        return numbers
