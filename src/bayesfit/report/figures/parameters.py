"""The figures of parameters' draws, run by run: densities, traces, ranks and pairs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import InputError
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection, select
from bayesfit.report.figures.distributions import density_curve
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, link_label
from bayesfit.report.figures.panel import DASHED, shades
from bayesfit.report.figures.scale import Scale, bulk, height
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, INK, VERMILLION, Look, colour, percent, tint
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import reachable

MOST_POINTS, QUICK_POINTS = 8000, 1400  # in a panel, over all chains
RANK_BINS = 20  # of ranks: 50 draws each in a chain of 1,000
EVEN: Look = DASHED | {"color": INK, "zorder": 1.5}
MOST_PAIRED, QUICK_PAIRED = 8, 4  # parameters, whose panels grow as their square
PAIRED_DRAWS = 4000  # in a panel
DIVERGED: Look = {"color": VERMILLION, "marker": "x", "markersize": 4, "markeredgewidth": 0.9}


def _choice(run: Run, effects: str | None, pars: Sequence[str]) -> Selection | InputError:
    try:
        return select(run, effects, pars)
    except InputError as error:
        return error


def selections(runs: Sequence[Run], options: Options) -> list[Selection]:
    """A pattern is an error only if it finds nothing in any of the runs, which may be of different models."""
    usable: list[list[str]] = [[] for _ in runs]
    for pars in [[pattern] for pattern in options.pars] or [[]]:
        found = [_choice(run, options.effects, pars) for run in runs]
        if all(isinstance(each, InputError) for each in found) and isinstance(found[0], InputError):
            raise found[0]
        for patterns, each in zip(usable, found, strict=True):
            patterns += pars if isinstance(each, Selection) else []
    chosen = (_choice(run, options.effects, own or options.pars) for run, own in zip(runs, usable, strict=True))
    return [each if isinstance(each, Selection) else Selection(1, []) for each in chosen]


def columns(selection: Selection, names: Sequence[str]) -> dict[str, Floats]:
    kept = selection.only(set(names).__contains__)
    return dict(zip(kept.names, kept.matrix().T, strict=True)) if kept.blocks else {}


def each_parameter(sheet: Sheet, runs: Sequence[Run], options: Options) -> Iterator[tuple[Run, str, Floats]]:
    """Draws are (chains, draws). A run that lacks a parameter leaves a gap, so that the others line up."""
    chosen = selections(runs, options)
    names = sheet.first(list(dict.fromkeys(name for each in chosen for name in each.names)), "parameters", "--pars")
    for run, selection in zip(sheet.each(runs), chosen, strict=False):
        found = columns(selection, names)
        for name in names:
            if name in found:
                yield run, name, found[name].reshape(run.chains, -1)
            else:
                sheet.skip()


def note_scales(sheet: Sheet, run: Run) -> None:
    """Where a linear formula's coefficients are not in the response's own units."""
    for likelihood in () if run.model.document.spec.nonlinear else run.model.likelihoods:
        has_formula = not likelihood.classes or any(isinstance(node, Linear) for node in reachable(*likelihood.nodes))
        if has_formula and (scale := link_label(run, likelihood.name)) != Outcome(run, likelihood).name:
            sheet.run_caption(f"The formula's coefficients are for {scale}.")


def chain_colour(sheet: Sheet, chain: int, chains: int) -> str:
    if 1 < chains <= 8:
        sheet.line_key(f"Chain {chain + 1}", color=colour(chain))
    return colour(chain)


def density_keys(sheet: Sheet, options: Options) -> None:
    sheet.line_key("Median", color=BLUE, marker="|", linestyle="none", markersize=9, markeredgewidth=1.2)
    for prob, strength in reversed(shades(options.widths())):
        sheet.area_key(f"{percent(prob)} interval", color=tint(BLUE, strength))


def density(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws each parameter's density: with its intervals, or chain by chain."""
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
    edges = np.linspace(0, 100, RANK_BINS + 1)
    for run, name, draws in each_parameter(sheet, runs, options):
        chains = Scale("Chain", levels=tuple(str(chain + 1) for chain in range(run.chains)))
        panel = sheet.panel(Scale("Rank among all draws (%)", is_tight=True), chains, name)
        ties = np.random.default_rng(0).random(draws.size)
        bins = (np.lexsort((ties, draws.ravel())).argsort() * RANK_BINS // draws.size).reshape(draws.shape)
        counts = np.array([np.bincount(own, minlength=RANK_BINS) for own in bins])
        even = run.draws_per_chain / RANK_BINS
        unit = -0.9 / max(counts.max(), 1.5 * even)  # chains run down the panel, and bars rise from each one's foot
        for chain, own in enumerate(counts):
            foot = chain + 0.45
            mark = f"chain {chain + 1}"
            panel.boxes(edges[:-1] + 0.3, edges[1:] - 0.3, foot, foot + unit * own, mark, color=colour(chain))
            panel.record(mark, x_lower=edges[:-1], x_upper=edges[1:], y=chain, value=own)
            panel.stroke([0, 100], [foot + unit * even] * 2, "even", key="Expected if the chains agree", **EVEN)
        panel.cover(x=edges)


def pairs(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws the parameters against each other, with the steps that diverged."""
    if options.ncol:
        raise InputError("plot pairs has a column for each parameter", remedy="Leave out --ncol.")
    chosen = selections(runs, options)
    names = list(dict.fromkeys(name for each in chosen for name in each.names))
    if len(names) > (most := max(2, (QUICK_PAIRED if sheet.is_quick else MOST_PAIRED) - len(runs) + 1)):
        sheet.caption(f"The first {most} of {len(names):,} parameters; --pars chooses others.")
    names = names[:most]
    sheet.ncol, side = len(names), float(np.clip(6 / len(names), 1.2, 2.4))
    for run, selection in zip(sheet.each(runs), chosen, strict=False):
        found, shown = columns(selection, names), run.thinned(PAIRED_DRAWS)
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
