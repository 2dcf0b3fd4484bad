"""From specs, groups and settings to the fits of a batch."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bayesfit.api.batch_folder import run_name
from bayesfit.api.provenance import source_file
from bayesfit.api.specs import DataLike, Request, Settings, Source, SpecLike, request, settings_text
from bayesfit.arrays import Ints
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.read import ReadOptions
from bayesfit.data.steps import Steps, loosely
from bayesfit.data.table import Table
from bayesfit.engines.choose import choose_engine
from bayesfit.errors import InputError, Location, listing
from bayesfit.formula.tree import Name
from bayesfit.parallel.groups import split
from bayesfit.parallel.refit import on_a_worker, seed_for
from bayesfit.posterior.source import SourceFile
from bayesfit.spec.document import Document, split_setting, with_keys

MAX_VARIANTS, MAX_FITS = 10_000, 1_000_000  # beyond these, a batch is a slip, such as --by on a measurement
# `KEY=VALUE` for each value to try, or keys with their values.
Vary = Sequence[str] | Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class BatchFit:
    name: str  # of its run directory
    keys: tuple[str, ...]  # its spec, settings and group
    document: Document
    table: Table
    rows: Ints | None
    group: tuple[str, ...]
    file: SourceFile | None

    def request(self, seed: int) -> Request:
        """Builds the request. `seed` serves a spec that has none, and a group's follows from it and its labels."""
        asked = self.document.spec.sampler.seed
        seed = seed if asked is None else asked
        if self.group:
            seed = seed_for(seed, int.from_bytes(hashlib.sha256(json.dumps(self.group).encode()).digest()))
        table = self.table if self.rows is None else self.table.take(self.rows).compacted()
        return Request(with_keys(self.document, "sampler", seed=seed), Source(table, ReadOptions()))


@dataclass(frozen=True)
class BatchPlan:
    columns: list[str]  # the names of the keys
    fits: list[BatchFit]
    notes: list[str]


def _choices(vary: Vary) -> dict[str, list[str]]:
    if isinstance(vary, Mapping):
        values = ((key, each if isinstance(each, list | tuple | range) else [each]) for key, each in vary.items())
        vary = [text for key, each in values for value in each for text in settings_text({key: value})]
    choices: dict[str, list[str]] = {}
    for text in [vary] if isinstance(vary, str) else vary:
        key, value = split_setting(text, "--vary")
        if value in choices.setdefault(key, []):
            raise InputError("this is given twice", Location.of_option("--vary", text), "Give each value once.")
        choices[key].append(value)
    return choices


def _spec_names(specs: Sequence[SpecLike]) -> list[str]:
    """The files' names, or their paths where those are alike."""
    paths = [Path(f"spec{i}") if isinstance(spec, Mapping) else Path(spec) for i, spec in enumerate(specs, 1)]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError("a spec is named twice", remedy="Name each once. --vary fits one with several settings.")
    stems = [path.stem for path in paths]
    return [stem if stems.count(stem) == 1 else path.as_posix() for stem, path in zip(stems, paths, strict=True)]


def _grouped(
    document: Document, table: Table, by: Sequence[str], notes: list[str]
) -> tuple[Table, dict[tuple[str, ...], Ints]]:
    """The filter sees the whole file. The other data steps are left for each group."""
    steps = Steps(with_keys(document, "data", head=None), FittedState())
    names = [Name(name, where=Location.of_option("--by", name)) for name in by]
    table = labelled = steps.select(table, names)[0]
    if any(name in steps.derived for name in by):
        labelled = steps.derive(table, ())
    notes += steps.notes
    for name in names:
        column = labelled.column(name.name, name.where)
        if (missing := column.missing(tuple(document.spec.data.factors.get(name.name, ())))).any():
            raise InputError(
                f"{name.name} has no value on {table.place(missing)}", name.where, "Filter those rows out."
            )
    groups = split(labelled, by)
    first: dict[tuple[str, ...], tuple[str, ...]] = {}
    pairs = ((first.setdefault(tuple(map(loosely, group)), group), group) for group in groups)
    if alike := [f'"{":".join(one)}" and "{":".join(other)}"' for one, other in pairs if one != other]:
        notes.append(f"These groups differ only by case or spaces, and are fitted apart: {listing(alike, 4)}.")
    return table, groups


def plan_batch(
    specs: Sequence[SpecLike], by: Sequence[str], vary: Vary, data: DataLike, *settings: Settings
) -> BatchPlan:
    """Values of one key are alternatives, and different keys are crossed. Each file is read once."""
    if not specs:
        raise InputError("there is no spec to fit", remedy="Give one or more.")
    choices, by, notes = _choices(vary), list(dict.fromkeys(by)), list[str]()
    if (count := len(specs) * math.prod(map(len, choices.values()))) > MAX_VARIANTS:
        raise InputError(f"the specs and settings make {count:,} models", remedy=f"The limit is {MAX_VARIANTS:,}.")
    tables: dict[object, tuple[SourceFile | None, Table]] = {}
    splits: dict[object, tuple[Table, dict[tuple[str, ...], Ints]]] = {}
    engine_named = cache(lambda name: choose_engine(name).name)

    def fits_of(name: str, asked: Request, values: tuple[str, ...]) -> Iterator[BatchFit]:
        document = asked.document
        file = data is None and os.path.realpath(document.data_path), asked.source.options
        if file not in tables:
            tables[file] = source_file(asked), asked.table()
        (source, table), groups = tables[file], dict[tuple[str, ...], Any]({(): None})
        if by:
            if (steps := (file, document.spec.data.model_dump_json())) not in splits:
                splits[steps] = _grouped(document, table, by, notes)
            (table, groups), document = splits[steps], with_keys(document, "data", filter=None)
        document = on_a_worker(document, engine_named(document.spec.sampler.engine))
        for group, rows in groups.items():
            keys = (name, *values, *group)
            yield BatchFit(run_name(keys), keys, document, table, rows, group, source)

    fits: list[BatchFit] = []
    for name, spec in zip(_spec_names(specs), specs, strict=True):
        for values in itertools.product(*choices.values()):
            varied = [f"{key}={value}" for key, value in zip(choices, values, strict=True)]
            fits += fits_of(name, request(spec, data, *settings, varied), values)
            if len(fits) > MAX_FITS:
                raise InputError(f"the batch has over {MAX_FITS:,} fits", remedy="Check --by, or split the batch.")
    return BatchPlan(["spec", *choices, *by], fits, list(dict.fromkeys(notes)))
