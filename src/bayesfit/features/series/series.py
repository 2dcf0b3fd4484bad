"""Rows as time series: their order and steps within each group, and where new rows fall among the fitted times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, plural
from bayesfit.features.series.time_steps import Step, find_step, misfits, place_column, places, short_gap, usual_gap
from bayesfit.formula.tree import Name, Tree, label, show
from bayesfit.frozen import Frozen
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.context import Context

# Steps are counted in Stan's integers. Nothing of a stationary series outlasts so many.
LONGEST_GAP = 2.0**30


@dataclass(frozen=True)
class Walk:
    """A way through a table's rows, series after series. Every array has an element per stop."""

    rows: Ints
    series: Ints
    begins: Bools
    continues: Bools  # whether the stop lies beyond the end of a fitted series
    gaps: Floats  # steps since the stop before, or since that end; 0 at the same time

    def only(self, kept: Bools) -> Walk:
        """A stop begins afresh if the one before it is left out."""
        begins = self.begins | ~np.r_[True, kept[:-1]]
        return Walk(self.rows[kept], self.series[kept], begins[kept], self.continues[kept], self.gaps[kept])


def _changes(*keys: Floats) -> Bools:
    return np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)]


class Series(Frozen):
    """`times` and `codes` give each fitted row's time and series.

    With no `time`, a row's time is its place among the file's rows of its series, and new rows start afresh.
    """

    def __init__(self, time: Tree | None, groups: Sequence[Tree], context: Context, where: Location | None) -> None:
        self.time, self.columns, self.rows, self.where = time, context.columns, context.rows, where
        self.grouping = Grouping(groups, context.columns) if groups else None
        self.place_column, self.codes = place_column(groups), self._codes(self.rows)
        self.times = self._times(self.rows, self.codes)
        order = np.lexsort((self.times, self.codes))
        codes, times = self.codes[order], self.times[order]
        begins = _changes(codes)
        self.firsts = np.searchsorted(codes, np.arange(codes[-1] + 2))
        if begins.all():
            raise InputError("every series has one row only", where, "Check the groups, or remove the term.")
        if (tied := ~_changes(codes, times)).any():
            cause = f"{self.name} repeats within a series, on {self._place(order[tied])}"
            remedy = "Name the column that separates the series, as in gr = id."
            raise InputError(cause, time.where if time else where, remedy)
        apart, fitted_state = np.diff(times)[~begins[1:]], context.columns.fitted_state
        key = f"step of {label(time) if time else 'rows'}" + (f" in {self.grouping.name}" if self.grouping else "")
        # Runs of format 1 hold no step. Their series start from errors of zero, and have no gaps.
        self.is_exact = key in fitted_state.entries or not fitted_state.is_closed
        gaps = np.ones(len(order))
        if self.is_exact:
            self.step = Step(**fitted_state.recall(key, lambda: asdict(find_step(apart, self.is_date))))
            gaps[~begins] = self.step.counted(apart).clip(max=LONGEST_GAP)
        else:
            self.step = Step(usual_gap(apart), True)
        self.fitted = Walk(order, codes, begins, np.zeros(len(order), dtype=bool), gaps)
        self._stops = np.argsort(order)  # of each row
        context.notes += [note for note in self._notes() if note not in context.notes]

    @property
    def name(self) -> str:
        return show(self.time) if self.time else self.place_column

    @property
    def is_date(self) -> bool:
        return isinstance(self.time, Name) and self.time.name in self.rows and self.rows.column(self.time.name).is_date

    def _notes(self) -> list[str]:
        length = self.step.words(self.is_date)
        if not self.step.is_whole:
            return [f"{self.name} is uneven, so ar is the correlation at a distance of {length}, and is positive."]
        if not (skipped := int((self.fitted.gaps - 1).sum())):
            return []
        unit = f"One step of {self.name} is {length}" if self.time else "Rows that were left out are steps in time"
        return [f"{unit}: the autocorrelation spans {plural(skipped, 'step')} without a row."]

    def _place(self, rows: Ints) -> str:
        return self.rows.place(np.isin(np.arange(len(self.rows)), rows))

    def require_whole_steps(self) -> None:
        if self.step.is_whole:
            return
        later = self.fitted.rows[~self.fitted.begins]
        apart = self.times[later] - self.times[self.before(1)[later]]
        usual = short_gap(apart)
        odd = misfits(apart, usual)
        cause = f"{self.name} is not in whole steps, as on {self._place(later[odd] if odd.any() else later)}"
        remedy = "Only ar() of order 1 takes uneven times. For more lags or ma(), give as time a column of steps"
        raise InputError(
            cause, self.where, f"{remedy}, such as the visit's number or round({self.name} / {usual:.3g})."
        )

    def _codes(self, rows: Table) -> Ints:
        return self.grouping.match(rows)[0] if self.grouping else np.zeros(len(rows), dtype=np.int64)

    def _times(self, rows: Table, codes: Ints) -> Floats:
        if self.time or self.place_column in rows:
            return self.columns.on(rows).finite(self.time or Name(self.place_column))
        return places(codes)

    def before(self, lag: int, rows: Ints | slice = slice(None)) -> Ints:
        """Returns for each of these fitted rows the one `lag` rows earlier in its series, or -1."""
        stops = self._stops[rows] - lag
        return np.where(stops >= self.firsts[self.codes[rows]], self.fitted.rows[stops.clip(0)], -1)

    @declaration
    def index_before(self, lag: int, writer: Writer) -> str:
        """Declares `before` as indexes into a vector with a zero put in front, which is where -1 points."""
        return writer.indexes(f"lag{lag}", self.before(lag) + 1, writer.row_count, about="1 + the earlier row, if any")

    def by_row(self, by_stop: Floats) -> Floats:
        found = np.empty_like(by_stop)
        found[self.fitted.rows] = by_stop
        return found

    def unbroken(self) -> Ints:
        """Returns for each fitted stop how many of the steps just before it have a row."""
        walk, stops = self.fitted, np.arange(len(self.rows))
        return stops - np.maximum.accumulate(np.where(walk.begins | (walk.gaps != 1), stops, 0))

    def _steps(self, code: int, times: Floats) -> tuple[Floats, Bools]:
        """Returns the step of each new row of a series, counted from the fitted end, and whether it is beyond that."""
        own = slice(*self.firsts[code : code + 2]) if code + 1 < len(self.firsts) else slice(0)
        fitted, gaps = self.times[self.fitted.rows[own]], self.fitted.gaps[own]
        if not len(fitted):
            fitted, gaps, continues = times.min(keepdims=True), np.ones(1), np.zeros(len(times), dtype=bool)
        else:
            continues = times > fitted[-1]
        outside = (times - times.clip(fitted[0], fitted[-1])) / self.step.length
        steps = np.interp(times, fitted, gaps.cumsum() - gaps.sum()) + outside
        if self.step.is_whole:
            steps = np.where(continues, 1 + np.rint(steps - 1).clip(0), np.rint(steps))
        return steps, continues

    def walk(self, rows: Table) -> Walk:
        if rows is self.rows:
            return self.fitted
        codes = self._codes(rows)
        times, continues = self._times(rows, codes), np.zeros(len(rows), dtype=bool)
        steps = times.copy()
        if self.time or self.place_column in rows:
            by_series = np.argsort(codes, kind="stable")
            for members in np.split(by_series, np.flatnonzero(_changes(codes[by_series]))[1:]):
                steps[members], continues[members] = self._steps(int(codes[members[0]]), times[members])
        order = np.lexsort((steps, continues, codes))
        codes, continues, steps = codes[order], continues[order], steps[order]
        begins = _changes(codes, continues)
        gaps = np.where(begins, np.where(continues, steps, 1), np.diff(steps, prepend=0))
        return Walk(order, codes, begins, continues, gaps.clip(max=LONGEST_GAP))
