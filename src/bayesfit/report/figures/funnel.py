"""A meta-analysis's estimates against their standard errors. Missing small studies show as a lopsided funnel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.errors import InputError
from bayesfit.posterior.run import Run
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.panel import DASHED, widths
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.studies import Studies, is_meta_analysis, normal_reach
from bayesfit.report.figures.style import BLUE, INK, VERMILLION, Look, percent, tint

POINTS = 60


def _add(sheet: Sheet, studies: Studies, options: Options) -> None:
    name, x, centre = studies.likelihood.name, studies.observed, float(np.median(studies.pooled))
    if studies.has_moderators:
        name, x, centre = f"{name} less what its moderators predict", x - np.median(studies.expected, axis=0), 0
    shown_as = np.exp if options.exp else np.asarray
    across = Scale(f"Ratio, exp({name})" if options.exp else name, is_log=options.exp)
    panel = sheet.panel(across, Scale("Standard error", from_zero=True, is_falling=True), size=(4.6, 3.4))
    errors = np.linspace(studies.errors.min() if panel.y.is_log else 0, 1.1 * studies.errors.max(), POINTS)
    sides, deviations = np.array([[-1], [1]]), studies.new_deviations()
    for prob, strength in widths(options.widths(0.95), 0.1, 0.24):
        reach, mark = normal_reach(prob), f"sampling error {prob:g}"
        lower, upper = shown_as(centre + sides * reach * errors)
        outline = np.column_stack([np.r_[lower, upper[::-1]], np.r_[errors, errors[::-1]]])
        panel.shapes([outline], mark, {"color": tint(BLUE, strength)})
        panel.record(mark, y=errors, x_lower=lower, x_upper=upper)
        panel.cover([lower, upper], errors[:-3])
        sheet.area_key(f"{percent(prob)} of studies, by sampling error alone", color=tint(BLUE, strength))
    if deviations is not None:
        prob, look = max(options.widths(0.95)), DASHED | {"color": VERMILLION, "linewidth": 1.1}
        reaches = np.hypot(normal_reach(prob) * errors, np.quantile(np.abs(deviations), prob))
        for side, edge in zip(("lower", "upper"), shown_as(centre + sides * reaches), strict=True):
            panel.line(edge, errors, f"heterogeneity {side}", False, **look)
            panel.cover(x=edge)
        sheet.line_key(f"{percent(prob)}, with the spread between studies", **look)
    line: Look = {"color": BLUE, "linestyle": "-", "linewidth": 1.2}
    panel.rule("pooled", x=float(shown_as(centre)), **line)
    sheet.line_key("Pooled effect", **line)
    weights = studies.model.weights[studies.positions]
    panel.bubbles(shown_as(x), studies.errors, weights, "data", weights, len(x), zorder=3)
    sheet.point_key("Study", color=INK)


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    for run in sheet.each(runs):
        if not is_meta_analysis(run):
            remedy = "A funnel is for one response with known errors, as in y | se(s) ~ 1 + (1 | study)."
            raise InputError(f"{run.path} is not a fitted meta-analysis", remedy=remedy)
        _add(sheet, Studies(sheet, run, options), options)
