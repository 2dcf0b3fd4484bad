"""Options and output that the commands share. Nothing here imports numpy."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bayesfit.cli.progress import PROGRESS

if TYPE_CHECKING:
    from bayesfit.engines.interface import Reporter
    from bayesfit.inference.diagnostics import Diagnostics

UNTRUSTWORTHY = 3
CLOSED_PIPE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run directory.", show_default=False)]
DataFile = Annotated[
    str | None,
    typer.Option("--data", metavar="FILE", help="Data in place of the spec's; - is standard input."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in priors.b='normal(0, 1)'."),
]
Seed = Annotated[int | None, typer.Option(min=0, max=2**31 - 1, help="The random seed.")]
EngineName = Annotated[Literal["auto", "embedded", "cmdstan"] | None, typer.Option("--engine", help="The engine.")]
Format = Annotated[
    Literal["table", "csv", "json", "markdown", "latex"] | None,
    typer.Option("--format", help="By default table on a terminal, and csv in a pipe."),
]


def note(text: str) -> None:
    with PROGRESS.paused():
        print(text, file=sys.stderr)


@contextmanager
def quiet_pipe() -> Iterator[None]:
    """A reader that stops early, as `head` does, is no failure."""
    if sys.stdout.isatty():
        PROGRESS.stop()  # the results now show that the work goes on
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in CLOSED_PIPE:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show(frames: Any, form: str | None) -> None:
    """Writes a table, or its pieces, to standard output."""
    from bayesfit.report.tables import write_table

    with quiet_pipe():
        write_table(frames, form or ("table" if sys.stdout.isatty() else "csv"), sys.stdout)


def show_text(text: str) -> None:
    with quiet_pipe():
        print(text.rstrip("\n"))


def give_verdict(found: Diagnostics) -> None:
    """Ends with exit code 3 if the draws cannot be trusted."""
    note(found.verdict)
    for text in found.warnings:
        note(f"Warning: {text}")
    for text in found.problems:
        note(f"Do not trust this result. {text}")
    if found.problems:
        raise typer.Exit(UNTRUSTWORTHY)


@contextmanager
def reporting() -> Iterator[Reporter]:
    """Advice and progress go to standard error."""
    from bayesfit.engines.interface import Reporter

    yield Reporter(note, PROGRESS.update)
