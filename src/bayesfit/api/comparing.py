"""Comparing runs by how well they predict rows that were left out, or by their marginal likelihoods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesfit.api.fitted import RunLike, run_of
from bayesfit.api.tables import TO_STDERR, as_table, tell
from bayesfit.arrays import Frame, Ints
from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, InputError, listing, plural, suggest
from bayesfit.parallel.future import Timeline, leave_future_out
from bayesfit.parallel.groups import group_codes
from bayesfit.parallel.held_out import Refitter, has_series, make_folds, rows_with
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.bridge import check_marginal, marginal_likelihood
from bayesfit.posterior.comparable import Common, check_same_measurements, common_scale
from bayesfit.posterior.comparison import comparison_table, doubts, marginal_table, rows_table, what_is_left_out
from bayesfit.posterior.loo import Pointwise, check_fitted, copies_of, pointwise, store_log_likelihood
from bayesfit.posterior.run import Run, names_of

CRITERIA, TABLES = ("auto", "loo", "lfo", "waic", "marginal"), ("runs", "rows", "doubtful")
ROUGH_MARGINAL = 0.1  # an error in the log, beyond which the error itself tends to be understated


def _named(given: Sequence[RunLike | Mapping[str, RunLike]]) -> dict[str, Run]:
    """The runs by the caller's names, or else by their own."""
    pairs = [pair for each in given for pair in (each.items() if isinstance(each, Mapping) else [(None, each)])]
    if not pairs:
        raise InputError("there is no run to compare", remedy="Give one or more.")
    runs = [run_of(run) for _, run in pairs]
    names = [own if name is None else str(name) for (name, _), own in zip(pairs, names_of(runs), strict=True)]
    if min(len(set(names)), len({run.path.resolve() for run in runs})) < len(runs):
        raise InputError("a run is named twice", remedy="Name each once.")
    for run in runs:
        check_fitted(run)
    return dict(zip(names, runs, strict=True))


@dataclass(frozen=True)
class _Comparison:
    runs: dict[str, Run]
    common: Common
    table: str
    refitter: Refitter

    def note(self, *texts: str) -> None:
        for text in texts:
            self.refitter.workers.reporter.note(text)

    def shown(self, estimates: Sequence[Pointwise], units: Ints | None = None, advice: str = "") -> Frame:
        """The table that was asked for, with the estimates moved to the common scale."""
        moved = []
        for (name, run), found, jacobian in zip(self.runs.items(), estimates, self.common.log_jacobians, strict=True):
            moved.append(replace(found, elpd=found.elpd + jacobian / np.where(found.copies > 0, found.copies, np.inf)))
            if self.table == "runs":
                self.note(*(f"{text} --table doubtful lists them{advice}." for text in doubts(name, run, found)))
        if self.table == "runs":
            return comparison_table(list(self.runs), moved, units)
        return rows_table(self.runs, moved, self.table == "doubtful")

    def by_rows(self, criterion: str) -> Frame:
        runs = list(self.runs.values())
        estimates = [pointwise(run, criterion) for run in runs]
        self.note(*what_is_left_out(runs, estimates, self.common.responses))
        if criterion == "waic":
            return self.shown(estimates)
        advice = "" if any(map(has_series, runs)) else ", and --reloo refits all"
        return self.shown(self.refitter.repaired(self.runs, estimates), advice=advice)

    def by_folds(self, count: int, by: str | None, seed: int) -> Frame:
        runs = list(self.runs.values())
        units = None if by is None else group_codes(rows_with(runs, by), [by])
        estimates = self.refitter.kfold(runs, make_folds(copies_of(runs[0].model), units, count, seed))
        if by is None:
            self.note(*what_is_left_out(runs, estimates, self.common.responses))
        else:
            self.note(f"elpd_kfold sums the log density of {listing(self.common.responses)} in rows of a new {by}.")
        return self.shown(estimates, units)

    def by_future(self, by: str | None) -> Frame:
        runs = list(self.runs.values())
        timeline = Timeline.of(runs, by)
        estimates = [leave_future_out(run, timeline, self.refitter) for run in runs]
        scored = timeline.steps >= timeline.first
        self.note(
            f"elpd_lfo sums the log density of {listing(self.common.responses)} in the last "
            f"{plural(int(scored.sum()), 'row')}, each predicted from the rows at earlier times. "
            f"The first {np.sum(~scored):,} are only learned from."
        )
        return self.shown(estimates)

    def by_future_and_rows(self, by: str | None) -> Frame:
        """The default for time series. LOO's columns stay, for the scripts that read them."""
        try:
            frame = self.by_future(by)
        except BayesfitError as error:
            if by is not None:
                raise
            self.note(f"The future is not left out: {error.cause}.")
            return self.by_rows("loo")
        if self.table != "runs":
            return frame
        quiet = replace(self, refitter=replace(self.refitter, workers=Workers()))
        loo = quiet.shown([pointwise(run) for run in self.runs.values()])
        self.note("The runs are ranked by it. elpd_loo covers all rows, by a fit that has seen the later ones.")
        order = [list(loo["run"]).index(name) for name in frame["run"]]
        return frame | {key: loo[key][order] for key in ("elpd_loo", "se_loo", "p_loo")}

    def by_marginal(self) -> Frame:
        for run in self.runs.values():
            check_marginal(run)
        check_same_measurements(self.runs)
        found = [marginal_likelihood(run) for run in self.runs.values()]
        logs = np.array([each.log for each in found]) + np.sum(self.common.log_jacobians, axis=1)
        frame = marginal_table(list(self.runs), logs, np.array([each.error for each in found]))
        self.note(
            f"log_marginal is the log density of {listing(self.common.responses)} in all rows, under the priors. "
            f"bayes_factor is for each run against {frame['run'][0]}, and probability takes the runs to be equally "
            "likely beforehand."
        )
        for name, each in zip(self.runs, found, strict=True):
            if each.error > ROUGH_MARGINAL:
                self.note(f"The marginal likelihood of {name} is rough. Fit it with more sampler.draws.")
        return frame


def compare(
    *runs: RunLike | Mapping[str, RunLike],
    criterion: str = "auto",
    table: str = "runs",
    save_log_lik: bool = False,
    kfold: int | None = None,
    by: str | None = None,
    reloo: bool = False,
    seed: int | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    reporter: Reporter = TO_STDERR,
    pandas: bool = True,
) -> Any:
    """Compares runs by how well they predict rows that were left out, and returns a row per run, the best first.

    A run is a `Fit` or a path, and the keys of a dict of runs name them. `criterion` is "loo", "lfo"
    (leave-future-out), "waic" or "marginal" (Bayes factors); "auto" is "lfo" if a run has autocorrelation, and
    otherwise "loo". `table="rows"` gives a row per fitted row, and "doubtful" those whose estimate is unreliable.

    `kfold` refits each run without each of so many folds, which `seed` deals out. `by` is the column of the groups to
    hold out whole, or of the times for "lfo". `reloo` refits without every row whose Pareto k is high. `engine`, `jobs`
    and `scheduler` are as in `batch`. `save_log_lik` adds the pointwise log likelihood to each `posterior.nc`.
    """
    for word, known in ((criterion, CRITERIA), (table, TABLES)):
        if word not in known:
            raise InputError(f'compare has no "{word}"', remedy=suggest(word, known))
    named, is_asked = _named(runs), kfold is not None or reloo
    is_serial = criterion == "auto" and not is_asked and any(map(has_series, named.values()))
    unsuited = {
        "--kfold and --reloo do not go together": kfold is not None and reloo,
        f"--criterion {criterion} refits nothing by --kfold or --reloo": is_asked and criterion not in ("auto", "loo"),
        "--kfold leaves no row in doubt": kfold is not None and table == "doubtful",
        "a marginal likelihood has no rows to list": criterion == "marginal" and table != "runs",
        "--seed chooses the folds of --kfold": kfold is None and seed is not None,
        "--by chooses the folds of --kfold, or the times of --criterion lfo": by is not None
        and not (kfold is not None or criterion == "lfo" or is_serial),
        "--jobs and --scheduler are for --kfold or --reloo": not is_asked and (jobs, scheduler) != (None, None),
        f"--criterion {criterion} needs no --engine": engine is not None and criterion in ("waic", "marginal"),
    }
    for cause in (cause for cause, holds in unsuited.items() if holds):
        raise InputError(cause, remedy="Leave one out, or see bayesfit compare --help.")
    refitter = Refitter(Workers(jobs, scheduler, reporter), engine, is_asked)
    comparison = _Comparison(named, common_scale(named), table, refitter)
    comparison.note(*dict.fromkeys(comparison.common.notes))
    if kfold is not None:
        frame = comparison.by_folds(kfold, by, seed or 0)
    elif is_serial:
        frame = comparison.by_future_and_rows(by)
    elif criterion == "lfo":
        frame = comparison.by_future(by)
    elif criterion == "marginal":
        frame = comparison.by_marginal()
    else:
        frame = comparison.by_rows("waic" if criterion == "waic" else "loo")
    for name, run in named.items():
        tell(f"Do not trust {name}. {text}" for text in run.diagnostics.problems)
        if save_log_lik:
            store_log_likelihood(run)
    return as_table(frame, pandas)
