"""What the commands share: passing on options, opening runs, and output. Nothing here imports numpy."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from bayesfit.cli.progress import PROGRESS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesfit.api.fitted import Fit
    from bayesfit.engines.interface import Reporter

UNTRUSTWORTHY = 3
CLOSED_PIPE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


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


def check_figure_file(output: Path | None) -> None:
    from bayesfit.api.outputs import FIGURE_FORMATS, format_of

    format_of(output, FIGURE_FORMATS)


def save_figure(figure: Figure, output: Path | None, stem: str) -> None:
    from bayesfit.api.outputs import write_figure

    note(f"Wrote {write_figure(figure, output, stem)}.")


def reporter() -> Reporter:
    """Sends advice and progress to standard error."""
    from bayesfit.engines.interface import Reporter

    return Reporter(note, PROGRESS.update)


def keywords(context: typer.Context, *own: str) -> dict[str, Any]:
    """The command's arguments for its Python function, which has the same names and its own defaults.

    `--format`, and the others that the command handles itself (`own`), are left out.
    """
    return {
        name: value for name, value in context.params.items() if name not in ("form", *own) and value not in (None, ())
    }


def opened(path: Path) -> Fit:
    """Opens a run. One that failed its checks says so again, since its reader may not have been there."""
    from bayesfit.api.fitted import load

    fit = load(path, pandas=False)
    for text in fit.diagnostics.problems:
        note(f"Do not trust this run. {text}")
    return fit
