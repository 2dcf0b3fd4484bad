"""Tables from stored runs."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli import comparing, predicting
from bayesfit.cli.common import Format, RunFolder, show
from bayesfit.cli.opening import opened
from bayesfit.cli.options import Effects, Interval, Pars, Probs
from bayesfit.errors import InputError, Location

commands = typer.Typer()


def _shares(text: str | None) -> list[float]:
    try:
        return [float(part) for part in text.split(",")] if text else []
    except ValueError:
        where = Location.of_option("--quantiles", text or "")
        raise InputError("this is not a list of numbers", where, "As in --quantiles 0.1,0.5,0.9.") from None


@commands.command()
def summarize(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="A run, or - for draws on standard input. For publication, several."),
    ],
    pars: Pars = None,
    effects: Effects = None,
    probs: Probs = None,
    interval: Interval = "eti",
    point: Annotated[
        Literal["mean", "median", "mode", "map"], typer.Option(help="mode is each parameter's own; map the joint one.")
    ] = "mean",
    quantiles: Annotated[str | None, typer.Option(metavar="SHARES", help="Further columns, as 0.1,0.5,0.9.")] = None,
    mcse: Annotated[bool, typer.Option("--mcse", help="Add the Monte Carlo errors of the mean and sd.")] = False,
    derive: Annotated[
        list[str] | None, typer.Option(metavar="NAME=EXPR", help="A further row, worked out draw by draw.")
    ] = None,
    table: Annotated[
        Literal["summary", "cor", "cov", "variance", "r2", "publication", "sensitivity"],
        typer.Option(help="Which table."),
    ] = "summary",
    exp: Annotated[bool, typer.Option("--exp", help="Coefficients as odds, rate or time ratios.")] = False,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Simulated values: adds sim and match.")] = None,
    form: Format = None,
) -> None:
    """Summarize a run's parameters."""
    from bayesfit.api.summarizing import read_draws, several_runs, summary_table
    from bayesfit.posterior.summary import SummaryOptions

    options = SummaryOptions(probs or [0.95], interval, point, _shares(quantiles), mcse)
    table_of = partial(
        summary_table, options=options, pars=pars or (), effects=effects, derive=derive or (), truth=truth, exp=exp
    )
    if len(runs) > 1:
        show(several_runs([opened(run).run for run in runs], table, options, table_of), form)
    else:
        show(table_of(read_draws("-") if str(runs[0]) == "-" else opened(runs[0]).run, table=table), form)


@commands.command()
def draws(
    run: RunFolder,
    pars: Pars = None,
    effects: Effects = None,
    sampler: Annotated[bool, typer.Option("--sampler", help="Add the sampler's statistics.")] = False,
    form: Format = None,
) -> None:
    """Print every draw of every parameter, as CSV."""
    from bayesfit.posterior.select import draw_frames

    show(draw_frames(opened(run).run, effects or "all", pars or (), sampler), form or "csv")


commands.add_typer(comparing.commands)
commands.add_typer(predicting.commands)
