"""Figures and the report of stored runs."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesfit.api.checking import Checked
from bayesfit.api.fitted import Fit, load
from bayesfit.api.outputs import FIGURE_FORMATS, PathLike, format_of, write_figure, write_output
from bayesfit.api.rows import rows_for
from bayesfit.api.specs import DataLike, Settings
from bayesfit.api.tables import as_pandas, listed
from bayesfit.errors import InputError, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from bayesfit.report.figures.sheet import Sheet

REPEATABLE = ("pars", "probs", "groups", "of", "stat", "xlabel", "ylabel", "log")


def _opened(run: Fit | PathLike) -> Fit:
    return run if isinstance(run, Fit) else load(run)


def drawn(kind: str, *runs: Fit | PathLike, new: DataLike = None, settings: Settings = (), **options: Any) -> Sheet:
    """The figure together with its numbers."""
    from bayesfit.report.figures.appearance import Appearance
    from bayesfit.report.figures.options import Options
    from bayesfit.report.figures.registry import draw_sheet

    shared = [field.name for field in fields(Appearance)]
    known = [*(field.name for field in fields(Options) if field.name not in ("appearance", "is_quick")), *shared]
    for name in options.keys() - known:
        raise InputError(f'a figure has no option "{name}"', remedy=suggest(name, known))
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: tuple(listed(given[name])) for name in REPEATABLE if name in given}
    appearance = Appearance(**{name: given.pop(name) for name in shared if name in given})
    fits = [_opened(run) for run in runs]
    if fits and (new is not None or settings):
        given["new"] = rows_for(fits[0].run, new, (), settings).given
    return draw_sheet(kind, [fit.run for fit in fits], Options(**given, appearance=appearance))


def plot(kind: str, *runs: Fit | PathLike, output: PathLike | None = None, **options: Any) -> Figure:
    """One figure, with a panel for each run. It is also written to `output` (PNG, SVG or PDF), if that is given.

    The options are those of `bayesfit plot`, with `probs` for --prob. `new` is a path, a DataFrame or a mapping.
    """
    format_of(output, FIGURE_FORMATS)
    figure = drawn(kind, *runs, **options).figure
    if output is not None:
        write_figure(figure, output, kind)
    return figure


def plot_table(kind: str, *runs: Fit | PathLike, **options: Any) -> DataFrame:
    """The numbers that `plot` draws, with a row for each point of each mark."""
    return as_pandas(drawn(kind, *runs, **options).numbers())


def write_report(run: Fit | PathLike, output: PathLike | None = None) -> Path:
    """Writes one self-contained HTML page, and gives its path: by default <run>-report.html, or the next free name."""
    from bayesfit.report.page import html_page

    format_of(output, ("html", "htm"))
    fit = _opened(run)
    page = html_page(fit.run, Checked(fit.run.model, pandas=False).priors())
    return write_output(page.encode(errors="replace"), output, f"{fit.run.name}-report.html")
