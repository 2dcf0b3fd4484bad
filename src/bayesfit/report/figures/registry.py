"""The kinds of figure. A new kind is a module with a `draw(sheet, runs, options)`, and a line here."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from bayesfit.errors import InputError, listing, suggest
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import with_columns
from bayesfit.report.figures.options import Options, flag
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import styled

MAX_RUNS = 20
CHOICE, WIDTHS, DRAWS = "pars effects", "probs interval", "ndraws seed"
CURVES = f"x by facet grid groups of type lines {WIDTHS} {DRAWS}"
# Each kind's module, and the options that it takes besides ncol.
KINDS = {
    "trace": ("trace", CHOICE),
    "rank": ("rank", CHOICE),
    "density": ("density", f"{CHOICE} {WIDTHS} chains"),
    "forest": ("estimates", f"{CHOICE} {WIDTHS} {DRAWS} sort exp by type"),
    "funnel": ("funnel", f"probs exp {DRAWS}"),
    "pairs": ("pairs", CHOICE),
    "prior": ("prior", "pars seed"),
    "fit": ("fit", f"{CURVES} new"),
    "effects": ("effects", CURVES),
    "predictive": ("predictive", f"new grid groups of type style sort {WIDTHS} {DRAWS}"),
    "check": ("check", f"style stat by facet groups of type lines sort {WIDTHS} {DRAWS}"),
    "shrinkage": ("shrinkage", f"by of type sort {WIDTHS} {DRAWS}"),
    "residuals": ("residuals", "x facet groups of type ndraws"),
    "loo-pit": ("loo_pit", "of seed"),
    "basis": ("basis", "style"),
    "classes": ("classes", "x of type ndraws"),
    "grid": ("grid", "pars"),
}
# The kinds that split the fitted rows, and so by any column of the data file.
ANY_COLUMN = ("check", "shrinkage", "residuals", "classes", "forest")


def _with_column(run: Run, name: str | None, option: str) -> Run:
    groupings = (node.grouping.name for node in run.model.nodes if node.grouping) if name else ()
    return run if name is None or name in groupings else with_columns(run, [name], option)


def run_names(runs: Sequence[Run]) -> list[str]:
    """As short as tells them apart."""
    names = [run.name for run in runs]
    if len(set(names)) == len(names):
        return names
    paths = [run.path.absolute() for run in runs]
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    return [path.relative_to(shared).as_posix() for path in paths]


def draw_figure(kind: str, runs: Sequence[Run], options: Options = Options()) -> Figure:
    return draw_sheet(kind, runs, options).figure


def draw_sheet(kind: str, runs: Sequence[Run], options: Options) -> Sheet:
    if kind not in KINDS:
        raise InputError(f'no kind of figure named "{kind}"', remedy=suggest(kind, list(KINDS), "The kinds are"))
    module, takes = KINDS[kind][0], [*KINDS[kind][1].split(), "ncol"]
    if others := [flag(name) for name in options.given() if name not in takes]:
        raise InputError(
            f"plot {kind} does not take {listing(others)}", remedy=f"It takes {listing(map(flag, takes), 20)}."
        )
    if not 0 < len(runs) <= MAX_RUNS:
        raise InputError(f"a figure shows 1 to {MAX_RUNS} runs, not {len(runs)}")
    if kind in ANY_COLUMN:
        for role in ("x", "by", "facet"):
            runs = [_with_column(run, getattr(options, role), f"--{role}") for run in runs]
    with styled():
        sheet = Sheet(options.ncol, run_names(runs), options.is_quick, options.appearance)
        importlib.import_module(f"{__package__}.{module}").draw(sheet, runs, options)
        sheet.finish()
    return sheet
