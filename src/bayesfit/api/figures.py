"""Figures and the report of stored runs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesfit.api.checking import priors_frame
from bayesfit.api.fitted import Fit, RunLike, run_of
from bayesfit.api.outputs import FIGURE_FORMATS, PathLike, format_of, write_figure, write_output
from bayesfit.api.rows import Query, rows_for
from bayesfit.api.specs import DataLike, Settings, read_data
from bayesfit.api.tables import Names, as_pandas, listed
from bayesfit.errors import InputError, suggest
from bayesfit.posterior.new_rows import GridLike
from bayesfit.posterior.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from bayesfit.report.figures.options import Appearance
    from bayesfit.report.figures.sheet import Sheet

REPEATABLE = ("pars", "probs", "groups", "of", "stat", "xlabel", "ylabel", "log")
# The options of a figure that decide what is averaged.
AVERAGING = ("by", "grid", "groups", "of", "type", "ndraws", "seed")


def _opened(run: RunLike) -> Run:
    if not isinstance(run, Fit | str | os.PathLike):
        raise InputError(
            f"a {type(run).__name__} is not a run", remedy="Give a Fit or a path. Only a forest takes a table."
        )
    return run_of(run)


def is_run(source: Any) -> bool:
    """Whether this is a run, as opposed to a table of results or the file of one."""
    if isinstance(source, str | os.PathLike):
        return str(source) != "-" and (Path(source).is_dir() or not Path(source).exists())
    return isinstance(source, Fit)


def _results(
    sources: Sequence[Any], average: bool, asked: dict[str, Any], given: dict[str, Any], appearance: Appearance
) -> Sheet:
    """A forest of averages, contrasts or tables. `asked` holds the arguments that only the first two have."""
    from bayesfit.api.averaging import averaged, contrasted
    from bayesfit.report.figures.options import Options
    from bayesfit.report.figures.registry import run_names
    from bayesfit.report.figures.results import Results, results_sheet

    if not (average or "vary" in asked):
        if asked or any(map(is_run, sources)):
            remedy = "Give tables alone, or runs alone with --average or --vary."
            raise InputError("a table of results is drawn as it is", remedy=remedy)
        options, tables = Options(**given, appearance=appearance), [read_data(each) for each in sources]
        notes = [getattr(each, "attrs", {}).get("about", ()) for each in sources]
        results = [Results.of_table(table, options, about) for table, about in zip(tables, notes, strict=True)]
        names = [table.source for table in tables]
        names = names if len(set(names)) == len(names) else [f"Table {i + 1}" for i in range(len(names))]
        return results_sheet(results, names, options)
    if not (sources and all(map(is_run, sources))) or (average and asked.keys() & {"vary", "scale"}):
        remedy = "Write plot forest RUN --average, or plot forest RUN --vary x with any --scale."
        raise InputError("averages and contrasts are worked out from runs, one kind at a time", remedy=remedy)
    asked |= {name: value for name in AVERAGING if (value := given.pop(name, None)) is not None}
    options, runs = Options(**given, appearance=appearance), [_opened(each) for each in sources]
    found = [(averaged if average else contrasted)(run, Query(**asked)) for run in runs]
    return results_sheet([Results.of_estimands(each, options) for each in found], run_names(runs), options)


def drawn(
    kind: str,
    *runs: Any,
    new: DataLike = None,
    settings: Settings = (),
    average: bool = False,
    vary: GridLike = (),
    scale: str | None = None,
    **options: Any,
) -> Sheet:
    """The figure together with its numbers."""
    from bayesfit.report.figures.options import Appearance, Options
    from bayesfit.report.figures.registry import draw_sheet

    shared = [field.name for field in fields(Appearance)]
    known = [*(field.name for field in fields(Options) if field.name not in ("appearance", "is_quick")), *shared]
    for name in options.keys() - known:
        raise InputError(f'a figure has no option "{name}"', remedy=suggest(name, known))
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: tuple(listed(given[name])) for name in REPEATABLE if name in given}
    appearance = Appearance(**{name: given.pop(name) for name in shared if name in given})
    if average or vary or (kind == "forest" and not all(map(is_run, runs))):
        if kind != "forest":
            raise InputError("--average and --vary are for plot forest", remedy="Leave them out.")
        asked = {"new": new, "settings": settings, "vary": vary, "scale": scale}
        return _results(runs, average, {name: value for name, value in asked.items() if value}, given, appearance)
    if scale:
        raise InputError("--scale says how the values of --vary are compared", remedy="Add --vary, or leave it out.")
    opened = [_opened(run) for run in runs]
    if opened and (new is not None or settings):
        given["new"] = rows_for(opened[0], new, (), settings).given
    return draw_sheet(kind, opened, Options(**given, appearance=appearance))


def plot(kind: str, *runs: Any, output: PathLike | None = None, **options: Any) -> Figure:
    """Draws one figure, with a panel for each run, and returns it as a matplotlib `Figure`.

    `kind` and the options are those of `bayesfit plot`, with `probs` for `--prob`. `new` is a path, a DataFrame or a
    mapping. A run is a `Fit` or a path; a "forest" also takes the tables of `Fit.contrast` and `Fit.predict`. The
    figure is written to `output` (PNG, SVG or PDF), if that is given.
    """
    format_of(output, FIGURE_FORMATS)
    figure = drawn(kind, *runs, **options).figure
    if output is not None:
        write_figure(figure, output, kind)
    return figure


def plot_table(kind: str, *runs: Any, **options: Any) -> DataFrame:
    """Returns the numbers that `plot` draws from the same arguments, with a row for each point of each mark."""
    return as_pandas(drawn(kind, *runs, **options).numbers())


def write_report(
    run: RunLike,
    output: PathLike | None = None,
    *,
    derive: Names = (),
    contrasts: str | Sequence[str | Mapping[str, Any]] = (),
) -> Path:
    """Writes a run as one self-contained HTML page, and returns its path.

    `output` defaults to `RUN-report.html`, or the next free name. `derive` is as in `Fit.summary`. Each of the
    `contrasts` is what to vary, or a mapping of the arguments of `Fit.contrast`.
    """
    from bayesfit.api.averaging import contrasted
    from bayesfit.report.page import html_page

    format_of(output, ("html", "htm"))
    opened = _opened(run)
    entries = [contrasts] if isinstance(contrasts, str | Mapping) else contrasts
    asked = [each if isinstance(each, Mapping) else {"vary": each} for each in entries]
    found = [contrasted(opened, Query(**each)) for each in asked]
    with opened.damage():
        priors = priors_frame(opened.model, opened.record["default_priors"])
    page = html_page(opened, priors, listed(derive), found)
    return write_output(page.encode(errors="replace"), output, f"{opened.name}-report.html")
