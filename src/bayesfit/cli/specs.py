"""Commands on a spec that fit nothing."""

from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import check_figure_file, note, opened, save_figure, show, show_text
from bayesfit.cli.options import DataFile, FigureFile, Format, Settings, SpecFile
from bayesfit.errors import InputError, plural

commands = typer.Typer()

Plot = Annotated[bool, typer.Option("--plot", help="Draw a figure too. -o implies it.")]


@commands.command()
def check(spec: SpecFile, data: DataFile = None, settings: Settings = None) -> None:
    """Validate a spec against its data, without fitting."""
    from bayesfit.api import checking

    checked = checking.check(spec, data=data, settings=settings or ())
    model = checked.model
    checked.start()
    for text in (str(model.counts), *model.notes):
        note(text)
    show_text(f"{spec} is valid: {plural(len(model.parameters.names), 'parameter')}, {plural(len(model.rows), 'row')}.")


@commands.command()
def describe(
    spec: SpecFile,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Separately for each of its levels.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="COLUMN", help="Only this one; may be repeated.")
    ] = None,
    plot: Plot = False,
    output: FigureFile = None,
    data: DataFile = None,
    settings: Settings = None,
    form: Format = None,
) -> None:
    """Summarize the rows that remain after the data steps."""
    from bayesfit.api.describing import described_model
    from bayesfit.report import description

    check_figure_file(output)
    model = described_model(spec, data, settings or ())
    for text in (str(model.counts), *model.notes, *description.weights_note(model)):
        note(text)
    show(description.describe(model, by, columns or ()), form)
    if plot or output:
        from bayesfit.report.figures.data import data_figure

        save_figure(data_figure(model, by, columns or ()), output, f"{spec.stem}-data")


@commands.command()
def priors(
    spec: Annotated[Path, typer.Argument(metavar="SPEC|RUN", help="A YAML spec or a run.", show_default=False)],
    plot: Plot = False,
    output: FigureFile = None,
    data: DataFile = None,
    settings: Settings = None,
    form: Format = None,
) -> None:
    """List the priors that a fit uses, and the keys that set them."""
    from bayesfit.api import checking

    check_figure_file(output)
    if spec.is_dir():
        if data or settings:
            raise InputError("a run's priors are settled", remedy="Use --data and --set with a spec.")
        run = opened(spec).run
        model = run.model
        show(checking.priors_frame(model, run.record["default_priors"]), form)
    else:
        checked = checking.check(spec, data=data, settings=settings or (), needs_response=False, pandas=False)
        model = checked.settled or checked.model
        show(checked.priors(), form)
        if not checked.settled:
            note("A fit widens a default that moves the answer. After it, bayesfit priors RUN lists those used.")
    if plot or output:
        from bayesfit.report.figures.prior import priors_figure

        save_figure(priors_figure(model), output, f"{spec.stem}-priors")


@commands.command()
def stan(
    spec: SpecFile,
    data: DataFile = None,
    settings: Settings = None,
    plain: Annotated[bool, typer.Option("--plain", help="Without speed-ups.")] = False,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the plain program with its data, starts and names."),
    ] = None,
) -> None:
    """Print the Stan program."""
    from bayesfit.api import checking

    checked = checking.check(spec, data=data, settings=settings or (), needs_response=False)
    if export:
        checked.export(export)
        note(f"Wrote {', '.join(checking.EXPORTED)} to {export}.")
    show_text(checked.stan(plain or export is not None))
