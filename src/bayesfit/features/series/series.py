"""Rows as time series: their order and steps within each group, and where new rows fall among the fitted times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, plural
from bayesfit.formula.tree import Name, Tree, label, show
from bayesfit.frozen import Frozen
from bayesfit.stancode.writer import Writer, declaration
from bayesfit.terms.context import Context

# A gap may miss a whole number of steps by this much of a step, as months do, or by this fraction of its length.
STEP_SLACK, GAP_SLACK = 0.15, 0.01
# A step shorter than the usual short gap must divide the gaps this closely, or any times would fit one.
FINE_SLACK, FINEST = 0.02, 4
# Gaps are too few to decide the step if they are under this fraction of all.
RARE = 0.1
MONTH = 365.25 / 12
# Round lengths of time in days, none over ten times the one before.
DURATIONS = {
    **{"second": 1 / 86400, "10 seconds": 1 / 8640, "minute": 1 / 1440, "10 minutes": 1 / 144, "hour": 1 / 24},
    **{"6 hours": 1 / 4, "day": 1.0, "week": 7.0, "month": MONTH, "quarter": 3 * MONTH, "year": 12 * MONTH},
    "decade": 120 * MONTH,
}
# Steps are counted in Stan's integers. Nothing of a stationary series outlasts so many.
LONGEST_GAP = 2.0**30


@dataclass(frozen=True)
class Step:
    length: float
    is_whole: bool  # whether rows lie whole steps apart, or else time is continuous

    def words(self, is_date: bool) -> str:
        named = (name for name, days in DURATIONS.items() if is_date and abs(self.length / days - 1) < 0.02)
        name = next(named, f"{self.length:.4g} days" if is_date else f"{self.length:.4g}")
        return name if name[0].isdigit() else f"1 {name}"


def misfits(gaps: Floats, length: float, slack: float = STEP_SLACK) -> Bools:
    """Marks the gaps that are no whole number of such steps."""
    steps = gaps / length
    return np.abs(steps - np.rint(steps).clip(1)) > np.maximum(slack, GAP_SLACK * steps)


def short_gap(gaps: Floats) -> float:
    """Returns the mean of the shortest gaps that are common, so that months come to 30.4 days."""
    near = gaps / np.quantile(gaps, RARE, method="lower")
    return float(gaps[np.abs(near - 1) <= 2 * STEP_SLACK].mean())


def _refined(gaps: Floats, length: float) -> float:
    """Each round takes in longer gaps, once the length is sure enough to count their steps."""
    for most in (4, 16, 64):
        near = gaps[gaps < (most + 0.5) * length]
        length = float(near.sum() / np.rint(near / length).clip(1).sum()) if len(near) else length
    return length


def find_step(gaps: Floats, is_date: bool) -> Step:
    """Returns the longest step of which all gaps are multiples. Failing that, a round length near the median gap."""
    short = short_gap(gaps)
    is_finer = np.mean(misfits(gaps, short)) >= RARE
    for parts in range(1, FINEST + 1 if is_finer else 2):
        length = _refined(gaps, short / parts)
        if not misfits(gaps, length, STEP_SLACK if parts == 1 else FINE_SLACK).any():
            return Step(length, True)
    # Far from the gaps' length, a flat prior on the correlation over one step would say much about theirs.
    most = 2 * float(np.median(gaps))
    fitting = [days for days in DURATIONS.values() if is_date and days <= most]
    return Step(max(fitting, default=float(10 ** np.floor(np.log10(most)))), False)


def place_column(groups: Sequence[Tree]) -> str:
    """Names the column that stands in for time once rows have been left out of series in the file's order."""
    return f"place in {':'.join(map(label, groups)) or 'series'}"


def places(codes: Ints) -> Floats:
    """Returns each row's place among the rows of its code, from 1."""
    order = np.argsort(codes, kind="stable")
    found = np.empty(len(codes))
    found[order] = 1 + np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return found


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
        self.name = show(time) if time else self.place_column
        self.is_date = isinstance(time, Name) and time.name in self.rows and self.rows.column(time.name).is_date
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
            steps = apart / self.step.length
            gaps[~begins] = (np.rint(steps).clip(1) if self.step.is_whole else steps).clip(max=LONGEST_GAP)
        else:
            is_usual = np.abs(apart / np.quantile(apart, 0.5, method="lower") - 1) < 0.5
            self.step = Step(float(apart[is_usual].mean()), True)
        self.fitted = Walk(order, codes, begins, np.zeros(len(order), dtype=bool), gaps)
        self.stops = np.argsort(order)  # each row's place in that walk
        context.notes += [note for note in self._notes() if note not in context.notes]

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
        examples = f"the visit's number or round({self.name} / {usual:.3g})"
        raise InputError(cause, self.where, f"{remedy}, such as {examples}.")

    def _codes(self, rows: Table) -> Ints:
        return self.grouping.match(rows)[0] if self.grouping else np.zeros(len(rows), dtype=np.int64)

    def _times(self, rows: Table, codes: Ints) -> Floats:
        if self.time or self.place_column in rows:
            return self.columns.on(rows).finite(self.time or Name(self.place_column))
        return places(codes)

    def before(self, lag: int, rows: Ints | slice = slice(None)) -> Ints:
        """Returns for each of these fitted rows the one `lag` rows earlier in its series, or -1."""
        stops = self.stops[rows] - lag
        return np.where(stops >= self.firsts[self.codes[rows]], self.fitted.rows[stops.clip(0)], -1)

    @declaration
    def index_before(self, lag: int, writer: Writer) -> str:
        """Declares `before` as indexes into a vector with a zero put in front, which is where -1 points."""
        return writer.indexes(f"lag{lag}", self.before(lag) + 1, writer.row_count, about="1 + the earlier row, if any")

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
