"""The commands that write or read a spec, and fit nothing."""

import os
from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import check_figure_file, note, opened, save_figure, show, show_text
from bayesfit.cli.options import DataFile, FigureFile, Format, Settings, SpecFile
from bayesfit.errors import InputError, plural

commands = typer.Typer()

Plot = Annotated[bool, typer.Option("--plot", help="Draw a figure too. -o implies it.")]


@commands.command()
def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A data file.", show_default=False)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A new file; by default standard output.")
    ] = None,
    response: Annotated[str | None, typer.Option(help="The column to explain.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
) -> None:
    """Write a commented first spec for a data file."""
    from bayesfit.api.starter import first_spec

    if str(data) == "-":
        raise InputError("a spec must be able to find its data again", remedy="Save the data to a file first.")
    if output is None:
        # The spec may be redirected anywhere, so it names the data in full.
        return show_text(first_spec(data, Path(data.resolve().anchor), response, sheet))
    if os.path.lexists(output):
        raise InputError(f"{output} already exists", remedy="Name another file with -o.")
    text = first_spec(data, output.parent, response, sheet)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, encoding="utf-8")
    return note(f"Wrote {output}. Fit it with: bayesfit fit {output}")


@commands.command()
def schema() -> None:
    """Print the JSON Schema of specs, for completion in editors."""
    from bayesfit.api import starter

    show_text(starter.schema())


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
    from bayesfit.api.checking import described_model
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
        Path | None, typer.Option(metavar="DIR", help="Write the plain program with its data, starts and names.")
    ] = None,
) -> None:
    """Print the Stan program."""
    from bayesfit.api import checking

    checked = checking.check(spec, data=data, settings=settings or (), needs_response=False)
    if export:
        checked.export(export)
        note(f"Wrote {', '.join(checking.EXPORTED)} to {export}.")
    show_text(checked.stan(plain or export is not None))
