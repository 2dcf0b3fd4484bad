"""Each parameter's density: with its intervals, or chain by chain."""

from __future__ import annotations

from collections.abc import Sequence

from bayesfit.errors import InputError
from bayesfit.posterior.run import Run
from bayesfit.report.figures.distributions import density_curve
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.panel import shades
from bayesfit.report.figures.parameters import chain_colour, each_parameter, note_scales
from bayesfit.report.figures.scale import Scale, bulk
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, percent, tint


def height(key: object = None) -> Scale:
    """The axis of a density, whose values nobody reads."""
    return Scale("Density", key, is_bare=True, from_zero=True)


def density_keys(sheet: Sheet, options: Options) -> None:
    sheet.line_key("Median", color=BLUE, marker="|", linestyle="none", markersize=9, markeredgewidth=1.2)
    for prob, strength in reversed(shades(options.widths())):
        sheet.area_key(f"{percent(prob)} interval", color=tint(BLUE, strength))


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    if options.chains and (options.probs or options.interval != "eti"):
        raise InputError("the densities of single chains show no intervals", remedy="Leave out --chains or --prob.")
    for run, name, draws in each_parameter(sheet, runs, options):
        panel = sheet.panel(Scale(name), height(name))
        if not options.chains or draws.min() == draws.max():
            panel.density(draws.ravel(), options.widths(), options.interval)
            continue
        for chain, values in enumerate(draws):
            shade = chain_colour(sheet, chain, run.chains)
            curve = density_curve(values, bulk(draws), is_log=panel.x.is_log and draws.min() > 0)
            panel.line(*curve, f"chain {chain + 1}", color=shade, linewidth=1.1)
    for run in sheet.each(runs):
        note_scales(sheet, run)
    if not options.chains:
        density_keys(sheet, options)
