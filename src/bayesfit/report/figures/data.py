"""Figures of the rows themselves: each column's distribution, the response against each predictor, and classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError, Location
from bayesfit.formula.tree import names_in
from bayesfit.model.model import Model
from bayesfit.posterior.quantities import classes_of
from bayesfit.posterior.run import Run
from bayesfit.report.description import coded, described_columns, is_angle, numbers_of, split_rows
from bayesfit.report.figures.observed import facet_title, jitter, note_weights, require_response, sampled, samples_of
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import outcomes
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import COLOURS, MARKERS, colour, styled, tint

MOST_LEVELS = 24  # whose names fit along an axis
CLASS_DRAWS = 200  # only their mean is shown


def placed(
    model: Model, name: str, positions: Ints | slice = slice(None), where: Location | None = None
) -> tuple[Scale, Floats, Floats]:
    """A column's axis, the rows' places on it, and the same spread out around each level."""
    is_date = model.rows.column(name, where).is_date
    if (numbers := numbers_of(model, name)) is not None:
        return Scale(name, is_date=is_date, is_angle=is_angle(model, name)), numbers[positions], numbers[positions]
    codes, levels = coded(model, name)
    x = np.where(codes < 0, np.nan, codes)[positions]
    scale = Scale(name, levels=tuple(levels))
    if len(levels) > MOST_LEVELS:
        scale = Scale(f"{name} ({len(levels):,} levels)", is_bare=True)
    return scale, x, x + jitter(len(x), 0.25, seed=list(model.rows.columns).index(name))


@styled()
def data_figure(model: Model, by: str | None = None, columns: Sequence[str] = ()) -> Figure:
    """Draws the model's columns, unless others are chosen. `by` has colours, or an axis if it has many levels."""
    groups, levels = split_rows(model, by)
    if len(levels) > len(COLOURS):
        columns, groups, levels = [*(columns or model.used), by or ""], groups * 0, [""]
    known = described_columns(model, columns)
    names = known if columns else [name for name in known if name in model.used] or known
    outcomes = [name for name in names_in(*(each.response.tree for each in model.likelihoods)) if name in names]
    sheet, weights = Sheet(), model.weights
    note_weights(sheet, weights)
    names = list(sheet.first(names, "columns", "--column", 1 + len(outcomes)))
    for name in names:
        scale, x, _ = placed(model, name)
        x, rows = np.where(weights > 0, x, np.nan), Scale("Rows", name, is_whole=True, from_zero=True)
        if scale.is_bare:
            sizes = np.bincount(x[~np.isnan(x)].astype(int), weights[~np.isnan(x)])
            panel = sheet.panel(Scale(f"Rows per {name}", is_whole=True), replace(rows, label="Levels"))
            panel.histogram(sizes, "sizes", color=tint(COLOURS[0], 0.75))
        else:
            layers = (("rows", weights * (groups == k), {"color": tint(COLOURS[k], 0.75)}) for k in range(len(levels)))
            sheet.panel(scale, rows).stack(x, weights.sum(), layers)
    pairs = [(y, x) for y in outcomes for x in names if x not in outcomes]
    positions = sampled(sheet, np.flatnonzero(weights)) if pairs else np.arange(0)
    for outcome, name in pairs:
        (up, _, y), (across, _, x) = placed(model, outcome, positions), placed(model, name, positions)
        panel = sheet.panel(across, up)
        for k in range(len(levels)):
            own, look = groups[positions] == k, {"color": COLOURS[k], "marker": MARKERS[k]}
            panel.bubbles(x[own], y[own], weights[positions][own], "data", weights[positions], 3 * len(x), **look)
    for k, level in enumerate(levels if levels[1:] else []):
        sheet.point_key(facet_title(by, level), color=COLOURS[k], marker=MARKERS[k])
    return sheet.finish()


def classes(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws a mixture's rows along the response or a column, shared among the classes by their probabilities."""
    options.check_type("link")
    for run in sheet.each(runs):
        require_response(run, "classes")
        if not (mixtures := [each for each in outcomes(run, options.of, options.type) if each.likelihood.classes]):
            raise InputError(f"{run.path} is not a mixture, so it has no classes", remedy="Try plot check.")
        for outcome, sample in samples_of(sheet, mixtures, options, CLASS_DRAWS):
            likelihood, weights = outcome.likelihood, sample.weights
            response, chances = likelihood.response, classes_of(likelihood)(sample.scope).mean(axis=0)
            scale, x = outcome.scale(levels=tuple(response.levels)), outcome.observed(sample.scope.rows)
            if options.x:
                scale, x, _ = placed(run.model, options.x, sample.positions, Location.of_option("--x", options.x))
            edge = {"edgecolor": "white", "linewidth": 0.4}
            layers = (
                (name, weights * chances[:, k], edge | {"facecolor": colour(k)})
                for k, name in enumerate(likelihood.classes)
            )
            sheet.panel(scale, Scale("Rows", from_zero=True)).stack(x, weights.sum(), layers)
            for k, name in enumerate(likelihood.classes):
                sheet.area_key(name, color=colour(k))
    sheet.caption("Each row is shared among the classes by its probability of being in each.")
