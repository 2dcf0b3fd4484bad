"""The commands that write a run: fit and prior-predict."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import UNTRUSTWORTHY, keywords, note, reporter, show
from bayesfit.cli.options import DataFile, EngineName, Format, Seed, Settings, SpecFile

commands = typer.Typer()


def _command(prior_only: bool) -> Callable[..., None]:
    def command(
        context: typer.Context,
        spec: SpecFile,
        output: Annotated[
            Path | None, typer.Option("--output", "-o", metavar="DIR", help="The run directory; by default in runs/.")
        ] = None,
        data: DataFile = None,
        settings: Settings = None,
        seed: Seed = None,
        engine: EngineName = None,
        no_plots: Annotated[bool, typer.Option("--no-plots", help="Draw no figures.")] = False,
        force: Annotated[bool, typer.Option("--force", help="Fit again though nothing has changed.")] = False,
        form: Format = None,
    ) -> None:
        from bayesfit.api.fitting import fit

        options = keywords(context, "no_plots")
        result = fit(**options, plots=not no_plots, prior_only=prior_only, reporter=reporter(), pandas=False)
        show(result.summary(), form)
        note(result.diagnostics.verdict)
        for text in result.diagnostics.warnings:
            note(f"Warning: {text}")
        for text in result.diagnostics.problems:
            note(f"Do not trust this result. {text}")
        if result.diagnostics.problems:
            raise typer.Exit(UNTRUSTWORTHY)

    return command


commands.command("fit", help="Fit a spec, write a run directory and print its summary.")(_command(False))
commands.command("prior-predict", help="The same from the priors alone, with simulated responses.")(_command(True))
