"""Simulating a data set from a spec."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from bayesfit.api.specs import DataLike, Settings, SpecLike, request, seed_or_random
from bayesfit.api.tables import as_table, tell
from bayesfit.assembly.build import build_model
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import names_in
from bayesfit.model.model import Model
from bayesfit.posterior.given_values import ValuesLike
from bayesfit.posterior.new_rows import MAX_GRID_ROWS, GridLike, crossed, read_grid, refuse_both
from bayesfit.posterior.simulate import given_for, simulate_once
from bayesfit.spec.document import Document, with_keys
from bayesfit.spec.yaml_text import write_yaml

# Of the simulations in `calibrate` and `power`. 200 give a probability to within about 0.035.
FEWEST_SIMULATIONS, SIMULATIONS, MOST_SIMULATIONS = 2, 200, 100_000


def check_simulations(count: int) -> None:
    if not FEWEST_SIMULATIONS <= count <= MOST_SIMULATIONS:
        raise InputError(f"--simulations must be from {FEWEST_SIMULATIONS} to {MOST_SIMULATIONS:,}, not {count:,}")


def model_on(document: Document, table: Table) -> Model:
    """The table is the data, so the steps that choose rows do not apply, nor those for columns that it gives."""
    data = document.spec.data
    own = {name for name, text in data.derive.items() if name in names_in(document.tree(text, "data", "derive", name))}
    derive = {name: text for name, text in data.derive.items() if name in own or name not in table}
    document = with_keys(document, "data", filter=None, head=None, derive=derive)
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
    """Simulates responses from a model, and returns the rows with those responses in them.

    `values` gives parameters by their names in results, as a mapping or a YAML or JSON file. Those that it leaves out
    are drawn from their priors, and `save_values` names a new file for all that were used. The rows are those of the
    data, or else each point of `grid`, `repeat` times. `spec`, `data` and `settings` are as in `fit`.
    """
    refuse_both(grid, data)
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
        seed = seed_or_random(None)
        tell([f"Seed: {seed}."])
    found = simulate_once(model, given, seed)
    tell([*model.notes, *found.notes])
    if save_values:
        Path(save_values).write_text(write_yaml(found.values), encoding="utf-8")
    return as_table(found.rows, pandas)
