"""batch and calibrate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli.common import (
    UNTRUSTWORTHY,
    DataFile,
    EngineName,
    Format,
    Seed,
    Settings,
    SpecFile,
    note,
    reporting,
    show,
)
from bayesfit.cli.figures import FigureFile
from bayesfit.cli.options import Pars

commands = typer.Typer()

Jobs = Annotated[int | None, typer.Option("--jobs", metavar="N", help="Local processes; by default one a core.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Fit on the workers of a Dask scheduler you trust.")
]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Draw no figure.")]


@commands.command()
def batch(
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

    with reporting() as reporter:
        found = batching.batch(
            *specs,
            by=by or (),
            vary=vary or (),
            output=output,
            data=data,
            settings=settings or (),
            seed=seed,
            engine=engine,
            pars=pars or (),
            plots=not no_plots,
            force=force,
            jobs=jobs,
            scheduler=scheduler,
            reporter=reporter,
            pandas=False,
        )
    if len(found.summary["parameter"]):
        show(found.summary, form)
    raise typer.Exit(found.exit_code)


@commands.command()
def calibrate(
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
    from bayesfit.api.outputs import FIGURE_FORMATS, format_of, write_figure

    format_of(output, FIGURE_FORMATS)
    with reporting() as reporter:
        found = calibrating.calibrate(
            spec,
            simulations,
            data=data,
            settings=settings or (),
            fit=fit or (),
            seed=seed,
            engine=engine,
            jobs=jobs,
            scheduler=scheduler,
            reporter=reporter,
            pandas=False,
        )
    show(found.ranks() if table == "ranks" else found.summary(), form)
    if not no_plots:
        note(f"Wrote {write_figure(found.plot(), output, f'{spec.stem}-calibration', None)}.")
    if not found.passed:
        note(f"Not calibrated. {' '.join(found.verdict.problems)}")
        raise typer.Exit(UNTRUSTWORTHY)
    count = len(found.found.ranked)
    note(f"Calibrated: no fault shows in {count:,} simulations." + " So few find only gross ones." * (count < 100))
