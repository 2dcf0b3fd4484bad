"""Writes the files of a run."""

from __future__ import annotations

import errno
import json
import math
import os
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayesfit.data.store import write_rows
from bayesfit.inference.result import Result
from bayesfit.model.model import Model
from bayesfit.posterior.netcdf import Group, read_levels, variable_name
from bayesfit.posterior.stored import Stored
from bayesfit.spec.yaml_text import write_yaml
from bayesfit.version import __version__


def stored_spec(model: Model, seed: int, engine: str) -> dict[str, Any]:
    """The spec that gives the same draws again, from the run's own rows."""
    spec = model.document.spec.model_dump(mode="json", exclude_defaults=True)
    families = [family["name"] if len(family) == 1 else family for family in spec.get("family", [{"name": "gaussian"}])]
    spec["data"] = {"path": "data.parquet", **Stored.of(model).data_keys}
    spec = {"data": spec["data"], "family": families, **spec, **model.restated}
    for key, value in (("family", families), ("formula", spec.get("formula"))):
        if value:
            spec[key] = value[0] if len(value) == 1 else value
    spec["priors"] = model.parameters.written()
    spec["sampler"] = {**spec.pop("sampler", {}), "seed": seed, "engine": engine}
    return dict(json.loads(json.dumps(spec)))  # without the model's frozen lists, which YAML cannot write


def check_room(path: Path, size: int) -> None:
    """HDF5 can crash when a write fails, so a full disk must show before it starts."""
    if shutil.disk_usage(path.parent).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if hasattr(os, "posix_fallocate"):  # which sees quotas too
        with path.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, size)
        path.unlink()


def _write_draws(path: Path, model: Model, result: Result, identity: str, extra: dict[str, Any]) -> None:
    table, shape = model.parameters, (result.chains, result.draws)
    taken = {variable_name(name) for name in (*table.names, *(latent.name for latent in table.latents))}
    width = len(table.names) + len(result.stats) + sum(math.prod(latent.shape) for latent in table.latents)
    cells = (
        math.prod(shape) * width + len(model.rows) * (1 + len(model.likelihoods)) + sum(map(np.size, extra.values()))
    )
    check_room(path, 9 * cells + 2**18)
    with h5py.File(path, "w", track_order=True) as file:
        file.attrs["run"] = identity
        posterior = Group(file, "posterior", shape)
        posterior.group.attrs.update(inference_library="bayesfit", inference_library_version=__version__)
        for name in table.names:
            posterior.write(name, result.values[name])
        for latent in table.latents:
            read = partial(read_levels, result.values, latent.name)
            posterior.stream(latent.name, read, posterior.dimensions(latent.coordinates, taken))
        if result.stats:
            stats = Group(file, "sample_stats", shape)
            for name, values in result.stats.items():
                stats.write(name, values)
        _write_responses(file, model, shape, extra)


def row_coordinates(model: Model, name: str) -> dict[str, Any]:
    """The axes of a response: rows, labelled by their line in the source, and for a multinomial its kinds."""
    response = next(each.response for each in model.likelihoods if each.name == name)
    return {"row": model.rows.lines, **({f"{name}_kind": response.levels} if response.parts else {})}


def _write_responses(file: Any, model: Model, shape: tuple[int, int], simulated: dict[str, Any]) -> None:
    names = {variable_name(likelihood.name) for likelihood in model.likelihoods}
    if model.is_measured:
        observed = Group(file, "observed_data")
        for likelihood in model.likelihoods:
            dimensions = observed.dimensions(row_coordinates(model, likelihood.name), names)
            observed.write(likelihood.name, likelihood.response.observed(model.rows), dimensions)
    if simulated:
        predictive = Group(file, "prior_predictive", (1, len(next(iter(simulated.values())))))
        for name, values in simulated.items():
            predictive.write(name, values, predictive.dimensions(row_coordinates(model, name), names))


def save(
    folder: Path, model: Model, result: Result, spec: dict[str, Any], simulated: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Writes the spec, rows, program and draws. Returns what run.json should say of them."""
    identity, stored = os.urandom(8).hex(), Stored.of(model)
    (folder / "spec.yaml").write_text(write_yaml(spec), encoding="utf-8")
    (folder / "model.stan").write_text(result.code, encoding="utf-8")
    write_rows(stored.rows, folder / "data.parquet")
    _write_draws(folder / "posterior.nc", model, result, identity, simulated)
    table = model.parameters
    return {
        "id": identity,
        "method": result.method,
        "chains": result.chains,
        "draws": result.draws,
        "rows": asdict(model.counts),
        "notes": model.notes,
        "diagnostics": result.diagnostics.as_json(),
        "sampling": result.record,
        "parameters": table.names,
        "arrays": {latent.name: latent.coordinates for latent in table.latents},
        "default_priors": [parameter.own_key for parameter in table.parameters if parameter.key is None],
        "spec": spec,
        "encoders": stored.learned,
        "left_out": stored.left_out,
    }
