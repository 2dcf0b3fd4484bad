"""The draws of parameters against each other, with the steps that diverged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesfit.errors import InputError
from bayesfit.posterior.run import Run
from bayesfit.report.figures.density import height
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.parameters import columns, selections
from bayesfit.report.figures.scale import Scale, bulk
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, VERMILLION, Look

MOST, QUICK, POINTS = 8, 4, 4000  # parameters, whose panels grow as their square; and draws in a panel
DIVERGED: Look = {"color": VERMILLION, "marker": "x", "markersize": 4, "markeredgewidth": 0.9}


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    if options.ncol:
        raise InputError("plot pairs has a column for each parameter", remedy="Leave out --ncol.")
    chosen = selections(runs, options)
    names, most = list(dict.fromkeys(name for each in chosen for name in each.names)), QUICK if sheet.is_quick else MOST
    if len(names) > (most := max(2, most - len(runs) + 1)):
        sheet.caption(f"The first {most} of {len(names):,} parameters; --pars chooses others.")
    names = names[:most]
    sheet.ncol, side = len(names), float(np.clip(6 / len(names), 1.2, 2.4))
    for run, selection in zip(sheet.each(runs), chosen, strict=False):
        found, shown = columns(selection, names), run.thinned(POINTS)
        diverged = np.flatnonzero(run.stats.get("diverging", ()))
        for i, j in np.ndindex(len(names), len(names)):
            if j > i or not found.keys() >= {names[i], names[j]}:
                sheet.skip()
                continue
            x, y = found[names[j]], found[names[i]]
            up = Scale(names[i]) if j < i else replace(height(i), label="" if i else names[0])
            panel = sheet.panel(Scale(names[j]), up, size=(side, side))
            if i == j:
                panel.density(x, [0.95])
                continue
            panel.points(x[shown], y[shown], "draws", color=BLUE, cover=False)
            panel.cover(bulk(x), bulk(y))
            if np.ptp(x) and np.ptp(y):
                panel.remark(f"r = {np.corrcoef(x, y)[0, 1]:z.2f}".replace("-", "−"))
            if len(diverged):
                panel.points(x[diverged], y[diverged], "divergences", alpha=1, **DIVERGED)
                sheet.point_key("Divergence", **DIVERGED)
