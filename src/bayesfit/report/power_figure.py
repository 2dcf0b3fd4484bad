"""Power and interval width against the size of a study."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from bayesfit.arrays import Frame
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import MARKERS, Look, colour, percent, styled

USUAL_TARGET = 0.8  # the power that studies are commonly planned for


@styled()
def power_figure(
    table: Frame, along: str, label: str, others: Mapping[str, str], prob: float, confidence: float
) -> Figure:
    """A row of panels for each claim, and a curve for each combination of the `others`: labels by column."""
    sizes = [[f"{words}: {size}" for size in table[name]] for name, words in others.items()]
    curves = np.array(["; ".join(each[i] for each in sizes) for i in range(len(table[along]))])
    across = Scale(label, is_whole=True)
    sheet = Sheet(Options(ncol=2 if np.isfinite(table["width"]).any() else 1))
    for claim in dict.fromkeys(table["claim"]):
        rows, widths = table["claim"] == claim, None
        powers = sheet.panel(across, Scale("Power", from_zero=True), claim)
        powers.cover(y=[1])
        powers.rule("target", y=USUAL_TARGET)
        if np.isfinite(table["width"][rows]).any():
            up = Scale(f"Mean width of the {percent(prob)} interval", key=claim, from_zero=True)
            widths = sheet.panel(across, up, claim)
        elif sheet.ncol == 2:
            sheet.skip()
        for number, curve in enumerate(dict.fromkeys(curves.tolist())):
            at = rows & (curves == curve)
            x, marker = table[along][at], MARKERS[number % len(MARKERS)]
            look: Look = {"color": colour(number), "marker": marker, "markersize": 4}
            if len(x) > 1:
                powers.band(x, table["lower"][at], table["upper"][at], "error", color=colour(number), alpha=0.15)
            else:
                powers.sticks(x, table["lower"][at], table["upper"][at], "error", color=colour(number))
            powers.line(x, table["power"][at], "power", key=curve, **look)
            if widths:
                widths.line(x, table["width"][at], "width", **look)
    sheet.caption(
        f"Power is the share of simulated studies whose {percent(prob)} interval lies on the claim's side. "
        f"It is shown with its {percent(confidence)} Monte Carlo interval. The dashed line is at {USUAL_TARGET}."
    )
    return sheet.finish()
