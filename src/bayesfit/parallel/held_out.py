"""The predictive density of rows that a model was fitted without: K-fold, and exact refits for PSIS-LOO."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesfit.arrays import Floats, Ints, log_mean, positions_by_code
from bayesfit.data.table import Column, Table
from bayesfit.engines.choose import choose_engine
from bayesfit.errors import BayesfitError, InputError, Location, plural
from bayesfit.formula.tree import Call, Name, Tree, label
from bayesfit.likelihoods.response import Response
from bayesfit.model.model import Model, row_chunks
from bayesfit.parallel.refit import Refit, draws_to_hold, restate_left_sides, seed_for, thinned
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.bridge import EXACT_METHODS, Evidence, log_evidence
from bayesfit.posterior.chunks import by_row, run_scope
from bayesfit.posterior.integrated import Integral, RowSets, by_pattern, effects_of, true_values_of
from bayesfit.posterior.loo import Pointwise, copies_of, per_copy
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import with_columns
from bayesfit.posterior.stored import used_rows
from bayesfit.terms.node import Scope

# Unless more are asked for: so many refits of a run, and no more than its own time suggests will take so long.
MAX_REFITS, REFIT_SECONDS = 20, 120
ROUGH = 0.05  # an error in one row's elpd that is worth some work to lessen
MOST_COPIES = 10**6  # that are dealt into folds one by one


@dataclass(frozen=True)
class HeldOut:
    """The rows, or copies of rows, that a refit goes without."""

    rows: Ints
    copies: Floats  # of each of those rows


@dataclass(frozen=True)
class Fold:
    refit: Refit
    rows: Table
    weights: list[str]  # its columns of weights
    copies: Floats  # of every row
    held: HeldOut
    seed: int
    may_bridge: bool


@dataclass(frozen=True)
class Predicted:
    elpd: Floats  # of one copy of each held row
    problems: list[str]
    error: float = 0.0  # of a lone row's elpd
    evidence: Evidence | None = None  # of the rows that were kept, if that error is large


def _weights_column(response: Response) -> str:
    """The column is named after the expression, so that responses which share their weights still do."""
    return f"weights {label(response.additions.calls['weights']['x'])}"


def _weights_as_columns(response: Response, tree: Tree) -> Tree:
    if isinstance(tree, Call) and tree.function == "weights":
        return Call("weights", (Name(_weights_column(response)),))
    return tree.map(partial(_weights_as_columns, response))


def _kept(fold: Fold) -> tuple[Table, Floats]:
    """The rows to fit, with their weights lowered, and the share of every row that is left."""
    shares = np.ones(len(fold.rows))
    shares[fold.held.rows] = (1 - fold.held.copies / fold.copies[fold.held.rows]).round(12)
    rows = fold.rows.with_columns({name: Column(fold.rows.numbers(name) * shares) for name in fold.weights})
    return rows.take(np.flatnonzero(shares > 0)), shares


def _log_densities(model: Model, scope: Scope, fold: Fold, shares: Floats) -> Iterable[tuple[Ints, Floats]]:
    """Chunks of held rows, and their log densities (rows, draws), over the latent values that no kept row informs."""
    effects, rows = effects_of(model, fold.rows), fold.held.rows
    is_new = np.array([np.bincount(each.codes, shares)[each.codes[rows]] == 0 for each in effects])
    for own, alike in by_pattern(effects, is_new.T, rows) if effects else ():
        rows = np.setdiff1d(rows, alike)
        for units in RowSets.alone(own, alike).chunks(scope.draws):
            yield units.rows, Integral(model, scope, units).log_evidence(1 / fold.copies[units.rows]).T
    for part in row_chunks(len(rows), scope.draws):
        # NaN is impossible too, as where a held-out response lies below a draw's ndt.
        logs = np.fmax(model.log_density(scope.chunk(rows[part])), -np.inf)
        yield rows[part], per_copy(logs, fold.copies[rows[part]])


def _predict(fold: Fold) -> Predicted:
    """Refits and scores the held rows. A group with no rows left has its deviations drawn from the spread."""
    kept, shares = _kept(fold)
    model = fold.refit.model(kept)
    result = fold.refit.infer(model, fold.seed)
    (values, count), elpd = thinned(model, result, draws_to_hold(model)), np.empty(len(fold.rows))
    with np.errstate(all="ignore"):
        for rows, logs in _log_densities(model, Scope(values, fold.rows, count, fold.seed), fold, shares):
            elpd[rows] = np.where(logs.any(axis=1), log_mean(logs), 0)
        error = math.sqrt(np.exp(logs[0] - elpd[rows[0]]).var() / count) if fold.may_bridge else 0
    found = Predicted(elpd[fold.held.rows], result.diagnostics.problems, error)
    if error > ROUGH:
        with contextlib.suppress(InputError):  # too many unknowns
            evidence = log_evidence(model, lambda at: {k: v[at] for k, v in values.items()}, count, fold.seed)
            return replace(found, evidence=evidence)
    return found


def _sharpened(run: Run, found: Predicted) -> Floats:
    """The elpd, for a far outlier as a ratio of marginal likelihoods, since few draws of a refit reach it."""
    if found.evidence:
        with contextlib.suppress(InputError):
            whole = log_evidence(run.model, run.values.subset, run.draws, run.seed)
            if math.hypot(whole.error, found.evidence.error) < found.error:
                return np.array([whole.log - found.evidence.log])
    return found.elpd


def has_series(run: Run) -> bool:
    return any(likelihood.time_order for likelihood in run.model.likelihoods)


@dataclass(frozen=True)
class Refitter:
    workers: Workers
    engine: str | None = None  # by default each run's own
    # Whether the user asked for refits. Those that nobody asked for are few, run in this process on the embedded
    # engine, which starts at once, and are dropped if they fail or cannot be trusted.
    is_asked: bool = True

    def _refit(self, run: Run) -> Refit:
        engine = choose_engine(self.engine or (run.record["engine"]["name"] if self.is_asked else "embedded")).name
        refit = Refit.of(run.model, engine, partial(restate_left_sides, model=run.model, restated=_weights_as_columns))
        return refit if self.is_asked else replace(refit.in_this_process(run.model), is_optional=True)

    def _completed(self, folds: Iterable[tuple[int, Fold]]) -> Generator[tuple[int, Predicted | BayesfitError]]:
        if self.is_asked:
            yield from self.workers.completed(_predict, folds)
            return
        for number, fold in folds:
            try:
                yield number, _predict(fold)
            except BayesfitError as error:
                yield number, error

    def _folds(self, run: Run, parts: Sequence[HeldOut]) -> Iterable[Fold]:
        if parts and has_series(run):
            cause = f"rows cannot be held out of {run.path}: with autocorrelation, each response predicts the next"
            raise InputError(cause, remedy="Leave out --kfold and --reloo, and later rows are predicted from earlier.")
        model, copies = run.model, copies_of(run.model)
        # A refit also loses the row's measurement of a predictor in me().
        is_ratio = run.method in EXACT_METHODS and not true_values_of(model, model.rows)
        weights = {_weights_column(e.response): Column(model.weights_of(e)) for e in model.likelihoods if e.weights}
        refit, rows = self._refit(run), used_rows(model).with_columns(weights)
        for number, held in enumerate(parts):
            seed = seed_for(run.seed, int(held.rows[0]), number)
            yield Fold(refit, rows, list(weights), copies, held, seed, is_ratio and held.copies.tolist() == [1])

    def held_out(self, runs: Sequence[Run], parts: Sequence[Sequence[HeldOut]]) -> list[Floats]:
        """Returns for each run the elpd of one copy of each row that was held out, and NaN for the others."""
        places = [(i, held) for i, own in enumerate(parts) for held in own]
        folds = (fold for run, own in zip(runs, parts, strict=True) if own for fold in self._folds(run, own))
        sums, copies = np.zeros((2, len(runs), len(runs[0].model.rows)))
        doubts = dict[int, str]()
        with contextlib.closing(self._completed(enumerate(folds))) as results:
            for done, (number, result) in enumerate(results, 1):
                i, held = places[number]
                rows = runs[i].model.rows
                which = f"{runs[i].path} without {rows.place(np.isin(np.arange(len(rows)), held.rows))}"
                if isinstance(result, Predicted) and not np.isfinite(result.elpd).all():
                    remedy = "Check those rows, or choose a family that allows them."
                    result = InputError("it finds a held-out response impossible", remedy=remedy)
                if isinstance(result, Predicted):
                    if self.is_asked or not result.problems:
                        sums[i, held.rows] += held.copies * _sharpened(runs[i], result)
                        copies[i, held.rows] += held.copies
                    if result.problems:
                        doubts[number] = f"Do not trust the fit of {which}. {result.problems[0]}"
                elif self.is_asked:
                    raise type(result)(f"could not fit {which}: {result.cause}", remedy=result.remedy)
                else:
                    doubts[number] = f"Could not fit {which}: {result.cause}."
                self.workers.progress("Refitted", done, len(places))
        if doubts:
            more = f" The same goes for {plural(len(doubts) - 1, 'other fit')}." if len(doubts) > 1 else ""
            self.workers.reporter.note(doubts[min(doubts)] + more)
        return list(sums / np.where(copies > 0, copies, np.nan))

    def kfold(self, runs: Sequence[Run], folds: Sequence[HeldOut]) -> list[Pointwise]:
        estimates = []
        for run, found in zip(runs, self.held_out(runs, [folds] * len(runs)), strict=True):
            elpd, none = np.nan_to_num(found), np.zeros(len(found), dtype=bool)
            estimates.append(Pointwise("kfold", copies_of(run.model), elpd, fitted_density(run) - elpd, none))
        return estimates

    def _worst(self, name: str, run: Run, found: Pointwise) -> list[HeldOut]:
        assert found.pareto_k is not None
        rows = np.flatnonzero(found.doubtful)
        if not self.is_asked:
            seconds = max(run.record["seconds"].get("inference", 0), REFIT_SECONDS / MAX_REFITS)
            most = 0 if has_series(run) or found.copies.sum() <= 1 else int(REFIT_SECONDS / seconds)
            rows = np.sort(rows[np.argsort(-found.pareto_k[rows], kind="stable")[:most]])
        if len(rows):
            self.workers.reporter.note(
                f"Refitting {name} without each of {plural(len(rows), 'row')} with a high Pareto k."
            )
        return [HeldOut(row, np.minimum(found.copies[row], 1)) for row in rows[:, None]]

    def repaired(self, runs: dict[str, Run], estimates: Sequence[Pointwise]) -> list[Pointwise]:
        """Refits without rows whose Pareto k is too high, and gives them an exact value and a k of 0."""
        parts = [self._worst(name, run, found) for (name, run), found in zip(runs.items(), estimates, strict=True)]
        mended = []
        for old, new in zip(estimates, self.held_out(list(runs.values()), parts), strict=True):
            assert old.pareto_k is not None
            stays = np.isnan(new)
            elpd, k = np.where(stays, old.elpd, new), np.where(stays, old.pareto_k, 0)
            penalty = old.penalty + old.elpd - elpd
            mended.append(replace(old, elpd=elpd, penalty=penalty, doubtful=old.doubtful & stays, pareto_k=k))
        return mended


def fitted_density(run: Run, draws: int | None = None) -> Floats:
    """The log density of one copy of each row, under the fit to all rows."""
    model, copies = run.model, copies_of(run.model)
    scope = run_scope(run, draws)
    return by_row(model, scope, lambda at: log_mean(per_copy(model.log_density(at), copies[at.positions])))


def rows_with(runs: Sequence[Run], by: str) -> Table:
    """The fitted rows of the first run that stores this column, or whose data file still has it."""
    stored = (run for run in runs if by in run.model.rows)
    rows = (next(stored, None) or with_columns(runs[0], [by], "--by")).model.rows
    if (missing := rows.column(by).missing()).any():
        cause = f"{by} has no value on {rows.place(missing)}"
        raise InputError(cause, Location.of_option("--by", by), "Choose another column.")
    return rows


def make_folds(copies: Floats, groups: Ints | None, count: int, seed: int) -> list[HeldOut]:
    """Whole groups, or else the copies of the rows, are dealt out at random, as evenly as may be."""
    pieces = np.ceil(copies / max(1, copies.sum() / max(MOST_COPIES, len(copies)))).astype(np.int64)
    rows = np.repeat(np.arange(len(copies)), pieces)
    units = np.arange(len(rows)) if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    total, noun = int(units.max()) + 1, "row" if groups is None else "group"
    if not 2 <= count <= total:
        remedy = f"--kfold {total} leaves out one at a time." if total > 1 else "Choose another column."
        raise InputError(f"cannot make {plural(count, 'fold')} of {plural(total, noun)}", remedy=remedy)
    folds = (np.random.default_rng(seed).permutation(total) % count)[units]
    dealt = [rows[positions] for positions in positions_by_code(folds)]
    return [HeldOut(own, times * copies[own] / pieces[own]) for own, times in map(np.unique_counts, dealt)]
