"""From what a user names (a spec, data, settings) to a model."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from bayesfit.assembly.build import build_model
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.read import ReadOptions, read_bytes, read_table, table_from_columns
from bayesfit.data.table import Table
from bayesfit.engines.choose import requested_engine
from bayesfit.engines.interface import Reporter
from bayesfit.errors import Location, located
from bayesfit.model.model import Model
from bayesfit.spec.document import Document, load_spec, refuse_repeats, with_keys
from bayesfit.spec.schema import MAX_SEED

SpecLike = str | os.PathLike[str] | Mapping[str, Any]
# A path, `-`, a DataFrame, or a mapping of columns.
DataLike = Any
Settings = Mapping[str, Any] | Sequence[str]
GIVEN_DATA = "data.path=given"  # the setting for data that do not come from the spec's own file


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def read_data(data: DataLike, options: ReadOptions = ReadOptions()) -> Table:
    return Source(data, options).table()


@dataclass
class Source:
    """Data that are read at most once, whether for their hash or their rows."""

    data: DataLike
    options: ReadOptions

    @cached_property
    def _content(self) -> bytes | Table:
        if isinstance(self.data, Table):
            return self.data
        return read_bytes(self.data) if is_path(self.data) else table_from_columns(self.data, options=self.options)

    def digest(self) -> str:
        if isinstance(self._content, bytes):
            return hashlib.sha256(self._content).hexdigest()
        found = hashlib.sha256()
        for name, column in self._content.columns.items():
            found.update(repr((name, column.labels, column.is_date, column.levels, column.is_ordered)).encode())
            for values in (column.numbers, column.codes):
                found.update(b"-" if values is None else np.ascontiguousarray(values).data)
        return found.hexdigest()

    def table(self) -> Table:
        content = self._content
        del self._content
        if not isinstance(content, bytes):
            return content
        return read_table(content, "standard input" if str(self.data) == "-" else Path(self.data).name, self.options)


@dataclass
class Request:
    """A spec with its data, from which models are built."""

    document: Document
    source: Source

    def data_digest(self) -> str:
        with located(self.document.at("data", "path")):
            return self.source.digest()

    def table(self) -> Table:
        with located(self.document.at("data", "path")):
            return self.source.table()

    def model(self, needs_response: bool = True, needs_priors: bool = True) -> Model:
        return build_model(self.document, self.table, needs_response=needs_response, needs_priors=needs_priors)

    def builder(self, needs_response: bool = True) -> Callable[[FittedState], Model]:
        """Builds the model as often as it is called, from one reading of the data."""
        return partial(build_model, self.document, cache(self.table), needs_response=needs_response)


def settings_text(settings: Settings) -> list[str]:
    if not isinstance(settings, Mapping):
        refuse_repeats(settings)
        return list(settings)
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]


def sampler_settings(seed: int | None, engine: str | None) -> dict[str, Any]:
    return {f"sampler.{key}": value for key, value in (("seed", seed), ("engine", engine)) if value is not None}


def seed_or_random(seed: int | None) -> int:
    return int.from_bytes(os.urandom(4)) % MAX_SEED if seed is None else seed


def request(spec: SpecLike, data: DataLike = None, *settings: Settings) -> Request:
    """Reads a spec. `data` replaces its own, and a path there is taken from the current directory."""
    texts = [text for given in settings for text in settings_text(given)]
    if data is not None:
        texts.append(GIVEN_DATA)
    document = load_spec(spec if isinstance(spec, Mapping) else Path(spec), texts)
    if data is not None:
        document.places.values["data", "path"] = Location("--data")
    if document.spec.sampler.method == "auto" and requested_engine(document.spec.sampler.engine) == "cmdstan":
        document = with_keys(document, "sampler", method="nuts")  # whoever asks for CmdStan wants Stan's sampler
    options = ReadOptions(**{field.name: getattr(document.spec.data, field.name) for field in fields(ReadOptions)})
    return Request(document, Source(document.data_path if data is None else data, options))


def announce(model: Model, reporter: Reporter) -> None:
    """Says what was made of the data."""
    for text in (str(model.counts), *model.notes):
        reporter.note(text)
