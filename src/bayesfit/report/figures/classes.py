"""A mixture's rows along the response or a column, shared out among the classes by their probabilities."""

from __future__ import annotations

from collections.abc import Sequence

from bayesfit.errors import InputError, Location
from bayesfit.posterior.quantities import classes_of
from bayesfit.posterior.run import Run
from bayesfit.report.figures.data import placed
from bayesfit.report.figures.observed import require_response, samples_of
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import outcomes
from bayesfit.report.figures.scale import Scale
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import colour

DRAWS = 200  # only their mean is shown


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    options.check_type("link")
    for run in sheet.each(runs):
        require_response(run, "classes")
        if not (mixtures := [each for each in outcomes(run, options.of, options.type) if each.likelihood.classes]):
            raise InputError(f"{run.path} is not a mixture, so it has no classes", remedy="Try plot check.")
        for outcome, sample in samples_of(sheet, mixtures, options, DRAWS):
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
