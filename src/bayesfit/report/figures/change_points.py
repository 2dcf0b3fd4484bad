"""The density of each change point, along the foot of a panel."""

from __future__ import annotations

import numpy as np

from bayesfit.posterior.run import Run
from bayesfit.report.figures.distributions import density_curve
from bayesfit.report.figures.panel import Panel
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import GREEN, ORANGE, PINK, VERMILLION
from bayesfit.report.figures.view import View
from bayesfit.terms.node import Scope

SHADES = (ORANGE, GREEN, PINK, VERMILLION)
HEIGHT = 0.14  # of the panel


def add_change_points(sheet: Sheet, panel: Panel, run: Run, view: View, level: str, scope: Scope) -> None:
    """Draws the change points if the panel runs along their axis. The facet of a group shows that group's own."""
    axis = run.model.axis
    if not (axis and axis.change_points and view.x and view.x.name == axis.column):
        return
    kept = run.model.nodes if scope.groups is None else scope.groups
    facet = view.facet.name if view.facet else ""
    is_by_group = any(node.grouping and node.grouping.name == facet for node in kept)
    low, high, _ = panel.spans["y"]
    panel.reach([low * (low / high) ** HEIGHT if panel.y.is_log else low - HEIGHT * (high - low)])
    for number, (name, array) in enumerate(axis.change_points.items()):
        draws, shade = run.values[name], SHADES[number % len(SHADES)]
        if array and is_by_group and level in (levels := run.arrays[array].get(facet, [])):
            draws = draws + run.values[array][:, [levels.index(level)]].ravel()
        x, heights = density_curve(draws, (draws.min(), draws.max()))
        if len(x):
            foot = panel.axes.get_xaxis_transform()
            look = {"facecolor": shade, "edgecolor": shade, "linewidth": 0.6, "alpha": 0.7, "transform": foot}
            panel.band(x, np.zeros(len(x)), HEIGHT * heights / heights.max(), name, False, **look)
        else:
            panel.rule(name, x=float(draws[0]), color=shade)
        sheet.area_key(name, color=shade, alpha=0.7)
