"""The prior, likelihood and posterior of the grid method: curves for one parameter, heat maps for pairs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import AxesImage

from bayesfit.arrays import Floats
from bayesfit.data.read import read_bytes, read_table
from bayesfit.errors import InputError
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import of_columns
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.scale import Scale, height
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import BLUE, INK, ORANGE, Look, tint

LOOKS: dict[str, Look] = {
    "Prior": {"color": ORANGE},
    "Likelihood": {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 1.1, "zorder": 3},
    "Posterior": {"color": BLUE, "linewidth": 2},
}
HEAT = LinearSegmentedColormap.from_list("heat", ["white", BLUE, "#002a42"])


def _read(run: Run) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Each parameter's points, and the three surfaces over them."""
    if run.method != "grid":
        remedy = "Set sampler.method to grid, or try plot prior."
        raise InputError(f"{run.path} was not fitted on a grid", remedy=remedy)
    with run.damage():
        axes = {name: np.linspace(*spacing) for name, spacing in run.record["sampling"]["grid"].items()}
        table = read_table(read_bytes(run.path / "grid.csv"), "grid.csv")
        surfaces = [table.numbers(name).reshape(*map(len, axes.values())) for name in list(table.columns)[-3:]]
    return axes, dict(zip(LOOKS, surfaces, strict=True))


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    for run in sheet.each(runs):
        axes, surfaces = _read(run)
        names = of_columns(axes).matching(options.pars).names
        for shown in itertools.combinations(names, min(2, len(names))):
            others = tuple(i for i, name in enumerate(axes) if name not in shown)
            sums = {name: surface.sum(axis=others) for name, surface in surfaces.items()}
            if others:
                sheet.caption("Summed over the other parameters.")
            x, *y = (axes[name] for name in shown)
            if not y:
                panel = sheet.panel(Scale(shown[0], is_tight=True), height(shown))
                panel.band(x, 0, sums["Posterior"] / (x[1] - x[0]), "posterior area", color=tint(BLUE, 0.2))
                for name, values in sums.items():
                    panel.line(x, values / (x[1] - x[0]), name.lower(), key=name, **LOOKS[name])
                sheet.caption("Each curve has an area of one over the grid.")
                continue
            sheet.ncol = options.ncol or len(LOOKS)
            left, right, low, high = (at[end] + (end + 0.5) * (at[0] - at[1]) for at in (x, y[0]) for end in (0, -1))
            for name, values in sums.items():
                panel = sheet.panel(Scale(shown[0], is_tight=True), Scale(shown[1], is_tight=True), name, (2.1, 2.1))
                image = AxesImage(panel.axes, cmap=HEAT, origin="lower", extent=(left, right, low, high))
                image.set(data=values.T, clim=(0, values.max()), label=name.lower())
                panel.axes.add_image(image)
                panel.cover([left, right], [low, high])
                panel.record(name.lower(), x=x[:, None], y=y[0], value=values)
            sheet.caption("Darker is higher, from white at zero to each panel's own peak.")
