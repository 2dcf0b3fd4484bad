"""The figures of a meta-analysis, which is a model of estimates with known standard errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data import weighted
from bayesfit.errors import InputError
from bayesfit.posterior.new_rows import column_of, fitted_rows, grouping_columns, predictors
from bayesfit.posterior.predict import scope_for
from bayesfit.posterior.quantities import generator
from bayesfit.posterior.run import Run
from bayesfit.report.figures.forest import is_near_zero, point_and_intervals
from bayesfit.report.figures.observed import note_weights, sampled
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome
from bayesfit.report.figures.panel import DASHED, shades
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, INK, VERMILLION, Look, percent, tint
from bayesfit.report.figures.view import NEW_GROUP

MOST_STUDIES, CELLS = 5000, 2**22  # the second counts draws times studies, which are held at once
MOST_SHOWN = 200  # studies in a forest, which has a line for each
SQUARES_CROWD = 200  # squares are as large as points among so many, which fits them between the rows
BESIDE, DIAMOND = 0.19, 0.36  # in rows: from a row's middle to each of its two intervals, and to a diamond's tips
FUNNEL_POINTS = 60  # along each edge


def is_meta_analysis(run: Run) -> bool:
    model, (likelihood, *others) = run.model, run.model.likelihoods
    data = likelihood.response.data
    is_plain = not (others or model.axis or likelihood.classes or "censoring" in data or run.is_prior)
    return "se" in data and is_plain and model.is_measured


def normal_reach(prob: float) -> float:
    """Half of a central interval, in sds."""
    return NormalDist().inv_cdf((1 + prob) / 2)


class Studies:
    """The studies on the scale of the left side, where their errors are normal. Draws are (draws, studies)."""

    def __init__(self, sheet: Sheet, run: Run, options: Options) -> None:
        self.model, self.likelihood = run.model, run.model.likelihoods[0]
        note_weights(sheet, self.model.weights)
        self.positions: Ints = sampled(sheet, np.flatnonzero(self.model.weights), MOST_STUDIES)
        draws = options.ndraws or CELLS // len(self.positions)
        self.scope = scope_for(run, fitted_rows(self.model), None, draws, options.seed).chunk(self.positions)
        self.observed = self.likelihood.response.observed(self.scope.rows)
        self.errors = self.likelihood.response.data["se"].read(self.scope.rows)
        self.groupings = [node for node in self.model.nodes if node.grouping]
        self.has_sigma = self.likelihood.response.additions.has_sigma
        self.has_moderators = bool(np.ptp(self.expected, axis=1).any())

    @cached_property
    def expected(self) -> Floats:
        """The effect that is expected of each study from its moderators alone."""
        return self.likelihood.mean(replace(self.scope.whole, groups=(), known={}).chunk(self.positions))

    @cached_property
    def pooled(self) -> Floats:
        """The draws of the expected effect, averaged over the studies."""
        return weighted.mean(self.expected, self.model.weights[self.positions])

    def shrunken(self) -> Floats | None:
        """Each study's true effect. None if all share one, or if the model does not say what it is."""
        means = self.likelihood.mean(self.scope)
        if not self.has_sigma:
            return means if self.groupings else None
        if not self.likelihood.is_normal:
            return None
        # sigma is the spread of true effects that are summed out, and given the rest each is normal.
        between = self.likelihood.full(self.scope, self.likelihood.quantities["sigma"]) ** 2
        share = between / (between + self.errors**2)
        noise = generator(self.scope, 1).standard_normal(means.shape)
        return means + share * (self.observed - means) + np.sqrt(share) * self.errors * noise

    def new_deviations(self) -> Floats | None:
        """How far the true effect of a new study lies from what is expected of it: (draws,)."""
        if not (self.groupings or self.has_sigma):
            return None
        rows, fixed = self.scope.rows, predictors(self.model)
        names = {name for node in self.groupings for name in grouping_columns(node) if name not in fixed}
        fresh = self.scope.on(rows.with_columns(dict.fromkeys(names, column_of([NEW_GROUP] * len(rows)))))
        fresh.known[self.likelihood.response.data["se"]] = np.zeros(1)
        likelihood = self.likelihood
        effects = likelihood.simulate(fresh, generator(fresh, 2)) if self.has_sigma else likelihood.mean(fresh)
        draws = np.arange(fresh.draws)
        return (effects - self.expected)[draws, draws % len(rows)]

    def labels(self, by: str | None) -> list[str]:
        rows = self.scope.rows
        names = [by] if by else list(dict.fromkeys(name for node in self.groupings for name in grouping_columns(node)))
        if not names:
            return [f"Line {line}" for line in rows.lines]
        return [", ".join(cells) for cells in zip(*(rows.column(n).texts() for n in names), strict=True)]


def _axis(run: Run, options: Options) -> tuple[Scale, Callable[[Floats], Floats]]:
    """The axis of effects, and the function that takes values there from the scale of the left side."""
    outcome = Outcome(run, run.model.likelihoods[0], as_written=options.type == "link")
    if outcome.transform:
        if options.exp and not outcome.is_logged:
            raise InputError(f"{outcome.likelihood.name} is not a natural logarithm", remedy="Leave out --exp.")
        return Scale(outcome.name, is_log=outcome.is_logged), outcome.transform.undo
    if options.exp:
        return Scale(f"Ratio, exp({outcome.name})", is_log=True), np.exp
    return Scale(outcome.name), np.asarray


def _spelled(estimates: Floats, decimals: int) -> list[str]:
    return ["{:z.{n}f} [{:z.{n}f}, {:z.{n}f}]".format(*row, n=decimals).replace("-", "−") for row in estimates.T]


def _add_forest(sheet: Sheet, run: Run, options: Options, prob: float) -> None:
    studies, (scale, shown_as) = Studies(sheet, run, options), _axis(run, options)

    def estimated(draws: Floats) -> Floats:
        """Three rows: the points, the lower bounds and the upper bounds."""
        point, intervals = point_and_intervals([shown_as(draws).reshape(len(draws), -1)], [prob], options.interval)
        return np.array([point, *next(iter(intervals.values()))])

    rows = np.arange(len(studies.observed))[:MOST_SHOWN]
    if len(rows) < len(studies.observed):
        sheet.caption(f"The first {len(rows)} of {len(studies.observed):,} rows; the pooled effect rests on all.")
    rows = rows[np.argsort(shown_as(studies.observed[rows]), kind="stable")] if options.sort else rows
    y, errors, names = studies.observed[rows], studies.errors[rows], studies.labels(options.by)
    ends = np.sort(shown_as(y + np.array([[-1], [1]]) * normal_reach(prob) * errors), axis=0)
    observed, pooled = np.array([shown_as(y), *ends]), estimated(studies.pooled)
    shrunken = None if (draws := studies.shrunken()) is None else estimated(draws[:, rows])
    new = None if (deviations := studies.new_deviations()) is None else estimated(studies.pooled + deviations)

    labels = (*(names[row] for row in rows), "", "Pooled effect", *([] if new is None else ["New study"]))
    size = 3.2, (0.27 if len(rows) <= 30 else 0.19) * (len(labels) + 0.2)
    panel, foot = sheet.panel(scale, Scale(levels=labels), size=size), len(rows) + 1
    at, beside = np.arange(len(rows)), 0 if shrunken is None else BESIDE
    if scale.is_log or is_near_zero(ends):
        panel.rule("no effect", x=float(scale.is_log), linestyle="-", linewidth=0.6)
    panel.rule("pooled effect", x=pooled[0, 0], color=BLUE)
    panel.sticks(at - beside, ends[0], ends[1], f"observed {prob:g}", False, color=INK, linewidth=0.9)
    between = 0 if deviations is None else np.median(np.abs(deviations)) / normal_reach(0.5)
    sizes = studies.model.weights[studies.positions[rows]] / (errors**2 + between**2)
    panel.bubbles(observed[0], at - beside, sizes, "observed", sizes, SQUARES_CROWD, marker="s", alpha=1, zorder=3)
    sheet.line_key("Observed", color=INK, marker="s", markersize=4.5, linewidth=0.9)
    if shrunken is not None:
        panel.sticks(at + beside, shrunken[1], shrunken[2], f"shrunken {prob:g}", False, linewidth=1.3)
        panel.points(shrunken[0], at + beside, "shrunken", color=BLUE, alpha=1, markersize=4)
        sheet.line_key("Shrunken", color=BLUE, marker="o", markersize=4, linewidth=1.3)
    middle, lower, upper = pooled[:, 0]
    diamond = [(lower, foot), (middle, foot - DIAMOND), (upper, foot), (middle, foot + DIAMOND)]
    panel.shapes([diamond], "pooled", color=BLUE, zorder=3)
    panel.cover(x=pooled)
    panel.record("pooled", x=middle, x_lower=lower, x_upper=upper, y=foot)
    if new is not None:
        look: Look = {"color": VERMILLION, "linewidth": 3, "key": "Prediction interval"}
        panel.sticks(np.array([foot + 1]), new[1], new[2], f"prediction {prob:g}", False, **look)
    if not sheet.is_quick:
        decimals = int(np.clip(1 - math.floor(math.log10(upper - lower or 1)), 0, 8))
        totals = _spelled(pooled if new is None else np.hstack([pooled, new]), decimals)
        panel.margin = {"Observed": [*_spelled(observed, decimals), "", *(totals if shrunken is None else [])]}
        if shrunken is not None:
            panel.margin["Estimated"] = [*_spelled(shrunken, decimals), "", *totals]
    sheet.caption(f"Medians with {percent(prob)} intervals. A square's area is the study's weight.")
    if new is not None:
        sheet.caption("The prediction is of a new study's true effect.")
    if studies.has_moderators:
        sheet.run_caption("The pooled effect and the prediction are averaged over the studies' moderators.")


def forest(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws each study as observed and as shrunken, the pooled effect and a new study's."""
    options.check_type("link")
    prob, *others = options.widths(0.95)
    if others:
        raise InputError("the forest of a meta-analysis shows one interval", remedy="Give --prob once.")
    for run in sheet.each(runs):
        _add_forest(sheet, run, options, prob)


def _add_funnel(sheet: Sheet, studies: Studies, options: Options) -> None:
    name, x, centre = studies.likelihood.name, studies.observed, float(np.median(studies.pooled))
    if studies.has_moderators:
        name, x, centre = f"{name} less what its moderators predict", x - np.median(studies.expected, axis=0), 0
    shown_as = np.exp if options.exp else np.asarray
    across = Scale(f"Ratio, exp({name})" if options.exp else name, is_log=options.exp)
    panel = sheet.panel(across, Scale("Standard error", from_zero=True, is_falling=True), size=(4.6, 3.4))
    errors = np.linspace(studies.errors.min() if panel.y.is_log else 0, 1.1 * studies.errors.max(), FUNNEL_POINTS)
    sides, deviations = np.array([[-1], [1]]), studies.new_deviations()
    for prob, strength in shades(options.widths(0.95), 0.1, 0.24):
        reach, mark = normal_reach(prob), f"sampling error {prob:g}"
        lower, upper = shown_as(centre + sides * reach * errors)
        outline = np.column_stack([np.r_[lower, upper[::-1]], np.r_[errors, errors[::-1]]])
        key = f"{percent(prob)} of studies, by sampling error alone"
        panel.shapes([outline], mark, key, color=tint(BLUE, strength))
        panel.record(mark, y=errors, x_lower=lower, x_upper=upper)
        panel.cover([lower, upper], errors[:-3])
    if deviations is not None:
        prob, look = max(options.widths(0.95)), DASHED | {"color": VERMILLION, "linewidth": 1.1}
        key = f"{percent(prob)}, with the spread between studies"
        reaches = np.hypot(normal_reach(prob) * errors, np.quantile(np.abs(deviations), prob))
        for side, edge in zip(("lower", "upper"), shown_as(centre + sides * reaches), strict=True):
            panel.line(edge, errors, f"heterogeneity {side}", False, key=key, **look)
            panel.cover(x=edge)
    panel.rule("pooled", x=float(shown_as(centre)), key="Pooled effect", color=BLUE, linestyle="-", linewidth=1.2)
    weights = studies.model.weights[studies.positions]
    panel.bubbles(shown_as(x), studies.errors, weights, "data", weights, len(x), zorder=3)
    sheet.point_key("Study", color=INK)


def funnel(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws the estimates against their standard errors. Missing small studies show as a lopsided funnel."""
    for run in sheet.each(runs):
        if not is_meta_analysis(run):
            remedy = "A funnel is for one response with known errors, as in y | se(s) ~ 1 + (1 | study)."
            raise InputError(f"{run.path} is not a fitted meta-analysis", remedy=remedy)
        _add_funnel(sheet, Studies(sheet, run, options), options)
