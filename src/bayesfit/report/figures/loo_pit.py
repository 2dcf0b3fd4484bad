"""Calibration: each row's place in its leave-one-out predictive distribution, which should be uniform."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError, plural
from bayesfit.model.model import row_chunks
from bayesfit.posterior.loo import loo_weights, relative_ess
from bayesfit.posterior.new_rows import fitted_rows
from bayesfit.posterior.predict import scope_for
from bayesfit.posterior.quantities import generator
from bayesfit.posterior.run import Run
from bayesfit.posterior.uniformity import POINTS, Uniformity, counts_below
from bayesfit.report.figures.observed import copies
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, outcomes
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, INK, tint

MOST_ROWS = 10_000
LEVEL, HIGH_K = 0.95, 0.7


def transforms(run: Run, outcome: Outcome, positions: Ints, seed: int | None) -> tuple[Floats, Floats]:
    """Each row's probability integral transform, with ties broken at random, and its Pareto k."""
    model, r_eff = run.model, relative_ess(run)
    scope, simulate = scope_for(run, fitted_rows(model), seed=seed), outcome.predictive
    found = []
    for part in row_chunks(len(positions), scope.draws):
        chunk = scope.chunk(positions[part])
        (weights, k), gaps = (
            loo_weights(model, chunk, r_eff),
            simulate(chunk) - outcome.observed(chunk.rows),
        )
        share = generator(chunk, len(model.likelihoods)).random(len(k))
        found.append([(weights * ((gaps < 0) + share * (gaps == 0))).sum(axis=0), k])
    pit, k = np.concatenate(found, axis=1)
    return pit, k


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    grid = np.r_[0, POINTS, 1]
    for run in sheet.each(runs):
        if run.is_prior:
            raise InputError(
                f"{run.path} holds draws from the priors, which leave no row out", remedy="Try plot check."
            )
        for outcome in outcomes(run, options.of):
            likelihood, response, rows = outcome.likelihood, outcome.likelihood.response, run.model.rows
            if likelihood.family.response in ("unordered", "counts") or "censoring" in response.data:
                cause = f"{likelihood.name} is censored or unordered, so a row has no place in its distribution"
                raise InputError(cause, remedy="Try plot check.")
            positions, weights = copies(sheet, outcome.weights * ~np.isnan(response.observed(rows)), MOST_ROWS)
            # The band is for whole rows, so a fraction of one is kept with that chance.
            positions = positions[np.random.default_rng(0).random(len(weights)) * weights.max() < weights]
            pit, k = transforms(run, outcome, positions, options.seed)
            panel = sheet.panel(Scale(f"LOO-PIT of {outcome.name}", is_tight=True), Scale("ECDF less uniform"))
            counts = (*Uniformity(len(pit)).band(1 - LEVEL), counts_below(pit))
            lower, upper, found = (np.pad(each / len(pit) - POINTS, 1) for each in counts)
            panel.band(grid, lower, upper, "envelope", color=tint(INK, 0.12))
            panel.rule("zero", y=0)
            panel.line(grid, found, "difference")
            if high := int((k > HIGH_K).sum()):
                sheet.caption(f"In {run.name}, {plural(high, 'row')} with a Pareto k above {HIGH_K} may be misplaced.")
    sheet.line_key("This model", color=BLUE)
    sheet.area_key("A calibrated model stays inside 95% of the time", color=tint(INK, 0.12))
