"""The basis functions of each spline or polynomial: as they are, or weighted by their coefficients and summed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.bases import Basis
from bayesfit.errors import InputError
from bayesfit.formula.tree import label, show
from bayesfit.model.model import Model
from bayesfit.posterior.intervals import interval_of
from bayesfit.posterior.run import Run
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.panel import Panel
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, INK, ORANGE
from bayesfit.terms.linear import Linear

POINTS, DRAWS = 300, 1000  # enough for a smooth curve and a steady band
STYLES = ("weighted", "unweighted")


def bases(model: Model) -> Iterator[tuple[Basis, list[str]]]:
    """Each basis that is a term on its own, with the names of its coefficients."""
    for term in (node for node in model.nodes if isinstance(node, Linear)):
        for tree, basis in term.design.variables.items():
            pairs = zip(term.scalars, term.columns, strict=True)
            if isinstance(basis, Basis) and (names := [s.name for s, column in pairs if column.product == (tree,)]):
                yield basis, names


def _weighted(sheet: Sheet, panel: Panel, run: Run, x: Floats, functions: Floats, names: list[str]) -> None:
    weights = np.column_stack([run.values[name] for name in names])
    totals = np.sort(weights[run.thinned(DRAWS)] @ functions.T, axis=0)
    panel.rule("zero", y=0)
    panel.band(x, *interval_of(totals, 0.95), "sum 0.95", color=BLUE, alpha=0.2)
    panel.lines(x, (functions * weights.mean(axis=0)).T, "weighted", color=ORANGE, alpha=0.9, linewidth=1)
    panel.line(x, functions @ weights.mean(axis=0), "sum", linewidth=1.8, zorder=3)
    sheet.line_key("Weighted basis function", color=ORANGE, linewidth=1)
    sheet.line_key("Their sum", color=BLUE, linewidth=1.8)
    sheet.area_key("95% interval", color=BLUE, alpha=0.2)
    sheet.caption("The sum is this term's part of the linear predictor, without the intercept.")


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_style("basis", STYLES)
    for run in sheet.each(runs):
        if not (found := list(bases(run.model))):
            raise InputError(f"{run.path} has no term bs(), ns() or poly()", remedy="plot effects shows any term.")
        for basis, names in sheet.first(found, "terms", "plot effects"):
            fitted = run.model.columns.finite(basis.axis)
            x = np.linspace(fitted.min(), fitted.max(), POINTS)
            scale = Scale(label(basis.axis), is_date=run.model.columns.column(basis.axis).is_date)
            if options.style == "unweighted":
                panel = sheet.panel(scale, Scale("Basis function"), show(basis.call))
                panel.lines(x, basis.at(x).T, "unweighted", color=ORANGE, alpha=0.9, linewidth=1)
                sheet.line_key("Basis function", color=ORANGE, linewidth=1)
            else:
                panel = sheet.panel(scale, Scale("Basis function × weight"), show(basis.call))
                _weighted(sheet, panel, run, x, basis.at(x), names)
            if knots := sorted(set(basis.state.get("knots", ()))):
                look = {"color": INK, "marker": "^", "linestyle": "none", "markersize": 4, "markeredgewidth": 0}
                panel.rug(knots, "knots", 0.015, key="Knot", **look)
