"""A copy of a run that is fit to share. Runs of format 1 held every column of their source."""

from __future__ import annotations

import copy
import os
import shutil
from pathlib import Path

from bayesfit.api.fitted import Fit, RunLike, load, run_of
from bayesfit.data.store import write_rows
from bayesfit.errors import InputError
from bayesfit.posterior.directory import check_target, digest, own_files, read_record, staged, write_record
from bayesfit.posterior.stored import Stored
from bayesfit.spec.yaml_text import write_yaml

LISTED_LABELS = "No row has "  # how the note of format 1 began that listed a column's labels


def clean(run: RunLike, output: str | os.PathLike[str] | None = None) -> Fit:
    """Copies a run for sharing, with only the data that its model uses, and returns the copy's `Fit`.

    `run` is a `Fit` or a path, and `output` defaults to `RUN-clean`. The draws are the same.
    """
    opened = run_of(run)
    source, model, stored = opened.path, opened.model, Stored.of(opened.model)
    target = source.resolve().with_name(f"{source.resolve().name}-clean") if output is None else Path(output)
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError("the clean copy needs a folder outside the run", remedy="Name one with -o.")
    check_target(target)
    record, unused = copy.deepcopy(read_record(source)), model.steps.fitted_state.entries.keys() - stored.learned.keys()
    record["encoders"] = {key: value for key, value in record["encoders"].items() if key not in unused}
    record["notes"] = [note for note in record["notes"] if not note.startswith(LISTED_LABELS)]
    data = record["spec"]["data"]
    for key in ("derive", "factors"):
        needed = stored.data_keys.get(key, {})
        if kept := {name: value for name, value in data.pop(key, {}).items() if name in needed}:
            data[key] = kept
    with staged(target) as folder:
        for name, mark in own_files(source).items():
            if digest(source / name) == mark:  # an edited file might hold anything
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source / name, folder / name)
        write_rows(stored.rows, folder / "data.parquet")
        (folder / "spec.yaml").write_text(write_yaml(record["spec"]), encoding="utf-8")
        write_record(folder, record)
    return load(target)
