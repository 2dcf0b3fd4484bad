"""Priors, alone or against the posterior, on the scale that each is stated on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesfit.arrays import Floats
from bayesfit.model.model import Model
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.scalar import Scalar
from bayesfit.posterior.run import Run
from bayesfit.report.figures.distributions import density_curve
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.panel import Panel
from bayesfit.report.figures.parameters import each_parameter
from bayesfit.report.figures.scale import Scale, bulk, height
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, ORANGE, styled, tint

PRIOR_DRAWS, POINTS = 20_000, 400  # enough for a smooth curve
WIDEST_VIEW = 8  # times the posterior's range, so that it never shrinks to a spike


class Priors:
    def __init__(self, model: Model, seed: int) -> None:
        self.table = model.parameters
        self.owners: dict[str, Parameter] = {name: each for each in self.table.parameters for name in each.names}
        count = max(1000, min(PRIOR_DRAWS, 10**7 // len(self.owners)))
        self.draws = self.table.centred(self.table.draw(np.random.default_rng(seed), count, with_latents=False))

    def label(self, name: str) -> str:
        centred = self.owners[name].name_at_means(name)
        return f"{centred} (predictors at their means)" if centred else name

    def span(self, name: str) -> tuple[float, float]:
        return bulk(self.draws[name], 4)

    def curve(self, name: str) -> Callable[[Floats], Floats] | None:
        """The density over its peak: exact where it involves no other parameter. None for a constant."""
        owner, (x, heights) = self.owners[name], density_curve(self.draws[name], self.span(name))
        if not len(x):
            return None
        if not isinstance(owner, Scalar) or owner.needs() or any(s.above is owner for s in self.table.scalars.values()):
            return lambda at: np.interp(at, x, heights / heights.max(), 0, 0)
        zeros = {other.name: 0.0 for other, _ in owner.centring}
        peak = owner.log_prior(zeros | {name: x}).max()
        return lambda at: np.minimum(np.exp(owner.log_prior(zeros | {name: at}) - peak), 1.1)

    def add(self, sheet: Sheet, name: str, span: tuple[float, float]) -> Panel:
        panel = sheet.panel(Scale(self.label(name)), height(name), str(self.owners[name].prior))
        if curve := self.curve(name):
            margin = 0.03 * (span[1] - span[0])
            x = np.linspace(span[0] - margin, span[1] + margin, POINTS)
            heights = curve(x)
            if panel.x.is_log and self.draws[name].min() > 0:  # the density of the logarithm
                x, heights = density_curve(self.draws[name], is_log=True)
                heights = heights / heights.max()
            panel.band(x, 0, heights, "prior area", color=tint(ORANGE, 0.2))
            panel.line(x, heights, "prior", color=ORANGE, zorder=3)
            panel.cover(y=[1])
        else:
            panel.rule("prior", x=float(self.draws[name][0]), color=ORANGE, linestyle="-", linewidth=1.5)
        return panel


def _view(prior: tuple[float, float], posterior: tuple[float, float]) -> tuple[float, float]:
    low, high = min(prior[0], posterior[0]), max(prior[1], posterior[1])
    width = min(high - low, WIDEST_VIEW * (posterior[1] - posterior[0]))
    start = max(low, min((posterior[0] + posterior[1] - width) / 2, high - width))
    return start, start + width


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    priors = {run: Priors(run.model, run.seed if options.seed is None else options.seed) for run in runs}
    centred = {run: run.model.parameters.centred(run.values) for run in runs}
    for run, name, _ in each_parameter(sheet, runs, Options(pars=options.pars, effects="population")):
        own, values = priors[run], centred[run][name]
        panel = own.add(sheet, name, own.span(name) if run.is_prior else _view(own.span(name), bulk(values)))
        x, heights = density_curve(values, is_log=panel.x.is_log and own.draws[name].min() > 0)
        if len(x) and not run.is_prior:
            panel.band(x, 0, heights / heights.max(), "posterior area", color=BLUE, alpha=0.35)
            panel.line(x, heights / heights.max(), "posterior", linewidth=1.2)
            sheet.area_key("Posterior", color=tint(BLUE, 0.5))
    sheet.line_key("Prior", color=ORANGE)
    sheet.caption("Each curve is scaled to its own peak. A wide prior is shown only near the posterior.")


@styled()
def priors_figure(model: Model) -> Figure:
    """Draws the priors alone, before any fit."""
    sheet, priors = Sheet(), Priors(model, 0)
    for name in sheet.first(model.parameters.names, "parameters", "plot prior --pars, after prior-predict,"):
        priors.add(sheet, name, priors.span(name))
    return sheet.finish()
