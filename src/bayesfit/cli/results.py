"""The commands on stored runs: summarize, draws, compare and clean."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli.common import keywords, note, opened, reporter, show
from bayesfit.cli.options import Effects, EngineName, Format, Interval, Jobs, Pars, Probs, RunFolder, Scheduler, Seed
from bayesfit.errors import InputError, Location, listing

commands = typer.Typer()


def _probabilities(text: str | None) -> list[float]:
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
    from bayesfit.api.summarizing import read_draws, summaries
    from bayesfit.posterior.summary import SummaryOptions

    options = SummaryOptions(probs or [0.95], interval, point, _probabilities(quantiles), mcse)
    sources = [read_draws("-")] if runs == [Path("-")] else [opened(run).run for run in runs]
    chosen = {"pars": pars or (), "effects": effects, "derive": derive or (), "truth": truth, "exp": exp}
    show(summaries(sources, options, table, **chosen), form)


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


@commands.command()
def compare(
    context: typer.Context,
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs on the same rows and responses.")],
    criterion: Annotated[
        Literal["auto", "loo", "lfo", "waic", "marginal"],
        typer.Option(help="Leave-one-out, leave-future-out, WAIC or Bayes factors. auto is loo, or lfo for a series."),
    ] = "auto",
    table: Annotated[
        Literal["runs", "rows", "doubtful"],
        typer.Option(help="A line per run, per fitted row, or per row whose estimate is unreliable."),
    ] = "runs",
    save_log_lik: Annotated[
        bool, typer.Option("--save-log-lik", help="Add the pointwise log likelihood to each posterior.nc.")
    ] = False,
    kfold: Annotated[int | None, typer.Option(metavar="K", help="Refit without each of K folds of the rows.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The groups for --kfold to hold out whole, or the times for lfo."),
    ] = None,
    reloo: Annotated[bool, typer.Option("--reloo", help="Refit without every row whose Pareto k is high.")] = False,
    seed: Seed = None,
    engine: EngineName = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    form: Format = None,
) -> None:
    """Compare runs by how well they predict rows that were left out, or by Bayes factors."""
    from bayesfit.api.comparing import compare

    show(compare(*runs, **keywords(context, "runs"), reporter=reporter(), pandas=False), form)


@commands.command()
def clean(
    run: RunFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The copy; by default RUN-clean.")
    ] = None,
) -> None:
    """Copy a run for sharing, with only the data that its model uses."""
    from bayesfit.api import cleaning

    copy = cleaning.clean(run, output)
    note(f"Wrote {copy.path}. It holds the fitted rows of: {listing(copy.run.model.source_rows.columns, 40)}.")
