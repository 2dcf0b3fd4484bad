"""A stored run, opened. It needs neither the source data nor an engine."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.errors import BayesfitError, InputError
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.posterior.directory import BINARY, digest, finish_commit, read_record, staged, write_record
from bayesfit.posterior.held import HeldFile, held_draws
from bayesfit.posterior.migration import migrated
from bayesfit.posterior.netcdf import StoredValues, own_dataset

if TYPE_CHECKING:
    from bayesfit.data.table import Table
    from bayesfit.model.model import Model


class Run:
    """An opened run. Its files are held open, so that a later fit into the same directory cannot change it."""

    def __init__(self, path: str | os.PathLike[str], model: Model | None = None) -> None:
        self.path = Path(path)
        self.name = self.path.absolute().name
        finish_commit(self.path)
        self._written = read_record(self.path)
        with self.damage():
            self.record = migrated(self._written)
            for name in BINARY:
                if digest(self.path / name) != self.record["files"][name]:
                    raise OSError(f"{name} is missing or has changed")
            self._rows = HeldFile(self.path / "data.parquet")
            self.file = held_draws(self.path / "posterior.nc")
            if self.file.attrs["run"] != self.record["id"]:
                raise OSError("posterior.nc belongs to another run")
            self.chains, self.draws_per_chain = int(self.record["chains"]), int(self.record["draws"])
            self.method, self.seed = str(self.record["method"]), int(self.record["seed"])
            self.parameters: list[str] = [str(name) for name in self.record["parameters"]]
            self.arrays: dict[str, dict[str, list[str]]] = dict(self.record["arrays"])
            self.values = StoredValues(own_dataset(self.file, "posterior"), [*self.parameters, *self.arrays])
            if len(self.values[self.parameters[0]]) != self.draws:
                raise OSError("posterior.nc has another number of draws")
            self.diagnostics = Diagnostics.from_json(self.record["diagnostics"])
        if model:
            self.model = model

    def close(self) -> None:
        self._rows.close()
        self.file.close()

    @contextmanager
    def amended(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """A folder and a record for files to add or replace, all at once. Open the run again to see them."""

        def is_unchanged() -> None:
            if read_record(self.path) != self._written:
                raise BayesfitError(f"the run {self.path} changed in the meantime", remedy="Try again.")

        with staged(self.path, is_unchanged) as folder:
            yield folder, (record := dict(self._written))
            write_record(folder, record, self.record["files"])

    @contextmanager
    def damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            detail = f"run.json lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"the run {self.path} is damaged: {detail}", remedy="Fit it again.") from error

    @property
    def draws(self) -> int:
        """The number of draws over all chains."""
        return self.chains * self.draws_per_chain

    @property
    def is_prior(self) -> bool:
        return self.method == "prior"

    @cached_property
    def stats(self) -> dict[str, Any]:
        """The sampler's statistics, each (chains, draws). None exist for draws that are not from NUTS."""
        if "sample_stats" not in self.file:
            return {}
        group = own_dataset(self.file, "sample_stats")
        found = {name: own_dataset(group, name)[...] for name in group if name not in ("chain", "draw")}
        return {name: values.astype(bool) if name == "diverging" else values for name, values in found.items()}

    @cached_property
    def model(self) -> Model:
        from bayesfit.data.read import read_table

        with self.damage():
            self._rows.seek(0)
            return self.model_of(read_table(self._rows.read(), "data.parquet"))

    def model_of(self, rows: Table) -> Model:
        """Built again from the stored spec, with all that was learned from the fitted `rows` as it was stored."""
        from bayesfit.assembly.build import build_model
        from bayesfit.data.fitted_state import FittedState
        from bayesfit.data.steps import Counts
        from bayesfit.spec.document import read_spec
        from bayesfit.spec.yaml_text import write_yaml

        with self.damage():
            fitted_state = FittedState(self.record["encoders"])
            document = read_spec(write_yaml(self.record["spec"]), str(self.path / "spec.yaml"), self.path)
            model = build_model(document, lambda: rows, fitted_state, not self.is_prior)
            if model.parameters.names != self.parameters:
                raise ValueError("its spec and its draws do not match")
            return replace(model, counts=Counts(**self.record["rows"]), notes=list(self.record["notes"]))

    @cached_property
    def source(self) -> Table | None:
        """All of the data file, if that is still there and unchanged."""
        from bayesfit.data.read import ReadOptions, read_table
        from bayesfit.posterior.source import find_source

        with self.damage():
            if path := find_source(self.record.get("source"), self.path):
                return read_table(path.read_bytes(), path.name, ReadOptions(**self.record["source"]["options"]))
        return None

    def thinned(self, count: int) -> Ints:
        """The positions of at most `count` evenly spaced draws, for `values.subset`."""
        return np.unique(np.linspace(0, self.draws - 1, count).round().astype(int))


def names_of(runs: Sequence[Run]) -> list[str]:
    """The directories' names, or their paths if two names are alike."""
    are_distinct = len({run.name for run in runs}) == len(runs)
    return [run.name if are_distinct else str(run.path) for run in runs]
