"""Each chain's draws in order."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesfit.posterior.run import Run
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.parameters import chain_colour, each_parameter
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import INK

MOST_POINTS, QUICK_POINTS = 8000, 1400  # in a panel, over all chains


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    for run, name, draws in each_parameter(sheet, runs, options):
        panel = sheet.panel(Scale("Draw", is_whole=True, is_tight=True), Scale(key=name), name, is_wide=True)
        step = math.ceil(draws.size / (QUICK_POINTS if options.is_quick else MOST_POINTS))
        if step > 1:
            sheet.caption(f"One draw in {step} is shown.")
        numbers = np.arange(1, run.draws_per_chain + 1)
        for chain, values in enumerate(draws):
            shade = chain_colour(sheet, chain, run.chains)
            panel.line(numbers[::step], values[::step], f"chain {chain + 1}", color=shade, linewidth=0.5, alpha=0.8)
        panel.cover(x=[1 if panel.x.is_log else 0, run.draws_per_chain])
        if len(diverged := np.nonzero(run.stats.get("diverging", [[]]))[1]):
            look = {"color": INK, "marker": "|", "linestyle": "none", "markersize": 7, "markeredgewidth": 1}
            panel.rug(diverged + 1, "divergences", 0.03, **look)
            sheet.line_key("Divergence", **look)
