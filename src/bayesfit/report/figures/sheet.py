"""A figure as a grid of panels, with one legend and caption."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesfit.arrays import Frame
from bayesfit.errors import InputError, Location, listing
from bayesfit.report.figures.layout import Grid, Surround, lay_out
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.panel import Panel, joined
from bayesfit.report.figures.scale import Scale, Span
from bayesfit.report.figures.style import QUICK_DPI, shortened

Item = TypeVar("Item")
MAX_PANELS, QUICK_PANELS = 60, 12  # as many as can be read on a page, and as a fit has time for
# A panel's size in inches, by how many there are.
ALONE, FEW, MANY = (5.6, 3.5), (3.0, 2.3), (1.9, 1.4)


class Sheet:
    """Use it inside `styled()`. Panels are placed in the order that they are added."""

    def __init__(self, options: Options = Options(), runs: Sequence[str] = ("",)) -> None:
        self.appearance = options.appearance
        self.figure = Figure(dpi=QUICK_DPI)
        FigureCanvasAgg(self.figure)
        self.ncol, self.cells = options.ncol, [list[Panel | None]() for _ in runs]
        self.keys: dict[str, Artist] = {}
        self.captions: list[str] = []
        self.runs, self.is_quick = runs, options.is_quick
        self.is_wide = False  # whether the panels are strips, as for a trace
        self.run = 0  # the one that is being drawn

    def each(self, runs: Sequence[Item]) -> Iterator[Item]:
        """Panels added meanwhile belong to the run in hand, and are titled with its name if there are several."""
        for self.run, run in enumerate(runs):
            yield run

    def first(self, items: Sequence[Item], noun: str, option: str, each: int = 1) -> Sequence[Item]:
        """The first items, as many as there is room for at `each` panels. A caption tells of any that are left out."""
        most = max(1, (QUICK_PANELS if self.is_quick else MAX_PANELS) // (each * len(self.runs)))
        if len(items) > most:
            self.caption(f"The first {most} of {len(items):,} {noun}; {option} chooses others.")
        return items[:most]

    def panel(
        self, x: Scale, y: Scale, title: str = "", size: tuple[float, float] = (0, 0), is_wide: bool = False
    ) -> Panel:
        """Adds a panel. With no `size`, it gets one that suits the number of panels."""
        self.is_wide |= is_wide
        x = replace(x, is_log=True) if self.is_log("x") and x.is_numeric else x
        y = replace(y, is_log=True) if self.is_log("y") and y.is_numeric else y
        panel = Panel(self.figure.add_axes((0, 0, 1, 1), autoscale_on=False), x, y, title, size, self.keys)
        self.cells[self.run].append(panel)
        return panel

    def is_log(self, side: str) -> bool:
        return side in self.appearance.log

    def skip(self) -> None:
        self.cells[self.run].append(None)

    def caption(self, *texts: str) -> None:
        self.captions = list(dict.fromkeys([*self.captions, *texts]))

    def run_caption(self, text: str) -> None:
        """Adds a caption that holds only for the run that is being drawn."""
        self.caption(f"{self.runs[self.run]}: {text}" if self.runs[1:] else text)

    def line_key(self, text: str, **look: Any) -> None:
        self.keys.setdefault(shortened(text), Line2D([], [], **look))

    def point_key(self, text: str, **look: Any) -> None:
        self.line_key(text, **({"linestyle": "none", "marker": "o", "markersize": 4.5, "markeredgewidth": 0} | look))

    def area_key(self, text: str, **look: Any) -> None:
        self.keys.setdefault(shortened(text), Patch(linewidth=0, **look))

    def _grid(self) -> Grid:
        """Runs go side by side if each has several panels, unless the number of columns is set."""
        cells, ncol = list(itertools.chain(*self.cells)), self.ncol
        if 1 < len(self.runs) < len(cells) and not ncol:
            cells = list(itertools.chain(*itertools.zip_longest(*self.cells)))
            ncol = len(self.runs) * (1 + (len(self.runs) == 2 and len(cells) > 16))
        count = len(cells)
        usual = count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4 + count // 30
        ncol = min(count, ncol or (min(4, math.ceil(count / 4)) if self.is_wide else usual))
        cells = cells + [None] * (-count % ncol)
        return [cells[start : start + ncol] for start in range(0, len(cells), ncol)]

    @property
    def panels(self) -> list[Panel]:
        return [cell for cell in itertools.chain(*self.cells) if cell]

    def numbers(self) -> Frame:
        """A line for each point of each mark."""
        runs = zip(self.runs if self.runs[1:] else [""], self.cells, strict=True)
        panels = ((run, panel) for run, cells in runs for panel in cells if panel)
        return joined([mark.frame(p.x, p.y, run, p.title) for run, p in panels for mark in p.marks])

    def _share_ranges(self, side: str) -> None:
        """Gives panels with equal scales one range. A scale that holds negative values cannot be logarithmic."""
        spans: dict[Scale, Span] = {}
        for panel in self.panels:
            scale = getattr(panel, side)
            spans[scale] = spans.get(scale, Span()).union(panel.spans[side])
        logs = [scale for scale, span in spans.items() if scale.is_log and span.has_logs]
        linear = [scale for scale in spans if scale.is_log and scale not in logs]
        names = listing(dict.fromkeys(scale.label or str(scale.key) for scale in linear))
        if self.is_log(side) and not logs:
            cause = f"{names} has values below zero" if linear else f"the {side} axis of this figure has no amounts"
            where = Location.of_option("--log", side)
            raise InputError(f"{cause}, so it cannot be logarithmic", where, "Leave it out.")
        if linear:
            self.caption(f"The axis of {names} is linear, since it has values below zero.")
        if any(spans[scale].low == 0 for scale in logs):
            self.caption(f"The logarithmic {side} axis has a place for zero.")
        for panel in self.panels:
            panel.spans[side] = spans[scale := getattr(panel, side)]
            setattr(panel, side, replace(scale, is_log=scale in logs))

    def _labels(self, side: str, given: Sequence[str]) -> tuple[dict[str, str], str]:
        """The user's labels by those that they replace, or else one that stands beside all the panels."""
        own = list(dict.fromkeys(getattr(panel, side).label for panel in self.panels))
        if len(given) in (0, len(own)):
            return dict(zip(own, given, strict=False)), ""
        if len(given) > 1:
            remedy = f"Give it once, or once for each of: {listing(own, 12)}."
            raise InputError(f"--{side}label is given {len(given)} times", remedy=remedy)
        return {}, given[0]

    def finish(self) -> Figure:
        grid, panels, wanted = self._grid(), self.panels, self.appearance
        usual = ALONE if len(panels) == 1 else FEW if len(grid[0]) < 3 else MANY if len(panels) > 3 else (2.3, 2.1)
        if self.is_wide:
            usual = max(2.2, ALONE[0] / len(grid[0]) + 0.2), 1.15
        for side in "xy":
            self._share_ranges(side)
        (across, foot), (upward, beside) = self._labels("x", wanted.xlabel), self._labels("y", wanted.ylabel)
        for run, cells in zip(self.runs, self.cells, strict=True):
            for panel in filter(None, cells):
                panel.size = panel.size[0] or usual[0], panel.size[1] or usual[1]
                title = ": ".join(filter(None, [run, panel.title])) if self.runs[1:] else panel.title
                panel.texts = title, across.get(panel.x.label, panel.x.label), upward.get(panel.y.label, panel.y.label)
        surround = Surround(wanted.title, self.keys, foot, beside, " ".join(self.captions))
        lay_out(self.figure, grid, surround, wanted.inches)
        return self.figure
