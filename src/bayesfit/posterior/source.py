"""Columns that a run does not store, read from its data file while that is there and unchanged."""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.data.fitted_state import FittedState
from bayesfit.data.read import ReadOptions
from bayesfit.data.spelling import possible_columns, respelled
from bayesfit.data.steps import Steps
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, listing
from bayesfit.spec.document import load_spec

if TYPE_CHECKING:
    from bayesfit.posterior.run import Run


def with_columns(run: Run, names: Iterable[str | None], option: str) -> Run:
    """The run, with a model whose rows have these columns. `option` asked for them, as --by does."""
    lacking = [name for name in names if name and name not in run.model.rows]
    if not lacking:
        return run
    table, derive = _unstored(run), _left_out(run)["derive"]
    for name in lacking:
        where = Location.of_option(option, name)
        if table is None or derive.get(name, "") is None:
            gone = ", and its data file is gone or has changed" if table is None else ""
            remedy = f"Fit again with data.keep: [{name}]. It stores: {listing(run.model.rows.columns, 40)}."
            raise InputError(f'the run {run.path} stores no column "{name}"{gone}', where, remedy)
        table.column(name, where)
    assert table is not None
    return _widened(run, table.without(table.columns.keys() - {*lacking, *run.model.source_rows.columns}))


def with_all_columns(run: Run) -> Run:
    """The run, with every column of its data file, or as it is if that file is gone or has changed."""
    table = _unstored(run, derives=False) if _left_out(run)["columns"] else None
    return run if table is None else _widened(run, table)


def _left_out(run: Run) -> dict[str, Any]:
    return run.record.get("left_out", {"columns": 0, "derive": {}})


def _widened(run: Run, table: Table) -> Run:
    """Terms know the fitted rows by their identity, so the model is built again."""
    if table.columns.keys() <= run.model.rows.columns.keys():
        return run
    wider = copy.copy(run)
    wider.model = run.model_of(table)
    return wider


def _unstored(run: Run, derives: bool = True) -> Table | None:
    """The fitted rows with all that the file has, and with what the spec derived without using it."""
    if (source := run.source) is None:
        return None
    stored = run.model.source_rows
    order = np.argsort(source.lines, kind="stable")
    rows = order[np.searchsorted(source.lines, stored.lines, sorter=order).clip(max=len(source) - 1)]
    if not np.array_equal(source.lines[rows], stored.lines):
        return None
    steps = _left_out(run)["derive"] if derives else {}
    data = {"path": "given", "derive": {name: text for name, text in steps.items() if text}}
    document = load_spec({"data": data, "formula": "1 ~ 1"})
    table = respelled(source.take(rows).compacted(), {*possible_columns(document.spec), *stored.columns})
    withheld = [name for name, text in steps.items() if not text]
    found = Steps(document, FittedState()).derive(table).without(withheld).with_columns(stored.columns)
    return replace(stored, columns=found.columns, faults=found.faults)  # without the doubts that the fit settled


@dataclass(frozen=True)
class SourceFile:
    path: Path
    sha256: str
    options: ReadOptions

    def record(self, run: Path) -> dict[str, Any]:
        """How to find it again: from the run and from the current folder, since either may move.

        The paths are relative, so that they do not tell where the project lies.
        """
        places = {"from_run": _seen_from(run, self.path), "from_folder": _seen_from(Path(), self.path)}
        return {**places, "sha256": self.sha256, "options": asdict(self.options)}


def _seen_from(folder: Path, file: Path) -> str:
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another of Windows's drives
        return file.resolve().as_posix()


def find_source(record: dict[str, Any] | None, run: Path) -> Path | None:
    """The file that `SourceFile.record` describes, if it is unchanged."""
    if not record:
        return None
    for path in (run / record["from_run"], Path(record["from_folder"])):
        # Someone else's run must not make Windows call a server.
        is_remote = path.drive.startswith("\\\\") and path.drive != run.drive
        with suppress(OSError):
            if not is_remote and path.is_file():
                with path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == record["sha256"]:
                        return path
    return None
