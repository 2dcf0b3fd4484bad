"""The embedded engine: stanli's NUTS, in threads of this process."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.autodiff import stanli
from bayesfit.engines.columns import sampler_stats
from bayesfit.engines.density import Density
from bayesfit.engines.interface import METRIC_WARMUP, Nuts, Reporter, Samples
from bayesfit.engines.native import Model
from bayesfit.errors import BayesfitError


class Embedded:
    name = "embedded"
    version: str = stanli.__version__

    def sample(self, density: Density, nuts: Nuts, reporter: Reporter) -> Samples:
        try:
            threads = nuts.threads_per_chain
            model = density.model if threads == 1 else Model(density.code, density.json, threads)
            rows, stats = _run(model, nuts, reporter.progress)
        except RuntimeError as error:
            raise BayesfitError(
                f"The embedded engine could not sample: {str(error).strip()}",
                remedy="Check that the priors allow the data, give starting values under sampler: init, "
                "or try --engine cmdstan.",
            ) from error
        return Samples(density.columns.split(rows), sampler_stats(stats))

    def log_density(self, density: Density, points: Floats) -> tuple[Floats, Floats]:
        values, gradients = np.empty(len(points)), np.empty((len(points), density.size))
        for i, point in enumerate(points):
            values[i], gradients[i] = density(point)
        return values, gradients


def _legs(nuts: Nuts) -> list[int]:
    """stanli has no switch for the metric alone, so to keep it, warm up in legs too short to adapt it."""
    if nuts.learns_metric or nuts.metric == "unit" or nuts.warmup < METRIC_WARMUP:
        return [nuts.warmup_run]
    whole, rest = divmod(nuts.warmup, METRIC_WARMUP - 1)
    return [rest] * (rest > 0) + [METRIC_WARMUP - 1] * whole


def _run(model: Model, nuts: Nuts, progress: Callable[[str, float], None] | None) -> tuple[Floats, Floats]:
    legs, points = _legs(nuts), nuts.starts
    done, before = np.zeros(len(points)), 0
    total = nuts.warmup_run + nuts.draws * nuts.thin

    def report(chain: int, iteration: int) -> None:
        done[chain] = before + iteration
        if progress:
            progress("Sampling", float(done.mean()) / total)

    for left, warmup in zip(reversed(range(len(legs))), legs, strict=True):
        points, rows, stats = model.nuts(
            points,
            f"{nuts.metric}_e",
            nuts.first_metric,
            nuts.step_size,
            report if progress else None,
            seed=nuts.seed % 2**32,
            chain_id=1 + left * len(points),  # Each leg of each chain has its own random stream.
            warmup=warmup,
            samples=1 if left else nuts.draws * nuts.thin,
            thin=nuts.thin,
            delta=nuts.adapt_delta,
            max_depth=nuts.max_treedepth,
            num_threads=nuts.parallel_chains,
        )
        before += warmup
    return rows, stats
