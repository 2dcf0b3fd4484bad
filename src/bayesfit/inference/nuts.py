"""Stan's NUTS, from around the mode, with a bounded number of unaided retries."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Engine, Nuts, Reporter
from bayesfit.inference.diagnostics import BAD_R_HAT, Diagnostics
from bayesfit.inference.prepare import DENSE_LIMIT, Prepared, prepare, prepare_around
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.inference.retries import USUAL_DEPTH, Attempt, NutsSettings, retry, usual_delta
from bayesfit.inference.rounds import Rounds, first_draws
from bayesfit.inference.step_size import bold_target

MAX_ATTEMPTS = 4  # so that a hopeless model fails in a few times the time of one fit
SHORT_WARMUP, LONG_WARMUP = 100, 1000  # enough for the step size alone, and for the metric too
SETTLING_WARMUP = 300  # for the step size alone, where the chains must also find the posterior
LAST_WINDOW = 50  # of a long warm-up, in which Stan fits the step size to the learned metric


def _nuts(prepared: Prepared, settings: NutsSettings, rng: np.random.Generator) -> Nuts:
    compiled, draws = prepared.compiled, first_draws(prepared)
    sampler, mode, size = compiled.document.spec.sampler, prepared.modes[0], prepared.density.size
    chains = planned_draws(compiled)[0]
    check_memory(compiled, chains * draws, 3 * size)
    is_whole = len(mode.axes) == size
    metric = sampler.metric
    if metric == "auto":
        # Stan refuses a dense metric of one small number.
        metric = (
            "dense" if settings.tuning.enabled and is_whole and mode.is_maximum and 1 < size <= DENSE_LIMIT else "diag"
        )
    inverse_metric = mode.variances if mode.is_maximum else np.ones(size)
    if (stated := prepared.stated_variances()) is not None:
        inverse_metric = stated
    if metric == "dense":
        inverse_metric = mode.factor @ mode.factor.T if is_whole and mode.is_maximum else np.diag(inverse_metric)
        inverse_metric = (inverse_metric + inverse_metric.T) / 2
    learns = settings.learns_metric or (stated is None and not prepared.is_at_mode) or len(prepared.modes) > 1
    short = SHORT_WARMUP if prepared.is_at_mode else SETTLING_WARMUP
    warmup = (LONG_WARMUP if learns else short) if sampler.warmup is None else sampler.warmup
    return Nuts(
        seed=int(rng.integers(2**31 - 1)),
        starts=prepared.starts(chains, rng),
        warmup=warmup,
        draws=draws,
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


def _resumed(nuts: Nuts, earlier: Attempt) -> Nuts:
    """The run from where an attempt on the same program ended, with any metric that it learned."""
    samples = earlier.rounds.samples
    if (earlier.found.r_hat or 1) > BAD_R_HAT:  # a chain that was stuck would stay so, and its metric is no guide
        return nuts
    nuts = replace(nuts, ends=samples.ends, inverse_metric=samples.inverse_metric)
    # Smaller steps reach further, and so learn a better metric. Only a costly fit does without that.
    if earlier.trusted_the_mode or earlier.given.warmup is not None or not earlier.rounds.is_costly:
        return nuts
    return replace(nuts, warmup=LAST_WINDOW, adapt_metric=False)


def _badness(found: Diagnostics) -> tuple[bool, bool, float, bool, float]:
    divergent = found.divergences / found.draws
    return not found.trustworthy, not found.mixes, divergent, not found.reaches_tails, found.r_hat or 1


def _describe(attempt: Attempt, seconds: float) -> dict[str, Any]:
    nuts, compiled = attempt.rounds.nuts, attempt.prepared.compiled
    kept = ("draws", "thin", "adapt_delta", "max_treedepth", "metric", "adapt_metric")
    return (
        {"warmup": nuts.warmup_run}
        | {key: getattr(nuts, key) for key in kept}
        | ({"groups": attempt.settings.tuning.latents} if compiled.latent else {})
        | {"levers": compiled.optimisations, "outcome": attempt.found.verdict, "seconds": round(seconds, 3)}
    )


def _first_settings(prepared: Prepared) -> NutsSettings:
    sampler, tuning, usual = prepared.compiled.document.spec.sampler, prepared.compiled.tuning, usual_delta(prepared)
    is_whitened = tuning.enabled and sampler.metric in ("auto", "dense") and prepared.density.size <= DENSE_LIMIT
    delta = sampler.adapt_delta or (bold_target(prepared, usual) if is_whitened else usual)
    return NutsSettings(tuning, delta, sampler.max_treedepth or USUAL_DEPTH, learns_metric=not tuning.enabled)


def _finish(attempt: Attempt, may_retry: bool) -> tuple[NutsSettings, str] | None:
    """Lets the chains go on while they are short, unless they call for other settings, which it then gives."""
    while not (following := retry(attempt) if may_retry and not attempt.found.is_clean else None):
        if not attempt.rounds.go_on():
            break
    return following


def sample(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    rng = np.random.default_rng(seed)
    planned_draws(compiled)  # draws that cannot fit in memory are refused before any search
    prepared = first = prepare(compiled, rng, reporter)
    settings, attempts = _first_settings(prepared), list[dict[str, Any]]()
    nuts, best, kept = _nuts(prepared, settings, rng), None, 0
    while True:
        started = time.perf_counter()
        attempt = Attempt(settings, Rounds(prepared, nuts, engine, reporter))
        following = _finish(attempt, may_retry=len(attempts) + 1 < MAX_ATTEMPTS)
        attempts.append(_describe(attempt, time.perf_counter() - started))
        if best is None or _badness(attempt.found) < _badness(best.found):
            best, kept = attempt, len(attempts)
        if following is None:
            break
        reporter.note(f"Sampling again with other settings, after {following[1]}.")
        settings = following[0]
        if settings.tuning == attempt.settings.tuning:
            nuts = _resumed(_nuts(prepared, settings, rng), attempt)
        else:
            prepared = prepare_around(compiled, settings.tuning, attempt.rounds.central_draw(), rng, reporter)
            nuts = _nuts(prepared, settings, rng)
    if best is not attempt:  # it was left for a retry, perhaps while it was short
        started = time.perf_counter() - attempts[kept - 1]["seconds"]
        _finish(best, may_retry=False)
        attempts[kept - 1] = _describe(best, time.perf_counter() - started)
    below = sorted({round(first.modes[0].log_density - mode.log_density, 1) for mode in first.discarded})
    best.rounds.result.record |= {
        "kept_attempt": kept,
        "attempts": attempts,
        "modes": len(first.modes),
        "discarded_modes_log_density_below": below,
    }
    return best.rounds.result
