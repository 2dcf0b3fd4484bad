"""compare."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli.common import EngineName, Format, Seed, reporting, show
from bayesfit.cli.parallel import Jobs, Scheduler

commands = typer.Typer()


@commands.command()
def compare(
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

    with reporting() as reporter:
        found = compare(
            *runs,
            criterion=criterion,
            table=table,
            save_log_lik=save_log_lik,
            kfold=kfold,
            by=by,
            reloo=reloo,
            seed=seed,
            engine=engine,
            jobs=jobs,
            scheduler=scheduler,
            reporter=reporter,
            pandas=False,
        )
    show(found, form)
