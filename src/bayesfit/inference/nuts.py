"""NUTS, with a bounded number of unaided retries. Settings that the user gave are kept."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.compiler.plan import Tuning
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Engine, Nuts, Reporter
from bayesfit.inference.diagnostics import GOOD_ESS, Diagnostics, diagnose, worst_mixing
from bayesfit.inference.prepare import DENSE_LIMIT, Prepared, prepare
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.inference.step_size import bold_target
from bayesfit.parameters.base import element_names
from bayesfit.stancode.writer import Geometry

MAX_ATTEMPTS = 4
SHORT_WARMUP, LONG_WARMUP = 100, 1000
STEPPED_DELTA, USUAL_DELTA, CAREFUL_DELTAS = 0.6, 0.8, (0.95, 0.99)
MAX_GROWTH = 4  # of the draws


@dataclass(frozen=True)
class Plan:
    tuning: Tuning
    draws: int
    adapt_delta: float
    max_treedepth: int
    learns_metric: bool  # from a long warm-up, where otherwise the curvature at the mode serves


def _settings(model: CompiledModel, prepared: Prepared, plan: Plan, rng: np.random.Generator) -> Nuts:
    sampler, mode, size = model.document.spec.sampler, prepared.modes[0], prepared.density.size
    chains = planned_draws(model)[0]
    check_memory(model, chains * plan.draws, 3 * size)
    is_whole = len(mode.axes) == size
    metric = sampler.metric
    if metric == "auto":
        # Stan refuses a dense metric of one small number.
        metric = "dense" if plan.tuning.enabled and is_whole and mode.is_peak and 1 < size <= DENSE_LIMIT else "diag"
    inverse_metric = mode.variances if mode.is_peak else np.ones(size)
    if metric == "dense":
        inverse_metric = mode.root @ mode.root.T if is_whole and mode.is_peak else np.diag(inverse_metric)
        inverse_metric = (inverse_metric + inverse_metric.T) / 2
    learns = plan.learns_metric or not prepared.is_at_mode or len(prepared.modes) > 1
    warmup = (LONG_WARMUP if learns else SHORT_WARMUP) if sampler.warmup is None else sampler.warmup
    return Nuts(
        seed=int(rng.integers(2**31 - 1)),
        starts=prepared.starts(chains, rng),
        warmup=warmup,
        draws=plan.draws,
        cores=sampler.cores or available_cores(),
        threads_per_chain=plan.tuning.threads if prepared.compiled.is_threaded else 1,
        thin=sampler.thin or 1,
        adapt_delta=plan.adapt_delta,
        max_treedepth=plan.max_treedepth,
        metric=metric,
        inverse_metric=None if metric == "unit" else inverse_metric,
        adapt_metric=learns,
        step_size=min(1.0, 1.5 * size**-0.25),
    )


def _checked_columns(model: CompiledModel, values: dict[str, Any], shape: tuple[int, int]) -> dict[str, Floats]:
    """Every population-level parameter that is not fixed, and the sampled deviations that look worst."""
    table = model.parameters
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


def _attempt(model: CompiledModel, prepared: Prepared, nuts: Nuts, engine: Engine, reporter: Reporter) -> Result:
    samples, shape = engine.sample(prepared.density, nuts, reporter), (len(nuts.starts), nuts.draws)
    variables = {name: draws.reshape(-1, *draws.shape[2:]) for name, draws in samples.variables.items()}
    values = prepared.compiled.results(variables, np.random.default_rng(nuts.seed))
    columns = _checked_columns(model, values, shape)
    watched = {name: draws for name, draws in columns.items() if name in model.named}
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


def _usual_delta(prepared: Prepared) -> float:
    """Across small steps in the density, a high target may be out of reach, and the step size then collapses."""
    return STEPPED_DELTA if Geometry.SMALL_STEPS in prepared.compiled.geometry else USUAL_DELTA


def _longer(model: CompiledModel, plan: Plan, found: Diagnostics) -> Plan | None:
    most = MAX_GROWTH * planned_draws(model)[1]
    if model.document.spec.sampler.draws is not None or plan.draws >= most:
        return None
    growth = 2 if found.least_ess > 0.6 * GOOD_ESS else MAX_GROWTH
    return replace(plan, draws=min(plan.draws * growth, most), learns_metric=True)


def _next_plan(model: CompiledModel, plan: Plan, prepared: Prepared, found: Diagnostics) -> tuple[Plan, str] | None:
    """The next thing to try, and why."""
    sampler = model.document.spec.sampler
    if Geometry.STEPS in prepared.compiled.geometry:
        return None
    careful = () if Geometry.SMALL_STEPS in prepared.compiled.geometry else CAREFUL_DELTAS
    deltas = [delta for delta in careful if delta > plan.adapt_delta and sampler.adapt_delta is None]
    has_groups = Geometry.HIERARCHY in prepared.compiled.geometry and prepared.compiled.latent and plan.tuning.enabled
    other_form = (
        {"partially non-centred": "non-centred", "non-centred": "centred"}.get(plan.tuning.latents)
        if has_groups
        else None
    )
    regrouped = other_form and replace(plan, tuning=replace(plan.tuning, latents=other_form))  # type: ignore[arg-type]
    can_learn = not plan.learns_metric and prepared.is_at_mode and len(prepared.modes) == 1
    if found.at_max_treedepth > 0.1 * found.draws and sampler.max_treedepth is None and plan.max_treedepth < 12:
        return replace(plan, learns_metric=True, max_treedepth=10 if can_learn else 12), "steps were cut short"
    if found.divergences:
        why = f"{found.divergences} divergences"
        if regrouped and (not deltas or plan.adapt_delta > USUAL_DELTA) and not found.trustworthy:
            return regrouped, why
        if deltas:
            plan = replace(plan, adapt_delta=deltas[0], learns_metric=plan.learns_metric or not found.mixes)
            is_short = not found.mixes and not can_learn and found.trustworthy
            return (is_short and _longer(model, plan, found)) or plan, why
        if regrouped:
            return regrouped, why
    if regrouped and not found.reaches_tails:
        return regrouped, f"E-BFMI {found.e_bfmi:.2f}"
    if found.mixes or (len(prepared.modes) > 1 and not found.trustworthy):
        return None
    why = f"R-hat {found.r_hat:.3f} and ESS {found.least_ess:.0f}"
    if sampler.adapt_delta is None and plan.adapt_delta < _usual_delta(prepared):
        return replace(plan, adapt_delta=_usual_delta(prepared)), why
    is_far_off = found.least_ess < found.draws / 20
    if can_learn and is_far_off:
        return replace(plan, learns_metric=True), why
    if regrouped and not found.trustworthy:
        return regrouped, why
    longer = _longer(model, plan, found)
    return (longer, why) if longer else None


def _badness(found: Diagnostics) -> tuple[bool, bool, float, bool, float]:
    divergent = found.divergences / found.draws
    return not found.trustworthy, not found.mixes, divergent, not found.reaches_tails, found.r_hat or 1


def _describe(plan: Plan, nuts: Nuts, prepared: Prepared) -> dict[str, Any]:
    kept = ("draws", "thin", "adapt_delta", "max_treedepth", "metric", "adapt_metric")
    form = {"groups": plan.tuning.latents} if prepared.compiled.latent else {}
    return (
        {"warmup": nuts.warmup_run}
        | {key: getattr(nuts, key) for key in kept}
        | form
        | {"levers": prepared.compiled.optimisations}
    )


def sample(model: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    sampler, rng = model.document.spec.sampler, np.random.default_rng(seed)
    tuning = model.tuning
    draws = planned_draws(model)[1]
    prepared = first = prepare(model, rng, reporter)
    is_whitened = tuning.enabled and sampler.metric in ("auto", "dense") and prepared.density.size <= DENSE_LIMIT
    usual = _usual_delta(prepared)
    delta = sampler.adapt_delta or (bold_target(prepared, usual) if is_whitened else usual)
    plan = Plan(tuning, draws, delta, sampler.max_treedepth or 10, learns_metric=not tuning.enabled)
    best, attempts = None, list[dict[str, Any]]()
    while True:
        started, nuts = time.perf_counter(), _settings(model, prepared, plan, rng)
        result = _attempt(model, prepared, nuts, engine, reporter)
        found = result.diagnostics
        attempts.append(_describe(plan, nuts, prepared) | {"outcome": found.verdict})
        attempts[-1]["seconds"] = round(time.perf_counter() - started, 3)
        if best is None or _badness(found) < _badness(best.diagnostics):
            best, result.record["kept_attempt"] = result, len(attempts)
        following = (
            None if found.is_clean or len(attempts) == MAX_ATTEMPTS else _next_plan(model, plan, prepared, found)
        )
        if following is None:
            break
        reporter.note(f"Sampling again with other settings, after {following[1]}.")
        if following[0].tuning != plan.tuning:
            prepared = prepare(model.recompiled(following[0].tuning), rng, reporter)
        plan = following[0]
    below = sorted({round(first.modes[0].log_density - mode.log_density, 1) for mode in first.discarded})
    best.record |= {
        "attempts": attempts,
        "modes": len(first.modes),
        "discarded_modes_log_density_below": below,
    }
    return best
