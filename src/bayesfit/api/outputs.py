"""Where a figure or a report goes. A file that the user names is replaced; no other ever is."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bayesfit.errors import BayesfitError, InputError, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]
FIGURE_FORMATS = ("png", "svg", "pdf")


def format_of(output: PathLike | None, formats: Sequence[str], advice: str = "") -> str:
    """The format that the file's ending names. It is checked before any work, so that a slip replaces no data."""
    if output is None:
        return formats[0]
    path = Path(output)
    if path.is_dir() or (form := path.suffix[1:].lower()) not in formats:
        cause = f"{path} is a folder" if path.is_dir() else f"the name {path} does not say what to write"
        endings = listing(f".{each}" for each in formats)
        raise InputError(cause, remedy=f"Name a file that ends in {endings}. {advice}".strip())
    return form


def _claim(name: str) -> Path:
    """The first free one of name.png, name-2.png and so on, as a new empty file."""
    path, numbers = Path(name), itertools.count(2)
    while True:
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            path = path.with_stem(f"{Path(name).stem}-{next(numbers)}")
        else:
            return path


def write_output(content: bytes, output: PathLike | None, default: str) -> Path:
    """Writes a file whole or not at all, to `output` or else to a free name like `default`. Returns its path."""
    path = Path(default if output is None else output)
    partial = path.with_name(f".bayesfit-{os.urandom(4).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        return partial.replace(_claim(default) if output is None else path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise BayesfitError(f"could not write {path}: {error.strerror}", remedy="Name another file with -o.") from error


def write_figure(figure: Figure, output: PathLike | None, stem: str, dpi: int | None = None) -> Path:
    from bayesfit.report.figures.style import DPI, render

    form = format_of(output, FIGURE_FORMATS)
    return write_output(render(figure, form, dpi or DPI), output, f"{stem}.{form}")
