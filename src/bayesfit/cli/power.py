"""power."""

from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import DataFile, EngineName, Format, Seed, Settings, SpecFile, note, reporting, show
from bayesfit.cli.figures import FigureFile
from bayesfit.cli.options import Grid
from bayesfit.cli.parallel import Jobs, NoPlots, Scheduler

commands = typer.Typer()


@commands.command()
def power(
    spec: SpecFile,
    claims: Annotated[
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
    from bayesfit.api.outputs import FIGURE_FORMATS, format_of, write_figure

    format_of(output, FIGURE_FORMATS)
    with reporting() as reporter:
        found = planning.power(
            spec,
            values,
            claim=claims,
            grid=grid or (),
            groups=groups or (),
            repeat=repeat or 1,
            simulations=simulations,
            prob=prob,
            data=data,
            settings=settings or (),
            seed=seed,
            engine=engine,
            jobs=jobs,
            scheduler=scheduler,
            reporter=reporter,
            pandas=False,
        )
    show(found.summary(), form)
    if not no_plots:
        note(f"Wrote {write_figure(found.plot(), output, f'{spec.stem}-power', None)}.")
