"""Checking that a model's posteriors are right, by fitting data simulated from its own priors."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.api.simulating import SIMULATIONS, check_simulations
from bayesfit.api.specs import DataLike, Settings, SpecLike, announce, request, sampler_settings, seed_or_random
from bayesfit.api.tables import as_table
from bayesfit.assembly.build import build_model
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.interface import Reporter
from bayesfit.parallel.calibration import LOG_LIKELIHOOD, Ranks, rank_simulations
from bayesfit.parallel.verdict import LEVEL, OK, Verdict, judge
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.summary import beside
from bayesfit.posterior.uniformity import POINTS, counts_below

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Calibration:
    """The result of `calibrate`. The same `seed` repeats it."""

    seed: int
    found: Ranks = field(repr=False)
    verdict: Verdict = field(repr=False)
    pandas: bool = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether the ranks show no fault, and nearly all the fits succeeded."""
        return not self.verdict.problems

    def summary(self) -> Any:
        """Returns a row per quantity: how often its intervals held the truth, and the test of its ranks."""
        return as_table(self.verdict.table, self.pandas)

    def ranks(self) -> Any:
        """Returns a row per simulation, with each quantity's posterior probability of lying below the truth."""
        numbers = sorted(self.found.ranked)
        trusted = np.array([not self.found.ranked[number].problems for number in numbers], dtype=int)
        keys = {"simulation": np.array(numbers) + 1, "trustworthy": trusted}
        return as_table(beside(keys, slice(None), self.found.fractions), self.pandas)

    def plot(self) -> Figure:
        """Draws the ECDF of each quantity's ranks, with the band that it should keep within."""
        from bayesfit.report.figures.calibration import calibration_figure

        table, ecdfs = self.verdict.table, {n: counts_below(s) / len(s) for n, s in self.found.fractions.items()}
        return calibration_figure(
            POINTS, ecdfs, self.verdict.band, set(table["quantity"][table["verdict"] != OK]), LEVEL
        )


def calibrate(
    spec: SpecLike,
    simulations: int = SIMULATIONS,
    *,
    data: DataLike = None,
    settings: Settings = (),
    fit: Settings = (),
    seed: int | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    reporter: Reporter = Reporter(),
    pandas: bool = True,
) -> Calibration:
    """Checks a model's posterior by simulation-based calibration, and returns a `Calibration`.

    Each of the `simulations` draws parameters from the priors, simulates the responses, fits them, and ranks the truth
    among the draws. `fit` overrides keys of the fitted model alone, which shows what a wrong model or prior would cost.
    The other arguments are as in `batch`.
    """
    check_simulations(simulations)
    workers, chosen = Workers(jobs, scheduler, reporter), sampler_settings(seed, engine)
    asked, document = request(spec, data, settings, chosen), request(spec, data, settings, fit, chosen).document
    table, sampler = asked.table(), document.spec.sampler
    simulated = build_model(asked.document, lambda: table, needs_response=False)
    fitted = build_model(document, lambda: table, needs_response=False) if fit else simulated
    seed = seed_or_random(sampler.seed)
    announce(simulated, reporter)
    if sampler.seed is None:
        reporter.note(f"Seed: {seed}.")
    found = rank_simulations(simulated, fitted, choose_engine(sampler.engine).name, simulations, seed, workers)
    verdict = judge(found, simulations)
    for text in verdict.notes:
        reporter.note(text)
    if LOG_LIKELIHOOD not in verdict.table["quantity"]:
        reporter.note("The fitted model has parameters with no true value, so its log likelihood is not ranked.")
    return Calibration(seed, found, verdict, pandas)
