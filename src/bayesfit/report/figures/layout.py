"""Places panels, labels, legend and caption by arithmetic, which takes a fraction of matplotlib's own layout pass."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from bayesfit.arrays import Floats
from bayesfit.errors import InputError, one_line
from bayesfit.report.figures.panel import Panel
from bayesfit.report.figures.scale import ZERO_GAP
from bayesfit.report.figures.style import FONT, GREY, SMALL, TITLE, Look, shortened, text_width

Grid = list[list[Panel | None]]
# In inches: the gaps, the heights of lines of text, and the least sizes of a figure and of a panel.
EDGE, GAP, LINE, TICK, LEGEND_KEY = 0.12, 0.22, 0.17, 0.08, 0.5
TITLE_LINE, CAPTION_LINE = 0.2, 0.14
NARROWEST, LEAST_PANEL = 4.2, 0.3
RESIZINGS = 3  # labels take other room once their panels have another size


def _wrapped(text: str, inches: float, size: float, letter: float = 0.58) -> list[str]:
    """`letter` is the width of an average one, as a share of the font's size."""
    return textwrap.wrap(one_line(text), max(8, int(inches * 72 / (letter * size))))


@dataclass(frozen=True)
class Surround:
    """What all the panels share."""

    title: str
    keys: Mapping[str, Artist]
    xlabel: str
    ylabel: str
    caption: str

    @property
    def left(self) -> float:
        return EDGE + (LINE + 0.05 if self.ylabel else 0)

    def _title(self, width: float) -> list[str]:
        return _wrapped(self.title, width - 2 * EDGE, TITLE, 0.66)

    def _caption(self, width: float) -> list[str]:
        return _wrapped(self.caption, width - 2 * EDGE, SMALL, 0.56)

    def _legend_shape(self, width: float) -> tuple[int, int]:
        """The legend's columns and lines, with the fewest lines that fit."""
        sizes = np.array([text_width([name], SMALL) + LEGEND_KEY for name in self.keys])
        for lines in range(1, len(sizes) + 1):
            count = math.ceil(len(sizes) / lines)
            if count == 1 or sum(part.max() for part in np.array_split(sizes, count)) < width - 2 * EDGE + 0.2:
                return count, math.ceil(len(sizes) / count)
        return 0, 0

    def head(self, width: float) -> float:
        lines = self._legend_shape(width)[1]
        return EDGE + len(self._title(width)) * TITLE_LINE + (lines * (LINE + 0.02) + 0.06 if lines else 0)

    def foot(self, width: float) -> float:
        lines = len(self._caption(width))
        return EDGE + (lines * CAPTION_LINE + 0.04 if lines else 0) + (LINE + 0.05 if self.xlabel else 0)

    def draw(self, figure: Figure, middle: tuple[float, float]) -> None:
        """`middle` is that of the panels, as shares of the figure."""
        (width, height), put = figure.get_size_inches(), figure.text
        if title := self._title(width):
            x, y = EDGE / width, 1 - 0.8 * EDGE / height
            figure.suptitle("\n".join(title), x=x, y=y, ha="left", size=TITLE, weight=700)
        if self.keys:
            corner = EDGE / width, 1 - (EDGE / 2 + len(title) * TITLE_LINE) / height
            tight: dict[str, Any] = {"borderaxespad": 0, "columnspacing": 1.2, "handlelength": 1.6}
            tight |= {"handletextpad": 0.5, "ncols": self._legend_shape(width)[0], "bbox_to_anchor": corner}
            figure.legend(list(self.keys.values()), list(self.keys), loc="upper left", **tight)
        if self.xlabel:
            put(middle[0], (self.foot(width) - LINE - 0.05) / height, one_line(self.xlabel), ha="center", va="bottom")
        if self.ylabel:
            put(EDGE / width, middle[1], one_line(self.ylabel), rotation=90, ha="left", va="center")
        if lines := self._caption(width):
            put(EDGE / width, 0.7 * EDGE / height, "\n".join(lines), size=SMALL, color=GREY, va="bottom")


def lay_out(figure: Figure, grid: Grid, surround: Surround, inches: Sequence[float] = ()) -> None:
    """`inches` are the figure's width, or its width and height. Text keeps its size, and the panels give way."""
    panels = [cell for row in grid for cell in row if cell]
    for panel in panels:
        _set_ranges(panel)
    for remaining in reversed(range(1 + RESIZINGS * len(inches[:1]))):
        columns, rows = _measured(grid)
        used = surround.left + columns.sum() + GAP * len(columns)
        width = inches[0] if inches else max(used, NARROWEST)
        head = surround.head(width)
        height = head + rows.sum() + EDGE * (len(rows) - 1) + surround.foot(width)
        if inches:
            wider = 1 + (width - used) / columns[:, 1].sum()
            is_list = any(panel.y.levels for panel in panels)
            taller = 1 + (inches[1] - height) / rows[:, 1].sum() if inches[1:] else 1 if is_list else wider
            height += (taller - 1) * rows[:, 1].sum()
            columns[:, 1] *= wider
            rows[:, 1] *= taller
            for panel in panels:
                panel.size = panel.size[0] * wider, panel.size[1] * taller
            if min(min(panel.size) for panel in panels) < (0.02 if remaining else LEAST_PANEL):
                remedy = "Give a larger --size, or the width alone, or draw fewer panels."
                raise InputError("at this size the labels leave no room for the panels", remedy=remedy)
    figure.set_size_inches(width, height)
    lefts = surround.left + np.cumsum(columns.sum(axis=1) + GAP) - GAP - columns[:, 1:].sum(axis=1)
    tops = height - head - np.cumsum(rows.sum(axis=1) + EDGE) + EDGE + rows[:, 1:].sum(axis=1)
    for row, top in zip(grid, tops, strict=True):
        for cell, left in zip(row, lefts, strict=True):
            if cell:
                across, up = cell.size
                cell.axes.set_position((left / width, (top - up) / height, across / width, up / height))
                _write_margin(cell)
    middle = (lefts[0] + lefts[-1] + columns[-1, 1]) / 2 / width, (tops[0] + tops[-1] - rows[-1, 1]) / 2 / height
    surround.draw(figure, middle)


def _measured(grid: Grid) -> tuple[Floats, Floats]:
    """Dresses each panel. Gives each column and each row as a margin, a size and a margin."""
    room = np.zeros((len(grid), len(grid[0]), 6))
    for i, row in enumerate(grid):
        for j, cell in enumerate(row):
            if cell:
                beside, below = row[j - 1] if j else None, grid[i + 1][j] if i + 1 < len(grid) else None
                shows_x, shows_y = not (below and below.x == cell.x), not (beside and beside.y.reads_as(cell.y))
                left, right, top, bottom = _dress(cell, shows_x, shows_y)
                room[i, j] = left, cell.size[0], right, top, cell.size[1], bottom
    return room[:, :, :3].max(axis=0), room[:, :, 3:].max(axis=1)


def _fitted(text: str, inches: float) -> str:
    """Wraps a label to this width, on three lines at most."""
    letters = max(8, int(inches * 72 / (0.58 * FONT)))
    text = shortened(text, 3 * letters)
    lines = textwrap.wrap(text, letters) if len(text) > letters else [text]
    return "\n".join(lines if len(lines) <= 3 else [text[at : at + letters] for at in range(0, len(text), letters)])


def _lines(text: str) -> int:
    return len(text.splitlines())


def _set_ranges(panel: Panel) -> None:
    axes = panel.axes
    for scale, span, set_scale, set_limits, falls in (
        (panel.x, panel.spans["x"], axes.set_xscale, axes.set_xlim, False),
        (panel.y, panel.spans["y"], axes.set_yscale, axes.set_ylim, panel.y.levels or panel.y.is_falling),
    ):
        low, high = scale.limits(span)
        if scale.is_log:
            with_zero = {"value": "symlog", "linthresh": span.least_positive, "linscale": ZERO_GAP}
            set_scale(**({"value": "log"} if low > 0 else with_zero))
            axes.minorticks_off()
        set_limits((high, low) if falls else (low, high))


def _level_size(panel: Panel) -> float:
    return min(SMALL, 72 * 0.85 * panel.size[1] / len(panel.y.levels))


def _write_margin(panel: Panel) -> None:
    axes, rights = panel.axes, 1 + np.cumsum(_margin_widths(panel)) / panel.size[0]
    for right, (title, texts) in zip(rights, panel.margin.items(), strict=True):
        axes.text(right, 1, title, size=SMALL, ha="right", va="bottom", weight=700, transform=axes.transAxes)
        look: Look = {"size": _level_size(panel), "ha": "right", "va": "center"}
        for place, text in enumerate(texts):
            axes.text(right, place, text, transform=axes.get_yaxis_transform(), **look)


def _margin_widths(panel: Panel) -> list[float]:
    return [text_width([*texts, title], SMALL) + 2 * TICK for title, texts in panel.margin.items()]


def _dress(panel: Panel, shows_x: bool, shows_y: bool) -> tuple[float, float, float, float]:
    """Sets the ticks and labels that no neighbour shows. Returns their room on the left, right, top and bottom."""
    axes, (width, height), (title, xlabel, ylabel) = panel.axes, panel.size, panel.texts
    across = panel.x.set_ticks(axes.xaxis, panel.spans["x"], width, True)
    upward = panel.y.set_ticks(axes.yaxis, panel.spans["y"], height, False)
    left, bottom = 0.02, 0.0
    if panel.y.is_bare:
        axes.spines["left"].set_visible(False)
    size = _level_size(panel) if panel.y.levels else SMALL
    if panel.y.levels:
        axes.tick_params("y", labelsize=size, length=0)
    if not shows_y and panel.y.levels:
        axes.set_yticks([])
    elif not shows_y:
        axes.tick_params("y", labelleft=False)
    elif upward:
        left = text_width(upward, size) + TICK
    if not shows_x:
        axes.tick_params("x", labelbottom=False)
    elif panel.x.levels and (widest := text_width(across, SMALL)) > 0.92 * width / len(across):
        axes.tick_params("x", labelrotation=90, labelsize=min(SMALL, 72 * 0.9 * width / len(across)))
        bottom = widest + TICK
    elif across:
        bottom = LINE + 0.03
        if panel.x.levels:
            axes.tick_params("x", labelrotation=0, labelsize=SMALL)
    xlabel, ylabel = _fitted(xlabel if shows_x else "", width + GAP), _fitted(ylabel if shows_y else "", height + GAP)
    axes.set_xlabel(xlabel)
    axes.set_ylabel(ylabel)
    axes.xaxis.set_label_coords(0.5, -(bottom + 0.03) / height)
    axes.yaxis.set_label_coords(-(left + 0.05) / width, 0.5)
    axes.set_title(title := _fitted(title, width + GAP / 2))
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_major_ticks()  # made now, so that they keep this style wherever the figure is saved
    top = LINE * max(_lines(title), bool(panel.margin)) + 0.03
    return left + 0.19 * _lines(ylabel), sum(_margin_widths(panel)), top, bottom + LINE * _lines(xlabel)
