"""Tables as text. CSV and JSON keep every digit; the others round for a reader. Users' text stays text."""

from __future__ import annotations

import itertools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

import numpy as np
import pydantic_core

from bayesfit.arrays import Frame
from bayesfit.errors import one_line

CELLS_AT_ONCE, LEAST_ROWS = 200_000, 50  # a long table is spelled in pieces, to bound its memory
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Text that a spreadsheet would run gets an apostrophe. So does text that looks guarded, since reading takes one off.
FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
# Columns that are rounded to suit the row's sd, and the columns that may hold that sd.
ESTIMATES = re.compile(r"(pred_)?(mean|median|mode|map|sd|lower|upper)|q[\d.]+|estimate|sim")
SPREADS = ("pred_sd", "sd")
FIXED = {
    **{f"{stem}_{method}": "{:z.1f}" for stem in ("elpd", "se", "p") for method in ("loo", "waic", "kfold")},
    **dict.fromkeys(("elpd_diff", "se_diff"), "{:z.1f}"),
    **dict.fromkeys(("cover_50", "cover_80", "cover_95", "pareto_k", "max_k"), "{:.2f}"),
    "p_value": "{:.2g}",
    **dict.fromkeys(("r_hat", "stacking_weight", "prior_scaling", "likelihood_scaling"), "{:.3f}"),
}
LATEX = {
    **{c: "\\" + c for c in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}"},
}


class Figures(list[str]):
    """A column of numbers that are already rounded and spelled."""


def is_numeric(column: Any) -> bool:
    return np.asarray(column).dtype.kind in "fiu"


def latex_text(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in one_line(text))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", one_line(text))


def _exact(columns: list[Any]) -> list[str]:
    """Rows of numbers, each in the shortest spelling that reads back as the same number."""
    text = pydantic_core.to_json(np.array(columns).T.tolist(), inf_nan_mode="constants").decode()[2:-2]
    return text.replace("NaN", "").replace("Infinity", "inf").split("],[")


def _csv_cell(value: Any) -> str:
    text = "" if value is None else str(value)
    if FORMULA.match(text) and not NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _csv_cells(columns: list[Any]) -> Iterator[list[str]]:
    """Neighbouring columns of one type of number come joined."""
    for kind, alike in itertools.groupby(columns, lambda column: np.asarray(column).dtype.kind):
        if kind in "fiu":
            yield _exact(list(alike))
            continue
        for column in alike:
            cells = {value: _csv_cell(value) for value in set(column)}
            yield [cells[value] for value in column]


def _pieces(frames: Iterable[Frame]) -> Iterator[list[Any]]:
    for frame in frames:
        columns = list(frame.values())
        step = max(LEAST_ROWS, CELLS_AT_ONCE // len(columns))
        for start in range(0, len(columns[0]), step):
            yield [column[start : start + step] for column in columns]


def _csv(names: list[str], frames: Iterable[Frame]) -> Iterator[str]:
    yield ",".join(map(_csv_cell, names))
    for columns in _pieces(frames):
        yield "\n".join(map(",".join, zip(*_csv_cells(columns), strict=True)))


def _json(names: list[str], frames: Iterable[Frame]) -> Iterator[str]:
    def plain(column: Any) -> list[Any]:
        values = column.tolist() if isinstance(column, np.ndarray) else column
        return [None if isinstance(value, float) and not math.isfinite(value) else value for value in values]

    rows = (row for columns in _pieces(frames) for row in zip(*map(plain, columns), strict=True))
    lines = (json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows)
    yield "["
    for line, after in itertools.pairwise(itertools.chain(lines, [None])):
        yield f" {line}" if after is None else f" {line},"
    yield "]"


def rounded_to(value: float, sd: float) -> str:
    """Rounds to the third significant digit of `sd`, or to four of the value's own if that is unknown."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if not 0 < sd < math.inf:
        if float(value).is_integer() and abs(value) < 1e15:
            return str(int(value))
        return f"{value:.{max(4, min(15, len(f'{abs(value):.0f}') + 1))}g}"
    decimals = 2 - math.floor(math.log10(sd))
    if -6 <= decimals <= 7:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{min(16, max(0, decimals + math.floor(math.log10(abs(value) or sd))))}e}"


def readable(frame: Frame) -> dict[str, list[str]]:
    """Each column as text, rounded."""
    spread = next((frame[key] for key in SPREADS if key in frame and is_numeric(frame[key])), None)
    cells = {}
    for name, column in frame.items():
        if not is_numeric(column):
            cells[name] = ["" if value is None else str(value) for value in column]
        elif name in FIXED:
            cells[name] = ["" if math.isnan(value) else FIXED[name].format(value) for value in column]
        else:
            is_estimate = ESTIMATES.fullmatch(name) and name.startswith("pred_") == ("pred_sd" in frame)
            sds = spread if spread is not None and is_estimate else np.zeros(len(column))
            cells[name] = [rounded_to(float(value), float(sd)) for value, sd in zip(column, sds, strict=True)]
    return cells


def _grid(
    names: list[str], frames: Iterable[Frame], escape: Callable[[str], str], spell: Callable[[str], str] = str
) -> tuple[list[list[str]], list[bool]]:
    """Padded rows, the header first, and which columns are numbers."""
    columns, numeric = [[escape(name)] for name in names], [False] * len(names)
    for frame in frames:
        numeric = [is_numeric(column) or isinstance(column, Figures) for column in frame.values()]
        for column, cells, is_number in zip(columns, readable(frame).values(), numeric, strict=True):
            column += map(spell if is_number else escape, cells)
    padded = []
    for column, is_number in zip(columns, numeric, strict=True):
        widths = [_width(cell) for cell in column]
        gaps = (" " * (most - width) for most in [max(3, *widths)] for width in widths)
        padded.append([gap + cell if is_number else cell + gap for cell, gap in zip(column, gaps, strict=True)])
    return [list(row) for row in zip(*padded, strict=True)], numeric


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table(names: list[str], frames: Iterable[Frame]) -> Iterator[str]:
    return ("  ".join(row).rstrip() for row in _grid(names, frames, one_line)[0])


def _markdown(names: list[str], frames: Iterable[Frame]) -> Iterator[str]:
    (header, *rows), numeric = _grid(names, frames, markdown_text)
    rule = ["-" * (len(cell) - 1) + (":" if right else "-") for cell, right in zip(header, numeric, strict=True)]
    return (f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _latex_figure(text: str) -> str:
    """Gives a number a true minus. A row must not start with a bracket, which the line break before it would take."""
    return text.replace("-", "$-$").replace("[", "{[}")


def _latex(names: list[str], frames: Iterable[Frame]) -> Iterator[str]:
    rows, numeric = _grid(names, frames, latex_text, _latex_figure)
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    yield r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
    yield from (r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}")


FORMATS = {"table": _table, "csv": _csv, "json": _json, "markdown": _markdown, "latex": _latex}


def write_table(frames: Frame | Iterable[Frame], form: str, stream: TextIO) -> None:
    """A long table may come as a series of frames with the same columns."""
    pieces = iter([frames] if isinstance(frames, dict) else frames)
    first = next(pieces)
    for line in FORMATS[form](list(first), itertools.chain([first], pieces)):
        stream.write(line + "\n")
