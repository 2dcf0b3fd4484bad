"""Many fits: a run for each spec, setting and group, and one table of them all."""

from __future__ import annotations

import csv
import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bayesfit.api.batch_folder import FITS, FOREST, SUMMARY, BatchFolder
from bayesfit.api.batch_plan import BatchFit, BatchPlan, Vary, plan_batch
from bayesfit.api.job import Job
from bayesfit.api.provenance import trimmed, without_cells
from bayesfit.api.specs import DataLike, Request, Settings, SpecLike, sampler_settings
from bayesfit.api.tables import Names, as_table, listed
from bayesfit.arrays import Frame
from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, listing, plural
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.directory import NAMES, check_target, identity, previous_place, read_record, staged
from bayesfit.posterior.select import of_columns
from bayesfit.posterior.summary import beside
from bayesfit.report.tables import write_table

ESTIMATES = ("mean", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail")
OK, UNTRUSTWORTHY, FAILED = "ok", "untrustworthy", "failed"
DOUBTFUL_EXIT = 3  # the exit code for results that were written but cannot be trusted
MOST_CAUSES, MOST_PANELS = 10, 12  # as many as fit on a screen and in a figure


@dataclass(frozen=True)
class FitOutcome:
    status: str
    cause: str = ""
    exit_code: int = 0
    parameters: Sequence[str] = ()
    estimates: Sequence[Sequence[float]] = ()
    notes: Sequence[str] = ()
    has_dropped_rows: bool = False


@dataclass(frozen=True)
class Batch:
    """The result of `batch`, whose folder is `path`.

    `summary` is a table with a row per fit and parameter. `fits` has a row per fit, with the name of its `run`, its
    `status` and the `cause` of any failure. `exit_code` is 0 if all is well, 3 if some fit failed or cannot be trusted,
    and the failures' own code if none succeeded.
    """

    path: Path
    summary: Any = field(repr=False)
    fits: Any = field(repr=False)
    exit_code: int


@dataclass(frozen=True)
class FitTask:
    request: Request
    provenance: dict[str, Any]
    engine: dict[str, str]
    target: Path | None  # None for a worker that cannot reach it


def _fit(task: FitTask) -> dict[str, bytes] | None:
    """Fits on a worker, which sends the run's files back if it cannot reach the batch's folder."""
    job = Job(task.request, provenance=task.provenance)
    if job.facts["engine"] != task.engine:
        versions = f"{job.engine.version} on the worker, and {task.engine['version']} here"
        raise BayesfitError(f"the {job.engine.name} engine is {versions}", remedy="Install one version everywhere.")
    if task.target:
        job.write(task.target)
        return None
    with tempfile.TemporaryDirectory(prefix="bayesfit-") as scratch:
        job.write(run := Path(scratch, "run"))
        return {name: (run / name).read_bytes() for name in NAMES if (run / name).exists()}


def _task(job: Job, planned: BatchFit, target: Path, is_local: bool) -> FitTask:
    provenance = {"source": planned.file.record(target)} if planned.file else {}
    if is_local:
        return FitTask(job.request, provenance, job.facts["engine"], target.absolute())
    request, left_behind = trimmed(job.request)
    return FitTask(request, provenance | left_behind | {"hashes": job.facts["hashes"]}, job.facts["engine"], None)


def _stored(target: Path) -> FitOutcome:
    record = read_record(target)
    with (target / "summary.csv").open(encoding="utf-8", newline="") as file:
        estimates = [[float(row[key] or "nan") for key in ESTIMATES] for row in csv.DictReader(file)]
    problems, notes = record["diagnostics"]["problems"], record["notes"] + record["diagnostics"]["warnings"]
    status, code = (UNTRUSTWORTHY, DOUBTFUL_EXIT) if problems else (OK, 0)
    has_dropped = record["rows"]["dropped"] > 0
    return FitOutcome(status, " ".join(problems), code, record["parameters"], estimates, notes, has_dropped)


def _failed(error: BayesfitError) -> FitOutcome:
    return FitOutcome(FAILED, str(error), error.exit_code)


def _outcomes(plan: BatchPlan, folder: BatchFolder, workers: Workers, force: bool) -> list[FitOutcome]:
    found: dict[int, FitOutcome] = {}
    reused, earlier = 0, dict[Path, str | None]()

    def settle(number: int, outcome: FitOutcome) -> None:
        found[number] = outcome
        workers.progress("Fitted", len(found), len(plan.fits))

    def tasks() -> Iterator[tuple[int, FitTask]]:
        nonlocal reused
        for number, planned in enumerate(plan.fits):
            job, target = Job(planned.request(folder.seed)), folder.runs / planned.name
            try:
                check_target(target)
                run = job.reusable(target) if target.exists() and not force else None
                task = None if run else _task(job, planned, target, workers.is_local)
            except BayesfitError as error:
                settle(number, _failed(error))
                continue
            if run:
                run.close()
                reused += 1
                settle(number, _stored(target))
            elif task:
                earlier[target] = identity(target)
                yield number, task

    with closing(workers.completed(_fit, tasks())) as results:
        for number, result in results:
            target = folder.runs / plan.fits[number].name
            if isinstance(result, dict):
                with staged(target) as incoming:
                    for name in result.keys() & NAMES:
                        (incoming / name).write_bytes(result[name])
            settle(number, _failed(result) if isinstance(result, BayesfitError) else _stored(target))
    if reused:
        workers.reporter.note(f"Reused {plural(reused, 'run')} that had not changed. --force fits them again.")
    kept = [t for t, run in earlier.items() if run and identity(t) != run and identity(previous_place(t)) == run]
    if kept:
        workers.reporter.note(f"Replaced {plural(len(kept), 'run')}, kept in {previous_place(kept[0]).parent}.")
    return [found[number] for number in range(len(plan.fits))]


def _texts(cells: Any) -> np.ndarray:
    return np.array(list(cells), dtype=object)


def _tables(plan: BatchPlan, outcomes: list[FitOutcome]) -> tuple[Frame, Frame]:
    """The summary, and the list of fits."""
    keys: Frame = {}
    for name, cells in zip(plan.columns, zip(*(fit.keys for fit in plan.fits), strict=True), strict=True):
        keys[f"{name}_given" if name in keys else name] = _texts(cells)
    runs, statuses = _texts(fit.name for fit in plan.fits), _texts(outcome.status for outcome in outcomes)
    at = np.repeat(np.arange(len(outcomes)), [len(outcome.parameters) for outcome in outcomes])
    numbers = np.array([row for outcome in outcomes for row in outcome.estimates]).reshape(-1, len(ESTIMATES))
    summary = {"parameter": _texts(name for outcome in outcomes for name in outcome.parameters)}
    summary |= dict(zip(ESTIMATES, numbers.T, strict=True)) | {"status": statuses[at], "run": runs[at]}
    causes = (
        without_cells(outcome.cause, fit.request(0).table()) if outcome.status == FAILED else outcome.cause
        for fit, outcome in zip(plan.fits, outcomes, strict=True)
    )
    fits = {"run": runs, "status": statuses, "cause": _texts(causes)}
    fits["notes"] = _texts(" ".join(outcome.notes) for outcome in outcomes)
    return beside(keys, at, summary), beside(keys, slice(None), fits)


def _labels(plan: BatchPlan) -> dict[str, str]:
    """For each run's name, the keys that set it apart from the others."""
    varying = [i for i in range(len(plan.columns)) if len({fit.keys[i] for fit in plan.fits}) > 1] or [0]
    return {fit.name: ", ".join(fit.keys[i] for i in varying) for fit in plan.fits}


def _report(plan: BatchPlan, outcomes: list[FitOutcome], ending: str, reporter: Reporter) -> None:
    labels, causes, doubted = _labels(plan), defaultdict[str, list[str]](list), []
    for label, outcome in zip(labels.values(), outcomes, strict=True):
        if outcome.status == FAILED:
            causes[outcome.cause].append(label)
        elif outcome.status == UNTRUSTWORTHY:
            doubted.append(label)
    for cause, failed in list(causes.items())[:MOST_CAUSES]:
        reporter.note(f"Failed for {listing(failed, 6)}:\n  " + cause.replace("\n", "\n  "))
    if doubted:
        reporter.note(f"Do not trust the fits for {listing(doubted, 6)}.")
    if dropping := sum(outcome.has_dropped_rows for outcome in outcomes):
        reporter.note(f"Incomplete rows were dropped in {plural(dropping, 'fit')}.")
    statuses = [outcome.status for outcome in outcomes]
    counts = ", ".join(f"{statuses.count(each):,} {each}" for each in (OK, UNTRUSTWORTHY, FAILED) if each in statuses)
    reporter.note(f"{plural(len(outcomes), 'fit')}: {counts}. {ending}")


def _csv(frame: Frame) -> bytes:
    write_table(frame, "csv", text := io.StringIO(newline=""))
    return text.getvalue().encode()


def _forest(plan: BatchPlan, summary: Frame, reporter: Reporter) -> bytes:
    from bayesfit.report.figures.forest import forest_figure
    from bayesfit.report.figures.style import render

    names, labels = list(dict.fromkeys(summary["parameter"])), _labels(plan)
    if len(names) > MOST_PANELS:
        reporter.note(f"{FOREST} shows the first {MOST_PANELS} of {len(names):,} parameters; --pars chooses others.")
    marked = zip(summary["run"], summary["status"], strict=True)
    table = {key: summary[key] for key in ("lower", "upper")}
    table["point"], table["panel"] = summary["mean"], summary["parameter"]
    table["label"] = _texts(labels[run] if status == OK else f"{labels[run]} ({status})" for run, status in marked)
    shown = np.isin(summary["parameter"], names[:MOST_PANELS])
    return render(forest_figure({key: cells[shown] for key, cells in table.items()}, noun="Fits"), "png")


def batch(
    *specs: SpecLike,
    by: Names = (),
    vary: Vary = (),
    output: str | os.PathLike[str] | None = None,
    data: DataLike = None,
    settings: Settings = (),
    seed: int | None = None,
    engine: str | None = None,
    pars: Names = (),
    plots: bool = True,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    reporter: Reporter = Reporter(),
    pandas: bool = True,
) -> Batch:
    """Fits each spec with each setting of `vary` to each group of the columns `by`, and returns a `Batch`.

    `vary` maps keys of the spec to the values to try, as in `{"family": ["gaussian", "student"]}`, and different keys
    are crossed. `output` defaults to `runs/NAME-batch`, after the first spec. Runs there that have not changed are
    reused, unless `force` is set. `pars` chooses the parameters of the returned summary and of the figure.

    The fits run in `jobs` local processes, by default one a core, or on the Dask `scheduler` at that address. One that
    fails is listed, and raises nothing. The other arguments are as in `fit`.
    """
    workers = Workers(jobs, scheduler, reporter)
    plan = plan_batch(specs, listed(by), vary, data, settings, sampler_settings(seed, engine))
    stem = "spec" if isinstance(specs[0], Mapping) else Path(specs[0]).stem
    folder = BatchFolder(Path("runs", f"{stem}-batch") if output is None else Path(output))
    for text in plan.notes:
        reporter.note(text)
    folder.record()
    try:
        outcomes = _outcomes(plan, folder, workers, force)
    except KeyboardInterrupt:
        reporter.note(f"The finished runs are kept in {folder.path}. The same command goes on from there.")
        raise
    summary, fits = _tables(plan, outcomes)
    if not len(summary["parameter"]) and folder.has_results():
        ending = f"The earlier tables in {folder.path} are left as they were."
    else:
        folder.clear(FOREST)
        folder.write(SUMMARY, _csv(summary))
        folder.write(FITS, _csv(fits))
        ending = f"{folder.path / FITS} lists each, with causes and notes."
    _report(plan, outcomes, ending, reporter)
    codes = [outcome.exit_code for outcome in outcomes]
    if not len(summary["parameter"]):
        code = min(codes)
    else:
        chosen = set(of_columns(dict.fromkeys(summary["parameter"], np.zeros(0))).matching(listed(pars)).names)
        kept = np.array([name in chosen for name in summary["parameter"]])
        code, summary = DOUBTFUL_EXIT if any(codes) else 0, {key: cells[kept] for key, cells in summary.items()}
        if plots:
            folder.write(FOREST, _forest(plan, summary, reporter))
    return Batch(folder.path, as_table(summary, pandas), as_table(fits, pandas), code)
