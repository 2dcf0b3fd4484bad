"""How much of a response's variance a model explains, and how much lies between groups. Both draw by draw."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError, listing
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.posterior.chunks import run_scope, summed
from bayesfit.posterior.marginal import variance_between
from bayesfit.posterior.outcomes import normal_rule
from bayesfit.posterior.quantities import generator
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection, of_columns
from bayesfit.terms.latent import LatentTerm, sparse_terms
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Scope, reachable

SIMULATED_ROWS, QUADRATURE_POINTS = 2000, 11  # enough that their error is lost in the posterior's spread
LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}


def _suffix(model: Model, likelihood: Likelihood) -> str:
    return f"_{likelihood.name}" if len(model.likelihoods) > 1 else ""


def _has_variance(likelihood: Likelihood) -> bool:
    return not (likelihood.family.log_probabilities or likelihood.family.support.is_circular)


def _latent(likelihood: Likelihood) -> float | None:
    """The residual variance of the latent scale that a binary or ordinal response cuts, if it has one."""
    family = likelihood.family
    is_plain = not any(dpar.name in likelihood.inputs for dpar in family.dpars) and not family.parts
    is_cut = family.response in ("binary", "ordered") or (family.has_trials and family.response == "number")
    return LATENT_VARIANCES.get(likelihood.link.name) if is_plain and is_cut else None


def _numeric(model: Model, table: str) -> list[Likelihood]:
    found = [each for each in model.likelihoods if _has_variance(each) or (table == "variance" and _latent(each))]
    if not found:
        remedy = "Categories and angles have no variance. Use bayesfit compare or bayesfit plot check."
        raise InputError(f"--table {table} needs a response of numbers", remedy=remedy)
    return found


def _r_squared(model: Model, likelihood: Likelihood, scope: Scope) -> Floats:
    observed = likelihood.response.observed(scope.rows)
    weights = np.where(np.isnan(observed), 0, model.weights_of(likelihood))
    centre = np.average(np.nan_to_num(observed), weights=weights)

    def moments(chunk: Scope) -> Floats:
        used = weights[chunk.positions] > 0
        fitted, counts = likelihood.mean(chunk)[:, used], weights[chunk.positions][used]
        parts = fitted - centre, observed[chunk.positions][used] - fitted
        return np.array([[part @ counts, np.square(part) @ counts] for part in parts])

    sums, squares = summed(model, scope, moments).swapaxes(0, 1)
    explained, residual = np.maximum(squares - sums**2 / weights.sum(), 0)
    return explained / (explained + residual)


def r_squared(run: Run) -> Selection:
    """The variance of the fitted means over that plus the residuals' (Gelman, Goodrich, Gabry and Vehtari, 2019)."""
    model, scope, columns = run.model, run_scope(run), dict[str, Floats]()
    for likelihood in _numeric(model, "r2"):
        if not likelihood.response.is_measured or "censoring" in likelihood.inputs:
            raise InputError(f"R² needs residuals, and {likelihood.name} is censored or was not measured")
        columns[f"R2{_suffix(model, likelihood)}"] = _r_squared(model, likelihood, scope)
        if any(node.grouping for node in reachable(*likelihood.nodes)):
            columns[f"R2_marginal{_suffix(model, likelihood)}"] = _r_squared(
                model, likelihood, replace(scope, groups=())
            )
    return of_columns(columns, run.chains)


def _is_exact(likelihood: Likelihood) -> bool:
    return likelihood.is_normal and likelihood.link.name == "identity"


def _components(likelihood: Likelihood, blocks: list[list[LatentTerm]], scope: Scope) -> Floats:
    """Each grouping's variance (Johnson, 2014) and the residual one, on each row."""
    between = np.array([variance_between(terms, scope) for terms in blocks])
    if _is_exact(likelihood):
        return np.array([*between, likelihood.full(scope, likelihood.scale) ** 2])
    # The law of total variance on the response's scale (Goldstein, Browne and Rasbash, 2002).
    assert likelihood.predictor
    predictor, spread, rng = likelihood.predictor, np.sqrt(between.sum(axis=0)), generator(scope, 0)
    centre = scope.of(predictor)

    def moved(steps: Numeric) -> Scope:
        return replace(scope, known={predictor: centre + steps * spread})

    points, weights = normal_rule(QUADRATURE_POINTS)
    means = np.array([likelihood.mean(moved(point)) for point in points])
    average = partial(np.average, axis=0, weights=weights)
    total = average((means - average(means)) ** 2)
    drawn = moved(rng.standard_normal(scope.shape))
    within = (likelihood.simulate(drawn, rng) - likelihood.mean(drawn)) ** 2
    return np.array([*np.nan_to_num(between / spread**2) * total, within])


def _averaged(
    run: Run, likelihood: Likelihood, by_row: Callable[[Scope], Floats], is_simulated: bool = False
) -> Floats:
    """Averages over the fitted rows, by their weights. Simulation takes a fixed number, spread evenly."""
    rows, weights = run.model.rows, run.model.weights_of(likelihood)
    if is_simulated:
        order = np.random.default_rng(run.seed).permutation(len(rows))
        marks = (np.arange(SIMULATED_ROWS) + 0.5) * weights.sum() / SIMULATED_ROWS
        rows, weights = rows.take(order[np.searchsorted(weights[order].cumsum(), marks)]), np.ones(SIMULATED_ROWS)
    scope = replace(run_scope(run), rows=rows, groups=())
    return summed(run.model, scope, lambda chunk: by_row(chunk) @ weights[chunk.positions]) / weights.sum()


def _typical_sampling_variance(model: Model, likelihood: Likelihood, errors: Floats) -> float:
    """The typical variance of Higgins and Thompson (2002), less the degrees of freedom of the predictors."""
    counts, precisions = model.weights_of(likelihood), 1 / np.maximum(errors, 1e-12 * errors.max()) ** 2
    linear = [node for node in reachable(*filter(None, [likelihood.predictor])) if isinstance(node, Linear)]
    design = linear[0].matrix(model.rows) if linear else np.ones((len(errors), 1))
    leverage = (np.linalg.qr(design * np.sqrt(counts * precisions)[:, None]).Q ** 2).sum(axis=1)
    return float((counts.sum() - design.shape[1]) / (precisions @ (counts - leverage)))


def _blocks(likelihood: Likelihood) -> dict[str, list[LatentTerm]]:
    inputs = likelihood.predictor.inputs() if likelihood.predictor else []
    terms = sparse_terms(inputs)
    has_heterogeneity = "se" in likelihood.inputs and likelihood.response.additions.has_sigma and _is_exact(likelihood)
    if not (terms or has_heterogeneity) or {*terms} != {node for node in reachable(*likelihood.nodes) if node.grouping}:
        where = f"all of them in a linear formula for the mean of {likelihood.name}"
        cause = f"variance shares need group terms, {where} and none with me() or mo()"
        raise InputError(cause, remedy="Use --table r2, or --derive with the sd parameters.")
    return {
        term.grouping.name: [each for each in terms if each.latent is term.latent] for term in terms if term.grouping
    }


def _shares(run: Run, likelihood: Likelihood) -> dict[str, Floats]:
    model, blocks, suffix = run.model, _blocks(likelihood), _suffix(run.model, likelihood)
    names = [f"{suffix}[{name}]" for name in (*blocks, "residual_" if "residual" in blocks else "residual")]
    columns = {}
    if _has_variance(likelihood):
        components = partial(_components, likelihood, list(blocks.values()))
        parts = _averaged(run, likelihood, components, is_simulated=not _is_exact(likelihood))
        if "se" in likelihood.inputs and _is_exact(likelihood):
            # The mean of the squared errors would be ruled by the smallest studies.
            errors = np.broadcast_to(likelihood.response.data["se"].read(model.rows), len(model.rows))
            typical = _typical_sampling_variance(model, likelihood, errors)
            parts[-1] += typical - np.average(errors**2, weights=model.weights_of(likelihood))
            columns[f"I2{suffix}"] = 1 - typical / parts.sum(axis=0)
        variances = {f"variance{name}": part for name, part in zip(names, parts, strict=True)}
        shares = {f"share{name}": part / parts.sum(axis=0) for name, part in zip(names, parts, strict=True)}
        columns = variances | shares | columns
    if residual := _latent(likelihood):
        between = _averaged(
            run, likelihood, lambda scope: np.array([variance_between(t, scope) for t in blocks.values()])
        )
        total = between.sum(axis=0) + residual
        columns |= {f"icc_latent{name}": part / total for name, part in zip(names[:-1], between, strict=True)}
    return columns


def variance_shares(run: Run) -> Selection:
    """Splits the variance that the population-level predictors leave, averaged over the fitted rows."""
    found = (_shares(run, likelihood) for likelihood in _numeric(run.model, "variance"))
    return of_columns({name: draws for columns in found for name, draws in columns.items()}, run.chains)


def about_table(model: Model, table: str) -> str:
    """What the table is about, in a sentence."""
    scales = []
    for each in filter(_has_variance, _numeric(model, table)):
        is_logged = table == "variance" and each.family.is_of_logarithm and _is_exact(each)
        scales.append(f"log({each.name})" if is_logged else each.name)
    rows = "the fitted rows" + (", by their weights" if any(each.weights for each in model.likelihoods) else "")
    if table == "r2":
        return f"R² is on the scale of {listing(scales)}, over {rows}."
    parts = [f"variances and shares are on the scale of {listing(scales)}"] if scales else []
    parts += ["icc_latent is on the link scale"] if any(map(_latent, model.likelihoods)) else []
    return f"Of what the predictors leave unexplained, averaged over {rows}: {', and '.join(parts)}."
