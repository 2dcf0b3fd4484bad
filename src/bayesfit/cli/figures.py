"""The commands plot and report."""

from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import keywords, note, opened, show, show_text
from bayesfit.cli.options import (
    Comparison,
    Effects,
    FigureFile,
    Grid,
    Groups,
    Interval,
    NDraws,
    Of,
    Pars,
    PredictionType,
    Probs,
    Reading,
    RunFolder,
    Seed,
    TableFormat,
)
from bayesfit.errors import InputError

commands = typer.Typer()

ContrastScale = Annotated[Comparison | None, typer.Option("--scale", help="How a contrast's averages are compared.")]


def _column(flag: str, about: str) -> object:
    return typer.Option(flag, metavar="COLUMN", help=about)


def _label(side: str) -> object:
    return typer.Option(metavar="TEXT", help=f"The {side} axis's label; repeat it for axes that differ.")


@commands.command()
def plot(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(metavar="KIND", help="One of the kinds above.", show_default=False)],
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...", help="Run directories; for forest also tables of results, or -.", show_default=False
        ),
    ],
    output: FigureFile = None,
    pars: Pars = None,
    effects: Effects = None,
    chains: Annotated[bool, typer.Option("--chains", help="A density for each chain.")] = False,
    sort: Annotated[bool, typer.Option("--sort", help="Rows of intervals in order of their values.")] = False,
    ncol: Annotated[int | None, typer.Option(help="The number of columns of panels.")] = None,
    probs: Probs = None,
    interval: Interval = "eti",
    x: Annotated[str | None, _column("--x", "The horizontal axis.")] = None,
    by: Annotated[str | None, _column("--by", "A colour for each level; in check and shrinkage, a row.")] = None,
    facet: Annotated[str | None, _column("--facet", "A panel for each level.")] = None,
    new: Annotated[str | None, typer.Option(metavar="NEW", help="A file of new rows; - is standard input.")] = None,
    settings: Reading = None,
    grid: Grid = None,
    groups: Groups = None,
    of: Of = None,
    type: Annotated[PredictionType | None, typer.Option(help="What to predict, as in predict.")] = None,
    lines: Annotated[int | None, typer.Option(metavar="N", help="Draw this many sampled lines.")] = None,
    style: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For check: overlay, bars, survival, stat. For predictive: density, intervals. "
            "For basis: weighted, unweighted.",
        ),
    ] = None,
    stat: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="For check: mean, sd, median, min, max, skew, zeros or q90; may be repeated."
        ),
    ] = None,
    ndraws: NDraws = None,
    seed: Seed = None,
    exp: Annotated[bool, typer.Option("--exp", help="For forest: odds, rate or time ratios.")] = False,
    average: Annotated[bool, typer.Option("--average", help="For forest: the results of predict --average.")] = False,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN[=A,B]", help="For forest: the results of contrast.")
    ] = None,
    scale: ContrastScale = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="A title above the figure.")] = None,
    xlabel: Annotated[list[str] | None, _label("horizontal")] = None,
    ylabel: Annotated[list[str] | None, _label("vertical")] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WIDTH[xHEIGHT]", help="In inches, as 7x4, or with units, as 85x60mm.")
    ] = None,
    log: Annotated[list[str] | None, typer.Option(metavar="x|y", help="A logarithmic axis; may be repeated.")] = None,
    form: Annotated[
        TableFormat | None,
        typer.Option("--format", help="Print the plotted numbers. The figure is then written only with -o."),
    ] = None,
    dpi: Annotated[int | None, typer.Option(min=30, max=1200, help="The resolution of a PNG; 200 by default.")] = None,
) -> None:
    """Draw a figure, with a panel for each run, and print its path.

    \b
    Parameters:
      trace       each chain's draws in order
      rank        each chain's ranks among all draws
      density     densities with intervals, or by chain
      forest      points and intervals: of parameters, studies or contrasts
      pairs       parameters against each other, with divergences
      prior       priors against posteriors
      grid        prior, likelihood and posterior of the grid method
    Predictions:
      fit         ribbons or sampled lines over the data
      effects     the mean along each predictor in turn
      predictive  densities or intervals for new rows
      shrinkage   groups' estimates against their raw means
      basis       the basis functions of a spline
      classes     a mixture's rows by class
    Checks:
      check       simulated against observed responses
      residuals   residuals against the fitted mean or a column
      funnel      a meta-analysis's estimates against their errors
      loo-pit     calibration of leave-one-out predictions
    """
    from bayesfit.api import figures
    from bayesfit.api.outputs import FIGURE_FORMATS, format_of, write_figure

    format_of(output, FIGURE_FORMATS, "For the plotted numbers, write --format csv > FILE.")
    fits = [opened(path) if kind != "forest" or figures.is_run(path) else str(path) for path in runs]
    sheet = figures.drawn(kind, *fits, **keywords(context, "kind", "runs", "output", "dpi"))
    stem = kind if runs[1:] or not figures.is_run(runs[0]) else f"{runs[0].absolute().name}-{kind}"
    if not form:
        show_text(str(write_figure(sheet.figure, output, stem, dpi)))
        return
    if output:
        note(f"Wrote {write_figure(sheet.figure, output, stem, dpi)}.")
    for text in sheet.captions:
        note(text)
    show(sheet.numbers(), form)


@commands.command()
def report(
    run: RunFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default a new file in this folder.")
    ] = None,
    derive: Annotated[
        list[str] | None, typer.Option(metavar="NAME=EXPRESSION", help="A quantity, as in summarize; may be repeated.")
    ] = None,
    contrast: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN[=A,B]", help="What to vary, as in contrast; may be repeated.")
    ] = None,
    by: Annotated[list[str] | None, _column("--by", "Each contrast for each of its values.")] = None,
    scale: ContrastScale = None,
) -> None:
    """Write a run as one self-contained HTML page, and print its path."""
    from bayesfit.api.figures import write_report

    if (by or scale) and not contrast:
        raise InputError("--by and --scale are for contrasts", remedy="Add --contrast COLUMN, or leave them out.")
    contrasts = [{"vary": vary, "by": by or (), "scale": scale or "difference"} for vary in contrast or ()]
    show_text(str(write_report(opened(run), output, derive=derive or (), contrasts=contrasts)))
