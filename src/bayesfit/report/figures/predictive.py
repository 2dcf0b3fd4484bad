"""What the model predicts for each of some rows: a density or intervals."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError, listing
from bayesfit.model.model import Model
from bayesfit.posterior.angles import wrapped
from bayesfit.posterior.new_rows import Rows, fitted_rows, grid_rows, new_rows, settable
from bayesfit.posterior.predict import draws_of, notes_on, scope_for, summary_of
from bayesfit.posterior.quantities import Quantity, quantities
from bayesfit.posterior.run import Run
from bayesfit.report.figures.forest import Forest, draw_forests
from bayesfit.report.figures.observed import sampled
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import link_label, outcome_of
from bayesfit.report.figures.parameters import density_keys
from bayesfit.report.figures.ribbons import Ribbon
from bayesfit.report.figures.scale import Scale, height
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import percent
from bayesfit.report.figures.view import Split
from bayesfit.terms.node import Scope

STYLES = ("density", "intervals")
FEW_ROWS, MOST_ROWS = 8, 5000  # up to the first, each row has a panel for its density


def _rows(model: Model, options: Options) -> Rows:
    if options.grid:
        return grid_rows(model, options.grid)
    return fitted_rows(model) if options.new is None else new_rows(model, options.new)


def _labels(model: Model, rows: Rows, positions: Ints) -> tuple[str, list[str]]:
    """The columns that tell the rows apart, and each row's values of them; or else line numbers."""
    given = rows.given.take(positions)
    texts = {name: given.columns[name].texts() for name in settable(model) if name in given}
    varying = {name: cells for name, cells in texts.items() if len(set(cells)) > 1} or texts
    if not 0 < len(varying) <= 3:
        return f"Line of {given.source}", [str(line) for line in given.lines]
    short = [
        [f"{float(c):.6g}" if given.columns[name].codes is None and c else c for c in cells]
        for name, cells in varying.items()
    ]
    return ", ".join(varying), [", ".join(cells) for cells in zip(*short, strict=True)]


def _chosen(run: Run, rows: Rows, options: Options) -> Iterator[tuple[Quantity, Floats | None]]:
    """Each quantity, named for an axis, with what was observed. A category has no interval, so its probability does."""
    kind = options.type or "predictive"
    for quantity in quantities(run.model, kind, options.of or None):
        outcome = outcome_of(run, quantity)
        if kind == "link":
            yield replace(quantity, name=link_label(run, quantity.name)), None
        elif outcome and kind in ("predictive", "mean") and outcome.likelihood.family.is_one_category:
            yield replace(outcome.mean, name=outcome.label), None
        elif kind != "predictive":
            yield replace(quantity, name=f"{quantity.name} ({kind})"), None
        else:
            is_observed = outcome and not quantity.labels and outcome.likelihood.response.is_in(rows.table)
            yield quantity, outcome.observed(rows.table) if outcome and is_observed else None


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_style("predictive", STYLES)
    forests, style = list[Forest](), options.style or ("intervals" if options.sort else None)
    if options.sort and style == "density":
        raise InputError("--sort is for the style intervals", remedy="Leave out --sort or --style.")
    for run in sheet.each(runs):
        model, rows = run.model, _rows(run.model, options)
        chosen = list(_chosen(run, rows, options))
        positions = sampled(sheet, np.arange(len(rows.table)), MOST_ROWS)
        noun, labels = _labels(model, rows, positions)
        scope = scope_for(run, rows, options.groups, options.ndraws, options.seed)
        scope = scope if len(positions) == len(rows.table) else scope.chunk(positions)
        given = rows.given.columns if options.grid else {}
        if held := [Split.of(name, column).held for name, column in given.items() if len(set(column.texts())) == 1]:
            sheet.run_caption(f"Held at {listing(held, 12)}.")
        sheet.caption(*notes_on(model, rows, scope))
        is_few = len(labels) <= FEW_ROWS and not any(quantity.labels for quantity, _ in chosen)
        style = style or ("density" if is_few else "intervals")
        for quantity, observed in chosen:
            if style == "density":
                _densities(sheet, model, scope, quantity, [f"{noun} = {label}" for label in labels], options)
            else:
                marks = None if observed is None else observed[positions]
                blank = Forest(labels, np.empty(0), {}, quantity.name, noun, marks=marks, mark_name="Observed")
                forests += _forests(replace(blank, run=sheet.run), model, scope, quantity, options)
    if forests:
        draw_forests(sheet, forests, options.sort)
    else:
        density_keys(sheet, options)


def _densities(
    sheet: Sheet, model: Model, scope: Scope, quantity: Quantity, titles: list[str], options: Options
) -> None:
    categories = [f", {label}" for label in quantity.labels] or [""]
    titles = list(sheet.first(titles, "rows", "--new or --grid", len(categories)))
    scope = scope if len(titles) == len(scope.rows) else scope.chunk(np.arange(len(titles)))
    draws = draws_of(model, scope, quantity).reshape(scope.draws, -1)
    for (title, category), values in zip(itertools.product(titles, categories), draws.T, strict=True):
        across = Scale(quantity.name, is_angle=quantity.is_angle)
        panel = sheet.panel(across, height((title, category)), title + category, is_wide=True)
        panel.density(values, options.widths(), options.interval)


def _forests(blank: Forest, model: Model, scope: Scope, quantity: Quantity, options: Options) -> Iterator[Forest]:
    """Fills in a forest that has only its labels and marks, once for each category."""
    probs, marks = options.widths(), blank.marks
    found = summary_of(model, scope, quantity, probs, options.interval)
    for k, category in enumerate(quantity.labels or [""]):
        median, *ends = (part[..., k] if quantity.labels else part for part in (found.median, found.lower, found.upper))
        ribbon = Ribbon(median, *ends)
        if quantity.is_angle:
            ribbon, marks = ribbon.turned(median), None if marks is None else wrapped(marks, median)
        intervals = {f"{percent(prob)} interval": (ribbon.lower[i], ribbon.upper[i]) for i, prob in enumerate(probs)}
        yield replace(blank, point=median, intervals=intervals, title=category, marks=marks, is_angle=quantity.is_angle)
