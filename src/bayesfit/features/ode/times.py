"""When each series of an ODE starts."""

from __future__ import annotations

import re

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.evaluate import Columns
from bayesfit.data.factors import Factor
from bayesfit.data.steps import Steps
from bayesfit.data.table import Table
from bayesfit.errors import InputError, suggest
from bayesfit.features.ode.stops import SAME_TIME
from bayesfit.formula.tree import Name, Text, Tree, spell
from bayesfit.frozen import Frozen
from bayesfit.spec.document import Document

SECONDS_PER_DAY = 86400  # dates are held as days
DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:]+)?")


def read_start(document: Document, written: object) -> Tree | None:
    """`start` as one expression. A date is not a subtraction."""
    if not isinstance(written, str):
        return None
    if DATE.fullmatch(text := written.strip("\"'")):
        return Text(text, where=document.at("ode", "start"))
    return document.tree(written, "ode", "start")


def _earliest(series: Ints, times: Floats, count: int) -> Floats:
    found = np.full(count, np.inf)
    np.fmin.at(found, series, times)
    return found


class Times(Frozen):
    """`start` is an expression, or else each fitted series has its own in `starts`."""

    def __init__(self, document: Document, time: Name, by: Name | None, start: Tree | None, columns: Columns) -> None:
        self.document, self.time, self.start, self.columns = document, time, start, columns
        self.factor = Factor(by, columns) if by else None
        self.labels = self.factor.levels if self.factor else [""]
        self.series = self.factor.codes(columns.table) if self.factor else np.zeros(len(columns.table), dtype=np.intp)
        self.first_rows = _earliest(self.series, columns.finite(time), len(self.labels))
        self.starts = self.first_rows

    def learn(self, file: Table, given: dict[str, float]) -> None:
        """Takes each series' first time in the whole file, unless it is given."""
        for name in given.keys() - set(self.labels):
            remedy = suggest(name, self.labels, "The series are") if self.factor else "Give one time, or add ode.by."
            raise InputError(f'no series is named "{name}"', self.document.key_at("ode", "start", name), remedy)

        def first_times() -> list[float | None]:
            found = np.fmin(self._first_in(file), self.first_rows).tolist()
            return [given.get(name, t if t < np.inf else None) for name, t in zip(self.labels, found, strict=True)]

        self.starts = np.array(self.columns.fitted_state.recall("starts of the series", first_times), dtype=float)

    def _first_in(self, file: Table) -> Floats:
        steps, by = Steps(self.document, self.columns.fitted_state), [self.factor.tree] if self.factor else []
        names = steps.sources(tree.name for tree in (self.time, *by) if isinstance(tree, Name))
        usable = np.ones(len(file), dtype=bool)
        for name, column in ((name, file.column(name)) for name in names if name in file):
            usable &= ~column.missing(tuple(self.labels))
            if column.numbers is not None and Name(name) not in by:
                usable &= np.isfinite(column.numbers)
        rows = steps.derive(file.without(file.columns.keys() - names).take(np.flatnonzero(usable)))
        series, unseen = self.factor.match(rows) if self.factor else (np.zeros(len(rows), dtype=np.intp), [])
        return _earliest(series, rows.numbers(self.time.name), len(self.labels) + len(unseen))[: len(self.labels)]

    @property
    def shared_start(self) -> float | None:
        found = np.unique(self.starts[np.isfinite(self.starts)])
        return float(found[0]) if len(found) == 1 else None

    def restated(self) -> str | dict[str, float] | None:
        """A `start` that gives these starts from the rows used, if their own first times would not."""
        differ = np.flatnonzero(np.isfinite(self.first_rows) & (self.starts != self.first_rows))
        if not len(differ):
            return None
        if self.shared_start is not None:
            return spell(self.shared_start)
        return {self.labels[k]: float(self.starts[k]) for k in differ}

    def shown(self, time: float) -> str:
        if self.columns.table.column(self.time.name).is_date:
            return str(np.datetime64(round(time * SECONDS_PER_DAY), "s")).removesuffix("T00:00:00")
        return spell(time)

    def _starts_of(self, rows: Table, times: Floats) -> Floats:
        if isinstance(self.start, Text):
            if not self.columns.table.column(self.time.name).is_date:
                raise InputError(f"{self.time.name} holds no dates", self.start.where, "Give a number.")
            return np.full(len(rows), self.columns.pair(self.time, self.start)[1])
        if self.start:
            return self.columns.on(rows).finite(self.start)
        if self.shared_start is not None or not self.factor:
            return np.full(len(rows), self.shared_start)
        series, unseen = self.factor.match(rows)
        known = np.append(self.starts, np.full(len(unseen), np.nan))
        return np.where(np.isfinite(known), known, _earliest(series, times, len(known)))[series]

    def __call__(self, rows: Table) -> tuple[Floats, Floats]:
        """Each row's start, and its time or NaN before the start.

        A new series starts as all the fitted ones do, or else at its first row.
        """
        times = self.columns.on(rows).finite(self.time)
        starts = self._starts_of(rows, times)
        early = times < starts - SAME_TIME * np.abs(starts)
        # A grid of times crossed with series must be able to span them all.
        is_fitted = rows is self.columns.table
        if (wrong := early if is_fitted else early & (times < self.first_rows.min())).any():
            cause = f"{self.time.name} is before the start, {self.shown(starts[wrong][0])}, on {rows.place(wrong)}"
            remedy = "States are solved forwards only. Leave those rows out, or fit with an earlier ode.start."
            raise InputError(cause, self.start.where if self.start else self.time.where, remedy)
        return starts, np.where(early, np.nan, np.maximum(times, starts))
