"""What may be said of a request's data beyond this process: where they lie, and no cell that is not needed."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bayesfit.api.specs import Request, Source, is_path
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.read import ReadOptions
from bayesfit.data.steps import Counts
from bayesfit.data.table import Table
from bayesfit.model.model import Model
from bayesfit.posterior.source import SourceFile
from bayesfit.posterior.stored import Stored
from bayesfit.spec.document import load_spec

SHORTEST_BARE_CELL = 4  # a shorter one counts only in quotes, since it may well be a word of the message


def source_file(request: Request, sha256: str | None = None) -> SourceFile | None:
    """The data's file, or None for data in memory or a pipe. Ask before the table is read, or give the hash."""
    data = request.source.data
    if not is_path(data) or str(data) == "-":
        return None
    return SourceFile(Path(data), sha256 or request.data_digest(), request.source.options)


@dataclass
class TrimmedRequest(Request):
    """A request with only the rows and columns that its run will store, and a note of how they were chosen."""

    counts: Counts
    notes: list[str]

    def builder(self, needs_response: bool = True) -> Callable[[FittedState], Model]:
        build = super().builder(needs_response)

        def as_from_the_file(fitted_state: FittedState) -> Model:
            model = build(fitted_state)
            return replace(model, counts=self.counts, notes=list(dict.fromkeys([*self.notes, *model.notes])))

        return as_from_the_file


def trimmed(request: Request) -> tuple[Request, dict[str, Any]]:
    """A request for the same fit that may go to another machine, and what its run's record would lack."""
    model = request.model()
    stored, spec = Stored.of(model), model.document.spec.model_dump(mode="json", exclude_defaults=True)
    spec |= model.restated | {"data": {"path": "given", **stored.data_keys}}
    # As numbers, since a prior may take the mean of a column that stays behind.
    spec["priors"] = {key: str(prior) for key, prior in model.parameters.given.items()}
    source = Source(stored.rows.compacted(), ReadOptions())
    return TrimmedRequest(load_spec(spec), source, model.counts, model.notes), {"left_out": stored.left_out}


def without_cells(message: str, table: Table) -> str:
    """A failed fit's message without any of the table's texts, so that it can be written to a file."""
    labels = {label for column in table.columns.values() for label in column.labels if label in message}
    for label in sorted(labels - table.columns.keys(), key=len, reverse=True):
        message = message.replace(f'"{label}"', '"…"')
        if len(label) >= SHORTEST_BARE_CELL:
            message = re.sub(rf"(?<!\w){re.escape(label)}(?!\w)", "…", message)
    return message
