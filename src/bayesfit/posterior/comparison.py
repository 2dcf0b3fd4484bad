"""Runs side by side, from any pointwise estimates of their predictive density or from their marginal likelihoods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats, Frame, Ints
from bayesfit.data.table import Column
from bayesfit.errors import listing, plural
from bayesfit.formula.tree import label
from bayesfit.posterior.loo import WAIC_LIMIT, Pointwise, pointwise
from bayesfit.posterior.new_rows import as_frame, whole_if_possible
from bayesfit.posterior.run import Run
from bayesfit.posterior.summary import beside, stack
from bayesfit.terms.latent import sparse_terms


def stacking_weights(elpd: Floats, copies: Floats | None = None) -> Floats:
    """The mixture of the models, one a column, that best predicts left-out rows (Yao and others, 2018)."""
    count = elpd.shape[1]
    if count == 1:
        return np.ones(1)
    from scipy.optimize import minimize

    density = np.maximum(np.exp(elpd - elpd.max(axis=1, keepdims=True)), 1e-100)

    def loss(weights: Floats) -> tuple[float, Floats]:
        mixed = np.maximum(density @ weights, 1e-100)
        slopes = np.average(density / mixed[:, None], axis=0, weights=copies)
        return -float(np.average(np.log(mixed), weights=copies)), -slopes

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    start, options = np.full(count, 1 / count), {"ftol": 1e-14, "maxiter": 1000}
    found = minimize(loss, start, jac=True, method="SLSQP", bounds=[(0, 1)] * count, constraints=whole, options=options)
    return np.abs(found.x.round(9))


def _error(values: Floats, copies: Floats, units: Ints | None) -> Floats:
    """The standard error of each column's sum over all copies. The rows of a unit err together."""
    if units is not None:
        units = np.unique(units, return_inverse=True)[1]
        values = np.column_stack([np.bincount(units, copies * column) for column in values.T])
        copies = np.ones(len(values))
    count = copies.sum()
    squares = copies @ (values - copies @ values / count) ** 2
    return np.asarray(np.sqrt(squares * (count / (count - 1) if count >= 2 else 1)))


def doubts(name: str, run: Run, found: Pointwise) -> list[str]:
    if not found.doubtful.any():
        return []
    sign = "too high a Pareto k" if found.pareto_k is not None else f"a penalty above {WAIC_LIMIT}"
    where = f"{plural(_count(found.doubtful, found), 'row')} with {sign} ({run.model.rows.place(found.doubtful)})"
    return [f"{name} has {where}, so its elpd may be too high."]


def _count(marked: np.ndarray, found: Pointwise) -> int:
    """Counts the copies of the marked rows. A part of a copy counts as a row."""
    return int(np.ceil(found.copies[marked]).sum())


def what_is_left_out(runs: Sequence[Run], estimates: Sequence[Pointwise], responses: Sequence[str]) -> list[str]:
    """What LOO, WAIC or K-fold over rows says of these runs."""
    models, found = [run.model for run in runs], estimates[0]
    notes = [f"elpd_{found.criterion} sums the log density of {listing(responses)} in rows that are left out."]
    if np.any(found.copies != 1):
        notes.append("A row counts as often as its weight, and is left out a copy at a time.")
    sizes = (np.bincount(t.loading(m.rows).codes, found.copies) for m in models for t in sparse_terms(m.nodes))
    if any(own.max() > 1 for own in sizes):
        notes.append("The other rows of its group stay, so the score is for a new row of a fitted group.")
    if any(each.integrated for each in estimates):
        notes.append("Latent values that rest on one row or a few are integrated out.")
    if any(each.time_order for model in models for each in model.likelihoods):
        notes.append("Under autocorrelation it is given the rows before it, by a fit that has seen later ones.")
    return [" ".join(notes)]


def comparison_table(names: Sequence[str], estimates: Sequence[Pointwise], units: Ints | None = None) -> Frame:
    """A row per run, the best first. `units` number the groups that were held out whole."""
    elpd, criterion = np.column_stack([found.elpd for found in estimates]), estimates[0].criterion
    scored = (estimates[0].copies > 0) & (elpd.any(axis=1) | (not elpd.any()))
    elpd, copies, units = elpd[scored], estimates[0].copies[scored], None if units is None else units[scored]
    gaps = elpd - elpd[:, [(copies @ elpd).argmax()]]
    frame = {
        "run": np.array(names, dtype=object),
        f"elpd_{criterion}": copies @ elpd,
        f"se_{criterion}": _error(elpd, copies, units),
        f"p_{criterion}": np.array([found.copies @ found.penalty for found in estimates]),
        "elpd_diff": copies @ gaps,
        "se_diff": _error(gaps, copies, units),
        "stacking_weight": stacking_weights(elpd, copies),
    }
    if shapes := [found.pareto_k for found in estimates if found.pareto_k is not None]:
        frame["k_high"] = np.array([_count(found.doubtful, found) for found in estimates])
        frame["k_above_1"] = np.array([_count(k > 1, found) for k, found in zip(shapes, estimates, strict=True)])
        frame["max_k"] = np.max(np.array(shapes)[:, scored], axis=1)
    return _best_first(frame, copies @ elpd)


def _best_first(frame: Frame, scores: Floats) -> Frame:
    order = np.argsort(-scores, kind="stable")
    return {key: cells[order] for key, cells in frame.items()}


def marginal_table(names: Sequence[str], logs: Floats, errors: Floats) -> Frame:
    """A row per run, the best first, from the log marginal likelihoods and their Monte Carlo errors."""
    best = logs.argmax()
    factors = np.exp(logs - logs[best])
    frame = {
        "run": np.array(names, dtype=object),
        "log_marginal": logs,
        "mcse_marginal": errors,
        "log_bayes_factor": logs - logs[best],
        "mcse_log_bayes_factor": np.where(np.arange(len(logs)) == best, 0, np.hypot(errors, errors[best])),
        "bayes_factor": factors,
        "probability": factors / factors.sum(),
    }
    return _best_first(frame, logs)


def rows_table(runs: Mapping[str, Run], estimates: Sequence[Pointwise], only_doubtful: bool) -> Frame:
    """A row per run and scored row, with its line in the data file and its responses. Its elpd is of all copies."""
    model = next(iter(runs.values())).model
    trees = (tree for each in model.likelihoods for tree in each.response.parts or [each.response.tree])
    columns: dict[str, Column] = {label(tree): model.columns.column(tree) for tree in trees}
    given, frames = as_frame(replace(model.rows, columns=columns)), []
    for (name, run), found in zip(runs.items(), estimates, strict=True):
        at = np.flatnonzero(found.doubtful if only_doubtful else (found.copies > 0) | (model.weights == 0))
        added = {"run": np.full(len(at), name, object), "line": run.model.rows.lines[at]}
        added |= {"copies": whole_if_possible(found.copies[at])} if np.any(model.weights != 1) else {}
        added |= {"elpd": (found.copies * found.elpd)[at], "p": (found.copies * found.penalty)[at]}
        added |= {} if found.pareto_k is None else {"pareto_k": found.pareto_k[at]}
        frames.append(dict.fromkeys(("run", "line")) | beside(given, at, added))
    return stack(frames)


def loo_summary(run: Run) -> tuple[Frame, list[str]]:
    """One run's LOO without any refit, and what a reader should know of it."""
    found = pointwise(run)
    frame, notes = comparison_table([run.name], [found]), doubts("This fit", run, found)
    about = what_is_left_out([run], [found], [likelihood.name for likelihood in run.model.likelihoods])
    columns = ("elpd_loo", "se_loo", "p_loo", "k_high", "max_k")
    return {key: frame[key] for key in columns}, [*about, *(f"{text} bayesfit compare refits them." for text in notes)]
