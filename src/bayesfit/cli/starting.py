"""The commands init and schema."""

import os
from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import note, show_text
from bayesfit.errors import InputError

commands = typer.Typer()


@commands.command()
def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A data file.", show_default=False)],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A new file; by default standard output."),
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
