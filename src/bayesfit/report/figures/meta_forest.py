"""The forest of a meta-analysis: each study as observed and as shrunken, the pooled effect and a new study's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import InputError
from bayesfit.formula.tree import Call
from bayesfit.posterior.run import Run
from bayesfit.report.figures.forest import point_and_intervals
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.studies import Studies, normal_reach
from bayesfit.report.figures.style import BLUE, INK, VERMILLION, Look, percent

MOST_SHOWN = 200
SQUARES_CROWD = 200  # squares are as large as points among so many, which fits them between the rows
BESIDE, DIAMOND = 0.19, 0.36  # in rows: from a row's middle to each of its two intervals, and to a diamond's tips


def _axis(run: Run, options: Options) -> tuple[Scale, Callable[[Floats], Floats]]:
    """And the way to it from the left side."""
    outcome = Outcome(run, run.model.likelihoods[0], as_written=options.type == "link")
    if outcome.transform:
        tree = outcome.likelihood.response.tree
        is_log = tree == Call("log", (outcome.transform.original,))
        if options.exp and not is_log:
            raise InputError(f"{outcome.likelihood.name} is not a natural logarithm", remedy="Leave out --exp.")
        return Scale(outcome.name, is_log=is_log), outcome.transform.undo
    if options.exp:
        return Scale(f"Ratio, exp({outcome.name})", is_log=True), np.exp
    return Scale(outcome.name), np.asarray


def _spelled(estimates: Floats, decimals: int) -> list[str]:
    return ["{:z.{n}f} [{:z.{n}f}, {:z.{n}f}]".format(*row, n=decimals).replace("-", "−") for row in estimates.T]


def _add(sheet: Sheet, run: Run, options: Options, prob: float) -> None:
    studies, (scale, shown_as) = Studies(sheet, run, options), _axis(run, options)

    def estimated(draws: Floats) -> Floats:
        """Points, lower and upper bounds."""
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
    if scale.is_log or ends.min() - np.ptp(ends) / 5 <= 0 <= ends.max() + np.ptp(ends) / 5:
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
    panel.shapes([diamond], "pooled", {"color": BLUE, "zorder": 3})
    panel.cover(x=pooled)
    panel.record("pooled", x=middle, x_lower=lower, x_upper=upper, y=foot)
    if new is not None:
        look: Look = {"color": VERMILLION, "linewidth": 3}
        panel.sticks(np.array([foot + 1]), new[1], new[2], f"prediction {prob:g}", False, **look)
        sheet.line_key("Prediction interval", **look)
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


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_type("link")
    prob, *others = options.widths(0.95)
    if others:
        raise InputError("the forest of a meta-analysis shows one interval", remedy="Give --prob once.")
    for run in sheet.each(runs):
        _add(sheet, run, options, prob)
