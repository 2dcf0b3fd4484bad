"""One pair of axes, and the marks that all figures are made of.

A mark's `name` is its artist's label, and names its lines in the table of plotted numbers. With `key`, the legend
shows the mark under that text.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D

from bayesfit.arrays import Floats, Frame, Numeric
from bayesfit.posterior.angles import circular_mean, wrapped
from bayesfit.posterior.intervals import interval_of, quantile
from bayesfit.report.figures.distributions import bin_edges, density_curve
from bayesfit.report.figures.scale import HUGE, Scale, Span
from bayesfit.report.figures.style import BLUE, GREY, INK, SMALL, Look, shortened, tint

LABELS = ("run", "panel", "x_axis", "y_axis", "mark", "series")
NUMBERS = ("line", "x", "x_lower", "x_upper", "y", "y_lower", "y_upper", "value")
DASHED: Look = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3))}
RASTER_POINTS = 3000  # more would make an SVG or PDF slow to open
LARGEST_POINT, LEAST_AREA = 13, 5  # in points: across, and squared


@dataclass(frozen=True)
class Mark:
    """The numbers of one mark. They broadcast against each other, and are named as in NUMBERS."""

    name: str
    series: str
    numbers: Mapping[str, Numeric]

    def frame(self, x: Scale, y: Scale, run: str, panel: str) -> Frame:
        arrays = np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in self.numbers.values()))
        numbers = {name: values.ravel() for name, values in zip(self.numbers, arrays, strict=True)}
        for side, scale in (("x", x), ("y", y)):
            lower, upper = f"{side}_lower", f"{side}_upper"
            if scale.levels and lower in numbers:  # a bar's edges say only which level it stands at
                numbers[side] = (numbers.pop(lower) + numbers.pop(upper)) / 2
            numbers |= {name: scale.cells(numbers[name]) for name in (side, lower, upper) if name in numbers}
        labels = zip(LABELS, (run, panel, x.label, y.label, self.name, self.series), strict=True)
        return {name: np.full(arrays[0].size, text, dtype=object) for name, text in labels if text} | numbers


def joined(frames: Sequence[Frame]) -> Frame:
    """Stacks frames, with the columns that any of them has. A column of both labels and numbers has None for a gap."""
    table, sizes = {}, [len(frame["mark"]) for frame in frames]
    for name in (name for name in (*LABELS, *NUMBERS) if any(name in frame for frame in frames)):
        is_text = any(frame[name].dtype == object for frame in frames if name in frame)
        gap = None if is_text else np.nan
        table[name] = np.concatenate([f.get(name, np.full(size, gap)) for f, size in zip(frames, sizes, strict=True)])
    return table


@dataclass(eq=False)
class Panel:
    axes: Axes
    x: Scale
    y: Scale
    title: str
    size: tuple[float, float]  # of the axes, in inches
    keys: dict[str, Artist]  # the legend, which all the figure's panels share
    spans: dict[str, Span] = field(default_factory=lambda: dict.fromkeys("xy", Span()))
    marks: list[Mark] = field(default_factory=list)
    series: str = ""  # the colour that is being drawn
    # Columns to the right of the axes, by their titles, with a text for each level of y.
    margin: dict[str, list[str]] = field(default_factory=dict)
    texts: tuple[str, str, str] = ("", "", "")  # the title and the labels of x and y, as finally shown

    def cover(self, x: Numeric = (), y: Numeric = ()) -> None:
        """Widens the view to hold these values."""
        for side, given in (("x", x), ("y", y)):
            values = np.asarray(given, dtype=float)
            if len(finite := values[np.abs(values) < HUGE]):
                least = finite.min(where=finite > 0, initial=math.inf)
                self.spans[side] = self.spans[side].union(Span(finite.min(), finite.max(), least))

    def reach(self, y: Sequence[float]) -> None:
        """Covers what a logarithmic axis may cut off, as the edge of a ribbon."""
        self.cover(y=[at for at in y if at > 0 or not self.y.is_log])

    def record(self, name: str, **numbers: Numeric) -> None:
        self.marks.append(Mark(name, self.series, numbers))

    def _keyed(self, key: str, artist: Artist) -> None:
        if key:
            self.keys.setdefault(shortened(key), artist)

    def stroke(self, x: Numeric, y: Numeric, name: str, cover: bool = True, key: str = "", **look: Any) -> None:
        """Draws a line without recording its numbers."""
        look = {"color": BLUE, "linewidth": 1.5, **look}
        self._keyed(key, self.axes.add_artist(Line2D(x, y, label=name, **look)))
        if cover:
            self.cover(x, y)

    def line(self, x: Numeric, y: Numeric, name: str, cover: bool = True, **look: Any) -> None:
        self.stroke(x, y, name, cover, **look)
        self.record(name, x=x, y=y)

    def rug(self, x: Numeric, name: str, height: float, **look: Any) -> None:
        """Markers along the foot, at a `height` that is a share of the panel's."""
        self.stroke(x, np.full(len(x), height), name, False, transform=self.axes.get_xaxis_transform(), **look)
        self.record(name, x=x)

    def lines(self, x: Numeric, ys: Floats, name: str, cover: bool = True, **look: Any) -> None:
        """Draws a line for each row of `ys`."""
        paths = np.stack(np.broadcast_arrays(x, np.clip(ys, -HUGE, HUGE)), axis=-1)
        look = {"color": BLUE, "linewidth": 0.7, "alpha": np.clip(3 / math.sqrt(len(ys)), 0.08, 0.7), **look}
        self.axes.add_collection(LineCollection(list(paths), label=name, **look), autolim=False)
        self.cover(x, ys if cover else ())
        self.record(name, line=np.arange(1, len(ys) + 1)[:, None], x=x, y=ys)

    def points(self, x: Floats, y: Floats, name: str, crowd: int = 0, **look: Any) -> None:
        """Draws points, smaller and fainter the more there are, or the larger the `crowd` that they are part of."""
        crowd = max(crowd or len(x), 1)
        plain: Look = {
            **{"color": INK, "linestyle": "none", "marker": "o", "markeredgewidth": 0},
            "markersize": float(np.clip(10 * crowd**-0.19, 1.5, 4.5)),
            "alpha": float(np.clip(2.2 * crowd**-0.25, 0.15, 0.8)),
            "rasterized": crowd > RASTER_POINTS,
        }
        self.line(x, y, name, **(plain | look))

    def bubbles(self, x: Floats, y: Floats, weights: Floats, name: str, among: Floats, crowd: int, **look: Any) -> None:
        """Points whose areas follow their weights, on a scale set by all the weights that they are `among`."""
        if among.min() == among.max():
            self.points(x, y, name, crowd, **look)
            return
        usual = np.clip(14 * crowd**-0.19, 2, 7) ** 2
        areas = np.maximum(weights * min(usual / among.mean(), LARGEST_POINT**2 / among.max()), LEAST_AREA)
        plain: Look = {"alpha": float(np.clip(1.5 * crowd**-0.25, 0.15, 0.55)), "linewidths": 0, "color": INK}
        if edge := look.pop("markeredgewidth", 0):
            look |= {"facecolors": look.pop("markerfacecolor"), "linewidths": edge}
        self.axes.scatter(x, y, areas, label=name, rasterized=len(among) > RASTER_POINTS, **(plain | look))
        self.cover(x, y)
        self.record(name, x=x, y=y, value=weights)

    def sticks(self, at: Floats, lower: Floats, upper: Floats, name: str, upright: bool = True, **look: Any) -> None:
        """An interval at each place."""
        gap = np.full(len(at), np.nan)
        places, ends = np.column_stack([at, at, gap]).ravel(), np.column_stack([lower, upper, gap]).ravel()
        x, y = (places, ends) if upright else (ends, places)
        self.stroke(x, y, name, **look)
        along, across = ("x", "y") if upright else ("y", "x")
        self.record(name, **{along: at, f"{across}_lower": lower, f"{across}_upper": upper})

    def band(self, x: Floats, lower: Numeric, upper: Numeric, name: str, cover: bool = True, **look: Any) -> None:
        x, lower, upper = np.broadcast_arrays(x, np.clip(lower, -HUGE, HUGE), np.clip(upper, -HUGE, HUGE))
        outline = np.column_stack([np.r_[x, x[::-1]], np.r_[lower, upper[::-1]]])
        self.shapes([outline[~np.isnan(outline[:, 1])]], name, **look)
        self.cover(x, outline[:, 1] if cover else ())
        self.record(name, x=x, y_lower=lower, y_upper=upper)

    def bars(self, left: Floats, right: Floats, heights: Floats, name: str, base: Numeric = 0, **look: Any) -> None:
        self.boxes(left, right, base, base + heights, name, **look)
        self.record(name, x_lower=left, x_upper=right, y=heights)

    def boxes(self, left: Floats, right: Floats, foot: Numeric, top: Floats, name: str, **look: Any) -> None:
        """Draws bars without recording their numbers."""
        foot = np.broadcast_to(foot, top.shape)
        self.shapes(np.array([[left, foot], [left, top], [right, top], [right, foot]]).transpose(2, 0, 1), name, **look)
        self.cover([left, right], top)

    def histogram(self, values: Floats, name: str, **look: Any) -> None:
        edges = bin_edges(values, is_log=self.x.is_log)
        self.bars(edges[:-1], edges[1:], np.histogram(values, edges)[0], name, **look)

    def stack(self, x: Floats, total: float, layers: Iterable[tuple[str, Floats, Look]]) -> None:
        """A histogram of values that stand for `total` rows, in layers that each have a name and their own weights."""
        levels = self.x.levels
        edges = np.arange(len(levels) + 1) - 0.5 if levels else bin_edges(x, self.x.is_log, total)
        base, gap = np.zeros(len(edges) - 1), 0.1 if levels else 0
        for name, weights, look in layers:
            counts = np.histogram(x, edges, weights=weights)[0]
            self.bars(edges[:-1] + gap, edges[1:] - gap, counts, name, base, **look)
            base = base + counts

    def shapes(self, outlines: Any, name: str, key: str = "", **look: Any) -> None:
        look = {"linewidth": 0, **look}
        self._keyed(key, self.axes.add_collection(PolyCollection(outlines, label=name, **look), autolim=False))

    def rule(self, name: str, x: float | None = None, y: float | None = None, **look: Any) -> None:
        """A line right across the panel."""
        look = DASHED | {"zorder": 1.5} | look
        if x is not None:
            self.stroke([x, x], [0, 1], name, False, transform=self.axes.get_xaxis_transform(), **look)
            self.cover(x=[x])
            self.record(name, x=x)
        if y is not None:
            self.stroke([0, 1], [y, y], name, False, transform=self.axes.get_yaxis_transform(), **look)
            self.cover(y=[y])
            self.record(name, y=y)

    def remark(self, text: str) -> None:
        """Writes in the upper right corner."""
        backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
        self.axes.text(1, 1, text, size=SMALL, ha="right", va="top", transform=self.axes.transAxes, bbox=backing)

    def density(self, draws: Floats, probs: Sequence[float], interval: str = "eti") -> None:
        """A curve, shaded over each interval, with a line at the median."""
        finite = draws[np.abs(draws) < HUGE]
        ordered = np.sort(wrapped(finite, circular_mean(finite)) if self.x.is_angle else finite)
        x, height = density_curve(ordered, is_log=self.x.is_log and bool(np.all(ordered > 0)))
        if not len(x):
            self.rule("fixed", x=ordered[0] if len(ordered) else None, color=BLUE, linestyle="-", linewidth=1.5)
            return
        for prob, strength in shades(probs):
            lower, upper = np.clip(interval_of(ordered, prob, interval), x[0], x[-1])
            inside = np.r_[lower, x[(x > lower) & (x < upper)], upper]
            self.band(inside, 0, np.interp(inside, x, height), f"interval {prob:g}", color=tint(BLUE, strength))
        median = float(quantile(ordered, 0.5))
        self.line([median, median], [0, np.interp(median, x, height)], "median", linewidth=1.2)
        self.line(x, height, "density", linewidth=1.2)


def shades(probs: Sequence[float], faintest: float = 0.2, deepest: float = 0.45) -> list[tuple[float, float]]:
    """Pairs each interval, from the widest in, with the strength of its shade."""
    strengths = np.linspace(faintest, deepest, len(probs)).tolist() if probs[1:] else [(faintest + deepest) / 2]
    return list(zip(probs, strengths, strict=True))
