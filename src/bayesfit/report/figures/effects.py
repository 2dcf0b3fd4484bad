"""Conditional effects: the mean along each predictor in turn, with the others at typical values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesfit.errors import InputError, listing
from bayesfit.formula.expand import is_group
from bayesfit.formula.tree import names_in, summands
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import levels_of, read_grid, size_of
from bayesfit.posterior.run import Run
from bayesfit.report.figures.curves import Curves
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.targets import targets
from bayesfit.report.figures.view import FEW_VALUES, Roles, View, is_discrete, shown_predictors, varies_within

MOST_HELD = 24


def _partners(model: Model, name: str, names: Sequence[str]) -> list[str]:
    """The predictors that share a term with this one, and could have a colour for each value."""
    terms = (names_in(part) for tree in model.trees for _, part in summands(tree) if not is_group(part))
    together = ({*term, *model.steps.sources(term)} for term in terms)
    sharing = {other for term in together if name in term for other in term}
    found = [other for other in names if other != name and other in sharing]
    return [other for other in found if not is_discrete(model, other) or len(levels_of(model, other)) <= FEW_VALUES]


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    for run in sheet.each(runs):
        model, shown = run.model, targets(run, options, "mean")
        known, given = shown_predictors(run), read_grid(options.grid, model)
        fixed = [options.by, options.facet, *(name for name, values in given.items() if size_of(values) == 1)]
        names = [options.x] if options.x else [name for name in known if name not in fixed]
        names = [name for name in names if options.x or varies_within(model, name, options.facet)]
        if not names:
            raise InputError(
                f"{run.path} has no predictor to show the effect of", remedy="Try plot fit or plot shrinkage."
            )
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
            sheet.run_caption(f"Where not varied, held at {listing(dict.fromkeys(held), MOST_HELD)}.")
