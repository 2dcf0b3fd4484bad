"""Fitting a spec into a run directory."""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from bayesfit.api.fitted import Fit, index_of
from bayesfit.api.job import Job
from bayesfit.api.provenance import source_file
from bayesfit.api.specs import DataLike, Settings, SpecLike, announce, request
from bayesfit.arrays import Frame
from bayesfit.engines.interface import Reporter
from bayesfit.errors import InputError
from bayesfit.posterior.directory import check_target, identity, previous_place
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import find_source

if TYPE_CHECKING:
    from pandas import DataFrame

Output = str | os.PathLike[str] | None


class FitOptions(TypedDict, total=False):
    """The keywords of `fit` but `pandas`, for type checkers."""

    data: DataLike
    family: str | Mapping[str, str] | list[Any] | None
    priors: Mapping[str, Any] | None
    settings: Settings
    seed: int | None
    engine: str | None
    plots: bool
    force: bool
    prior_only: bool
    reporter: Reporter | None


@overload
def fit(
    spec: SpecLike | list[str], output: Output = None, *, pandas: Literal[True] = True, **options: Unpack[FitOptions]
) -> Fit[DataFrame]: ...
@overload
def fit(
    spec: SpecLike | list[str], output: Output = None, *, pandas: Literal[False], **options: Unpack[FitOptions]
) -> Fit[Frame]: ...
def fit(
    spec: SpecLike | list[str],
    output: Output = None,
    *,
    data: DataLike = None,
    family: str | Mapping[str, str] | list[Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    settings: Settings = (),
    seed: int | None = None,
    engine: str | None = None,
    plots: bool = True,
    force: bool = False,
    prior_only: bool = False,
    reporter: Reporter | None = None,
    pandas: bool = True,
) -> Fit[Any]:
    """Fits a model, writes its run directory and returns the `Fit`.

    `spec` is a YAML file, a mapping with the same keys, a formula or a list of formulas. `data` replaces the spec's
    own: a path, a pandas, Polars or Arrow table, or a mapping of columns. `family`, `priors`, `seed` and `engine`
    override those keys of the spec, as in `priors={"b": "normal(0, 1)"}`, and `settings` any key, as in
    `settings={"sampler.draws": 2000}`.

    `output` is the run directory. It defaults to `runs/NAME` for a spec file, and otherwise to a temporary folder that
    lasts as long as the `Fit`. A run there is reused if nothing has changed, unless `force` is set. `plots=False`
    writes no figures, and `prior_only` is `prior_predict`. With `pandas=False`, tables are mappings of columns.

    Bad input raises `InputError`, and a result that cannot be trusted gives a warning. Notes go to standard error, or
    to a `reporter`: `bayesfit.engines.interface.Reporter(print)` prints them, and `Reporter()` is silent.
    """
    spec = _spec_of(spec, data)
    if not isinstance(priors, Mapping | None):
        raise InputError("priors are given by their keys", remedy='Write priors={"b": "normal(0, 1)"}.')
    chosen = {"family": family, "sampler.seed": seed, "sampler.engine": engine}
    chosen |= {f"priors.{key}": prior for key, prior in (priors or {}).items()}
    asked = request(spec, data, settings, {key: value for key, value in chosen.items() if value is not None})
    scratch = None
    if output is None and isinstance(spec, Mapping):
        scratch = tempfile.TemporaryDirectory(prefix="bayesfit-", ignore_cleanup_errors=True)
        output = Path(scratch.name, "run")
    elif output is None:
        output = Path("runs", Path(asked.document.file).stem + ("-prior" if prior_only else ""))
    job, target = Job(asked, plots, prior_only, reporter or Reporter()), Path(output)
    check_target(target)
    earlier, run = identity(target), _run_of(job, target, force)
    if reporter is None:
        print(run.model.counts, *run.record["notes"], sep="\n", file=sys.stderr)
    if earlier not in (None, run.record["id"]) and earlier == identity(kept := previous_place(target)):
        text = f"The run that it replaces is kept in {kept}, until this one is replaced."
        reporter.note(text) if reporter else print(text, file=sys.stderr)
    if reporter is None and run.diagnostics.problems:
        warnings.warn(f"Do not trust this result. {' '.join(run.diagnostics.problems)}", stacklevel=2)
    return Fit(run, pandas, keep=scratch, index=index_of(data))


def prior_predict(spec: SpecLike, output: Output = None, **options: Any) -> Fit[Any]:
    """Draws from the priors alone, with simulated responses, and returns the `Fit`.

    It takes the arguments of `fit`. The data need no response, and the default folder is `runs/NAME-prior`.
    """
    return fit(spec, output, prior_only=True, **options)


def _spec_of(spec: SpecLike | list[str], data: DataLike) -> SpecLike:
    """A formula, or a list of them, stands for a spec. A path may hold a tilde too, at its start or on Windows."""
    is_formula = isinstance(spec, str) and "~" in spec[1:] and not spec.lower().endswith((".yaml", ".yml", ".json"))
    if not isinstance(spec, list) and (not is_formula or os.path.isfile(str(spec))):  # noqa: PTH113
        return spec
    if data is None:
        raise InputError("a formula needs data", remedy='Give a DataFrame or a path, as in fit("y ~ x", data=df).')
    return {"formula": spec}


def _run_of(job: Job, target: Path, force: bool) -> Run:
    """The run in `target`: reused, with any figures that it lacks, or else fitted."""
    if file := source_file(job.request, job.facts["hashes"]["data"]):
        job.provenance["source"] = file.record(target)
    run = None if force else job.reusable(target)
    if run is None:
        model, written = job.write(target)
        job.reporter.note(f"Wrote {target}.")
        run = Run(target)
        if run.record["id"] == written:  # another fit may have just replaced it
            run.model, run.source = model, model.source_rows
        return run
    job.reporter.note(f"Nothing has changed, so the run in {target} is reused. --force fits it again.")
    announce(run.model, job.reporter)
    lacks_plots = job.plots and not run.record["has_plots"]
    known = run.record.get("source")
    has_moved = file and known != job.provenance["source"] and not find_source(known, target)
    if lacks_plots or has_moved:
        with run.amended() as (folder, record):
            record |= job.provenance
            if lacks_plots:
                record["has_plots"] = job.draw(run, folder)
        run = Run(target)
    if not file:
        run.source = job.request.table()
    return run
