"""Each row's expected log predictive density, by PSIS-LOO and WAIC (Vehtari, Gelman and Gabry, 2017)."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import h5py
import numpy as np

from bayesfit.arrays import Bools, Floats, log_mean
from bayesfit.errors import InputError
from bayesfit.inference.diagnostics import convergence
from bayesfit.inference.psis import k_limit, psis, smoothed_harmonic_mean, weighted_log_mean
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.posterior.chunks import by_row, run_scope
from bayesfit.posterior.directory import read_record
from bayesfit.posterior.integrated import Integral, RowSets, effects_of, units_around
from bayesfit.posterior.netcdf import Group, variable_name
from bayesfit.posterior.run import Run
from bayesfit.posterior.save import check_room
from bayesfit.terms.node import Scope

LEAST_DRAWS = 25  # so that the fifth of them in the tail can be fitted
WAIC_LIMIT = 0.4  # of a row's penalty
# A row that moves its own log density by this much may have a Pareto k that is too low by chance.
INFLUENTIAL = 0.25
# An integral costs tens of densities. Over many rows its value hardly varies, so fewer draws will do.
INTEGRATED_CELLS, FEWEST_INTEGRATED = 2**19, 500


@dataclass(frozen=True)
class Pointwise:
    """An estimate for one copy of each fitted row, over all responses. A row with no response has an elpd of zero."""

    criterion: str
    copies: Floats  # how many times each row counts
    elpd: Floats
    penalty: Floats  # the effective number of parameters
    doubtful: Bools  # the rows whose estimate cannot be relied on
    pareto_k: Floats | None = None
    integrated: int = 0  # the number of rows whose latent values were integrated out


def copies_of(model: Model) -> Floats:
    """How many rows each stands for. One whose responses have different weights cannot be split, so it is one."""
    weights = np.array([model.weights_of(likelihood) for likelihood in model.likelihoods])
    return np.where(np.ptp(weights, axis=0) == 0, weights[0], 1.0)


def per_copy(logs: Floats, copies: Floats) -> Floats:
    """Turns weighted log densities (draws, rows) into those of one copy, as (rows, draws)."""
    logs = np.array(logs.T, order="C")
    return logs if np.all(copies == 1) else np.where(copies[:, None] > 0, logs / copies[:, None], 0)


def relative_ess(run: Run) -> float:
    """The mean ESS per draw of the population-level parameters, as in ArviZ. It sets the smoothed tail's length."""
    draws = np.column_stack([run.values[name] for name in run.parameters])
    draws = draws[:, np.ptp(draws, axis=0) > 0]
    errors = convergence(draws.reshape(run.chains, run.draws_per_chain, -1))["mcse_mean"]
    shares = draws.var(axis=0, ddof=1) / errors**2 / run.draws
    return float(np.mean(shares[np.isfinite(shares)])) if np.isfinite(shares).any() else 1.0


def loo_weights(model: Model, scope: Scope, r_eff: float) -> tuple[Floats, Floats]:
    """The weights of the draws with one copy of each row left out, as (draws, rows), and the rows' Pareto k."""
    copies = np.maximum(copies_of(model)[scope.positions], 1)
    logs, k = psis(-per_copy(model.log_density(scope), copies), r_eff)
    return np.exp(logs).T, k


def check_fitted(run: Run) -> None:
    if run.is_prior:
        raise InputError(
            f"{run.path} holds draws from the priors, which cannot be compared", remedy="Use bayesfit fit."
        )
    if run.draws < LEAST_DRAWS:
        raise InputError(f"{run.path} has too few draws to compare", remedy="Fit it with more sampler.draws.")


# From log densities (rows, draws), and log importance ratios unless they are minus those, to each row's elpd and
# the figure that shows whether it can be relied on.
Estimator = Callable[[Floats, Floats | None], tuple[Floats, Floats]]


def _by_psis(r_eff: float, logs: Floats, ratios: Floats | None) -> tuple[Floats, Floats]:
    if ratios is None:
        return smoothed_harmonic_mean(logs, r_eff)
    weights, k = psis(ratios, r_eff)
    return weighted_log_mean(logs, weights), k


def _by_waic(logs: Floats, ratios: Floats | None) -> tuple[Floats, Floats]:
    penalty = logs.var(axis=1, ddof=1)
    return log_mean(logs) - penalty, penalty


def _given_latents(run: Run, copies: Floats, estimate: Estimator) -> Floats:
    """Each row's log density under the whole fit, and what `estimate` gives."""

    def work(chunk: Scope) -> Floats:
        own = copies[chunk.positions]
        logs = per_copy(run.model.log_density(chunk), own)
        elpd, sign = estimate(logs, -logs * np.minimum(own, 1)[:, None] if np.any(own < 1) else None)
        return np.column_stack([log_mean(logs), np.where(logs.any(axis=1), elpd, 0), sign])

    return by_row(run.model, run_scope(run), work).T


def _over_latents(model: Model, scope: Scope, copies: Floats, units: RowSets, estimate: Estimator) -> Floats:
    """The same with the units' latent values integrated out (Vehtari, Mononen, Tolvanen, Sivula and Winther, 2016)."""
    integral, own = Integral(model, scope, units), copies[units.rows]
    whole = integral.log_evidence(np.ones(len(own)), from_posterior=True)
    without = integral.log_evidence(np.where(units.is_anchor, 1 - 1 / np.maximum(own, 1), 1))
    if np.all(own[units.is_anchor] >= 1):
        logs, ratios = (whole - without).T.copy(), None
    else:
        with_one = integral.log_evidence(np.where(units.is_anchor, 1 / np.minimum(own, 1), 1))
        logs, ratios = (with_one - without).T.copy(), (without - whole).T.copy()
    return np.array([log_mean(logs), *estimate(logs, ratios)])


def pointwise(run: Run, criterion: str = "loo") -> Pointwise:
    """A row's own latent values are integrated out. For LOO, so are those of the groups that it sways."""
    check_fitted(run)
    model, copies, is_waic = run.model, copies_of(run.model), criterion == "waic"
    estimate: Estimator = _by_waic if is_waic else partial(_by_psis, relative_ess(run))
    fitted, elpd, sign = _given_latents(run, copies, estimate)
    doubtful, integrated = sign > (WAIC_LIMIT if is_waic else k_limit(run.draws)), np.zeros(len(copies), dtype=bool)
    effects, influence = effects_of(model), fitted - elpd

    def integrate(rows: Bools, shared: int, may_thin: bool) -> bool:
        """Says whether it used only some of the draws."""
        found = units_around(effects, np.flatnonzero(rows & (fitted != 0)), shared)
        cells = max(1, sum(len(units.rows) for units in found))
        scope = run_scope(run, max(FEWEST_INTEGRATED, INTEGRATED_CELLS // cells) if may_thin else None)
        limit = WAIC_LIMIT if is_waic else k_limit(scope.draws)
        for units in (part for each in found for part in each.chunks(scope.draws)):
            with np.errstate(all="ignore"):
                new = _over_latents(model, scope, copies, units, estimate)
            is_better = np.isfinite(new[1]) & ((new[2] < np.maximum(sign[units.anchors], limit)) | (shared == 0))
            at, (new_fitted, new_elpd, new_sign) = units.anchors[is_better], new[:, is_better]
            elpd[at], sign[at], influence[at] = new_elpd, new_sign, new_fitted - new_elpd
            integrated[at], doubtful[at] = True, new_sign > limit
        return scope.draws < run.draws

    for shared in range(1 if is_waic else len(effects) + 1):
        if integrate(doubtful | (influence > INFLUENTIAL) if shared else copies > 0, shared, may_thin=True):
            integrate(doubtful, shared, may_thin=False)
    if (bad := ~np.isfinite(elpd)).any():
        cause = f"in {run.path}, some draws give no finite likelihood on {model.rows.place(bad)}"
        raise InputError(cause, remedy="Check those rows, or fit it with sampler.method nuts.")
    penalty, k = (sign, None) if is_waic else (fitted - elpd, sign)
    return Pointwise(criterion, copies, elpd, penalty, doubtful, k, int(integrated.sum()))


def _log_density(likelihood: Likelihood, scope: Scope, rows: slice) -> Floats:
    return likelihood.log_density(scope.chunk(rows))


def store_log_likelihood(run: Run) -> None:
    """Adds ArviZ's log_likelihood group to posterior.nc, unless it is there."""
    model, scope = run.model, run_scope(run)
    if read_record(run.path).get("log_likelihood_of") == run.record["id"]:
        return
    with run.amended() as (folder, record):
        record["log_likelihood_of"] = record["id"]
        copy = folder / "posterior.nc"
        cells = run.draws * len(model.rows) * len(model.likelihoods)
        check_room(copy, (run.path / copy.name).stat().st_size + 9 * cells + 2**20)
        shutil.copyfile(run.path / copy.name, copy)
        with h5py.File(copy, "r+") as file:
            group = Group(file, "log_likelihood", (run.chains, run.draws_per_chain))
            names = {variable_name(likelihood.name) for likelihood in model.likelihoods}
            dimensions = group.dimensions({"row": model.rows.lines}, names)  # type: ignore[dict-item]
            for likelihood in model.likelihoods:
                group.stream(likelihood.name, partial(_log_density, likelihood, scope), dimensions)
