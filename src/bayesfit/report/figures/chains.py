"""Whether the chains agree: their draws in order, and their ranks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesfit.posterior.run import Run
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.panel import DASHED
from bayesfit.report.figures.parameters import chain_colour, each_parameter
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import INK, Look, colour

MOST_POINTS, QUICK_POINTS = 8000, 1400  # in a panel, over all chains
BINS = 20  # of ranks: 50 draws each in a chain of 1,000
EVEN: Look = DASHED | {"color": INK, "zorder": 1.5}


def trace(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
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
            panel.rug(diverged + 1, "divergences", 0.03, key="Divergence", **look)


def rank(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws each chain's ranks among all draws, which are uniform if the chains agree (Vehtari et al., 2021)."""
    edges = np.linspace(0, 100, BINS + 1)
    for run, name, draws in each_parameter(sheet, runs, options):
        chains = Scale("Chain", levels=tuple(str(chain + 1) for chain in range(run.chains)))
        panel = sheet.panel(Scale("Rank among all draws (%)", is_tight=True), chains, name)
        ties = np.random.default_rng(0).random(draws.size)
        bins = (np.lexsort((ties, draws.ravel())).argsort() * BINS // draws.size).reshape(draws.shape)
        counts = np.array([np.bincount(own, minlength=BINS) for own in bins])
        even = run.draws_per_chain / BINS
        unit = -0.9 / max(counts.max(), 1.5 * even)  # chains run down the panel, and bars rise from each one's foot
        for chain, own in enumerate(counts):
            foot = chain + 0.45
            mark = f"chain {chain + 1}"
            panel.boxes(edges[:-1] + 0.3, edges[1:] - 0.3, foot, foot + unit * own, mark, color=colour(chain))
            panel.record(mark, x_lower=edges[:-1], x_upper=edges[1:], y=chain, value=own)
            panel.stroke([0, 100], [foot + unit * even] * 2, "even", key="Expected if the chains agree", **EVEN)
        panel.cover(x=edges)
