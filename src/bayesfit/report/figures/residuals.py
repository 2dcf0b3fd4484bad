"""The response less its fitted mean, against that mean or a column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.errors import Location
from bayesfit.likelihoods.additions import NONE
from bayesfit.posterior.angles import circular_mean, wrapped
from bayesfit.posterior.integration import evaluate
from bayesfit.posterior.run import Run
from bayesfit.report.figures.data import placed
from bayesfit.report.figures.observed import Sample, binned, note_groups, require_response, samples_of
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, outcomes
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, GREY

DRAWS, MOST_BINS = 1000, 15  # enough for a steady mean, and as many averages as a panel shows clearly


def _fitted_and_residuals(outcome: Outcome, sample: Sample) -> tuple[Floats, Floats]:
    """The fitted means and the residuals, each (rows, categories). A censored row has no residual."""
    draws, (y, censoring, _) = evaluate(outcome.mean, sample.scope), outcome.censored(sample.scope.rows)
    if outcome.is_angle:
        fitted = circular_mean(draws.T)
        return wrapped(fitted, circular_mean(fitted, sample.weights))[:, None], wrapped(y - fitted)[:, None]
    fitted, y = draws.mean(axis=0).reshape(len(y), -1), y.reshape(len(y), -1)
    if y.shape != fitted.shape:
        y = y == np.arange(fitted.shape[1])
    return fitted, np.where(censoring[:, None] == NONE, y - fitted, np.nan)


def _add(sheet: Sheet, outcome: Outcome, sample: Sample, options: Options) -> None:
    (fitted, residuals), weights = _fitted_and_residuals(outcome, sample), sample.weights
    if np.isnan(residuals).any():
        sheet.caption("Rows whose response is censored or missing are left out.")
    for k, category in enumerate(outcome.mean.labels or [""]):
        scale, x, spread = outcome.scale(f"Fitted mean of {outcome.name}"), fitted[:, k], fitted[:, k]
        if options.x:
            where = Location.of_option("--x", options.x)
            scale, x, spread = placed(outcome.run.model, options.x, sample.positions, where)
        for title, rows in sample.facets():
            title = ", ".join(filter(None, [title, category]))
            panel = sheet.panel(scale, outcome.scale(f"Residual of {outcome.name}"), title)
            panel.rule("zero", y=0)
            if not len(rows := rows[np.isfinite(residuals[rows, k] + x[rows])]):
                continue
            y = residuals[rows, k]
            # The residuals of categories lie on two lines, and only their averages say anything.
            if not outcome.likelihood.family.is_one_category:
                panel.bubbles(spread[rows], y, weights[rows], "residuals", weights, len(rows), color=GREY)
                sheet.point_key("Row", color=GREY)
            count = weights[rows].sum() / weighted.unit_of(weights)
            bins = len(scale.levels) or int(np.clip(np.sqrt(count) / 2, 1, MOST_BINS))
            at, means, errors = binned(x[rows], y, weights[rows], bins)
            panel.sticks(at, means - 2 * errors, means + 2 * errors, "errors", zorder=3)
            panel.points(at, means, "binned", color=BLUE, alpha=1, markersize=5, zorder=3)


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_type("link")
    for run in sheet.each(runs):
        require_response(run, "residuals")
        shown = outcomes(run, options.of, options.type)
        for outcome, sample in samples_of(sheet, shown, options, DRAWS, sum(len(o.mean.labels) or 1 for o in shown)):
            _add(sheet, outcome, sample, options)
            note_groups(sheet, run, sample.scope, "Fitted means")
    sheet.line_key("Average in a bin, ± 2 standard errors", color=BLUE, marker="o", markersize=5, markeredgewidth=0)
