"""Predictions along a column, as ribbons or as sampled lines, over the data or without them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import names_in, show
from bayesfit.likelihoods.additions import NONE
from bayesfit.posterior.angles import circular_mean, wrapped
from bayesfit.posterior.new_rows import Rows, fitted_column
from bayesfit.posterior.predict import Summary, draws_of, scope_for, summary_of, unseen_groups
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.run import Run
from bayesfit.report.figures.distributions import density_curve
from bayesfit.report.figures.observed import binned, facet_title, jitter, note_groups, sampled
from bayesfit.report.figures.outcome import Outcome
from bayesfit.report.figures.panel import Panel
from bayesfit.report.figures.ribbons import BANDWIDTH, COUNTS_BANDWIDTH, Ribbon, evened, with_errors
from bayesfit.report.figures.scale import Scale, bulk
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PINK,
    VERMILLION,
    Look,
    percent,
)
from bayesfit.report.figures.targets import Target
from bayesfit.report.figures.view import View
from bayesfit.terms.node import Scope

CELLS, QUICK_CELLS, LEAST_DRAWS = 2**22, 2**20, 400  # draws times rows that are held at once
PRIOR_LINES, SHARE_BINS, MOST_WIDE_RIBBONS = 50, 10, 3  # with more, each hides the others
CHANGE_COLOURS = (ORANGE, GREEN, PINK, VERMILLION)
CHANGE_HEIGHT = 0.14  # of a change point's density, as a share of the panel's


@dataclass(frozen=True)
class Curve:
    """The predictions and observations that have one colour in one panel."""

    rows: Ints  # among the predictions, from left to right
    data: Ints  # among the observations
    category: int | None
    number: int
    count: int
    name: str
    colour: str

    @property
    def shift(self) -> float:
        """How far it stands from its level's position, so that colours stand side by side."""
        return 0.8 * ((self.number + 0.5) / self.count - 0.5)

    def of(self, values: Floats) -> Floats:
        """Picks its own values from an array that ends in the rows, or in the rows and categories."""
        return (values if self.category is None else values[..., self.category])[..., self.rows]

    def ribbon(self, summary: Summary) -> Ribbon:
        return Ribbon(self.of(summary.median), self.of(summary.lower), self.of(summary.upper))


class Curves:
    def __init__(
        self, sheet: Sheet, run: Run, view: View, targets: Sequence[Target], with_data: bool, is_coloured: bool = False
    ) -> None:
        """If the sheet `is_coloured` by some column, a series that is not split by it is grey."""
        self.plain = GREY if is_coloured else BLUE
        self.sheet, self.run, self.view, self.options = sheet, run, view, view.options
        self.targets, self.probs = targets, self.options.widths(0.95)
        self.ends = view.x.positions(view.x.values) if view.x and view.x.name in view.given else np.empty(0)
        if len(self.ends):
            self._keep_to_defined()
        self.x, self.by, self.facet = view.locate(partial(view.column, view.rows), len(view.rows.table))
        self.is_discrete = not view.x or view.x.is_discrete
        self.lines = self.options.lines
        if run.is_prior and not (self.lines or self.options.probs or self.options.type == "predictive"):
            self.lines = PRIOR_LINES
        self.is_over_data, self.with_data = with_data, with_data and run.model.is_measured
        self.positions = sampled(sheet, view.observed()) if self.with_data else np.empty(0, dtype=np.intp)
        self.data_x, self.data_by, self.data_facet = view.locate(
            lambda name: fitted_column(run.model, name).take(self.positions), len(self.positions)
        )
        self.scope = self._scope(view.rows, self.lines or self.options.ndraws)
        sheet.caption(*view.rows.notes, *unseen_groups(run.model, self.scope))
        if self.scope.groups is not None:
            note_groups(sheet, run, self.scope, "Means")
        if view.rows.following:
            sheet.caption(f"A change passes through {listing(view.rows.following)}, as the model predicts.")

    def _keep_to_defined(self) -> None:
        """A grid may start at zero where the model takes a logarithm."""
        try:
            self.targets[0].quantity(self._scope(self.view.rows, 1))
        except InputError:
            if not self.view.leave_out_undefined():
                raise

    def _scope(self, rows: Rows, count: int | None) -> Scope:
        cells = QUICK_CELLS // (2 if self.run.model.axis else 1) if self.sheet.is_quick else CELLS
        count = count or max(LEAST_DRAWS, cells // len(rows.table))
        return scope_for(self.run, rows, self.options.groups, count, self.options.seed)

    def _summary(self, scope: Scope, quantity: Quantity, probs: Sequence[float]) -> Summary:
        return summary_of(self.run.model, scope, quantity, probs, self.options.interval)

    def _simulated(self, quantity: Quantity) -> Summary:
        """Each width comes with the two that bound its error."""
        rows, fresh = self.view.for_new_groups()
        if fresh:
            self.sheet.caption(f"Predictions are for a new {listing(fresh)}.")
        scope = self._scope(rows, self.options.ndraws) if fresh else self.scope
        return self._summary(scope, quantity, [each for p in self.probs for each in with_errors(p, scope.draws)])

    def draw(self) -> None:
        """A mediator is not drawn along itself."""
        along = self.view.x.name if self.view.x else None
        for target in [each for each in self.targets if each.quantity.name != along] or self.targets:
            self._add(target)

    def _add(self, target: Target) -> None:
        """Adds a panel for each facet."""
        view, sheet = self.view, self.sheet
        is_crowded = self.lines or (view.by and len(view.by.labels) > MOST_WIDE_RIBBONS and not self.is_discrete)
        wide = self._simulated(target.predictive) if target.predictive and not (is_crowded and target.centre) else None
        lines = draws_of(self.run.model, self.scope, target.centre) if target.centre and self.lines else None
        centre = self._summary(self.scope, target.centre, self.probs) if target.centre and not self.lines else None
        if target.outcome and target.outcome.transform and target.centre:
            sheet.caption(f"Fitted as {target.outcome.likelihood.name}, and drawn as {target.centre.scale}.")
        categories = target.quantity.labels
        is_split = bool(categories) and bool(view.by or len(categories) > len(COLOURS))
        x = view.x.scale if view.x else Scale(levels=("All rows",))
        for facet, level in enumerate(view.facet.labels if view.facet else [""]):
            for category in range(len(categories)) if is_split else [None]:
                title = "" if category is None else target.title(categories[category])
                titles = facet_title(view.facet.name if view.facet else None, level), title
                y = Scale(target.label, None if self.is_over_data else x.label, is_angle=target.quantity.is_angle)
                panel = sheet.panel(x, y, ", ".join(filter(None, titles)))
                panel.cover(x=self.ends)
                for series in self._series(facet, category, target):
                    panel.series = series.name
                    narrow, broad = (series.ribbon(each) if each else None for each in (centre, wide))
                    self._draw_series(panel, series, target, narrow, broad, None if lines is None else series.of(lines))
                panel.series = ""
                _add_change_points(sheet, panel, self.run, view, level, self.scope)

    def _draw_series(
        self,
        panel: Panel,
        series: Curve,
        target: Target,
        narrow: Ribbon | None,
        broad: Ribbon | None,
        ys: Floats | None,
    ) -> None:
        """Draws the data, the `broad` ribbon of new values, the `narrow` one of the mean, and the lines `ys`."""
        course = None
        if panel.y.is_angle:
            known = narrow or broad
            course = self._course(target, known.middle[None] if known else np.asarray(ys))
            narrow, broad = (each and each.turned(course) for each in (narrow, broad))
            ys = None if ys is None else wrapped(ys, course)
            ys = ys if ys is None or self.is_discrete else np.unwrap(ys)
        if self.with_data and target.outcome:
            self._data(panel, series, target.outcome, course)
        if broad and target.outcome:
            self._ribbons(panel, series, self._evened(series, broad, narrow, target.outcome), "predictive", not narrow)
        if narrow:
            is_mean = target.outcome and target.outcome.has_mean
            self._ribbons(panel, series, narrow, "mean" if is_mean else "value", True)
        if ys is not None:
            self._lines(panel, series, ys)

    def _course(self, target: Target, angles: Floats) -> Floats:
        """The mean of some curves of angles, without jumps, and as near as may be to the mean of the data."""
        course, home = circular_mean(angles.T), 0.0
        if (outcome := target.outcome) and self.run.model.is_measured:
            home = float(circular_mean(outcome.observed(self.run.model.rows), outcome.weights))
        if self.is_discrete:
            return wrapped(course, home)
        course = np.unwrap(course)
        return course - course.mean() + wrapped(course.mean(), home)

    def _evened(self, series: Curve, broad: Ribbon, narrow: Ribbon | None, outcome: Outcome) -> Ribbon:
        """Smooths the three simulated edges of each width into one."""
        sides = broad.lower, broad.upper
        if outcome.divisor and outcome.is_count and names_in(outcome.divisor) and self.options.new is None:
            self.sheet.caption(f"Prediction intervals depend on the value of {show(outcome.divisor)}.")
        if self.is_discrete or self.options.new is not None:
            return Ribbon(broad.middle, *(side[::3] for side in sides))
        x = self.x[series.rows]
        x = np.arange(len(x)) if self.sheet.is_log("x") else x
        height, slack = np.subtract(*bulk(np.r_[sides], 4)[::-1]), np.zeros((2, 1))
        if outcome.is_count:
            slack = np.array([[-1], [1]]) / outcome.divisors(self.view.rows.table)[series.rows]
            self.sheet.caption("Prediction intervals are smoothed between whole counts.")
        width = COUNTS_BANDWIDTH if outcome.is_count else BANDWIDTH
        guide = narrow.middle if narrow else np.zeros(len(x))

        def edges(side: Floats) -> Floats:
            triples = side.reshape(-1, 3, len(x))
            return np.array([evened(x, t[0], guide, np.sort(t[1:], axis=0) + slack, height, width) for t in triples])

        lower, upper = map(edges, sides)
        middle = broad.middle if narrow else evened(x, broad.middle, guide, np.array([lower[-1], upper[-1]]), height)
        return Ribbon(middle, lower, upper)

    def _series(self, facet: int, category: int | None, target: Target) -> list[Curve]:
        categories = target.quantity.labels
        view, order = self.view, np.argsort(self.x, kind="stable")
        rows, data = order[self.facet[order] == facet], np.flatnonzero(self.data_facet == facet)
        if categories and category is None:
            names = [target.title(name) for name in categories]
            found = [Curve(rows, data, k, k, len(names), name, COLOURS[k]) for k, name in enumerate(names)]
        else:
            names = [facet_title(view.by.name, label) for label in view.by.labels] if view.by else [""]
            shades = COLOURS if view.by else [self.plain]
            own = ((rows[self.by[rows] == k], data[self.data_by[data] == k]) for k in range(len(names)))
            found = [Curve(*each, category, k, len(names), names[k], shades[k]) for k, each in enumerate(own)]
        for series in found:
            if series.name:
                marker = MARKERS[series.number] if self.with_data and target.outcome else ""
                self.sheet.line_key(series.name, color=series.colour, marker=marker, markersize=4.5, markeredgewidth=0)
        return [self._trimmed(series) for series in found if len(series.rows)]

    def _trimmed(self, series: Curve) -> Curve:
        """Each colour keeps to the range of its own data, unless the user said where to predict."""
        view, x = self.view, self.x[series.rows]
        if self.is_discrete or not (view.x and view.by) or view.x.name in view.given or self.options.new is not None:
            return series
        if not len(seen := self.data_x[series.data]) or np.ptp(seen) < np.ptp(x) / 10:
            return series
        first, last = np.searchsorted(x, seen.min(), "right") - 1, np.searchsorted(x, seen.max())
        return replace(series, rows=series.rows[max(first, 0) : last + 1])

    def _sizes(self, outcome: Outcome) -> Floats:
        """How much each drawn row tells: its weight, times its exposure or its precision."""
        rows, data = self.run.model.rows.take(self.positions), outcome.likelihood.response.data
        factors = {"its weight": outcome.weights[self.positions]}
        if outcome.divisor and outcome.is_count and not outcome.likelihood.family.has_trials:
            factors[show(outcome.divisor)] = outcome.divisors(rows)
        if "se" in data and (errors := data["se"].read(rows)).all():
            factors["1 / se²"] = errors**-2.0
        counted = factors["its weight"] > 0
        if names := [name for name, values in factors.items() if len(np.unique(values[counted])) > 1]:
            self.sheet.caption(f"The area of a point follows {' × '.join(names)}.")
        return np.prod(list(factors.values()), axis=0)

    def _data(self, panel: Panel, series: Curve, outcome: Outcome, course: Floats | None) -> None:
        shown = series.data[outcome.weights[self.positions[series.data]] > 0]
        if not len(shown):
            return
        rows = self.run.model.rows.take(self.positions[shown])
        x, y = self.data_x[shown], outcome.observed_per_unit(rows)
        y = y if series.category is None else y[:, series.category]
        look: Look = {"color": series.colour if series.name else INK, "marker": MARKERS[series.number], "zorder": 2.2}
        if outcome.has_categories:
            weights = outcome.weights[self.positions[shown]] * outcome.divisors(rows)
            bins = len(x) if self.is_discrete else min(SHARE_BINS, max(2, int(max(len(x), weights.sum())) // 10))
            x, y, _ = binned(x[weights > 0], y[weights > 0], weights[weights > 0], bins)
            panel.points(x + (series.shift - 0.2 / series.count) * self.is_discrete, y, "data", **look)
            binning = "" if self.is_discrete else ", in bins of equal count"
            self.sheet.caption(f"Points are observed shares{binning}.")
            return
        if course is not None:
            y = wrapped(y, np.interp(x, self.x[series.rows], course))
        if self.is_discrete:
            x = x + series.shift - (0.14 + jitter(len(x), 0.12)) / series.count
        sizes, exact = self._sizes(outcome), outcome.censored(rows)[1] == NONE
        among, crowd = sizes[sizes > 0], len(self.positions) // len(np.unique(self.data_facet))
        panel.bubbles(x[exact], y[exact], sizes[shown][exact], "data", among, crowd, **look)
        if not series.name:
            self.sheet.point_key("Observed", color=INK)
        if not exact.all():
            hollow = {"markerfacecolor": "none", "markeredgewidth": 0.8}
            panel.bubbles(x[~exact], y[~exact], sizes[shown][~exact], "censored", among, len(x), **(look | hollow))
            self.sheet.point_key("Censored", color=INK, **hollow)

    def _ribbons(self, panel: Panel, series: Curve, ribbon: Ribbon, name: str, with_line: bool) -> None:
        x, middle, is_wide = self.x[series.rows], ribbon.middle, name == "predictive"
        shade, plain = series.colour, GREY if series.name else self.plain
        words = {"predictive": "prediction interval", "mean": "interval of the mean", "value": "interval"}[name]
        if with_line:
            self.sheet.line_key("Mean" if name == "mean" else "Median", color=plain, **self._centre_look())
        clear = 1.0
        for k, (prob, lower, upper) in enumerate(zip(self.probs, ribbon.lower, ribbon.upper, strict=True)):
            alpha = (0.09 if series.name else 0.14) if is_wide else 0.3
            key, clear = f"{percent(prob)} {words}", clear * (1 - alpha)
            if self.is_discrete:
                look: Look = {"linewidth": 2.5 + 1.5 * k + 4 * is_wide, "alpha": alpha + (0.1 if is_wide else 0.35)}
                panel.sticks(self._beside(x, series), lower, upper, f"{name} {prob:g}", color=shade, **look)
                self.sheet.line_key(key, color=plain, **look)
                continue
            panel.band(x, lower, upper, f"{name} {prob:g}", False, color=shade, alpha=alpha)
            self.sheet.area_key(key, color=plain, alpha=1 - clear + 0.1 * (not is_wide))
            panel.reach(bulk(np.r_[lower, upper], 4))
        if with_line:
            at = self._beside(x, series) if self.is_discrete else x
            panel.line(at, middle, name, color=shade, zorder=2.5, **self._centre_look())

    def _centre_look(self) -> Look:
        return {"linestyle": "none", "marker": "o", "markersize": 6, "markeredgewidth": 0} if self.is_discrete else {}

    def _beside(self, x: Floats, series: Curve) -> Floats:
        """The places just to the right of each level's data."""
        return x + series.shift + 0.14 / series.count * self.with_data

    def _lines(self, panel: Panel, series: Curve, ys: Floats) -> None:
        x = self.x[series.rows]
        if self.is_discrete:
            at = self._beside(x, series) + jitter(len(ys), 0.1 / series.count)[:, None]
            dashes: Look = {"color": series.colour, "marker": "_", "markeredgewidth": 1}
            panel.points(at.ravel(), ys.ravel(), "lines", cover=False, **dashes)
        else:
            panel.lines(x, ys, "lines", False, color=series.colour, zorder=2.4)
        panel.reach(bulk(ys, 3 if self.run.is_prior else 50))
        source, shade = "prior" if self.run.is_prior else "posterior", GREY if series.name else self.plain
        self.sheet.line_key(f"{len(ys)} draws from the {source}", color=shade, linewidth=0.8)


def _add_change_points(sheet: Sheet, panel: Panel, run: Run, view: View, level: str, scope: Scope) -> None:
    """Draws the change points if the panel runs along their axis. The facet of a group shows that group's own."""
    axis = run.model.axis
    if not (axis and axis.change_points and view.x and view.x.name == axis.column):
        return
    kept = run.model.nodes if scope.groups is None else scope.groups
    facet = view.facet.name if view.facet else ""
    is_by_group = any(node.grouping and node.grouping.name == facet for node in kept)
    low, high, _ = panel.spans["y"]
    panel.reach([low * (low / high) ** CHANGE_HEIGHT if panel.y.is_log else low - CHANGE_HEIGHT * (high - low)])
    for number, (name, array) in enumerate(axis.change_points.items()):
        draws, shade = run.values[name], CHANGE_COLOURS[number % len(CHANGE_COLOURS)]
        if array and is_by_group and level in (levels := run.arrays[array].get(facet, [])):
            draws = draws + run.values[array][:, [levels.index(level)]].ravel()
        x, heights = density_curve(draws, (draws.min(), draws.max()))
        if len(x):
            foot = panel.axes.get_xaxis_transform()
            look = {"facecolor": shade, "edgecolor": shade, "linewidth": 0.6, "alpha": 0.7, "transform": foot}
            panel.band(x, np.zeros(len(x)), CHANGE_HEIGHT * heights / heights.max(), name, False, **look)
        else:
            panel.rule(name, x=float(draws[0]), color=shade)
        sheet.area_key(name, color=shade, alpha=0.7)
