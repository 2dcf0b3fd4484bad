"""Whether runs predict the same observations, and what puts their densities on one scale."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.evaluate import Columns
from bayesfit.data.fitted_state import FittedState
from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import Name, label, substitute
from bayesfit.likelihoods.additions import NONE
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.likelihoods.transformed import transform_of
from bayesfit.model.model import Model
from bayesfit.posterior.integrated import true_values_of
from bayesfit.posterior.run import Run

# What else is part of an observation, and its value where a formula leaves it out.
OBSERVED_WITH = {"weights": 1.0, "censoring": 0.0, "trials": 1.0}
SAME_ROWS = "Fit every spec to the same rows in the same order, with the same response or an invertible function of it."


def _observed(response: Response, model: Model) -> np.ndarray:
    """The response, with categories as their labels, since two models may order them differently."""
    values = response.observed(model.rows)
    if not response.levels or response.parts:
        return values
    try:
        return np.array(response.levels, dtype=float)[values.astype(int)]
    except ValueError:
        return np.array(response.levels, dtype=object)[values.astype(int)]


def _differing(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape != second.shape:
        return np.ones(len(first), dtype=bool)
    if object in (first.dtype, second.dtype):
        return first != second
    # Rounding may differ where a response is derived in two ways.
    close = np.isclose(first, second, rtol=1e-12, atol=0, equal_nan=True)
    return ~close.reshape(len(first), -1).all(axis=1)


@dataclass(frozen=True)
class ResponseScale:
    """One way to read a response: as its left side is written, or with that undone."""

    name: str
    values: np.ndarray
    log_jacobian: Floats  # of each row, which takes its density from the left side to this scale


def _read(response: Response, key: str, model: Model) -> Floats:
    data = response.data.get(key)
    return np.broadcast_to(data.read(model.rows) if data else OBSERVED_WITH[key], len(model.rows))


def _scales(likelihood: Likelihood, model: Model) -> list[ResponseScale]:
    """The response as written, with its left side undone, and with the steps of data.derive undone too."""
    response, rows = likelihood.response, model.rows
    scales = [ResponseScale(response.name, _observed(response, model), np.zeros(len(rows)))]
    has_density = (_read(response, "censoring", model) == NONE) & (not likelihood.family.support.discrete)
    tree = response.tree
    for name, step in reversed(model.steps.derived.items()):
        tree = substitute(tree, {name: step})
    derived = response.replaced(tree=tree, columns=Columns(model.source_rows, FittedState(), {}))
    for each, table in ((response, rows), (derived, model.source_rows)):
        if isinstance(each.tree, Name) or not (transform := transform_of(each)):
            continue
        written, values = scales[0].values, transform.observed(table)
        is_seen = ~np.isnan(written)
        if not np.allclose(each.columns(each.tree), written, equal_nan=True):
            continue
        # A falling function would turn censoring from the right into censoring from the left.
        if "censoring" not in response.data or np.cov(written[is_seen], values[is_seen])[0, 1] > 0:
            jacobian = np.where(has_density & is_seen, transform.log_jacobian(table), 0)
            scales.append(ResponseScale(transform.name, values, jacobian))
    return scales


@dataclass(frozen=True)
class Common:
    responses: list[str]  # the names of the scales on which all runs are scored
    log_jacobians: list[Floats]  # of each run: what each row's weighted log density gains on those scales
    notes: list[str]


def _check_pair(pair: str, first: Model, a: Likelihood, other: Model, b: Likelihood) -> list[str]:
    for key in OBSERVED_WITH:
        if (bad := _differing(_read(a.response, key, first), _read(b.response, key, other))).any():
            raise InputError(f"the {key} of {pair} differ on {first.rows.place(bad)}", remedy=SAME_ROWS)
    if a.family.support.discrete == b.family.support.discrete:
        return []
    return [f"{pair} set a density against a probability, which is fair only for large counts."]


def _shared(names: list[str], options: list[list[ResponseScale]], model: Model) -> list[ResponseScale]:
    """Each run's scale, for the first one that all can be put on."""
    for wanted in options[0]:
        found = [next((s for s in own if not _differing(wanted.values, s.values).any()), None) for own in options]
        if all(found):
            return list(filter(None, found))
    name, a, b = next(
        (name, options[0][0], own[0])
        for name, own in zip(names, options, strict=True)
        if _differing(options[0][0].values, own[0].values).any()
    )
    what, where = listing(dict.fromkeys([a.name, b.name])), model.rows.place(_differing(a.values, b.values))
    cause = f"{names[0]} and {name} have different responses: the values of {what} differ on {where}"
    raise InputError(cause, remedy=SAME_ROWS)


def common_scale(runs: Mapping[str, Run]) -> Common:
    """Refuses runs that do not predict the same observations."""
    names, models = list(runs), [run.model for run in runs.values()]
    first, notes = models[0], list[str]()
    for name, other in zip(names[1:], models[1:], strict=True):
        if len(first.rows) != len(other.rows):
            cause = f"{names[0]} and {name} were fitted to different rows: {len(first.rows):,} and {len(other.rows):,}"
            raise InputError(cause, remedy=f"{SAME_ROWS} data.missing may have dropped some.")
        if len(first.likelihoods) != len(other.likelihoods):
            ours, theirs = (listing(each.name for each in model.likelihoods) for model in (first, other))
            raise InputError(f"{names[0]} and {name} have different responses: {ours}, and {theirs}", remedy=SAME_ROWS)
    readings = [[(each, _scales(each, model)) for each in model.likelihoods] for model in models]
    responses, jacobians = [], [np.zeros(len(first.rows)) for _ in models]
    for alike in zip(*(sorted(own, key=lambda pair: pair[1][-1].name) for own in readings), strict=True):
        scales = _shared(names, [options for _, options in alike], first)
        responses.append(scales[0].name)
        for name, model, (likelihood, options), scale, total in zip(
            names, models, alike, scales, jacobians, strict=True
        ):
            notes += _check_pair(f"{names[0]} and {name}", first, alike[0][0], model, likelihood)
            if (bad := ~np.isfinite(scale.log_jacobian)).any():
                cause = f"{likelihood.name} in {name} gives {scale.name} no density on {model.rows.place(bad)}"
                raise InputError(cause, remedy="Its slope is zero or infinite there. Choose a family for those values.")
            if scale is not options[0] and scale.log_jacobian.any():
                notes.append(f"{name} models {likelihood.name}, and is scored on {scale.name} by the Jacobian.")
            total += model.weights_of(likelihood) * scale.log_jacobian
    return Common(responses, jacobians, notes)


def check_same_measurements(runs: Mapping[str, Run]) -> None:
    """A marginal likelihood covers the predictors that `me()` models, so every run must model the same."""

    def measured(model: Model) -> str:
        return listing(sorted(label(x) for true in true_values_of(model, model.rows) for x in true.measurements))

    (name, ours), *others = ((name, measured(run.model)) for name, run in runs.items())
    for other, theirs in others:
        if ours != theirs:
            cause = f"{name} and {other} differ in me(), whose measurements are data that a marginal likelihood covers"
            raise InputError(
                cause, remedy="Keep the same me() terms in each, and fix a slope at constant(0) to drop it."
            )
