"""An evenly spaced grid over a few parameters, with the posterior at its points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.interface import Reporter
from bayesfit.inference.natural import Points, log_likelihood
from bayesfit.parameters.simplex import Simplex


@dataclass(frozen=True)
class GridAxis:
    """Along one parameter: the points, and the edges of the cells that they stand for."""

    points: Floats
    edges: Floats

    @classmethod
    def filling(cls, low: float, high: float, count: int) -> GridAxis:
        """Puts the points at the cells' middles, so that none is on a bound."""
        edges = np.linspace(low, high, count + 1)
        return cls((edges[:-1] + edges[1:]) / 2, edges)

    @classmethod
    def through(cls, low: float, high: float, count: int, bounds: tuple[float, float]) -> GridAxis:
        """Puts a point at each end, with half a cell."""
        points = np.linspace(low, high, count)
        return cls(points, np.clip([low, *(points[:-1] + points[1:]) / 2, high], *bounds))

    @property
    def span(self) -> tuple[float, float]:
        return self.edges[0], self.edges[-1]

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    def within(self, low: float, high: float) -> Floats:
        """The share of each cell that lies in a range."""
        return np.diff(self.edges.clip(low, high)) / self.widths


def free_names(compiled: CompiledModel) -> list[str]:
    """The results that fix all the others: constants and a simplex's last share are left out."""
    moving = (parameter for parameter in compiled.parameters.parameters if parameter.prior.kind != "constant")
    return [name for each in moving for name in (each.names[:-1] if isinstance(each, Simplex) else each.names)]


def completed(compiled: CompiledModel, free: Points) -> Points:
    table, values, count = compiled.parameters, dict(free), len(next(iter(free.values())))
    for parameter in table.in_order:
        if isinstance(parameter, Simplex):
            values[parameter.names[-1]] = 1 - sum((values[name] for name in parameter.names[:-1]), np.zeros(count))
        elif parameter.prior.kind == "constant":
            values.update(parameter.draw(np.random.default_rng(0), count, values))
    return table.uncentred(values) | free


def _product(axes: dict[str, Floats]) -> Points:
    return dict(zip(axes, map(np.ravel, np.meshgrid(*axes.values(), indexing="ij")), strict=True))


def _parts(compiled: CompiledModel, free: Points, reporter: Reporter) -> Floats:
    points = completed(compiled, free)
    with np.errstate(all="ignore"):
        prior = compiled.parameters.log_prior(points)
    return np.array([prior, log_likelihood(compiled, points, prior > -np.inf, reporter)])


class Lattice:
    """Arrays are flat, with the last parameter varying fastest."""

    def __init__(self, compiled: CompiledModel, axes: dict[str, GridAxis], reporter: Reporter = Reporter()) -> None:
        self.axes, self.shape = axes, tuple(len(cells.points) for cells in axes.values())
        self.points = _product({name: cells.points for name, cells in axes.items()})
        parts = _parts(compiled, self.points, reporter)
        # Where a density is infinite or undefined, as beta(0.5, 0.5) is at 0, the cell's middle stands in.
        if (spikes := ~(parts < np.inf).all(axis=0)).any():
            middles = _product({name: cells.edges[:-1] + cells.widths / 2 for name, cells in axes.items()})
            parts[:, spikes] = _parts(compiled, {name: values[spikes] for name, values in middles.items()}, reporter)
        self.log_prior, self.log_likelihood = np.where(np.isfinite(parts), parts, -np.inf)
        self.log_posterior = self.log_prior + self.log_likelihood
        with np.errstate(divide="ignore"):
            volumes = reduce(np.add.outer, [np.log(cells.widths) for cells in axes.values()]).ravel()
        self.log_mass = float(np.logaddexp.reduce(self.log_posterior + volumes))
        self.is_empty = self.log_mass == -np.inf
        self.shares = np.exp(self.log_posterior + volumes - (0 if self.is_empty else self.log_mass))

    def marginal(self, name: str) -> Floats:
        others = tuple(place for place, other in enumerate(self.axes) if other != name)
        return self.shares.reshape(self.shape).sum(axis=others)

    def scatter(self, cells: Floats, rng: np.random.Generator) -> Points:
        """A point anywhere within each of these cells."""
        places = zip(self.axes.items(), np.unravel_index(cells, self.shape), strict=True)
        return {name: axis.edges[i] + axis.widths[i] * rng.random(len(i)) for (name, axis), i in places}
