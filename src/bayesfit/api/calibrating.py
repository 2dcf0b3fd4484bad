"""Checking that a model's posteriors are right, by fitting data simulated from its own priors."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.api.specs import DataLike, Settings, SpecLike, request
from bayesfit.api.tables import as_pandas
from bayesfit.arrays import Frame
from bayesfit.assembly.build import build_model
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.interface import Reporter
from bayesfit.errors import InputError
from bayesfit.parallel.calibration import LOG_LIKELIHOOD, Ranks, rank_simulations
from bayesfit.parallel.verdict import LEVEL, OK, Verdict, judge
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.summary import beside
from bayesfit.posterior.uniformity import POINTS, counts_below
from bayesfit.spec.schema import MAX_SEED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST, USUAL, MOST = 2, 200, 100_000


@dataclass(frozen=True)
class Calibration:
    seed: int
    found: Ranks = field(repr=False)
    verdict: Verdict = field(repr=False)
    pandas: bool = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.verdict.problems

    def _table(self, frame: Frame) -> Any:
        return as_pandas(frame) if self.pandas else frame

    def summary(self) -> Any:
        """A row per quantity: how often its intervals held the truth, and the test of its ranks."""
        return self._table(self.verdict.table)

    def ranks(self) -> Any:
        """A row per simulation, with the share of each quantity's posterior that lay below the truth."""
        numbers = sorted(self.found.ranked)
        trusted = np.array([not self.found.ranked[number].problems for number in numbers], dtype=int)
        keys = {"simulation": np.array(numbers) + 1, "trustworthy": trusted}
        return self._table(beside(keys, slice(None), self.found.shares))

    def plot(self) -> Figure:
        from bayesfit.report.figures.calibration import calibration_figure

        table, ecdfs = self.verdict.table, {n: counts_below(s) / len(s) for n, s in self.found.shares.items()}
        return calibration_figure(
            POINTS, ecdfs, self.verdict.band, set(table["quantity"][table["verdict"] != OK]), LEVEL
        )


def calibrate(
    spec: SpecLike,
    simulations: int = USUAL,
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
    """Draws parameters from the priors, simulates the responses, fits them, and ranks the truth among the draws.

    `fit` overrides keys of the fitted model alone, which shows what a wrong model or prior would cost.
    """
    if not FEWEST <= simulations <= MOST:
        raise InputError(f"--simulations must be from {FEWEST} to {MOST:,}, not {simulations:,}")
    workers = Workers(jobs, scheduler, reporter)
    chosen = {f"sampler.{key}": value for key, value in (("seed", seed), ("engine", engine)) if value is not None}
    asked, document = request(spec, data, settings, chosen), request(spec, data, settings, fit, chosen).document
    table, sampler = asked.table(), document.spec.sampler
    simulated = build_model(asked.document, lambda: table, needs_response=False)
    fitted = build_model(document, lambda: table, needs_response=False) if fit else simulated
    seed = int.from_bytes(os.urandom(4)) % MAX_SEED if sampler.seed is None else sampler.seed
    for text in (str(simulated.counts), *simulated.notes, *[f"Seed: {seed}."] * (sampler.seed is None)):
        reporter.note(text)
    found = rank_simulations(simulated, fitted, choose_engine(sampler.engine).name, simulations, seed, workers)
    verdict = judge(found, simulations)
    for text in verdict.notes:
        reporter.note(text)
    if LOG_LIKELIHOOD not in verdict.table["quantity"]:
        reporter.note("The fitted model has parameters with no true value, so its log likelihood is not ranked.")
    return Calibration(seed, found, verdict, pandas)
