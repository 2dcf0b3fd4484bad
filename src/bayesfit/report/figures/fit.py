"""The model along its predictors: over the data, or one conditional effect at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesfit.errors import InputError, listing
from bayesfit.formula.expand import is_group
from bayesfit.formula.tree import names_in, summands
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import grouping_columns, levels_of, read_grid, size_of
from bayesfit.posterior.run import Run
from bayesfit.report.figures.curves import Curves
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.targets import targets
from bayesfit.report.figures.view import FEW_VALUES, Roles, View, is_discrete, shown_predictors, varies_within

MOST_HELD = 12  # columns whose values a caption lists


def _usual_columns(run: Run, taken: Sequence[str | None] = ()) -> tuple[str | None, str | None]:
    """The columns to run along and to colour by: the model's axis or first number, and its first small category.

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


def fit(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    for run in sheet.each(runs):
        shown, (x, by) = targets(run, options, None), _usual_columns(run, [options.by, options.facet])
        facet = run.model.axis.by if run.model.axis else None
        if any(each.quantity.labels for each in shown):  # they have the colours
            by, facet = None, facet or by
        view = View(sheet, run.model, options, Roles(x, None if options.facet or facet else by, facet), len(shown))
        Curves(sheet, run, view, shown, with_data=True).draw()
        if held := view.held():
            sheet.run_caption(f"Held at {listing(held, MOST_HELD)}.")


def _partners(model: Model, name: str, names: Sequence[str]) -> list[str]:
    """The predictors that share a term with this one, and could have a colour for each value."""
    terms = (names_in(part) for tree in model.trees for _, part in summands(tree) if not is_group(part))
    together = ({*term, *model.steps.sources(term)} for term in terms)
    sharing = {other for term in together if name in term for other in term}
    found = [other for other in names if other != name and other in sharing]
    return [other for other in found if not is_discrete(model, other) or len(levels_of(model, other)) <= FEW_VALUES]


def effects(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    """Draws the mean along each predictor in turn, with the others at typical values."""
    for run in sheet.each(runs):
        model, shown = run.model, targets(run, options, "mean")
        known, given = shown_predictors(run), read_grid(options.grid, model)
        fixed = [options.by, options.facet, *(name for name, values in given.items() if size_of(values) == 1)]
        names = [options.x] if options.x else [name for name in known if name not in fixed]
        names = [name for name in names if options.x or varies_within(model, name, options.facet)]
        if not names:
            cause = f"{run.path} has no predictor to show the effect of"
            raise InputError(cause, remedy="Try plot fit or plot shrinkage.")
        names = list(sheet.first(names, "predictors", "--x", len(shown)))
        # One legend serves all panels, so one column alone has colours.
        partners = (other for name in names for other in _partners(model, name, known) if other not in fixed)
        by = min(partners, key=lambda other: not is_discrete(model, other), default=None)
        held: list[str] = []
        for name in names:
            own = by if by in _partners(model, name, known) and not options.by else None
            view = View(sheet, model, replace(options, x=name), Roles(name, own), len(shown) * len(names))
            Curves(sheet, run, view, shown, with_data=False, is_coloured=bool(by)).draw()
            held += view.held()
        if held:
            sheet.run_caption(f"Where not varied, held at {listing(dict.fromkeys(held), 2 * MOST_HELD)}.")
