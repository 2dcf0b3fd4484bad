"""Stan's NUTS, from around the mode, with a bounded number of unaided retries."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Engine, Nuts, Reporter
from bayesfit.inference.diagnostics import Diagnostics, diagnose, worst_mixing
from bayesfit.inference.prepare import DENSE_LIMIT, Prepared, prepare
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.inference.retries import USUAL_DEPTH, Attempt, NutsSettings, retry, usual_delta
from bayesfit.inference.step_size import bold_target
from bayesfit.parameters.base import element_names

MAX_ATTEMPTS = 4  # so that a hopeless model fails in a few times the time of one fit
SHORT_WARMUP, LONG_WARMUP = 100, 1000  # enough for the step size alone, and for the metric too


def _nuts(compiled: CompiledModel, prepared: Prepared, settings: NutsSettings, rng: np.random.Generator) -> Nuts:
    sampler, mode, size = compiled.document.spec.sampler, prepared.modes[0], prepared.density.size
    chains = planned_draws(compiled)[0]
    check_memory(compiled, chains * settings.draws, 3 * size)
    is_whole = len(mode.axes) == size
    metric = sampler.metric
    if metric == "auto":
        # Stan refuses a dense metric of one small number.
        metric = (
            "dense" if settings.tuning.enabled and is_whole and mode.is_maximum and 1 < size <= DENSE_LIMIT else "diag"
        )
    inverse_metric = mode.variances if mode.is_maximum else np.ones(size)
    if metric == "dense":
        inverse_metric = mode.factor @ mode.factor.T if is_whole and mode.is_maximum else np.diag(inverse_metric)
        inverse_metric = (inverse_metric + inverse_metric.T) / 2
    learns = settings.learns_metric or not prepared.is_at_mode or len(prepared.modes) > 1
    warmup = (LONG_WARMUP if learns else SHORT_WARMUP) if sampler.warmup is None else sampler.warmup
    return Nuts(
        seed=int(rng.integers(2**31 - 1)),
        starts=prepared.starts(chains, rng),
        warmup=warmup,
        draws=settings.draws,
        cores=sampler.cores or available_cores(),
        threads_per_chain=settings.tuning.threads if prepared.compiled.is_threaded else 1,
        thin=sampler.thin or 1,
        adapt_delta=settings.adapt_delta,
        max_treedepth=settings.max_treedepth,
        metric=metric,
        inverse_metric=None if metric == "unit" else inverse_metric,
        adapt_metric=learns,
        step_size=min(1.0, 1.5 * size**-0.25),
    )


def _checked_columns(compiled: CompiledModel, values: dict[str, Any], shape: tuple[int, int]) -> dict[str, Floats]:
    """Every population-level parameter that is not fixed, and the sampled deviations that look worst."""
    table = compiled.parameters
    moving = [p for p in table.parameters if p.prior.kind != "constant"]
    columns = {name: values[name].reshape(shape) for parameter in moving for name in parameter.names}
    for latent in table.latents:
        if isinstance(values[latent.name], np.ndarray):
            draws, names = (
                values[latent.name].reshape(*shape, -1),
                list(element_names(latent.name, latent.coordinates)),
            )
            columns |= {names[i]: draws[:, :, i] for i in worst_mixing(draws) if np.ptp(draws[:, :, i]) > 0}
    return columns


def _attempt(compiled: CompiledModel, prepared: Prepared, nuts: Nuts, engine: Engine, reporter: Reporter) -> Result:
    samples, shape = engine.sample(prepared.density, nuts, reporter), (len(nuts.starts), nuts.draws)
    variables = {name: draws.reshape(-1, *draws.shape[2:]) for name, draws in samples.variables.items()}
    values = prepared.compiled.results(variables, np.random.default_rng(nuts.seed))
    columns = _checked_columns(compiled, values, shape)
    watched = {name: draws for name, draws in columns.items() if name in compiled.named}
    found = diagnose(columns, samples.stats, nuts.max_treedepth, watched)
    if len(prepared.modes) > 1:
        found = _with_modes(found, prepared, columns)
    return Result("nuts", values, *shape, prepared.compiled.code, found, samples.stats)


def _with_modes(found: Diagnostics, prepared: Prepared, columns: dict[str, Floats]) -> Diagnostics:
    if found.mixes:
        return found
    first, second = (prepared.values_at(mode.point) for mode in prepared.modes[:2])
    names = [name for name in columns if name in first]
    name = max(names, key=lambda n: abs(first[n][0] - second[n][0]) / (np.std(columns[n][0]) or 1))
    text = (
        f"The posterior has {len(prepared.modes)} separate modes, such as {name} = {first[name][0]:.4g} and "
        f"{second[name][0]:.4g}, and the draws cannot weigh them. Rule one out with a prior."
    )
    return replace(found, problems=[text, *found.problems]) if found.problems else found


def _badness(found: Diagnostics) -> tuple[bool, bool, float, bool, float]:
    divergent = found.divergences / found.draws
    return not found.trustworthy, not found.mixes, divergent, not found.reaches_tails, found.r_hat or 1


def _describe(settings: NutsSettings, nuts: Nuts, prepared: Prepared) -> dict[str, Any]:
    kept = ("draws", "thin", "adapt_delta", "max_treedepth", "metric", "adapt_metric")
    form = {"groups": settings.tuning.latents} if prepared.compiled.latent else {}
    return (
        {"warmup": nuts.warmup_run}
        | {key: getattr(nuts, key) for key in kept}
        | form
        | {"levers": prepared.compiled.optimisations}
    )


def sample(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    sampler, rng = compiled.document.spec.sampler, np.random.default_rng(seed)
    tuning = compiled.tuning
    draws = planned_draws(compiled)[1]
    prepared = first = prepare(compiled, rng, reporter)
    is_whitened = tuning.enabled and sampler.metric in ("auto", "dense") and prepared.density.size <= DENSE_LIMIT
    usual = usual_delta(prepared)
    delta = sampler.adapt_delta or (bold_target(prepared, usual) if is_whitened else usual)
    settings = NutsSettings(
        tuning, draws, delta, sampler.max_treedepth or USUAL_DEPTH, learns_metric=not tuning.enabled
    )
    best, attempts = None, list[dict[str, Any]]()
    while True:
        started, nuts = time.perf_counter(), _nuts(compiled, prepared, settings, rng)
        result = _attempt(compiled, prepared, nuts, engine, reporter)
        found = result.diagnostics
        attempts.append(_describe(settings, nuts, prepared) | {"outcome": found.verdict})
        attempts[-1]["seconds"] = round(time.perf_counter() - started, 3)
        if best is None or _badness(found) < _badness(best.diagnostics):
            best, result.record["kept_attempt"] = result, len(attempts)
        following = (
            None if found.is_clean or len(attempts) == MAX_ATTEMPTS else retry(Attempt(settings, prepared, found))
        )
        if following is None:
            break
        reporter.note(f"Sampling again with other settings, after {following[1]}.")
        if following[0].tuning != settings.tuning:
            prepared = prepare(compiled.recompiled(following[0].tuning), rng, reporter)
        settings = following[0]
    below = sorted({round(first.modes[0].log_density - mode.log_density, 1) for mode in first.discarded})
    best.record |= {
        "attempts": attempts,
        "modes": len(first.modes),
        "discarded_modes_log_density_below": below,
    }
    return best
