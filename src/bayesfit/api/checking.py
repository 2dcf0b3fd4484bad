"""What can be said of a spec without fitting it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bayesfit.api.specs import DataLike, Settings, SpecLike, request
from bayesfit.api.tables import Names, as_pandas, as_table, listed
from bayesfit.arrays import Frame
from bayesfit.compiler.compiled import CompiledModel, compile_model
from bayesfit.compiler.plan import PLAIN, PRIORS_ONLY
from bayesfit.data.fitted_state import FittedState
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.density import stan_json
from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, InputError, listing
from bayesfit.inference.prepare import check_start
from bayesfit.model.model import Model
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.widening import can_widen
from bayesfit.revision.prior_review import open_defaults, width_of
from bayesfit.revision.refits import infer_revised
from bayesfit.revision.sampler_choice import compile_for_fit
from bayesfit.terms.latent import sparse_terms

EXPORTED = ("model.stan", "data.json", "inits.json", "names.json")
QUICK_CELLS = 50_000  # rows times parameters, up to which a fit takes moments


def priors_frame(model: Model, defaults: Collection[str] | None = None, may_widen: bool = False) -> Frame:
    """The table of priors. A run's spec states every prior, so it passes the keys of those that were `defaults`."""
    parameters, unsettled = model.parameters.parameters, open_defaults(model) if may_widen else []

    def source(parameter: Parameter) -> str:
        if parameter.key and parameter.own_key not in (defaults or ()):
            return f"priors.{parameter.key}" if defaults is None else "the spec"
        if parameter in unsettled:
            return "default, which a fit may widen"
        return "default, widened" if can_widen(parameter.prior) and width_of(model, parameter) > 1 else "default"

    return {
        "parameter": [p.own_key if len(p.names) > 1 else p.names[0] for p in parameters],
        "prior": [str(p.prior) for p in parameters],
        "source": list(map(source, parameters)),
        "keys": [", ".join(p.keys) for p in parameters],
        "note": [p.note() for p in parameters],
    }


class Checked:
    """The result of `check`: a spec that is valid for its data."""

    def __init__(self, build: Callable[[FittedState], Model], pandas: bool) -> None:
        self.model, self._build, self._pandas = build(FittedState()), build, pandas

    @cached_property
    def settled(self) -> Model | None:
        """The model with the priors that a fit ends with, or None if finding them is slow or fails."""
        model = self.model
        if not (model.is_measured and open_defaults(model)):
            return model
        if not model.is_regular or len(model.rows) * len(model.parameters.names) > QUICK_CELLS:
            return None
        seed = model.document.spec.sampler.seed or 0
        try:
            return infer_revised(model, self._build, seed, choose_engine("embedded"), Reporter())[0]
        except BayesfitError:
            return None

    def priors(self) -> Any:
        """Returns a table of the priors that a fit uses, with the source of each and the keys that set it."""
        frame = priors_frame(self.settled or self.model, may_widen=not self.settled)
        return as_table(frame, self._pandas)

    def start(self) -> None:
        """Raises the error that a fit would if the log density is finite nowhere."""
        check_start(compile_for_fit(self.model))

    def _compiled(self, plain: bool) -> CompiledModel:
        if not self.model.is_measured:
            return compile_model(self.model, PRIORS_ONLY)
        return compile_model(self.model, PLAIN) if plain else compile_for_fit(self.model)

    def stan(self, plain: bool = False) -> str:
        """Returns the Stan program that a fit starts with, or the `plain` one without optimisations."""
        return self._compiled(plain).code

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Writes the plain program to `folder`, to run or extend by hand.

        Beside `model.stan` go `data.json`, `inits.json`, and `names.json`, which says where each result is among Stan's
        variables. No file is overwritten.
        """
        folder, compiled = Path(folder), self._compiled(plain=True)
        if taken := [name for name in EXPORTED if os.path.lexists(folder / name)]:
            raise InputError(f"{folder} already holds {listing(taken)}", remedy="Export to another folder.")
        texts = [compiled.code, stan_json(compiled.data), stan_json(compiled.start({})), _names(self.model, compiled)]
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in zip(EXPORTED, texts, strict=True):
            (folder / name).write_text(text.rstrip("\n") + "\n", encoding="utf-8")


def _names(model: Model, compiled: CompiledModel) -> str:
    table, names = model.parameters, dict[str, Any]()
    coordinates = {latent.name: latent.coordinates for latent in table.latents}
    # Stan has such a block with its predictors centred. A group's deviations times this matrix's transpose are results.
    centred = {
        name: {"uncentring": block.uncentring.tolist()}
        for block in {term.latent for term in sparse_terms(model.nodes)}
        for covariance in block.covariances
        for name in (*covariance.names, *(array.name for array in block.arrays))
    }
    for name, (variable, index) in compiled.variables.items():
        places = [":" if isinstance(i, slice) else json.dumps((np.asarray(i) + 1).tolist()) for i in index]
        entry: dict[str, Any] = {"stan": f"{variable}[{','.join(places)}]" if places else variable}
        if name in table.scalars and table.scalars[name].centring:
            entry["minus"] = {other.name: weight for other, weight in table.scalars[name].centring}
        entry |= centred.get(name, {})
        names[name] = entry | ({"labels": coordinates[name]} if name in coordinates else {})
    return json.dumps(names, indent=1, ensure_ascii=False)


def check(
    spec: SpecLike, *, data: DataLike = None, settings: Settings = (), needs_response: bool = True, pandas: bool = True
) -> Checked:
    """Validates a spec against its data without fitting, and returns a `Checked`.

    It raises `InputError` with all that is wrong. With `needs_response=False` the data may lack the response. The other
    arguments are as in `fit`.
    """
    return Checked(request(spec, data, settings).builder(needs_response), pandas)


def described_model(spec: SpecLike, data: DataLike = None, settings: Settings = ()) -> Model:
    """The spec's model, for which neither the response nor priors need be there yet."""
    return request(spec, data, settings).model(needs_response=False, needs_priors=False)


def describe(
    spec: SpecLike, *, by: str | None = None, columns: Names = (), data: DataLike = None, settings: Settings = ()
) -> Any:
    """Summarizes the rows that remain after a spec's data steps, as a DataFrame with a row per column.

    `columns` chooses the columns, and `by` gives a row for each of its levels. The rest is as in `fit`.
    """
    from bayesfit.report import description

    return as_pandas(description.describe(described_model(spec, data, settings), by, listed(columns)))
