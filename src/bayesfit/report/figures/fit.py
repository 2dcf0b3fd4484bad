"""The model over the data."""

from __future__ import annotations

from collections.abc import Sequence

from bayesfit.errors import listing
from bayesfit.posterior.new_rows import grouping_columns, levels_of
from bayesfit.posterior.run import Run
from bayesfit.report.figures.curves import Curves
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.targets import targets
from bayesfit.report.figures.view import FEW_VALUES, Roles, View, is_discrete, shown_predictors, varies_within

MOST_HELD = 12


def usual_columns(run: Run, taken: Sequence[str | None] = ()) -> tuple[str | None, str | None]:
    """Along the model's axis or its first number, in the colours of its first small category.

    Both vary within the columns that are `taken` for colours or panels.
    """
    model = run.model

    def is_free(name: str) -> bool:
        return all(varies_within(model, name, other) for other in taken)

    names = list(filter(is_free, shown_predictors(run)))
    categories = [name for name in names if is_discrete(model, name)]
    groupings = [name for node in model.nodes for name in grouping_columns(node) if is_free(name)]
    along = [model.axis.column] if model.axis else [name for name in names if name not in categories]
    x = next(iter(along + categories + groupings), None)
    return x, next((name for name in categories if name != x and len(levels_of(model, name)) <= FEW_VALUES), None)


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    for run in sheet.each(runs):
        shown, (x, by) = targets(run, options, None), usual_columns(run, [options.by, options.facet])
        facet = run.model.axis.by if run.model.axis else None
        if any(each.quantity.labels for each in shown):  # they have the colours
            by, facet = None, facet or by
        view = View(sheet, run.model, options, Roles(x, None if options.facet or facet else by, facet), len(shown))
        curves = Curves(sheet, run, view, shown, with_data=True)
        curves.draw()
        if held := view.held():
            sheet.run_caption(f"Held at {listing(held, MOST_HELD)}.")
