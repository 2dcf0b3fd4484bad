"""Each group's estimate against its raw mean."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.posterior.angles import circular_mean, wrapped
from bayesfit.posterior.run import Run
from bayesfit.report.description import counted_as, split_rows
from bayesfit.report.figures.forest import Forest, draw_forests, point_and_intervals
from bayesfit.report.figures.observed import note_weights, require_response, rows_afforded, scope_on, whole_groups
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, outcomes
from bayesfit.report.figures.sheet import Sheet

DRAWS = 4000  # all those of a usual fit


def has_raw_means(likelihood: Likelihood) -> bool:
    return not likelihood.family.log_probabilities and "censoring" not in likelihood.response.data


def _groups(model: Model, name: str, weights: Floats) -> tuple[Ints, list[str]]:
    """Splits the rows by one of the model's groupings, or by any column, so that models with no pooling compare."""
    grouping = next((node.grouping for node in model.nodes if node.grouping and node.grouping.name == name), None)
    if grouping is None:
        return split_rows(model, name, "--by", weights)
    present, codes = np.unique(grouping.match(model.rows)[0], return_inverse=True)
    return codes, [grouping.levels[code] for code in present]


def _one_row_each(weights: Floats, starts: Ints, draws: int) -> Ints:
    """Picks one of each group's rows for each draw, each as often as its weight says."""
    totals, ends = np.add.reduceat(weights, starts), np.cumsum(weights)
    shares = (np.arange(draws)[:, None] + 0.5) / draws
    return np.searchsorted(ends, ends[starts] - weights[starts] + shares * totals)


def _forest(sheet: Sheet, outcome: Outcome, name: str, options: Options) -> Forest:
    run, rows = outcome.run, outcome.run.model.rows
    observed, divisors = outcome.observed_per_unit(rows), outcome.divisors(rows)
    counts = np.where(np.isfinite(observed), outcome.weights, 0)
    codes, levels = _groups(run.model, name, counts)
    kept, positions = whole_groups(sheet, np.where(counts > 0, codes, -1), rows_afforded(run, options))
    scope, starts = scope_on(sheet, run, options, positions, DRAWS), np.searchsorted(codes[positions], kept)
    note_weights(sheet, counts)

    def averaged(values: Floats, weights: Floats, starts: Ints) -> Floats:
        if outcome.is_angle:
            return np.angle(np.add.reduceat(np.exp(1j * values) * weights, starts, axis=-1))
        return np.add.reduceat(values * weights, starts, axis=-1) / np.add.reduceat(weights, starts)

    weights, is_new = counts * divisors, options.type == "predictive"
    if is_new:
        picked = _one_row_each(counts[positions], starts, scope.draws)
        estimates = np.take_along_axis(outcome.per_unit(outcome.predictive)(scope), picked, axis=1)
    else:
        estimates = averaged(outcome.per_unit(outcome.mean)(scope), weights[positions], starts)
        sheet.caption("An estimate is the fitted mean, averaged over the group's rows.")
    overall = float(averaged(observed[counts > 0], weights[counts > 0], np.zeros(1, dtype=int))[0])
    raw = averaged(observed[positions], weights[positions], starts)
    if outcome.is_angle:
        centres = wrapped(circular_mean(estimates.T), overall)
        estimates, raw = wrapped(estimates, centres), wrapped(raw, centres)
    sizes = np.bincount(codes, counts)
    return Forest(
        [f"{levels[code]} (n = {counted_as(sizes[code])})" for code in kept],
        *point_and_intervals([estimates], options.widths(), options.interval),
        outcome.label,
        name,
        point_name="New observation: median" if is_new else "Estimated mean",
        marks=raw,
        mark_name="Raw mean",
        rule=overall,
        rule_name="Mean of all rows",
        run=sheet.run,
        is_angle=outcome.is_angle,
    )


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_type("mean", "predictive", "link")
    groupings = (node.grouping.name for run in runs for node in run.model.nodes if node.grouping)
    if not (name := options.by or next(groupings, None)):
        raise InputError("there are no group terms to show the shrinkage of", remedy="Name a column with --by.")
    forests = []
    for run in sheet.each(runs):
        require_response(run, "shrinkage")
        for outcome in outcomes(run, options.of, options.type):
            if not has_raw_means(outcome.likelihood):
                cause = f"{outcome.name} is censored or in categories, so its groups have no raw means"
                raise InputError(cause, remedy="Try plot forest --effects group.")
            forests.append(_forest(sheet, outcome, name, options))
    draw_forests(sheet, forests, sort=True)
