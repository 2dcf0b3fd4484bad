"""The commands that make many fits: batch, calibrate and power."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli.common import UNTRUSTWORTHY, check_figure_file, keywords, note, reporter, save_figure, show
from bayesfit.cli.options import (
    DataFile,
    EngineName,
    FigureFile,
    Format,
    Grid,
    Jobs,
    NoPlots,
    Pars,
    Scheduler,
    Seed,
    Settings,
    SpecFile,
)

commands = typer.Typer()

FEW_SIMULATIONS = 100  # with fewer, the test of the ranks has little power


@commands.command()
def batch(
    context: typer.Context,
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="YAML specs.", show_default=False)],
    by: Annotated[
        list[str] | None, typer.Option("--by", metavar="COLUMN", help="A fit for each value; may be repeated.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option("--vary", metavar="KEY=VALUE", help="A value to try; repeat it. Different keys are crossed."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The batch's folder; by default in runs/.")
    ] = None,
    data: DataFile = None,
    settings: Settings = None,
    seed: Seed = None,
    engine: EngineName = None,
    pars: Pars = None,
    no_plots: NoPlots = False,
    force: Annotated[bool, typer.Option("--force", help="Fit again the runs that have not changed.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    form: Format = None,
) -> None:
    """Fit every spec, setting and group, and print one table. Run it again to resume."""
    from bayesfit.api import batching

    options = keywords(context, "specs", "no_plots")
    found = batching.batch(*specs, **options, plots=not no_plots, reporter=reporter(), pandas=False)
    if len(found.summary["parameter"]):
        show(found.summary, form)
    raise typer.Exit(found.exit_code)


@commands.command()
def calibrate(
    context: typer.Context,
    spec: SpecFile,
    simulations: Annotated[int, typer.Option("--simulations", "-n", help="How many data sets to simulate.")] = 200,
    output: FigureFile = None,
    data: DataFile = None,
    settings: Settings = None,
    fit: Annotated[
        list[str] | None, typer.Option("--fit", metavar="KEY=VALUE", help="Override a key in the fitted model alone.")
    ] = None,
    seed: Seed = None,
    engine: EngineName = None,
    table: Annotated[
        Literal["summary", "ranks"], typer.Option(help="A line per quantity, or per simulation.")
    ] = "summary",
    no_plots: NoPlots = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    form: Format = None,
) -> None:
    """Check that the posterior is right, on data simulated from the priors."""
    from bayesfit.api import calibrating

    check_figure_file(output)
    found = calibrating.calibrate(**keywords(context, "output", "table", "no_plots"), reporter=reporter(), pandas=False)
    show(found.ranks() if table == "ranks" else found.summary(), form)
    if not no_plots:
        save_figure(found.plot(), output, f"{spec.stem}-calibration")
    if not found.passed:
        note(f"Not calibrated. {' '.join(found.verdict.problems)}")
        raise typer.Exit(UNTRUSTWORTHY)
    count = len(found.found.ranked)
    caution = " So few find only gross ones." if count < FEW_SIMULATIONS else ""
    note(f"Calibrated: no fault shows in {count:,} simulations.{caution}")


@commands.command()
def power(
    context: typer.Context,
    spec: SpecFile,
    claim: Annotated[
        list[str], typer.Option("--claim", metavar="EXPR", help='What the study should show, as "b_x > 0"; repeatable.')
    ],
    values: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The true values, by result names. The rest come from priors.")
    ] = None,
    grid: Grid = None,
    repeat: Annotated[
        list[str] | None, typer.Option(metavar="N,N,...", help="The numbers of rows to try at each point of the grid.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=N,N,...", help="The numbers of groups to try; arm/id=10,20 is so many per arm."),
    ] = None,
    simulations: Annotated[int, typer.Option("--simulations", "-n", help="How many studies of each size.")] = 200,
    prob: Annotated[
        float, typer.Option(metavar="SHARE", help="The interval that must lie on the claim's side.")
    ] = 0.95,
    output: FigureFile = None,
    data: DataFile = None,
    settings: Settings = None,
    seed: Seed = None,
    engine: EngineName = None,
    no_plots: NoPlots = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    form: Format = None,
) -> None:
    """How often a study of each size would support a claim."""
    from bayesfit.api import power as planning

    check_figure_file(output)
    found = planning.power(**keywords(context, "output", "no_plots"), reporter=reporter(), pandas=False)
    show(found.summary(), form)
    if not no_plots:
        save_figure(found.plot(), output, f"{spec.stem}-power")
