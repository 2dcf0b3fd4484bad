"""The embedded engine: stanli's NUTS, in threads of this process."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.autodiff import stanli
from bayesfit.engines.columns import sampler_stats
from bayesfit.engines.density import Density
from bayesfit.engines.interface import METRIC_WARMUP, SEED_LIMIT, Nuts, Reporter, Samples
from bayesfit.engines.native import StanliModel
from bayesfit.errors import BayesfitError


class Embedded:
    name = "embedded"
    version: str = stanli.__version__

    def sample(self, density: Density, nuts: Nuts, reporter: Reporter) -> Samples:
        try:
            threads = nuts.threads_per_chain
            model = density.model if threads == 1 else StanliModel(density.code, density.json, threads)
            ends, learned, rows, stats = _run(model, _with_one_step(nuts), reporter)
        except RuntimeError as error:
            raise BayesfitError(
                f"The embedded engine could not sample: {str(error).strip()}",
                remedy="Check that the priors allow the data, give starting values under sampler: init, "
                "or try --engine cmdstan.",
            ) from error
        metric = learned if nuts.learns_metric else nuts.first_metric
        found = sampler_stats(stats)
        found["step_size"] *= nuts.step_sizes[:, None] / nuts.step_sizes[0]
        return Samples(density.columns.split(rows), found, ends, metric)

    def log_density(self, density: Density, points: Floats) -> tuple[Floats, Floats]:
        """Return the density's value and gradient at each row of `points`."""
        values, gradients = np.empty(len(points)), np.empty((len(points), density.size))
        for i, point in enumerate(points):
            values[i], gradients[i] = density(point)
        return values, gradients


def _with_one_step(nuts: Nuts) -> Nuts:
    """stanli takes one step size for all chains. A step k times as long is an inverse metric k^2 times as large."""
    steps, metric = nuts.step_sizes, nuts.first_metric
    if (steps == steps[0]).all():
        return nuts
    metric = np.ones(nuts.starts.shape) if metric is None else metric
    scaled = (metric.T * (steps / steps[0]) ** 2).T
    return replace(nuts, step_size=steps[0], inverse_metric=scaled, metric="dense" if scaled.ndim == 3 else "diag")


def _legs(nuts: Nuts) -> list[int]:
    """stanli has no switch for the metric alone, so to keep it, warm up in legs too short to adapt it."""
    if nuts.learns_metric or nuts.metric == "unit" or nuts.warmup < METRIC_WARMUP:
        return [nuts.warmup_run]
    longest = METRIC_WARMUP - 1
    return [min(longest, left) for left in range(nuts.warmup, 0, -longest)][::-1]


def _run(model: StanliModel, nuts: Nuts, reporter: Reporter) -> tuple[Floats, Floats, Floats, Floats]:
    legs, points, before = _legs(nuts), nuts.starts if nuts.ends is None else nuts.ends, 0
    report_total = reporter.sampling(nuts)

    def report(chain: int, iteration: int) -> None:
        report_total(chain, before + iteration)

    for left, warmup in zip(reversed(range(len(legs))), legs, strict=True):
        points, metric, rows, stats = model.nuts(
            points,
            f"{nuts.metric}_e",
            nuts.first_metric,
            nuts.step_sizes[0],
            report,
            nuts.refresh if reporter.progress else 0,
            seed=nuts.seed % SEED_LIMIT,
            chain_id=1 + left * len(points),  # Each leg of each chain has its own random stream.
            warmup=warmup,
            samples=1 if left else nuts.draws * nuts.thin,
            thin=nuts.thin,
            delta=nuts.adapt_delta,
            max_depth=nuts.max_treedepth,
            num_threads=nuts.parallel_chains,
        )
        before += warmup
    return points, metric, rows, stats
