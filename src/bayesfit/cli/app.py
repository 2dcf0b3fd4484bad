"""The list of commands. Each imports what it needs only when it runs."""

from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bayesfit.cli import engines, figures, fitting, parallel, predicting, results, specs
from bayesfit.errors import InputError
from bayesfit.version import __version__


class Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Refuses a second use of an option that takes one value, where the parser would keep only the last."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            given = command.make_parser(command.context_class(command, ctx, name)).parse_args(list(rest))[2]
            for option, count in Counter(given).items():
                if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                    cause = f"{max(option.opts, key=len)} is given {count} times, and takes one value"
                    raise InputError(cause, remedy="Keep one.")
        return name, command, rest


app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (specs, fitting, results, predicting, figures, parallel, engines):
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
