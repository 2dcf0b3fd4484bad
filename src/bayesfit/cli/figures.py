"""plot and report."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli.common import RunFolder, Seed, note, show, show_text
from bayesfit.cli.opening import opened
from bayesfit.cli.options import Effects, Grid, Groups, Interval, NDraws, Of, Pars, Probs, Reading

commands = typer.Typer()

FigureFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf; by default a new PNG in this folder."),
]


def _column(flag: str, about: str) -> object:
    return typer.Option(flag, metavar="COLUMN", help=about)


def _label(side: str) -> object:
    return typer.Option(metavar="TEXT", help=f"The {side} axis's label; repeat it for axes that differ.")


@commands.command()
def plot(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="One of the kinds above.", show_default=False)],
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run directories.", show_default=False)],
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
    scale: Annotated[
        Literal["predictive", "mean", "link", "residual", "class"] | None,
        typer.Option("--type", help="What to predict, as in predict."),
    ] = None,
    lines: Annotated[int | None, typer.Option(metavar="N", help="Draw this many sampled lines.")] = None,
    style: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For check: overlay, bars, survival, stat. For predictive: density, intervals."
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
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="A title above the figure.")] = None,
    xlabel: Annotated[list[str] | None, _label("horizontal")] = None,
    ylabel: Annotated[list[str] | None, _label("vertical")] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WIDTH[xHEIGHT]", help="In inches, as 7x4, or with units, as 85x60mm.")
    ] = None,
    log: Annotated[list[str] | None, typer.Option(metavar="x|y", help="A logarithmic axis; may be repeated.")] = None,
    form: Annotated[
        Literal["table", "csv", "json", "markdown", "latex"] | None,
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
      forest      points and intervals, one a row
      pairs       parameters against each other, with divergences
      prior       priors against posteriors
      grid        prior, likelihood and posterior of the grid method
    Predictions:
      fit         ribbons or sampled lines over the data
      effects     the mean along each predictor in turn
      predictive  densities or intervals for new rows
      shrinkage   groups' estimates against their raw means
      basis       the weighted basis functions of a spline
      classes     a mixture's rows by class
    Checks:
      check       simulated against observed responses
      residuals   residuals against the fitted mean or a column
      loo-pit     calibration of leave-one-out predictions
    """
    from bayesfit.api import figures
    from bayesfit.api.outputs import FIGURE_FORMATS, format_of, write_figure

    format_of(output, FIGURE_FORMATS, "For the plotted numbers, write --format csv > FILE.")
    fits = [opened(path) for path in runs]
    sheet = figures.drawn(
        kind,
        *fits,
        pars=pars,
        effects=effects,
        chains=chains,
        sort=sort,
        ncol=ncol,
        probs=probs,
        interval=interval,
        x=x,
        by=by,
        facet=facet,
        new=new,
        settings=settings or (),
        grid=grid,
        groups=groups,
        of=of,
        type=scale,
        lines=lines,
        style=style,
        stat=stat,
        ndraws=ndraws,
        seed=seed,
        exp=exp,
        title=title,
        xlabel=xlabel,
        ylabel=ylabel,
        size=size,
        log=log,
    )
    stem = kind if fits[1:] else f"{fits[0].run.name}-{kind}"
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
) -> None:
    """Write a run as one self-contained HTML page, and print its path."""
    from bayesfit.api.figures import write_report

    show_text(str(write_report(opened(run), output)))
