"""The list of commands. Each imports what it needs only when it runs."""

from typing import Annotated

import typer

from bayesfit.cli import cleaning, engines, figures, fitting, many, power, results, specs, starting
from bayesfit.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (starting, fitting, results, cleaning, figures, many, power, specs, engines):
    app.add_typer(module.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bayesfit {__version__}")
        raise typer.Exit


@app.callback()
def bayesfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian models from a short YAML spec, fitted by Stan.

    Exit codes: 0 done, 1 the engine or system failed, 2 bad input, 3 results written but not trustworthy.
    """
