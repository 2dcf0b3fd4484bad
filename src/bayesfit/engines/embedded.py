"""The embedded engine: stanli's NUTS, in threads of this process."""

from __future__ import annotations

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
            rows, stats = _run(model, nuts, reporter)
        except RuntimeError as error:
            raise BayesfitError(
                f"The embedded engine could not sample: {str(error).strip()}",
                remedy="Check that the priors allow the data, give starting values under sampler: init, "
                "or try --engine cmdstan.",
            ) from error
        return Samples(density.columns.split(rows), sampler_stats(stats))

    def log_density(self, density: Density, points: Floats) -> tuple[Floats, Floats]:
        """Return the density's value and gradient at each row of `points`."""
        values, gradients = np.empty(len(points)), np.empty((len(points), density.size))
        for i, point in enumerate(points):
            values[i], gradients[i] = density(point)
        return values, gradients


def _legs(nuts: Nuts) -> list[int]:
    """stanli has no switch for the metric alone, so to keep it, warm up in legs too short to adapt it."""
    if nuts.learns_metric or nuts.metric == "unit" or nuts.warmup < METRIC_WARMUP:
        return [nuts.warmup_run]
    longest = METRIC_WARMUP - 1
    return [min(longest, left) for left in range(nuts.warmup, 0, -longest)][::-1]


def _run(model: StanliModel, nuts: Nuts, reporter: Reporter) -> tuple[Floats, Floats]:
    legs, points, before = _legs(nuts), nuts.starts, 0
    report_total = reporter.sampling(nuts)

    def report(chain: int, iteration: int) -> None:
        report_total(chain, before + iteration)

    for left, warmup in zip(reversed(range(len(legs))), legs, strict=True):
        points, rows, stats = model.nuts(
            points,
            f"{nuts.metric}_e",
            nuts.first_metric,
            nuts.step_size,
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
    return rows, stats
