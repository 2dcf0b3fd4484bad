"""A model's priors and all that it learned from its rows, kept as they are for fits to other rows."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.assembly.build import build_model
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.table import Table
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.interface import Reporter
from bayesfit.formula.parse import parse
from bayesfit.formula.tree import Binary, Tree, show
from bayesfit.inference.result import Result
from bayesfit.likelihoods.response import Response
from bayesfit.model.model import Model
from bayesfit.posterior.netcdf import slabs
from bayesfit.posterior.save import stored_spec
from bayesfit.posterior.stored import Stored
from bayesfit.revision.refits import infer_revised
from bayesfit.revision.sampler_choice import infer_once
from bayesfit.spec.document import Document, load_spec, with_keys
from bayesfit.spec.schema import MAX_SEED

# Draws are thinned until their latent values are so many numbers, but not to fewer than so many draws.
HELD_CELLS, FEWEST_DRAWS = 2**26, 400
SIDES = re.compile(r"((?:`[^`]*`|[^~`])+)(~.*)", re.DOTALL)


def seed_for(seed: int, *task: int) -> int:
    return int(np.random.SeedSequence([seed, *task]).generate_state(1)[0]) % MAX_SEED


def on_a_worker(document: Document, engine: str) -> Document:
    """Sets the caller's engine, so that no result depends on what a worker has, and by default one core."""
    return with_keys(document, "sampler", engine=engine, cores=document.spec.sampler.cores or 1)


def restate_left_sides(spec: dict[str, Any], model: Model, restated: Callable[[Response, Tree], Tree]) -> None:
    """Edits a stored spec, so that what is written as an expression can be given as a column."""

    def edited(line: str) -> str:
        if not (sides := SIDES.fullmatch(line.strip())):
            return line
        left = parse(sides[1])
        head = left.left if isinstance(left, Binary) and left.op == "|" else left
        response = next((each.response for each in model.likelihoods if each.response.tree == head), None)
        return f"{show(restated(response, left))} {sides[2]}" if response else line

    holders = [(spec, "formula"), (spec, "segments"), *((each, "formula") for each in spec.get("mixture", {}).values())]
    for holder, key in holders:
        if holder and (lines := holder.get(key)):
            holder[key] = [edited(line) for line in ([lines] if isinstance(lines, str) else lines)]


@dataclass(frozen=True)
class Refit:
    """Fits a model again to other rows, which it takes as `Model.rows` has them, after the data steps."""

    document: Document
    learned: dict[str, Any]
    is_optional: bool = False  # given up if it starts badly, since there is an answer without it

    @classmethod
    def of(cls, model: Model, engine: str, change: Callable[[dict[str, Any]], None] = lambda spec: None) -> Refit:
        """Keeps this model's priors and fitted state. `change` edits its spec."""
        spec = stored_spec(model, 0, engine)
        factors = {name: levels for name, levels in model.columns.factors.items() if name in model.used}
        spec["data"] = {key: value for key, value in spec["data"].items() if key == "contrasts"}
        spec["data"] |= {"path": "given", "factors": factors}
        change(spec)
        return cls(on_a_worker(load_spec(spec), engine), Stored.of(model).learned)

    def in_this_process(self, model: Model) -> Refit:
        """The same refit with as many cores as the model's own fit had."""
        return replace(self, document=with_keys(self.document, "sampler", cores=model.document.spec.sampler.cores))

    def model(self, rows: Table, needs_response: bool = True) -> Model:
        fitted_state = FittedState.seeded(self.learned)  # left open, so that the rows are checked
        return build_model(self.document, lambda: rows, fitted_state, needs_response)

    def revised(self, rows: Table, seed: int) -> tuple[Model, Result]:
        """Fits the rows, and again while a default that the spec leaves open decides the answer."""
        build, engine = partial(build_model, self.document, lambda: rows), self.document.spec.sampler.engine
        return infer_revised(self.model(rows), build, seed, choose_engine(engine), Reporter())

    def infer(self, model: Model, seed: int) -> Result:
        sampler = self.document.spec.sampler
        engine = choose_engine(sampler.engine)
        return infer_once(model, seed, engine, Reporter(), self.is_optional)


def draws_to_hold(model: Model) -> int:
    return max(FEWEST_DRAWS, HELD_CELLS // (1 + sum(math.prod(latent.shape) for latent in model.parameters.latents)))


def thinned(model: Model, result: Result, most: int) -> tuple[dict[str, Floats], int]:
    """Returns up to `most` evenly spaced draws of every result, and their number."""
    total = result.chains * result.draws
    count = min(most, total)
    kept = np.arange(count) * total // count
    values = {name: result.values[name][kept] for name in model.parameters.names}
    for latent in model.parameters.latents:
        parts = slabs(result.values, latent.name, latent.shape[0])
        values[latent.name] = np.concatenate([slab[kept] for slab in parts], axis=1)
    return values, count
