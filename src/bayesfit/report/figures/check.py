"""Predictive checks: responses simulated from the model, against those observed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.parameters.circle import Circle
from bayesfit.posterior.angles import circular_mean, wrapped
from bayesfit.posterior.integration import evaluate
from bayesfit.posterior.intervals import interval_of
from bayesfit.posterior.run import Run
from bayesfit.report.description import split_rows
from bayesfit.report.figures.axis_values import evenly
from bayesfit.report.figures.distributions import MOST_BARS, density_curve
from bayesfit.report.figures.forest import Forest, draw_forests, point_and_intervals
from bayesfit.report.figures.observed import copies, note_groups, rows_afforded, samples_of, scope_on, whole_groups
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, outcomes
from bayesfit.report.figures.scale import Scale, bulk, height
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.statistics import statistic, survival_curve
from bayesfit.report.figures.style import BLUE, INK, SKY, Look, percent, tint
from bayesfit.terms.node import Scope

# More curves hide each other, and more draws move no interval visibly.
CURVES, QUICK_CURVES, DRAWS, QUICK_DRAWS = 50, 30, 1000, 400
CURVE_DRAWS = 150  # beyond the curves that are drawn, they only set the range
MOST_COPIES = 10**6  # of weighted rows, from which groups are then chosen


@dataclass(frozen=True)
class Check:
    """What was simulated and observed of one response, on some rows."""

    outcome: Outcome
    simulated: Floats  # (draws, rows), or (draws, rows, kinds) for a multinomial
    weights: Floats
    observed: Floats | None = None
    censoring: Floats | None = None  # each row's kind, and the end of its interval
    title: str = ""

    @classmethod
    def of(cls, outcome: Outcome, scope: Scope, weights: Floats) -> Check:
        response, simulated = outcome.likelihood.response, evaluate(outcome.predictive, scope)
        if not response.is_measured:
            return cls(outcome, simulated, weights)
        observed, *ends = outcome.censored(scope.rows)
        return cls(outcome, simulated, weights, observed, np.array(ends) if "censoring" in response.data else None)

    @property
    def likelihood(self) -> Likelihood:
        return self.outcome.likelihood

    @property
    def is_censored(self) -> bool:
        return self.censoring is not None and bool(self.censoring[0].any())

    def on(self, rows: Ints, title: str = "") -> Check:
        """The same on these rows, less those whose response is missing."""
        if self.observed is not None and self.observed.ndim == 1:
            rows = rows[~np.isnan(self.observed[rows])]
        observed = None if self.observed is None else self.observed[rows]
        censoring = None if self.censoring is None else self.censoring[:, rows]
        return Check(self.outcome, self.simulated[:, rows], self.weights[rows], observed, censoring, title)

    @property
    def floor(self) -> float:
        """The value below which none lies."""
        if self.outcome.transform:
            return 0 if np.nanmin(self.simulated) >= 0 else -np.inf
        return self.likelihood.family.support.floor

    @cached_property
    def span(self) -> tuple[float, float]:
        """A range that holds all that was observed, and the bulk of what was simulated."""
        values = self.simulated.ravel()[:: 1 + self.simulated.size // 50_000]
        finite = np.sort(values[np.isfinite(values)])
        low, high = bulk(finite[len(finite) // 1000 : len(finite) - len(finite) // 1000], 4)
        if self.observed is None or np.isnan(self.observed).all():
            return low, high
        return min(low, np.nanmin(self.observed)), max(high, np.nanmax(self.observed))

    def style(self) -> str:
        """The style that suits the response."""
        if self.likelihood.family.has_categories:
            return "bars"
        low, high = self.span
        if self.is_censored:
            return "survival"
        return "bars" if self.outcome.is_count and low >= 0 and (high - low <= MOST_BARS or low <= 2) else "overlay"


def _curve_keys(sheet: Sheet, check: Check, count: int, observed: str) -> None:
    if check.observed is not None:
        sheet.line_key(observed, color=INK, linewidth=1.8)
    sheet.line_key(f"{count} simulated data sets", color=SKY, linewidth=0.8)


def _ranges(whole: Check, is_log: bool) -> tuple[tuple[float, float], Floats]:
    """The range over which the curves are worked out, and the range that is shown."""
    low, high = whole.span
    if whole.outcome.is_angle:
        mean = 0 if whole.observed is None else float(circular_mean(whole.observed, whole.weights))
        ends = Circle(round(mean / (np.pi / 2)) * np.pi / 2).ends
        return ends, np.array(ends)
    if is_log:
        values = whole.simulated if whole.observed is None else whole.observed
        if (low := float(np.nanmin(values))) <= 0:
            cause = f"{whole.outcome.name} has values of zero or less, so its density has no logarithmic axis"
            raise InputError(cause, remedy="Leave out --log.")
        factor = (high / low) ** 0.08
        return (low / factor**6, high * factor**6), np.array([low / factor, high * factor])
    margin = 0.08 * (high - low) or 1
    # A curve is reflected at its ends, so they must be the response's own bounds, or lie well beyond it.
    top = 1 if whole.floor == 0 and high <= 1 and np.nanmax(whole.simulated) <= 1 else np.inf
    span = max(low - 6 * margin, whole.floor), min(high + 6 * margin, top)
    return span, np.clip([low - margin, high + margin], *span)


def _overlay(sheet: Sheet, check: Check, whole: Check, options: Options) -> None:
    outcome, is_prior = check.outcome, check.outcome.run.is_prior
    panel = sheet.panel(outcome.scale(is_tight=True), height((outcome.name, check.title)), check.title)
    span, ends = _ranges(whole, panel.x.is_log)
    panel.cover(x=ends)
    view = panel.spans["x"]

    def curve_of(values: Floats) -> tuple[Floats, Floats]:
        weights = np.broadcast_to(check.weights, values.shape).ravel()
        return density_curve(values.ravel(), span, weights, panel.x.is_log, outcome.is_angle)

    rows = evenly(len(check.simulated), options.lines or (QUICK_CURVES if sheet.is_quick else CURVES))
    curves = [curve for curve in map(curve_of, check.simulated[rows]) if len(curve[0])]
    _curve_keys(sheet, check, len(rows), "Observed")
    if curves:
        heights = np.array([curve[1] for curve in curves])
        panel.lines(curves[0][0], heights, "simulated", False, color=SKY, alpha=0.45)
        panel.cover(y=[np.quantile(heights.max(axis=1), 0.75 if is_prior else 0.95) * 1.1])
    if check.observed is None or not curves or is_prior:
        panel.line(*curve_of(check.simulated), "all simulated", key="All simulations together", linewidth=1.8)
    if check.observed is not None:
        x, heights = curve_of(check.observed)
        panel.line(x, heights, "observed", color=INK, linewidth=1.8, zorder=3)
        if not len(x) and len(check.observed):
            panel.rule("observed", x=check.observed[0], color=INK, linewidth=1.8, linestyle="-")
    panel.spans["x"] = view


def _bins(check: Check) -> tuple[Floats, list[str]]:
    """The least value of each bar but the first, and the bars' labels. The outer bars take in the tails."""
    response = check.likelihood.response
    if response.levels or check.likelihood.family.response == "binary":
        labels = response.levels or ["0", "1"]
        return np.arange(1, len(labels)), labels
    low, high = (int(np.clip(end, 0, 2**31)) for end in check.span)
    if high - low <= MOST_BARS:
        starts = list(range(low, high + 1))
    elif low <= 2:
        starts = [0, 1, *(2**power for power in range(1, high.bit_length(), 1 + high.bit_length() // 13))]
    else:
        starts = list(range(low, high + 1, -(-(high - low) // 12)))
    labels = [f"{a}–{b - 1}" if b - a > 1 else str(a) for a, b in zip(starts, [*starts[1:], high + 1], strict=True)]
    if np.nanmin(check.simulated) < starts[0]:
        labels[0] = f"≤{labels[0].rpartition('–')[2]}"
    if np.nanmax(check.simulated) > high:
        labels[-1] = f"≥{starts[-1]}"
    return np.array(starts[1:]), labels


def _bars(sheet: Sheet, check: Check, whole: Check, options: Options) -> None:
    starts, labels = _bins(whole)
    is_totals = bool(check.likelihood.response.parts)

    def counts(values: Floats) -> Floats:
        """The height of each bar in each draw: (draws, bars)."""
        if is_totals:
            return check.weights @ values
        cells = np.searchsorted(starts, values, "right") + len(labels) * np.arange(len(values))[:, None]
        weights = check.weights * ~np.isnan(values)
        return np.bincount(cells.ravel(), weights.ravel(), len(values) * len(labels)).reshape(len(values), -1)

    name, at = check.outcome.name, np.arange(len(labels))
    y = Scale("Total" if is_totals else "Rows", name, is_whole=True, from_zero=True)
    panel = sheet.panel(Scale(name, levels=tuple(labels)), y, check.title)
    if check.observed is not None:
        observed = counts(check.observed[None])[0]
        panel.bars(at - 0.4, at + 0.4, observed, "observed", key="Observed", color=tint(INK, 0.22))
    simulated = np.sort(counts(check.simulated), axis=0)
    panel.points(at, simulated.mean(axis=0), "simulated", color=BLUE, alpha=1, markersize=5, zorder=3)
    sheet.point_key("Simulated: mean", color=BLUE)
    for depth, prob in enumerate(options.widths(0.95)):
        look: Look = {"key": f"{percent(prob)} interval", "linewidth": 1.2 + 1.3 * depth}
        panel.sticks(at, *interval_of(simulated, prob, options.interval), f"simulated {prob:g}", **look)


def _survival(sheet: Sheet, check: Check, whole: Check, options: Options) -> None:
    name, (low, high) = check.outcome.name, whole.span
    if whole.observed is not None:  # the data say nothing beyond their last time
        high = np.nanmax([whole.observed, whole.observed if whole.censoring is None else whole.censoring[1]])
    low = 0 if whole.floor == 0 and not sheet.is_log("x") else low
    panel = sheet.panel(Scale(name, is_tight=True), Scale("Share surviving", from_zero=True), check.title)
    x = (np.geomspace if panel.x.is_log and low > 0 else np.linspace)(low, high, 300)
    rows = evenly(len(check.simulated), options.lines or CURVES)
    ended = [np.bincount(np.searchsorted(x, values), check.weights, len(x) + 1) for values in check.simulated[rows]]
    shares = np.cumsum(np.array(ended)[:, :0:-1], axis=1)[:, ::-1] / check.weights.sum()
    panel.lines(x, shares, "simulated", color=SKY, alpha=0.45)
    _curve_keys(sheet, check, len(rows), "Observed, allowing for censoring")
    if check.observed is not None and len(check.observed):
        kinds, ends = np.zeros((2, len(check.observed))) if check.censoring is None else check.censoring
        times, left = survival_curve(check.observed, kinds, ends, check.weights)
        panel.line(np.r_[low, times], np.r_[1, left], "observed", color=INK, linewidth=1.8, drawstyle="steps-post")


def _comparable(check: Check) -> None:
    response = check.likelihood.response
    if check.likelihood.family.is_nominal:
        cause = f"the categories of {response.name} have no order to take a statistic of"
        raise InputError(cause, remedy="Use --facet alone.")
    if check.is_censored:
        raise InputError(f"{response.name} is censored, so its statistics would mislead", remedy="Use --facet alone.")


def _scale(name: str, outcome: Outcome) -> Scale:
    if outcome.is_angle:
        return Scale(f"circular {name} of {outcome.name}", is_angle=name == "mean")
    return Scale(f"share of zeros in {outcome.name}" if name == "zeros" else f"{name} of {outcome.name}")


def _values(check: Check, name: str) -> tuple[Floats, float]:
    """The statistic of each simulated data set, and of the observed one. Ordered categories count from 1."""
    if not check.simulated.shape[1]:
        return np.full(len(check.simulated), np.nan), np.nan
    first, compute = check.likelihood.family.response == "ordered", statistic(name, check.outcome.is_angle)
    simulated = compute(check.simulated + first, check.weights)
    observed = np.nan if check.observed is None else compute(check.observed + first, check.weights)
    if _scale(name, check.outcome).is_angle:
        centre = circular_mean(simulated)
        simulated, observed = wrapped(simulated, centre), wrapped(observed, centre)
    return simulated, float(observed)


def _statistics(sheet: Sheet, check: Check, whole: Check, options: Options) -> None:
    _comparable(whole)
    for name in options.stat or ["mean", "sd"]:
        simulated, observed = _values(check, name)
        scale = _scale(name, check.outcome)
        panel = sheet.panel(scale, height((scale.label, check.title)), check.title)
        panel.histogram(simulated, "simulated", key="Simulated data sets", color=tint(SKY, 0.7))
        if not np.isnan(observed):
            panel.rule("observed", x=observed, key="Observed", color=INK, linestyle="-", linewidth=1.8, zorder=3)
            panel.remark(f"{np.mean(simulated >= observed):.0%} at or above")


def _by_group(sheet: Sheet, outcome: Outcome, options: Options) -> Iterator[Forest]:
    run = outcome.run
    codes, levels = split_rows(run.model, options.by, "--by", outcome.weights)
    copied, weights = copies(sheet, outcome.weights, max(len(codes), MOST_COPIES))
    kept, chosen = whole_groups(sheet, codes[copied], rows_afforded(run, options))
    scope = scope_on(sheet, run, options, copied[chosen], DRAWS)
    note_groups(sheet, run, scope, "Simulations")
    members = np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(codes[copied[chosen]])) + 1)
    _comparable(whole := Check.of(outcome, scope, weights[chosen]))
    for name in options.stat or ["mean"]:
        simulated, observed = zip(*(_values(whole.on(rows), name) for rows in members), strict=True)
        scale = _scale(name, outcome)
        yield Forest(
            [levels[code] for code in kept],
            *point_and_intervals([np.array(simulated).T], options.widths(), options.interval),
            scale.label,
            options.by or "",
            point_name="Simulated: median",
            marks=None if whole.observed is None else np.array(observed),
            mark_name="Observed",
            run=sheet.run,
            is_angle=scale.is_angle,
        )


STYLES = {"overlay": _overlay, "bars": _bars, "survival": _survival, "stat": _statistics}


def _style(options: Options) -> str | None:
    options.check_style("check", STYLES)
    style = options.style or ("stat" if options.stat or options.by else None)
    if (options.stat or options.by) and style != "stat":
        raise InputError("--stat and --by are for the style stat", remedy="Leave out --style, or use --facet.")
    if options.by and options.facet:
        raise InputError("--by and --facet both split the rows", remedy="Keep one of them.")
    if options.by and options.lines:
        raise InputError("the groups of --by have no lines", remedy="Leave out --lines, or use --facet.")
    if options.sort and not options.by:
        raise InputError("--sort is for the groups of --by", remedy="Add --by COLUMN, or leave out --sort.")
    for name in options.stat:
        statistic(name)
    return style


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_type("predictive", "link")
    asked = _style(options)
    if options.by:
        shown = (outcome for run in sheet.each(runs) for outcome in outcomes(run, options.of, options.type))
        draw_forests(sheet, [each for outcome in shown for each in _by_group(sheet, outcome, options)], options.sort)
        return
    for run in sheet.each(runs):
        chosen = outcomes(run, options.of, options.type)
        is_continuous = not any(each.likelihood.family.support.discrete for each in chosen)
        is_curves = is_continuous and asked != "stat" and not run.is_prior
        draws = CURVE_DRAWS if is_curves else QUICK_DRAWS if sheet.is_quick else DRAWS
        panels = len(chosen) * (len(options.stat) or 1 + (asked == "stat"))
        for outcome, sample in samples_of(sheet, chosen, options, draws, panels, is_copied=True):
            likelihood, whole = outcome.likelihood, Check.of(outcome, sample.scope, sample.weights)
            note_groups(sheet, run, sample.scope, "Simulations")
            style = asked or whole.style()
            if style == "bars" and not (outcome.is_count or likelihood.family.has_categories):
                raise InputError(f"{likelihood.name} is continuous, so it has no bars", remedy="Leave out --style.")
            if style in ("overlay", "survival") and likelihood.family.has_categories:
                raise InputError(f"{likelihood.name} is in categories, so it has no curve", remedy="Leave out --style.")
            if options.probs and style != "bars":
                raise InputError(f"the style {style} has no intervals", remedy="Leave out --prob, or add --by COLUMN.")
            if options.lines and style in ("bars", "stat"):
                raise InputError(f"the style {style} has no lines", remedy="Leave out --lines.")
            if style in ("overlay", "bars") and whole.style() == "survival":
                sheet.caption("Censored rows are drawn at their limits, and simulations are not censored.")
            for title, rows in sample.facets():
                STYLES[style](sheet, whole.on(rows, title), whole, options)
