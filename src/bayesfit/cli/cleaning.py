"""clean."""

from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import RunFolder, note
from bayesfit.errors import listing

commands = typer.Typer()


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
