"""Which columns a figure of predictions runs along, colours by and splits by, and the rows to predict for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data import weighted
from bayesfit.data.dates import as_moments
from bayesfit.data.table import Column
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.formula.tree import Call, Name, Number, Tree, names_in
from bayesfit.model.model import Model
from bayesfit.posterior import new_rows as new
from bayesfit.posterior.new_rows import Rows
from bayesfit.posterior.run import Run
from bayesfit.report.figures.axis_values import AXIS_POINTS, POINTS, evenly, is_defined, is_stepped, spaced
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import exposure_columns
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import COLOURS

FEW_VALUES, MOST_LEVELS = 6, 60  # as many as get a colour each unasked, and as fit along an axis
NEW_GROUP = "(a new group)"


def cells(column: Column) -> Any:
    """The column's cells as a grid takes them."""
    return column.numbers if column.codes is None else column.texts()


def is_discrete(model: Model, name: str) -> bool:
    """A category, or a number with just two values."""
    numbers = new.fitted_column(model, name).numbers
    if numbers is None or new.is_category(model, name) or (model.axis and name == model.axis.by):
        return True
    is_axis = model.axis is not None and name == model.axis.column
    return not is_axis and bool(np.all((numbers == numbers.min()) | (numbers == numbers.max())))


def varies_within(model: Model, name: str, other: str | None) -> bool:
    """False for a county's uranium within counties."""
    if not other or other == name or other not in new.settable(model):
        return other != name
    (own, _), (groups, labels) = (new.fitted_column(model, each).labelled for each in (name, other))
    is_grouping = is_discrete(model, other) or len(labels) <= FEW_VALUES
    return not is_grouping or len(np.unique(groups * (int(own.max()) + 2) + own)) > len(np.unique(groups))


def shown_predictors(run: Run) -> list[str]:
    """The predictors to draw along, in the file's own units wherever one is derived from a single column.

    Exposures and errors are left out, and mediators come last.
    """
    model = run.model

    def original(name: str) -> str:
        sources = [source for source in model.steps.sources([name]) if source in model.rows]
        is_axis = model.axis is not None and name == model.axis.column
        return sources[0] if len(sources) == 1 and not is_axis and not is_discrete(model, name) else name

    def proper_part(tree: Tree) -> Tree:
        match tree:
            case Call("offset"):
                return Number(0)
            case Call("me", (measured, *_)):
                return measured
        return tree.map(proper_part)

    proper = {*names_in(*map(proper_part, model.trees)), *([model.axis.column] if model.axis else [])}
    proper -= {each.name for likelihood in model.likelihoods for each in exposure_columns(run, likelihood)}
    names = dict.fromkeys(original(name) for name in new.predictors(model) if name in proper)
    return sorted(names, key=new.mediators(model).__contains__)


@dataclass
class Split:
    """A column and the values of it that are shown."""

    name: str
    values: Column
    is_discrete: bool

    @classmethod
    def of(cls, name: str, column: Column) -> Split:
        """Shows the column's first cell alone."""
        return cls(name, column.take(slice(1)), column.codes is not None)

    def take(self, places: Ints | slice) -> Split:
        return replace(self, values=self.values.take(places))

    @cached_property
    def labels(self) -> list[str]:
        if self.is_discrete or self.values.is_date or self.values.numbers is None:
            return self.values.texts().tolist()
        return [f"{value:.6g}" for value in self.values.numbers]

    @property
    def held(self) -> str:
        """The name and the first value, with the digits that a reader needs."""
        numbers = self.values.numbers
        if self.is_discrete or self.values.is_date or numbers is None or not 0 < abs(numbers[0]) < 1000:
            return f"{self.name} = {self.labels[0]}"
        return f"{self.name} = {numbers[0]:.4g}"

    def codes(self, column: Column) -> Ints:
        """Each cell's place among the values: the nearest for a number, and -1 for a level that is not shown."""
        if not self.is_discrete and column.numbers is not None and self.values.numbers is not None:
            order = np.argsort(self.values.numbers)
            ordered = self.values.numbers[order]
            return order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, column.numbers)]
        places, (codes, labels) = {label: i for i, label in enumerate(self.labels)}, column.labelled
        return np.array([*(places.get(label, -1) for label in labels), -1])[codes]

    def positions(self, column: Column) -> Floats:
        """Each cell's position along an axis."""
        if self.is_discrete or column.numbers is None:
            return np.where((codes := self.codes(column)) < 0, np.nan, codes)
        return column.numbers

    @property
    def scale(self) -> Scale:
        if self.is_discrete:
            return Scale(self.name, levels=tuple(self.labels))
        is_whole = self.values.numbers is not None and bool(np.all(self.values.numbers % 1 == 0))
        return Scale(self.name, is_whole=is_whole, is_date=self.values.is_date)


class Roles(NamedTuple):
    x: str | None
    by: str | None = None
    facet: str | None = None


class View:
    """The columns and rows of one figure of predictions. Any of `x`, `by` and `facet` may be None."""

    def __init__(self, sheet: Sheet, model: Model, options: Options, usual: Roles, panels: int) -> None:
        """The `usual` columns take the roles that the options leave open. Each facet takes so many `panels`."""
        self.sheet, self.model, self.options = sheet, model, options
        self.given = new.read_grid(options.grid, model)
        self._file = None if options.new is None else new.new_rows(model, options.new)
        names = self._roles(usual)
        self.x, self.by, self.facet = (self._split(name, role) if name else None for role, name in names.items())
        if self.by and len(self.by.labels) > len(COLOURS):
            cause = f"{self.by.name} has {len(self.by.labels):,} values, and there are {len(COLOURS)} colours"
            remedy = f"Use --facet {self.by.name}, or choose some with --grid {self.by.name}=a,b."
            raise InputError(cause, remedy=remedy)
        if self.facet:
            name = self.facet.name
            kept = sheet.first(self.facet.labels, f"levels of {name}", f"--grid {name}=a,b", panels)
            self.facet = self.facet.take(slice(len(kept)))
        if self.x and self.x.is_discrete and len(self.x.labels) > MOST_LEVELS:
            sheet.caption(f"The first {MOST_LEVELS} of {len(self.x.labels):,} levels of {self.x.name}.")
            self.x = self.x.take(slice(MOST_LEVELS))
        self._own: list[str] = []  # the columns that are held at each facet's own value

    def _roles(self, usual: Roles) -> dict[str, str | None]:
        x, model, known = usual.x, self.model, new.settable(self.model)
        roles = {"x": self.options.x, "by": self.options.by, "facet": self.options.facet}
        for role, name in roles.items():
            if name and (name not in known or list(roles.values()).count(name) > 1):
                cause = f"{name} is named twice" if name in known else f'the model does not depend on a column "{name}"'
                remedy = suggest(name, known, "It reads") if known else "It has no predictors."
                raise InputError(cause, Location.of_option(f"--{role}", name), remedy)
        free = [name for name, values in self.given.items() if new.size_of(values) > 1 and name not in roles.values()]
        is_open = x not in roles.values() and (x not in self.given or x in free)
        numbers = (name for name in free if not is_discrete(model, name))
        roles["x"] = roles["x"] or next(numbers, None) or (x if is_open else None) or next(iter(free), None)
        for name in (name for name in free if name != roles["x"]):
            is_few = new.size_of(self.given[name]) <= FEW_VALUES
            role = "by" if not roles["by"] and (is_few or roles["facet"]) else "facet"
            if roles[role]:
                cause = f"too many columns vary: {listing(filter(None, [*roles.values(), name]))}"
                remedy = "A figure has room for three: along the axis, in colours and in panels."
                raise InputError(cause, remedy=remedy)
            roles[role] = name
        for role, name in (("facet", usual.facet), ("by", usual.by)):
            if not roles[role] and name not in (*roles.values(), *self.given):
                roles[role] = name
        return roles

    def _split(self, name: str, role: str) -> Split:
        model, discrete = self.model, is_discrete(self.model, name)
        column = self.column(self._file, name) if self._file else new.fitted_column(model, name)
        if name in self.given:
            return Split(name, self.given[name], discrete)
        if discrete and not self._file:
            return Split(name, new.read_grid([name], model)[name], True)
        if discrete or column.numbers is None:
            return Split(name, column.take(np.sort(np.unique(column.labelled[0], return_index=True)[1])), True)
        weights = np.ones(len(column.numbers)) if self._file else model.weights
        counted = np.flatnonzero((weights > 0) & ~np.isnan(column.numbers))
        numbers, column, weights = column.numbers[counted], column.take(counted), weights[counted]
        values, first = np.unique(numbers, return_index=True)
        if role == "x" and len(values) > 1 and not is_stepped(model, name):
            x = spaced(values, AXIS_POINTS if model.axis else POINTS, self.sheet.is_log("x") and not column.is_date)
            moments = np.unique(as_moments(x)).astype(str) if column.is_date else x
            return Split(name, new.column_of(moments), False)
        if role == "x" or len(values) <= FEW_VALUES:
            return Split(name, column.take(first[evenly(len(first), AXIS_POINTS)]), False)
        nearest = [np.abs(values - weighted.quantile(numbers, weights, prob)).argmin() for prob in (0.1, 0.5, 0.9)]
        return Split(name, column.take(first[np.unique(nearest)]), False)

    @staticmethod
    def column(rows: Rows, name: str) -> Column:
        return (rows.given if name in rows.given else rows.table).column(name)

    @property
    def splits(self) -> list[Split]:
        return [split for split in (self.x, self.by, self.facet) if split]

    def _grid(self, extra: Mapping[str, Any]) -> Rows:
        axes = {split.name: split.values for split in self.splits}
        axes |= {name: values for name, values in self.given.items() if name not in axes}
        rows = new.grid_rows(self.model, {name: cells(values) for name, values in axes.items()} | dict(extra))
        if not (self.facet and self.facet.is_discrete):
            return rows
        # A dose or a county's uranium belongs to its facet, where a typical value would be wrong.
        codes = self.facet.codes(new.fitted_column(self.model, self.facet.name))
        members, first = np.flatnonzero(codes >= 0), np.full(len(self.facet.labels), -1)
        first[codes[members]] = members
        own = {}
        for name in rows.given.columns.keys() - axes.keys() - extra.keys():
            column = new.fitted_column(self.model, name)
            values = np.asarray(column.numbers if column.codes is None else column.codes)
            if first.min() >= 0 and np.array_equal(values[members], values[first[codes[members]]]):
                own[name] = column.take(first[self.facet.codes(rows.given.column(self.facet.name))])
        self._own = list(own)
        return new.with_values(self.model, rows, own)

    @cached_property
    def rows(self) -> Rows:
        return self._file or self._grid({})

    def leave_out_undefined(self) -> bool:
        """Drops the values of the axis at which the model has none, and says whether there were such."""
        if self._file or not self.x or self.x.is_discrete:
            return False
        x, name = self.x.positions(self.x.values), self.x.name
        is_bad = np.isin(x, self.x.positions(self.column(self.rows, name))[~is_defined(self.model, self.rows.table)])
        if is_bad.all() or not is_bad.any():
            return False
        bad = self.x.take(np.flatnonzero(is_bad)).labels
        where = f"{len(bad):,} values of {name} from {bad[0]} to {bad[-1]}" if bad[1:] else f"{name} = {bad[0]}"
        self.sheet.caption(f"The model is undefined at {where}.")
        self.x = self.x.take(np.flatnonzero(~is_bad))
        del self.rows
        return True

    def for_new_groups(self) -> tuple[Rows, list[str]]:
        """The same rows in a group that was not fitted, for each grouping that they do not name."""
        factors = [factor for node in self.rows.ungrouped if node.grouping for factor in node.grouping.factors]
        taken = {*self.rows.given.columns, *new.predictors(self.model)}
        names = dict.fromkeys(f.tree.name for f in factors if isinstance(f.tree, Name) and f.tree.name not in taken)
        if self.options.groups or not names:
            return self.rows, []
        return self._grid({name: [NEW_GROUP] for name in names}), list(names)

    def held(self) -> list[str]:
        """The other columns' values, in words."""
        varied = {*(split.name for split in self.splits), *self.rows.given.columns.keys() & self._own}
        others = (Split.of(name, column) for name, column in self.rows.given.columns.items() if name not in varied)
        return [] if self._file else [split.held for split in others]

    def observed(self) -> Ints:
        """The fitted rows that belong in the figure."""
        fixed = [Split(name, values, is_discrete(self.model, name)) for name, values in self.given.items()]
        inside = np.any([self.model.weights_of(each) > 0 for each in self.model.likelihoods], axis=0)
        for split in (*self.splits, *fixed):
            if split.is_discrete:
                inside &= split.codes(new.fitted_column(self.model, split.name)) >= 0
        return np.flatnonzero(inside)

    def locate(self, read: Callable[[str], Column], count: int) -> tuple[Floats, Ints, Ints]:
        """The position, colour and facet of each of some rows, whose columns `read` gives."""
        zeros = np.zeros(count, dtype=np.intp)
        by, facet = (split.codes(read(split.name)) if split else zeros for split in (self.by, self.facet))
        return self.x.positions(read(self.x.name)) if self.x else zeros.astype(float), by, facet
