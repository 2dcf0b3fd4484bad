"""Simulating a data set from a spec."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesfit.api.specs import DataLike, Settings, SpecLike, request
from bayesfit.api.tables import as_pandas, tell
from bayesfit.assembly.build import build_model
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import names_in
from bayesfit.model.model import Model
from bayesfit.posterior.given_values import ValuesLike
from bayesfit.posterior.new_rows import MAX_GRID_ROWS, GridLike, crossed, read_grid
from bayesfit.posterior.simulate import given_for, simulate_once
from bayesfit.spec.document import Document
from bayesfit.spec.schema import MAX_SEED
from bayesfit.spec.yaml_text import write_yaml


def model_on(document: Document, table: Table) -> Model:
    """The table is the data, so the steps that choose rows do not apply, nor those for columns that it gives."""
    data = document.spec.data
    own = {name for name, text in data.derive.items() if name in names_in(document.tree(text, "data", "derive", name))}
    derive = {name: text for name, text in data.derive.items() if name in own or name not in table}
    data = data.model_copy(update={"filter": None, "head": None, "derive": derive})
    document = replace(document, spec=document.spec.model_copy(update={"data": data}))
    return build_model(document, lambda: table, needs_response=False, needs_priors=False)


def simulate(
    spec: SpecLike,
    values: ValuesLike | None = None,
    *,
    data: DataLike = None,
    grid: GridLike = (),
    repeat: int = 1,
    settings: Settings = (),
    seed: int | None = None,
    save_values: str | os.PathLike[str] | None = None,
    pandas: bool = True,
) -> Any:
    """The rows of the data or of a grid, with simulated responses. What `values` leaves out is drawn."""
    if grid and data is not None:
        raise InputError("rows come from a file or from a grid, not from both", remedy="Leave one out.")
    if repeat != 1 and not (grid and 1 < repeat <= MAX_GRID_ROWS):
        raise InputError("--repeat is the number of rows at each point of a grid", remedy="Use it with --grid.")
    if save_values and Path(save_values).exists():
        raise InputError(f"{save_values} exists, and will not be overwritten", remedy="Name another file.")
    asked = request(spec, data, settings)
    if grid:
        model = model_on(asked.document, crossed(read_grid(grid), repeat))
    else:
        model = asked.model(needs_response=False, needs_priors=False)
    given = given_for(model, values)
    seed = asked.document.spec.sampler.seed if seed is None else seed
    if seed is None:
        seed = int(np.random.default_rng().integers(MAX_SEED))
        tell([f"Seed: {seed}."])
    found = simulate_once(model, given, seed)
    tell([*model.notes, *found.notes])
    if save_values:
        Path(save_values).write_text(write_yaml(found.values), encoding="utf-8")
    return as_pandas(found.rows) if pandas else found.rows
