"""Leave-future-out cross-validation, one step ahead (Bürkner, Gabry and Vehtari, 2020).

Each row is scored by the posterior given the rows at earlier times. That is reached by importance sampling:
backwards from the run's own draws, and forwards from refits, which are made where the weights fail.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import BayesfitError, InputError, plural
from bayesfit.inference.psis import effective_size, k_limit, psis, weighted_log_mean
from bayesfit.model.model import Model, row_chunks
from bayesfit.parallel.held_out import MAX_REFITS, Refitter, fitted_density, rows_with
from bayesfit.parallel.refit import Refit, draws_to_hold, seed_for, thinned
from bayesfit.posterior.chunks import run_scope
from bayesfit.posterior.loo import Pointwise, copies_of, per_copy
from bayesfit.posterior.run import Run
from bayesfit.posterior.stored import used_rows
from bayesfit.streams import stream
from bayesfit.terms.node import Scope

# The earliest rows are only learned from, since a score from fewer would be one of the priors.
HISTORY_SHARE, HISTORY_ROWS, HISTORY_TIMES = 0.25, 10, 2
# Neighbouring times share their draws and so their errors. Pareto k alone would let those add up.
LEAST_EFFICIENCY = 0.02
# Over many times fewer draws will do, since each row then says little about the parameters.
WEIGHED_CELLS, FEWEST_WEIGHED = 2**22, 1000


@dataclass(frozen=True)
class Timeline:
    steps: Ints  # each row's place among the distinct times
    first: int  # the first step that is scored

    @classmethod
    def of(cls, runs: Sequence[Run], by: str | None) -> Timeline:
        """Orders the rows by a column, or else by the times of a series, or the axis of change points or an ODE."""
        models = [run.model for run in runs]
        series = [each.time_order for model in models for each in model.likelihoods if each.time_order]
        by = by or next((model.axis.column for model in models if model.axis and not series), None)
        if not (by or series):
            raise InputError("no run says in what order its rows came", remedy="Name the column of times with --by.")
        orders = [np.unique(each.times, return_inverse=True)[1] for each in series]
        orders += [np.unique(rows_with(runs, by).numbers(by), return_inverse=True)[1]] if by else []
        steps = orders[-1]
        for each in series:
            walk = np.lexsort((each.times, each.codes))
            if np.any((np.diff(steps[walk]) < 0) & (np.diff(each.codes[walk]) == 0)):
                raise InputError("these runs put their rows in different orders of time", remedy="Use the same time.")
        before = np.cumsum(np.bincount(steps, copies_of(models[0])))
        wanted = max(HISTORY_SHARE * before[-1], min(HISTORY_ROWS, before[-1] / 2))
        first = max(int(np.searchsorted(before, wanted)) + 1, HISTORY_TIMES)
        if first >= len(before):
            cause = f"{plural(len(before), 'distinct time')} leave no later rows to predict from earlier ones"
            raise InputError(cause, remedy="Use --criterion loo.")
        return cls(steps, first)


class _Scores:
    def __init__(self, model: Model, timeline: Timeline) -> None:
        self.model, self.steps, self.copies = model, timeline.steps, copies_of(model)
        self.order = np.argsort(self.steps, kind="stable")
        self.starts = np.r_[0, np.cumsum(np.bincount(self.steps))]
        self.elpd, self.k = np.zeros((2, len(self.steps)))
        self.doubtful = np.zeros(len(self.steps), dtype=bool)

    def _logs(self, scope: Scope, rows: Ints) -> Floats:
        return per_copy(np.fmax(self.model.log_density(scope.chunk(rows)), -np.inf), self.copies[rows])

    def sweep(self, scope: Scope, steps: Ints, at_least: int, is_backward: bool) -> int:
        """Scores these steps in turn while the weights hold, or `at_least` so many. Returns how many it scored.

        The scope's draws are given all rows before the first step or, backwards, all up to and with it.
        """
        total = np.zeros(scope.draws)
        for block in row_chunks(len(steps), scope.draws):
            own = steps[block]
            rows = self.order[self.starts[own.min()] : self.starts[own.max() + 1]]
            parts = [rows[part] for part in row_chunks(len(rows), scope.draws)]
            sums = np.zeros((len(own), scope.draws))
            for part in parts:
                logs, places = self._logs(scope, part), np.abs(self.steps[part] - own[0])
                firsts = np.flatnonzero(np.diff(places, prepend=-1))
                sums[places[firsts]] += np.add.reduceat(logs * self.copies[part, None], firsts)
            running = total + np.cumsum(sums, axis=0)
            weights, k = psis(-running if is_backward else np.vstack([total, running[:-1]]))
            efficiency = effective_size(np.exp(weights)) / scope.draws
            is_high = ~(k <= k_limit(scope.draws))
            stops = (is_high | (efficiency < LEAST_EFFICIENCY)) & (np.arange(block.start, block.stop) >= at_least)
            count, total = int(stops.argmax()) if stops.any() else len(own), running[-1]
            for part in parts:
                places = np.abs(self.steps[part] - own[0])
                if (is_done := places < count).any():
                    at, places = part[is_done], places[is_done]
                    found = logs[is_done] if len(parts) == 1 else self._logs(scope, at)
                    self.elpd[at] = np.where(found.any(axis=1), weighted_log_mean(found, weights[places]), 0)
                    self.k[at], self.doubtful[at] = k[places], is_high[places]
            if count < len(own):
                return int(block.start) + count
        return len(steps)


def _given_the_past(run: Run, refit: Refit, past: Ints, most: int) -> Scope:
    """Draws from a fit to these rows, for the run's own model on all its rows."""
    model, seed = run.model, seed_for(run.seed, len(past))
    try:
        earlier = refit.model(used_rows(model).take(past))
        result = refit.infer(earlier, seed)
    except BayesfitError as error:
        cause = f"could not fit {run.path} to its first {plural(len(past), 'row')}: {error.cause}"
        raise type(error)(cause, remedy=error.remedy) from error
    if problems := result.diagnostics.problems:
        cause = f"the fit of {run.path} to its first {plural(len(past), 'row')} cannot be trusted"
        raise InputError(cause, remedy=f"{problems[0]} Or use --criterion loo.")
    (values, count), rng = thinned(earlier, result, min(most, draws_to_hold(model))), stream(seed, "future latents")
    for latent in model.parameters.latents:
        if values[latent.name].shape[1:] != latent.shape:  # it has a value for each row
            known, values[latent.name] = values[latent.name], latent.draw(rng, count, values)[latent.name]
            values[latent.name][:, past] = known
    return Scope(values, model.rows, count, seed)


def leave_future_out(run: Run, timeline: Timeline, refitter: Refitter) -> Pointwise:
    scores, last = _Scores(run.model, timeline), int(timeline.steps.max())
    engine, most = refitter.engine or "embedded", max(FEWEST_WEIGHED, WEIGHED_CELLS // last)
    refit, step = Refit.of(run.model, engine).in_this_process(run.model), timeline.first
    with np.errstate(all="ignore"):
        last -= scores.sweep(run_scope(run, most), np.arange(last, step - 1, -1), 0, is_backward=True)
    for refits_left in range(MAX_REFITS, 0, -1):
        if step > last:
            break
        scope = _given_the_past(run, refit, np.flatnonzero(timeline.steps < step), most)
        steps = np.arange(step, last + 1)
        # Early times need the most refits. The later half of them are spread out, so that all times are reached.
        at_least = 1 if refits_left > MAX_REFITS // 2 else -(-len(steps) // refits_left)
        with np.errstate(all="ignore"):
            step += scores.sweep(scope, steps, at_least, is_backward=False)
        refitter.workers.progress("Predicted", step - timeline.first, last + 1 - timeline.first)
    if (bad := ~np.isfinite(scores.elpd)).any():
        cause = f"in {run.path}, earlier rows make the response impossible on {run.model.rows.place(bad)}"
        raise InputError(cause, remedy="Check those rows, or choose a family that allows them.")
    copies = np.where(timeline.steps >= timeline.first, scores.copies, 0)
    penalty = np.where(copies > 0, fitted_density(run, most) - scores.elpd, 0)
    return Pointwise("lfo", copies, scores.elpd, penalty, scores.doubtful, scores.k)
