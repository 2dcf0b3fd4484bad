"""The kinds of figure. A new kind is a function of `(sheet, runs, options)`, and a line here."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Sequence
from pathlib import Path

from bayesfit.errors import InputError, suggest
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import with_columns
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import styled

MAX_RUNS = 20  # each takes a column of panels
CHOICE, WIDTHS, DRAWS = "pars effects", "probs interval", "ndraws seed"
CURVES = f"x by facet grid groups of type lines {WIDTHS} {DRAWS}"
# Each kind's function, whose module is imported when it is needed, and the options that it takes besides ncol.
KINDS = {
    "trace": ("parameters:trace", CHOICE),
    "rank": ("parameters:rank", CHOICE),
    "density": ("parameters:density", f"{CHOICE} {WIDTHS} chains"),
    "forest": ("estimates:draw", f"{CHOICE} {WIDTHS} {DRAWS} sort exp by type"),
    "funnel": ("meta_analysis:funnel", f"probs exp {DRAWS}"),
    "pairs": ("parameters:pairs", CHOICE),
    "prior": ("prior:draw", "pars seed"),
    "fit": ("fit:fit", f"{CURVES} new"),
    "effects": ("fit:effects", CURVES),
    "predictive": ("predictive:draw", f"new grid groups of type style sort {WIDTHS} {DRAWS}"),
    "check": ("check:draw", f"style stat by facet groups of type lines sort {WIDTHS} {DRAWS}"),
    "shrinkage": ("shrinkage:draw", f"by of type sort {WIDTHS} {DRAWS}"),
    "residuals": ("residuals:draw", "x facet groups of type ndraws"),
    "loo-pit": ("calibration:loo_pit", "of seed"),
    "basis": ("basis:draw", "style"),
    "classes": ("data:classes", "x of type ndraws"),
    "grid": ("grid:draw", "pars"),
}
# The kinds that split the fitted rows, and so by any column of the data file.
ANY_COLUMN = ("check", "shrinkage", "residuals", "classes", "forest")


def _with_column(run: Run, name: str | None, option: str) -> Run:
    groupings = (node.grouping.name for node in run.model.nodes if node.grouping) if name else ()
    return run if name is None or name in groupings else with_columns(run, [name], option)


def run_names(runs: Sequence[Run]) -> list[str]:
    """The shortest names that tell the runs apart."""
    names = [run.name for run in runs]
    if len(set(names)) == len(names):
        return names
    paths = [run.path.absolute() for run in runs]
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    return [path.relative_to(shared).as_posix() for path in paths]


def draw_sheet(kind: str, runs: Sequence[Run], options: Options) -> Sheet:
    if kind not in KINDS:
        raise InputError(f'no kind of figure named "{kind}"', remedy=suggest(kind, list(KINDS), "The kinds are"))
    function, takes = KINDS[kind]
    options.check_taken(f"plot {kind}", [*takes.split(), "ncol"])
    if not 0 < len(runs) <= MAX_RUNS:
        raise InputError(f"a figure shows 1 to {MAX_RUNS} runs, not {len(runs)}")
    if kind in ANY_COLUMN:
        for role in ("x", "by", "facet"):
            runs = [_with_column(run, getattr(options, role), f"--{role}") for run in runs]
    with styled():
        sheet = Sheet(options, run_names(runs))
        pkgutil.resolve_name(f"{__package__}.{function}")(sheet, runs, options)
        sheet.finish()
    return sheet
