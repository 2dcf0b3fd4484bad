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
from bayesfit.api.tables import as_pandas
from bayesfit.arrays import Frame
from bayesfit.compiler.compiled import CompiledModel, compile_model
from bayesfit.compiler.plan import PLAIN, PRIORS_ONLY
from bayesfit.data.fitted_state import FittedState
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.density import stan_json
from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, InputError, listing
from bayesfit.features.groups.term import GroupTerm
from bayesfit.inference.prepare import check_start
from bayesfit.model.model import Model
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.widening import can_widen
from bayesfit.revision.prior_review import open_defaults, width_of
from bayesfit.revision.refits import compile_for_fit, infer_revised

EXPORTED = ("model.stan", "data.json", "inits.json", "names.json")
QUICK_CELLS = 50_000  # rows times parameters


def priors_frame(model: Model, defaults: Collection[str] | None = None, may_widen: bool = False) -> Frame:
    """A run's spec states every prior, so it passes the keys of those that were `defaults`."""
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
    """A spec that has met its data. `build` makes its model again, so that a fit can settle the default priors."""

    def __init__(self, model: Model, pandas: bool = True, build: Callable[[FittedState], Model] | None = None) -> None:
        self.model, self._pandas, self._build = model, pandas, build

    @property
    def is_quick(self) -> bool:
        """Whether a fit takes moments."""
        model = self.model
        return model.is_regular and len(model.rows) * len(model.parameters.names) <= QUICK_CELLS

    @cached_property
    def settled(self) -> Model | None:
        """With the priors that a fit ends with. None if only a fit would tell, and that is slow or fails."""
        model = self.model
        if not (self._build and model.is_measured and open_defaults(model)):
            return model
        if not self.is_quick:
            return None
        seed = model.document.spec.sampler.seed or 0
        try:
            return infer_revised(model, self._build, seed, choose_engine("embedded"), Reporter())[0]
        except BayesfitError:
            return None

    def priors(self) -> Any:
        """The priors that a fit uses, with the keys that reach each."""
        frame = priors_frame(self.settled or self.model, may_widen=not self.settled)
        return as_pandas(frame) if self._pandas else frame

    def start(self) -> None:
        """Fails as a fit would if the model is finite nowhere."""
        check_start(compile_for_fit(self.model))

    def _compiled(self, plain: bool) -> CompiledModel:
        if not self.model.is_measured:
            return compile_model(self.model, PRIORS_ONLY)
        return compile_model(self.model, PLAIN) if plain else compile_for_fit(self.model)

    def stan(self, plain: bool = False) -> str:
        """The program that a fit starts with, or the `plain` one without speed-ups."""
        return self._compiled(plain).code

    def export(self, folder: str | os.PathLike[str]) -> None:
        """The plain program, its data, starting values, and where each result is among its variables."""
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
        for block in {term.block for term in model.find(GroupTerm)}
        for covariance in block.covariances
        for name in (*covariance.names, *(array.name for array in block.arrays))
    }
    for name, (variable, index) in compiled.variables.items():
        places = [":" if isinstance(i, slice) else json.dumps((np.asarray(i) + 1).tolist()) for i in index]
        entry: dict[str, Any] = {"stan": variable + f"[{','.join(places)}]" * bool(places)}
        if name in table.scalars and table.scalars[name].centring:
            entry["minus"] = {other.name: weight for other, weight in table.scalars[name].centring}
        entry |= centred.get(name, {})
        names[name] = entry | ({"labels": coordinates[name]} if name in coordinates else {})
    return json.dumps(names, indent=1, ensure_ascii=False)


def check(
    spec: SpecLike,
    *,
    data: DataLike = None,
    settings: Settings = (),
    needs_response: bool = True,
    pandas: bool = True,
) -> Checked:
    """Validates a spec against its data. Raises InputError with all that is wrong."""
    build = request(spec, data, settings).builder(needs_response)
    return Checked(build(FittedState()), pandas, build)
