"""A forest of averages or contrasts: worked out from a run, or read from the table that a command printed."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats, Frame, Ints
from bayesfit.data.table import Table
from bayesfit.errors import InputError, listing
from bayesfit.posterior.estimands import Estimands
from bayesfit.posterior.select import INDEXES, of_columns, table_draws
from bayesfit.report.figures.forest import Forest, draw_forests, point_and_intervals
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import percent, styled

POINTS = ("median", "mode", "map", "mean", "estimate")  # a table's columns, the preferred one first
# By the value that means no effect.
QUANTITIES = {0: "Difference", 1: "Ratio", None: "Estimate"}
TAKES = ("pars", "probs", "interval", "sort", "exp", "ncol")


@dataclass(frozen=True)
class Results:
    forest: Forest
    about: Sequence[str] = ()

    @classmethod
    def of_estimands(cls, found: Estimands, options: Options = Options()) -> Results:
        labels, noun, title = _labelled(found.keys, len(found.names))
        rows = _matching(labels, options)
        summary = point_and_intervals([_shown(found.draws[:, rows], options)], options.widths(), options.interval)
        forest = _forest(labels[rows].tolist(), *summary, found.null, options)
        quantity = "Average" if found.null is None and not options.exp else forest.quantity
        return cls(replace(forest, quantity=quantity, noun=noun, title=title), [*found.about, *found.notes])

    @classmethod
    def of_table(cls, table: Table, options: Options, about: Sequence[str] = ()) -> Results:
        """Reads a table of draws, or of their summaries."""
        prefix = "pred_" if "pred_lower" in table else ""
        if f"{prefix}lower" in table and f"{prefix}upper" in table and len(table):
            return cls(_of_summaries(table, prefix, options), about)
        if INDEXES[-1] not in table:
            remedy = "Give a run, or what contrast or predict --average prints, with --draws or without."
            raise InputError(f"{table.source} holds neither estimates with intervals nor draws", remedy=remedy)
        chosen = table_draws(table).matching(options.pars)
        summary = point_and_intervals([_shown(chosen.matrix(), options)], options.widths(), options.interval)
        return cls(_forest(chosen.names, *summary, None, options), about)


def _shown(values: Floats, options: Options) -> Floats:
    return np.exp(values) if options.exp else values


def _labelled(keys: Frame, count: int) -> tuple[np.ndarray, str, str]:
    """Each row's label, what the labels are of, and a title of what all rows share."""
    if "contrast" in keys and len(set(keys.get("vary", ()))) == 1:
        varied = keys["vary"][0]
        keys = {varied if name == "contrast" else name: cells for name, cells in keys.items() if name != "vary"}
    varying = {name: cells for name, cells in keys.items() if len(set(cells)) > 1} or keys
    shared = [f"{name} = {cells[0]}" for name, cells in keys.items() if name not in varying and cells[0]]
    labels = [", ".join(filter(None, cells)) for cells in zip(*varying.values(), strict=True)] or ["All rows"] * count
    return np.array(labels), ", ".join(varying), ", ".join(shared)


def _matching(labels: np.ndarray, options: Options) -> Ints:
    wanted = of_columns(dict.fromkeys(labels.tolist(), np.empty(0))).matching(options.pars).names
    return np.flatnonzero(np.isin(labels, wanted))


def _forest(
    labels: list[str], point: Floats, intervals: Mapping[str, tuple[Floats, Floats]], null: int | None, options: Options
) -> Forest:
    if options.exp and null == 1:
        raise InputError("these are ratios already", remedy="Leave out --exp.")
    quantity = QUANTITIES[null]
    if options.exp:
        quantity, null = f"exp({quantity.lower()})", None if null is None else 1
    return Forest(labels, point, intervals, quantity, rule=null, is_log=options.exp or null == 1)


def _of_summaries(table: Table, prefix: str, options: Options) -> Forest:
    if options.probs or options.interval != "eti":
        raise InputError(f"{table.source} has its intervals already", remedy="Ask the command that made it for them.")
    if not (point := next((name for name in POINTS if prefix + name in table), None)):
        raise InputError(f"{table.source} has no point estimates", remedy=f"It needs one of: {listing(POINTS)}.")
    estimates = {prefix + name for name in (*POINTS, "sd", "lower")}
    keys = itertools.takewhile(lambda name: name not in estimates, table.columns)
    labels, noun, title = _labelled({name: table.column(name).texts() for name in keys}, len(table))
    table, labels = table.take(rows := _matching(labels, options)), labels[rows]
    probs = table.numbers("prob") if "prob" in table else np.zeros(len(table))
    middle, lower, upper = (_shown(table.numbers(prefix + name), options) for name in (point, "lower", "upper"))
    parts = {prob: probs == prob for prob in sorted(set(probs), reverse=True)}
    first = next(iter(parts.values()))
    if any(not np.array_equal(labels[part], labels[first]) for part in parts.values()):
        raise InputError(f"the rows of {table.source} do not all have the same intervals", remedy="Keep one prob.")
    intervals = {f"{percent(p)} interval" if p else "Interval": (lower[part], upper[part]) for p, part in parts.items()}
    null = next((null for null in (0, 1) if f"p_above_{null}" in table), None)
    forest = _forest(labels[first].tolist(), middle[first], intervals, null, options)
    point_name = f"exp({point})" if options.exp and point != "median" else point.capitalize()
    return replace(forest, noun=noun, title=title, point_name=point_name)


def results_sheet(results: Sequence[Results], names: Sequence[str] = ("",), options: Options = Options()) -> Sheet:
    options.check_taken("a forest of results", TAKES)
    with styled():
        sheet = Sheet(options, names)
        for each in sheet.each(results):
            each.forest.run = sheet.run
            for text in each.about:
                (sheet.caption if all(text in other.about for other in results) else sheet.run_caption)(text)
        draw_forests(sheet, [each.forest for each in results], options.sort)
        sheet.finish()
    return sheet
