"""The few figures that suit a run, which a fit writes and a report shows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bayesfit.data.bases import Spline
from bayesfit.errors import Mistakes
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import grouping_columns
from bayesfit.posterior.run import Run
from bayesfit.report.figures.basis import bases
from bayesfit.report.figures.forest import QUICK_NAMED
from bayesfit.report.figures.meta_analysis import is_meta_analysis
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.registry import draw_sheet
from bayesfit.report.figures.shrinkage import has_raw_means
from bayesfit.report.figures.style import QUICK_DPI, render, styled
from bayesfit.report.figures.view import is_discrete, shown_predictors

# With more predictors than the first, a panel for each would say little, so the clearest slopes are shown.
MOST_PREDICTORS, CLEAREST = 50, 20


@dataclass(frozen=True)
class Choice:
    name: str  # of its file
    kind: str
    about: str
    options: Options = Options()


def _clearest_slopes(run: Run) -> list[str]:
    """Patterns for the slopes whose means lie the most sds from zero."""
    draws = {each.name: run.values[each.name] for own in run.model.parameters.slopes.values() for each in own.scalars}
    clarity = {name: abs(values.mean()) / values.std() for name, values in draws.items() if values.std()}
    return [f"^{re.escape(name)}$" for name in sorted(clarity, key=clarity.__getitem__)[-CLEAREST:]]


def _curves(run: Run, model: Model) -> Iterator[Choice]:
    names, axis = shown_predictors(run), model.axis
    numbers = [name for name in names if not is_discrete(model, name)]
    lines = "Regression lines drawn from the priors."
    # Raw data say little about one predictor's curve if several others vary.
    if axis or (names and len(numbers) <= 1 and len(names) <= 2):
        yield Choice("fit", "fit", lines if run.is_prior else "The model over the data.")
    elif len(names) > MOST_PREDICTORS and (pars := _clearest_slopes(run)):
        yield Choice("slopes", "forest", "The slopes that lie the most sds from zero.", Options(pars=pars, sort=True))
    elif names:
        yield Choice("effects", "effects", lines if run.is_prior else "The mean along each predictor in turn.")
    if axis and not run.is_prior:
        groupings = (grouping_columns(node) for node in model.nodes if node.grouping)
        if axis.change_points and (facet := next((own[0] for own in groupings if len(own) == 1), None)):
            yield Choice("fit-by-group", "fit", f"The same for each {facet}.", Options(facet=facet))
        if ode := model.document.spec.ode:
            yield Choice("states", "fit", "The states of the equations.", Options(of=list(ode.states)))


def suited(run: Run) -> Iterator[Choice]:
    model, source = run.model, "prior" if run.is_prior else "posterior"
    yield from _curves(run, model)
    yield Choice("density", "density", f"Each parameter's {source} density.")
    if run.method == "grid":
        yield Choice("grid", "grid", "The prior, the likelihood and the posterior on the grid.")
    if not run.is_prior:
        if any(isinstance(basis, Spline) for basis, _ in bases(model)):
            yield Choice("basis", "basis", "The spline's basis functions, each times its coefficient.")
        if any(likelihood.classes for likelihood in model.likelihoods):
            yield Choice("classes", "classes", "The rows, shared among the classes.")
        if is_meta_analysis(run) and len(model.rows) <= QUICK_NAMED:
            yield Choice("forest", "forest", "Each study as observed and as estimated, and the pooled effect.")
        elif any(node.grouping for node in model.nodes):
            if all(map(has_raw_means, model.likelihoods)) and not model.axis:
                yield Choice("shrinkage", "shrinkage", "Each group's estimate, against the raw mean of its rows.")
            else:
                yield Choice("groups", "forest", "Each group's deviation.", Options(effects="group", sort=True))
    against = ", against the observed ones" if model.is_measured else ""
    yield Choice("check", "check", f"Responses simulated from the {source}{against}.")
    if "diverging" in run.stats:
        yield Choice("trace", "trace", "The draws of each chain in order. Chains that agree overlap, with no trend.")
        if (run.diagnostics.divergences or model.document.spec.nonlinear) and len(run.parameters) > 1:
            yield Choice("pairs", "pairs", "The parameters against each other, with any steps that diverged.")


def for_a_report(run: Run) -> Iterator[Choice]:
    """The figures that suit the run, and those that a fit has no time for."""
    for choice in suited(run):
        if choice.kind == "basis":
            yield Choice("unweighted", "basis", "The spline's basis functions.", Options(style="unweighted"))
        if choice.kind == "check" and is_meta_analysis(run):
            yield Choice("funnel", "funnel", "Each study's estimate against its standard error.")
        yield choice


def write_default_figures(run: Run, folder: Path) -> None:
    """Writes the figures that suit the run. One that the model refuses does not cost the others."""
    folder.mkdir(exist_ok=True)
    mistakes = Mistakes()
    with styled():
        for choice in suited(run):
            with mistakes.caught():
                figure = draw_sheet(choice.kind, [run], replace(choice.options, is_quick=True)).figure
                (folder / f"{choice.name}.png").write_bytes(render(figure, "png", QUICK_DPI))
    mistakes.check()
