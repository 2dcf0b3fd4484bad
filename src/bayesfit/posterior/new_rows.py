"""Rows to predict for: the fitted ones, a file's or a grid's. What the fit learned is reused, never learned again."""

from __future__ import annotations

import csv
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from bayesfit.arrays import Frame
from bayesfit.data.across_rows import with_group_summaries
from bayesfit.data.dates import EPOCH, iso
from bayesfit.data.doubts import refuse_new_codes
from bayesfit.data.factors import levels_key
from bayesfit.data.spelling import respelled
from bayesfit.data.steps import Steps
from bayesfit.data.table import Column, Table, in_order
from bayesfit.data.typed import table_from_columns
from bayesfit.errors import InputError, Location, listing, located, suggest
from bayesfit.formula.tree import Binary, Name, Tree, names_in
from bayesfit.model.model import Model
from bayesfit.posterior.dependence import chain, upstream
from bayesfit.terms.node import Node

GRID = "the grid"
GRID_POINTS, MAX_GRID_ROWS = 50, 10**7  # enough for a smooth curve, and the most that memory holds with ease
# `x=0:10:50`, `id=A,B` or a bare `x`; or columns with such a text, with their values, or with None.
GridLike = str | Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Rows:
    given: Table  # to show beside a result
    table: Table  # to compute on, with the derived columns
    pinned: tuple[str, ...] = ()  # derived columns that were set directly
    ungrouped: tuple[Node, ...] = ()  # the group terms for which a grid names no groups
    notes: tuple[str, ...] = ()
    following: tuple[str, ...] = ()  # mediators, which follow from their formulas. `table` has stand-ins for them
    fixed: tuple[str, ...] = ()  # the columns that a grid or --hold fixes at one value


def fitted_rows(model: Model) -> Rows:
    return Rows(model.source_rows, model.rows)


def new_rows(model: Model, given: Table, varied: Mapping[str, Column] | None = None) -> Rows:
    """No row is filtered or dropped. A derived column may stand in for the columns that it comes from.

    A mediator that the rows lack follows from its formula. They may also lack a column that is about to be `varied`.
    """
    if not len(given):
        raise InputError(f"{given.source} has no rows", remedy="Give a header and at least one row.")
    given = respelled(given, model.rows.columns)
    refuse_new_codes(given, model.source_rows, model.steps.sources(predictors(model)))
    given = model.steps.with_lags(given, model.steps.sources(names_in(*model.trees).values()).values())[0]
    lacking = [name for name in mediators(model) if not _is_given(model, given.columns, name)]
    stand_ins = {name: typical(model, name) for name in lacking}
    stand_ins |= {name: values for name, values in (varied or {}).items() if name not in given}
    table = given.with_columns({name: each.take(np.zeros(len(given), dtype=int)) for name, each in stand_ins.items()})
    standing = (name for name in model.steps.derived if name in table and is_derived(model, name))
    absent = model.rows.columns.keys() - table.columns.keys()  # a name that is not the model's column is a constant
    pinned = [name for name in standing if not absent.isdisjoint(model.steps.sources([name]))]
    return Rows(given, _derived(model, table, pinned), tuple(pinned), following=tuple(lacking))


def mediators(model: Model) -> list[str]:
    """The responses that other formulas read, each after those that it depends on."""
    return list(chain(model, settable(model)))


def _is_given(model: Model, columns: Collection[str], name: str) -> bool:
    """Whether the columns include this one, what it is derived from, or something derived from it."""
    steps = model.steps
    return bool(upstream(steps, [name]) & {*columns}) or name in upstream(steps, columns)


def _derived(model: Model, table: Table, pinned: Collection[str]) -> Table:
    steps = steps_without(model, pinned)
    for name in steps.sources(predictors(model)):
        if name in model.rows:
            _check_column(model, table, name)
    return with_group_summaries(model.columns.on(steps.derive(table)), model.trees)


def _check_column(model: Model, table: Table, name: str) -> None:
    """Checks that a predictor is there, complete, and of the kind that it was in the fit."""
    old, new, levels = fitted_column(model, name), table.column(name), tuple(model.columns.factors.get(name, ()))
    missing = new.missing(levels)
    if missing.any() and not old.missing(levels).any():
        raise InputError(
            f'column "{name}" has no value on {table.place(missing)}', remedy="Fill it, or remove the row."
        )
    if not is_category(model, name):
        bad = ~missing & (new.numbers is None or new.is_date != old.is_date or np.isnan(new.numbers))
        if bad.any():
            kind = "a date, such as 2020-12-31," if old.is_date else "a number"
            raise InputError(
                f'column "{name}" holds "{new.texts()[bad][0]}" where {kind} is needed, on {table.place(bad)}'
            )


def steps_without(model: Model, pinned: Collection[str]) -> Steps:
    """The data steps, which leave these derived columns as they are given."""
    kept = {name: tree for name, tree in model.steps.derived.items() if name not in pinned}
    return model.steps.replaced(derived=kept)


def is_derived(model: Model, name: str) -> bool:
    """A column that is derived from its own namesake counts as the file's."""
    return name not in model.steps.sources([name])


def fitted_column(model: Model, name: str, where: Location | None = None) -> Column:
    """A column of the fitted rows, on the scale that a grid gives it in."""
    is_raw = name in model.source_rows and not is_derived(model, name)
    return (model.source_rows if is_raw else model.rows).column(name, where)


def grouping_columns(node: Node) -> list[str]:
    return list(names_in(*(factor.tree for factor in node.grouping.factors))) if node.grouping else []


def predictors(model: Model, with_groupings: bool = False) -> list[str]:
    """The columns that the right sides read, some perhaps derived."""
    groupings = {name for node in model.nodes for name in grouping_columns(node)}

    def ungrouped(tree: Tree) -> Tree:
        is_bar = isinstance(tree, Binary) and tree.op in ("|", "||") and names_in(tree.right).keys() <= groupings
        return ungrouped(tree.children()[0]) if is_bar else tree.map(ungrouped)

    names = {*names_in(*map(ungrouped, model.trees)), *(groupings if with_groupings else ())}
    names |= {model.axis.column, model.axis.by or ""} if model.axis else set()
    return [name for name in model.used if name in names]


def conditions(model: Model) -> list[str]:
    """The columns on the left that a prediction needs: trials, errors and bounds."""
    calls = (call for each in model.likelihoods for call in each.response.additions.calls.items())
    names = names_in(*(call.call for kind, call in calls if kind not in ("cens", "weights")))
    return [name for name in model.used if name in names]


def is_category(model: Model, name: str) -> bool:
    is_factor = name in model.columns.factors or levels_key(Name(name)) in model.steps.fitted_state.entries
    if is_factor or (column := fitted_column(model, name)).numbers is None:
        return True
    # Labels that mix numbers and text, in a column that only says which rows go together.
    return column.codes is not None and bool(np.isnan(column.numbers[~column.missing()]).any())


def ordered_levels(model: Model, name: str, column: Column, seen: Collection[str]) -> list[str]:
    """These labels of a column, in the order that the spec or the file declares."""
    declared = model.columns.factors.get(name) or column.levels
    return [level for level in declared if level in seen] + in_order(list(set(seen).difference(declared)))


def levels_of(model: Model, name: str) -> list[str]:
    """The levels of a column that occur in the fitted rows, in order."""
    column = fitted_column(model, name)
    seen = set(column.texts()[~column.missing(tuple(model.columns.factors.get(name, ())))])
    return ordered_levels(model, name, column, seen)


def typical(model: Model, name: str) -> Column:
    """One cell: the commonest level, the median of whole numbers and dates, or else the mean. Weights count."""
    column = fitted_column(model, name)
    present = np.flatnonzero(~column.missing(tuple(model.columns.factors.get(name, ()))) & (model.weights > 0))
    if not len(present):
        return column.take(slice(1))
    weights = model.weights[present]
    if column.numbers is None or is_category(model, name):
        codes = column.labelled[0][present]
        return column.take(present[[np.argmax(codes == np.bincount(codes, weights).argmax())]])
    numbers = column.numbers[present]
    if column.is_date or np.all(numbers % 1 == 0):
        order = np.argsort(numbers)
        return column.take(present[order[[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]])
    return Column(np.array([np.average(numbers, weights=weights)]))


def column_of(values: Any) -> Column:
    """Reads values as a file's cells are read."""
    return table_from_columns({"value": values}, GRID).column("value")


def _spaced(low: float, high: float, count: int, is_date: bool) -> Column:
    numbers = np.linspace(low, high, count)
    if not is_date:
        # Without the last bit of rounding error, so that 0.3 is shown as such.
        return Column(numbers.round(13 - math.floor(math.log10(max(abs(low), abs(high)) or 1))))
    is_daily = low % 1 == high % 1 == 0 and abs(high - low) >= count - 1
    seconds = numbers.round() * 86400 if is_daily else (numbers * 86400).round()
    return column_of([iso(EPOCH + timedelta(seconds=value)) for value in seconds.tolist()])


def read_values(text: str, levels: Collection[str] = ()) -> Column:
    """Reads `0:10:50` as from, to and how many, and anything else as a list with CSV's quotes."""
    parts = text.split(":")
    if text not in levels and "," not in text and len(parts) in (2, 3):
        ends, count = column_of(parts[:2]), parts[2].strip() if parts[2:] else str(GRID_POINTS)
        if ends.numbers is not None and np.isfinite(ends.numbers).all():
            if not (count.isdecimal() and len(count) < 10 and 2 <= int(count) <= MAX_GRID_ROWS):
                remedy = "Write from:to:count, as in 0:10:50. The last number is not a step."
                raise InputError(f"the count must be a whole number from 2 to {MAX_GRID_ROWS:,}", remedy=remedy)
            return _spaced(ends.numbers[0], ends.numbers[1], int(count), ends.is_date)
    cells = [text] if text in levels else next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [""])
    if not all(cell.strip() for cell in cells):
        raise InputError("a value is missing", remedy="Write x=0:10:50 for a range, or x=a,b for a list.")
    return column_of(cells)


def _all_values(model: Model, name: str) -> Column:
    column = fitted_column(model, name)
    if column.numbers is None or is_category(model, name):
        first = {text: row for row, text in reversed(list(enumerate(column.texts())))}
        return column.take(np.array([first[level] for level in levels_of(model, name)]))
    values = np.unique(column.numbers[~np.isnan(column.numbers) & (model.weights > 0)])
    if (len(values) <= 2 or (len(values) <= GRID_POINTS and np.all(values % 1 == 0))) and not column.is_date:
        return Column(values)
    return _spaced(values[0], values[-1], GRID_POINTS, column.is_date)


def read_grid(grid: GridLike, model: Model | None = None, option: str = "--grid") -> dict[str, Column]:
    """Each column's values. With a model, a bare name stands for its levels or its range."""
    if isinstance(grid, Mapping):
        entries = [(name, values, None) for name, values in grid.items()]
    else:
        split = ((text, *text.partition("=")) for text in ([grid] if isinstance(grid, str) else grid))
        entries = [(a.strip(), b if equals else None, Location.of_option(option, text)) for text, a, equals, b in split]  # type: ignore[misc]
    axes: dict[str, Column] = {}
    for written, values, where in entries:
        name = written.strip("`")
        with located(where):
            if name in axes:
                raise InputError(f"{name} is given twice", remedy=f"List its values once, as in {name}=a,b.")
            if model and name not in (known := settable(model)):
                remedy = suggest(name, known, "It reads") if known else "It has no predictors."
                raise InputError(f'the model does not depend on a column "{name}"', remedy=remedy)
            if isinstance(values, str):
                axes[name] = read_values(values, fitted_column(model, name).labels if model else ())
            elif values is not None:
                axes[name] = column_of(values if np.ndim(values) else [values])
            elif model:
                axes[name] = _all_values(model, name)
            else:
                raise InputError(f"{name} needs values", remedy=f"Write {name}=0:10:50, or {name}=a,b.")
    return axes


def refuse_both(grid: GridLike, data: object) -> None:
    if grid and data is not None:
        raise InputError("rows come from a file or from a grid, not from both", remedy="Leave one out.")


def bare_names(grid: GridLike) -> list[str]:
    """The columns that are given no values."""
    if isinstance(grid, Mapping):
        return [name.strip("`") for name, values in grid.items() if values is None]
    return [text.strip().strip("`") for text in ([grid] if isinstance(grid, str) else grid) if "=" not in text]


def settable(model: Model) -> list[str]:
    """The columns that a prediction depends on, at any step from the file to the formula."""
    names = dict.fromkeys([*predictors(model, with_groupings=True), *conditions(model)])
    for name, tree in reversed(model.steps.derived.items()):
        if name in names:
            names.update(dict.fromkeys(source for source in names_in(tree) if source in model.rows))
    return list(names)


def size_of(column: Column) -> int:
    return len(column.numbers if column.codes is None else column.codes)  # type: ignore[arg-type]


def crossed(axes: Mapping[str, Column], repeats: int = 1) -> Table:
    """Every combination. The first column changes fastest."""
    sizes = [repeats, *map(size_of, axes.values())]
    if not 0 < (count := math.prod(sizes)) <= MAX_GRID_ROWS:
        raise InputError(f"the grid has {count:,} rows", remedy=f"It may have 1 to {MAX_GRID_ROWS:,}.")
    places = [np.arange(count) // step % size for step, size in zip(np.cumprod(sizes), sizes[1:], strict=False)]
    columns = {name: column.take(at) for (name, column), at in zip(axes.items(), places, strict=True)}
    return Table(GRID, columns, np.arange(1, count + 1))


def _names_groups(steps: Steps, node: Node, columns: Collection[str]) -> bool:
    return all(name in columns for name in steps.sources(grouping_columns(node)))


def with_values(model: Model, rows: Rows, columns: Mapping[str, Column]) -> Rows:
    """The rows with these columns set, and all that derives from them worked out again."""
    pinned = list(dict.fromkeys([*rows.pinned, *(name for name in columns if is_derived(model, name))]))
    steps = steps_without(model, pinned)
    # What a grid holds but does not show is still needed.
    hidden = {name: column for name, column in rows.table.columns.items() if name not in steps.derived}
    given = rows.given.with_columns(columns)
    table = _derived(model, given.with_columns({**hidden, **given.columns}), pinned)
    needed, notes = steps.sources(predictors(model)), list(rows.notes)
    for name in pinned[len(rows.pinned) :]:
        if shared := [source for source in model.steps.sources([name]) if source in needed]:
            notes.append(f"{name} is set apart from {listing(shared)}, which it comes from and the model also reads.")
    ungrouped = [node for node in rows.ungrouped if not _names_groups(steps, node, columns)]
    following = tuple(name for name in rows.following if not _is_given(model, columns, name))
    held = tuple(name for name in rows.fixed if name not in columns)
    return Rows(given, table, tuple(pinned), tuple(ungrouped), tuple(notes), following, held)


def grid_rows(model: Model, grid: GridLike) -> Rows:
    """Other predictors are held at typical values, and groupings that the grid does not name are left out.

    Mediators that it does not name follow from their formulas.
    """
    axes = read_grid(grid, model)
    following = [name for name in mediators(model) if not _is_given(model, axes, name)]
    steps = steps_without(model, [name for name in axes if is_derived(model, name)])
    ungrouped = [node for node in model.nodes if not _names_groups(steps, node, axes)]
    shown = steps.sources([*predictors(model), *conditions(model)])
    held = [name for name in steps.sources(settable(model)) if name in model.rows and name not in axes]
    read = steps.sources([*shown, *predictors(model, with_groupings=True)])
    held, behind = [name for name in held if name in read], upstream(model.steps, following)
    table = crossed(axes | {name: typical(model, name) for name in held})
    fixed = [name for name in held if name in shown and name not in behind]
    rows = Rows(table.without({*held} - {*fixed}), table, (), tuple(ungrouped), (), tuple(following), tuple(fixed))
    return with_values(model, rows, {name: table.columns[name] for name in axes})


def holding(model: Model, rows: Rows, hold: GridLike) -> tuple[Rows, list[str]]:
    """The rows with these columns fixed, and their names. Without a value, one stays as the rows have it."""
    bare = bare_names(hold)
    axes, cells = read_grid(hold, model, "--hold"), {}
    for name, values in axes.items():
        if name not in bare and size_of(values) > 1:
            raise InputError(f"{name} can be held at one value only", remedy="For several, use --grid or --vary.")
        if name not in bare or any(_is_given(model, [name], each) for each in rows.following):
            cells[name] = (typical(model, name) if name in bare else values).take(np.zeros(len(rows.table), dtype=int))
    if not cells:
        return rows, list(axes)
    changed = with_values(model, rows, cells)
    return replace(changed, fixed=(*changed.fixed, *cells)), list(axes)


def as_frame(table: Table) -> Frame:
    """The table for output, with each cell as it was spelled."""
    return {
        name: whole_if_possible(column.numbers)
        if column.codes is None and column.numbers is not None
        else column.texts()
        for name, column in table.columns.items()
    }


def whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    is_whole = np.all(np.abs(numbers) < 2**53) and np.all(numbers % 1 == 0)
    return numbers.astype(np.int64) if is_whole else numbers
