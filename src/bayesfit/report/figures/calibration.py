"""Whether ranks are uniform: their ECDF less the uniform one, inside the band that a right model keeps within."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError, plural
from bayesfit.inference.psis import k_limit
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
from bayesfit.report.figures.sheet import MAX_PANELS, Sheet
from bayesfit.report.figures.style import BLUE, GREY, INK, VERMILLION, percent, styled, tint

MOST_ROWS = 10_000  # each takes a smoothing of its importance weights
LEVEL = 0.95  # of the band


DIFFERENCE = Scale("ECDF less uniform")


@styled()
def calibration_figure(
    points: Floats, ecdfs: Mapping[str, Floats], band: tuple[Floats, Floats], failed: Collection[str], level: float
) -> Figure:
    """Draws the ranks of simulated truths. Where there is no room for all, the quantities that failed come first."""
    sheet, names, x = Sheet(), list(ecdfs), np.r_[0, points, 1]
    if len(names) > MAX_PANELS:
        sheet.caption(f"{MAX_PANELS} of {len(names):,} quantities.")
        names = sorted(names, key=lambda name: name not in failed)[:MAX_PANELS]
    sheet.area_key(f"Band that all stay within, {percent(1 - level)} of the time", color=tint(GREY, 0.25))
    for name in names:
        lower, upper, found = (np.pad(values - points, 1) for values in (*band, ecdfs[name]))
        shade, key = (VERMILLION, "Not calibrated") if name in failed else (BLUE, "Calibrated")
        panel = sheet.panel(Scale("Share of the posterior below the truth", is_tight=True), DIFFERENCE, name)
        panel.band(x, lower, upper, "band", color=tint(GREY, 0.25))
        panel.rule("uniform", y=0)
        panel.line(x, found, "ecdf", color=shade, linewidth=1.2)
        sheet.line_key(key, color=shade)
    return sheet.finish()


def _transforms(run: Run, outcome: Outcome, positions: Ints, seed: int | None) -> tuple[Floats, Floats]:
    """Each row's probability integral transform, with ties broken at random, and its Pareto k."""
    model, r_eff = run.model, relative_ess(run)
    scope, simulate = scope_for(run, fitted_rows(model), seed=seed), outcome.predictive
    found = []
    for part in row_chunks(len(positions), scope.draws):
        chunk = scope.chunk(positions[part])
        weights, k = loo_weights(model, chunk, r_eff)
        gaps = simulate(chunk) - outcome.observed(chunk.rows)
        share = generator(chunk, len(model.likelihoods)).random(len(k))
        found.append([(weights * ((gaps < 0) + share * (gaps == 0))).sum(axis=0), k])
    pit, k = np.concatenate(found, axis=1)
    return pit, k


def loo_pit(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws each row's place in its leave-one-out predictive distribution."""
    grid = np.r_[0, POINTS, 1]
    for run in sheet.each(runs):
        if run.is_prior:
            cause = f"{run.path} holds draws from the priors, which leave no row out"
            raise InputError(cause, remedy="Try plot check.")
        for outcome in outcomes(run, options.of):
            likelihood, response, rows = outcome.likelihood, outcome.likelihood.response, run.model.rows
            if likelihood.family.is_nominal or "censoring" in response.data:
                cause = f"{likelihood.name} is censored or unordered, so a row has no place in its distribution"
                raise InputError(cause, remedy="Try plot check.")
            positions, weights = copies(sheet, outcome.weights * ~np.isnan(response.observed(rows)), MOST_ROWS)
            # The band is for whole rows, so a fraction of one is kept with that chance.
            positions = positions[np.random.default_rng(0).random(len(weights)) * weights.max() < weights]
            pit, k = _transforms(run, outcome, positions, options.seed)
            panel = sheet.panel(Scale(f"LOO-PIT of {outcome.name}", is_tight=True), DIFFERENCE)
            counts = (*Uniformity(len(pit)).band(1 - LEVEL), counts_below(pit))
            lower, upper, found = (np.pad(each / len(pit) - POINTS, 1) for each in counts)
            panel.band(grid, lower, upper, "envelope", color=tint(INK, 0.12))
            panel.rule("zero", y=0)
            panel.line(grid, found, "difference", key="This model")
            limit = k_limit(run.draws)
            if high := int((k > limit).sum()):
                doubtful = f"{plural(high, 'row')} with a Pareto k above {limit:.2g}"
                sheet.caption(f"In {run.name}, {doubtful} may be misplaced.")
    sheet.area_key("A calibrated model stays inside 95% of the time", color=tint(INK, 0.12))
