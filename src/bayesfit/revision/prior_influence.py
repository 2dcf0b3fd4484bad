"""How far default priors move a posterior, and whether the data would hold it without them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import compile_model
from bayesfit.inference.methods import first_tuning
from bayesfit.inference.natural_mode import NUDGE, results_at
from bayesfit.inference.prepare import prepare
from bayesfit.inference.result import Result
from bayesfit.model.model import Model
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.widening import MOST_SHIFT, MOST_STRETCH, PROMISED_SHIFT, PROMISED_STRETCH, penalty

BY_CHANCE = 8  # standard errors of independent draws, since a chain's are fewer
# A plateau of the likelihood this high would hold the mean of a posterior under a very wide prior.
# Its height is underestimated, since the other parameters do not move with it.
LEAST_PLATEAU, PLATEAU_DRAWS = 1e-9, 50

Draws = Mapping[str, Floats]  # on the scale of the priors


def total_penalty(scalars: Iterable[Scalar], draws: Draws) -> Floats:
    return np.asarray(sum(penalty(scalar.prior, draws[scalar.name]) for scalar in scalars))


def shift(scalars: Iterable[Scalar], draws: Draws) -> float:
    """To first order, the most that these priors move the mean of any quantity, in its sds (by Cauchy-Schwarz)."""
    return float(np.nan_to_num(np.std(total_penalty(scalars, draws)), nan=np.inf))


def stretch(scalar: Scalar, draws: Draws) -> float:
    """The share by which a flat prior would change its sd. A heavy tail shows here and not in `shift`."""
    values, logs = draws[scalar.name], total_penalty([scalar], draws)
    with np.errstate(all="ignore"):
        variance = np.cov(values, aweights=np.exp(np.nan_to_num(logs - logs.max())), ddof=0)
        return float(np.nan_to_num(abs(np.sqrt(variance / values.var()) - 1)))


def is_moved(values: Floats, logs: Floats) -> bool:
    """Whether reweighting by these log ratios would, to first order and beyond chance, break the promise."""
    if not np.ptp(values):
        return False
    standard = (values - values.mean()) / values.std()
    for moment, promised in ((standard, PROMISED_SHIFT), (standard**2 / 2, PROMISED_STRETCH)):
        change = abs(np.cov(moment, logs)[0, 1])
        if change > max(promised, BY_CHANCE * moment.std() * logs.std() / np.sqrt(len(logs))):
            return True
    return False


def influential(scalars: list[Scalar], draws: Draws) -> list[Scalar]:
    """Picks the priors that change their own sd. If together they move a mean, it picks all but the mildest."""
    stretched = [scalar for scalar in scalars if stretch(scalar, draws) > MOST_STRETCH]
    if shift(scalars, draws) <= MOST_SHIFT:
        return stretched
    shifts = np.array([shift([scalar], draws) for scalar in scalars])
    order = np.argsort(shifts)
    # Correlated parameters' shifts add up, and independent ones' squares do.
    is_mild = np.sqrt(np.cumsum(shifts[order] ** 2)) < min(MOST_SHIFT, float(np.linalg.norm(shifts))) / 2
    mild = {scalars[i] for i in order[is_mild]}.difference(stretched)
    return [scalar for scalar in scalars if scalar not in mild]


def has_plateau(model: Model, result: Result, scalar: Scalar, step: float) -> bool:
    """Whether the rows are about as likely with this parameter a long `step` out, as if it had no bound."""
    kept = np.linspace(0, result.chains * result.draws - 1, PLATEAU_DRAWS).astype(int)
    values = {name: result.values[name][kept] for name in model.parameters.names}
    values |= {latent.name: result.values[latent.name][kept, :] for latent in model.parameters.latents}
    far = values | {scalar.name: values[scalar.name] + step}
    with np.errstate(all="ignore"):
        ratios = np.exp(model.log_likelihood(far, len(kept)) - model.log_likelihood(values, len(kept)))
    return bool(np.nan_to_num(ratios).mean() > LEAST_PLATEAU)


def normal_approximation(model: Model, start: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """Each result's mode and sd on the scale of its prior. Empty where the joint mode is no guide."""
    spec = model.document.spec
    started = spec.model_copy(update={"sampler": spec.sampler.model_copy(update={"init": start, "tuning": "on"})})
    model = replace(model, document=replace(model.document, spec=started))
    prepared = prepare(compile_model(model, first_tuning(started.sampler)), np.random.default_rng(0))
    if prepared.mode_misleads:
        return {}
    mode = prepared.modes[0]
    steps = np.zeros((1 + len(mode.axes), len(mode.point)))
    steps[1:, mode.axes] = NUDGE * mode.factor.T
    with np.errstate(all="ignore"):
        found = model.parameters.centred(results_at(prepared, mode.point + steps))
        return {name: (float(x[0]), float(np.linalg.norm(x[1:] - x[0]) / NUDGE)) for name, x in found.items()}
