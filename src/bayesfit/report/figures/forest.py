"""Forest plots: a point and intervals for each label."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesfit.arrays import Floats, Frame, Ints
from bayesfit.posterior.intervals import interval_of, quantile
from bayesfit.report.figures.panel import Panel
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, VERMILLION, percent, styled, tint

MOST_NAMED, QUICK_NAMED = 1000, 60  # over all panels; beyond it the rows are sorted and have no names
TALLEST = 100  # a longer list goes on in another column


@dataclass
class Forest:
    """What one panel shows. Forests with the same `quantity` and `noun` share their axes and their order."""

    labels: list[str]
    point: Floats
    intervals: Mapping[str, tuple[Floats, Floats]]  # by their names in the legend, the widest first
    quantity: str = "Value"
    noun: str = ""  # what the labels are of
    title: str = ""
    point_name: str = "Median"
    marks: Floats | None = None  # to compare with: raw means, true values
    mark_name: str = ""
    rule: float | None = None
    rule_name: str = ""
    run: int = 0
    is_angle: bool = False
    is_log: bool = False
    places: Ints = field(init=False)  # of its rows, among the labels of all forests of its kind

    @property
    def kind(self) -> Hashable:
        return self.quantity, self.noun


def point_and_intervals(
    pieces: Iterable[Floats], probs: Sequence[float], interval: str
) -> tuple[Floats, dict[str, tuple[Floats, Floats]]]:
    """Medians and intervals of draws that come in (draws, labels) pieces."""
    found = []
    for draws in pieces:
        ordered = np.sort(draws, axis=0)
        found.append([quantile(ordered, 0.5), *(end for p in probs for end in interval_of(ordered, p, interval))])
    point, *ends = np.concatenate(found, axis=1)
    return point, {f"{percent(prob)} interval": (ends[2 * i], ends[2 * i + 1]) for i, prob in enumerate(probs)}


def is_near_zero(values: Floats) -> bool:
    """Whether zero is nearly in view anyway, so that marking it does not squash these values."""
    slack = np.ptp(values) / 5
    return bool(values.min() - slack <= 0 <= values.max() + slack)


def _order(forests: list[Forest], sort: bool) -> list[str]:
    """Gives each row its place among all the labels. The first forest with a label decides where it sorts."""
    values: dict[tuple[str, int], float] = {}
    rows = []
    for forest in forests:
        repeats = defaultdict[str, Iterator[int]](itertools.count)
        rows.append([(label, next(repeats[label])) for label in forest.labels])
        for row, value in zip(rows[-1], forest.point if forest.marks is None else forest.marks, strict=True):
            values.setdefault(row, math.inf if math.isnan(value) else value)
    places = {row: i for i, row in enumerate(sorted(values, key=values.__getitem__) if sort else values)}
    for forest, own in zip(forests, rows, strict=True):
        forest.places = np.array([places[row] for row in own])
    return [label for label, _ in places]


def _marks(sheet: Sheet, panel: Panel, forest: Forest, rows: Ints, first: int, pitch: float) -> None:
    """`pitch` is the distance between rows, in points."""
    at, upright = forest.places[rows] - first, not panel.y.levels

    def dots(values: Floats, name: str, **look: Any) -> None:
        x, y = (at, values[rows]) if upright else (values[rows], at)
        panel.points(x, y, name, alpha=1, **look)

    if forest.rule is not None:
        panel.rule("rule", *((None, forest.rule) if upright else (forest.rule, None)), key=forest.rule_name)
    size = float(np.clip(0.5 * pitch, 1.8, 4.8))
    sheet.point_key(forest.point_name, color=BLUE)
    for depth, (name, (lower, upper)) in enumerate(forest.intervals.items()):
        look = {"color": tint(BLUE, min(1, 0.45 + 0.25 * depth)), "linewidth": min(1.3 + 1.3 * depth, max(pitch, 0.5))}
        panel.sticks(at, lower[rows], upper[rows], name, upright, **look)
        sheet.line_key(name, **(look | {"linewidth": 1.3 + 1.3 * depth}))
    if forest.marks is not None:
        hollow = {"color": VERMILLION, "marker": "D", "markerfacecolor": "none", "markeredgewidth": min(0.9, size / 4)}
        dots(forest.marks, "marks", markersize=0.9 * size, **hollow)
        sheet.point_key(forest.mark_name, **(hollow | {"markeredgewidth": 0.9}))
    dots(forest.point, "points", color=BLUE, markersize=size)


def draw_forests(sheet: Sheet, forests: list[Forest], sort: bool = False) -> None:
    kinds = {forest.kind: [other for other in forests if other.kind == forest.kind] for forest in forests}
    longest = max(len(forest.labels) for forest in forests)
    is_named = longest <= (QUICK_NAMED if sheet.is_quick else MOST_NAMED) / (len(forests) if longest > TALLEST else 1)
    labels = {kind: _order(alike, sort or not is_named) for kind, alike in kinds.items()}
    if is_named and longest > TALLEST:
        sheet.ncol = sheet.ncol or min(5, math.ceil(max(map(len, labels.values())) / TALLEST))
    for forest in forests:
        sheet.run, names = forest.run, labels[forest.kind]
        value = Scale(forest.quantity, forest.kind, is_log=forest.is_log, is_angle=forest.is_angle)
        if not is_named:
            order = Scale(f"{forest.noun} ({len(names):,}, in rising order)".strip(), forest.kind, is_bare=True)
            panel = sheet.panel(order, value, forest.title, (6.2 if len(forests) == 1 else 3.4, 2.8))
            _marks(sheet, panel, forest, np.arange(len(forest.labels)), 0, 60 * panel.size[0] / len(names))
            continue
        step = math.ceil(len(names) / math.ceil(len(names) / TALLEST))
        pitch = 0.28 if step < 12 else 0.17 if step < 50 else 0.125
        for first in range(0, len(names), step):
            part = tuple(names[first : first + step])
            size = 4.2 if len(forests) == 1 and step == len(names) else 2.4, max(0.8, pitch * (len(part) + 0.2))
            panel = sheet.panel(value, Scale(forest.noun, levels=part), forest.title, size)
            rows = np.flatnonzero((forest.places >= first) & (forest.places < first + step))
            _marks(sheet, panel, forest, rows, first, 72 * pitch)


@styled()
def forest_figure(table: Frame, noun: str = "") -> Figure:
    """Draws means from the columns `label`, `point`, `lower` and `upper`, split by the column `panel`."""
    forests, sheet = [], Sheet()
    for name in dict.fromkeys(table["panel"]):
        part = {key: np.asarray(cells)[np.asarray(table["panel"]) == name] for key, cells in table.items()}
        intervals = {"95% interval": (part["lower"], part["upper"])}
        forests.append(Forest(part["label"].tolist(), part["point"], intervals, name, noun, point_name="Mean"))
    draw_forests(sheet, forests)
    return sheet.finish()
