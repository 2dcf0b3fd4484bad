"""The grid approximation: prior times likelihood at evenly spaced points, and draws from their cells."""

from __future__ import annotations

import math

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.compiler.plan import PLAIN
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import InputError, listing, suggest
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.inference.grid_range import fixed_bounds, survey
from bayesfit.inference.lattice import GridAxis, Lattice, completed, free_names
from bayesfit.inference.natural import Points, log_posterior, refuse_latents, take
from bayesfit.inference.result import Result, planned_draws
from bayesfit.inference.weights import FEWEST_PROPOSALS

DEFAULT_POINTS = {1: 500, 2: 100, 3: 40, 4: 20}  # along each parameter, by their number
MAX_POINTS, MAX_CELLS = 2 * 10**6, 5 * 10**9  # the second is points times rows
MAX_REFINED = 10**6  # points of a grid that is made finer unasked
MAX_CUT_OFF = 0.01  # of the posterior, which a given range may leave out
MAX_MISPLACED = 0.1  # times the root of the number of parameters; cells one sd wide reach it
MAX_REDRAWS = 30  # for a draw that falls outside a moving bound, before its cell's own point serves
COLUMNS = ("prior", "likelihood", "posterior")


def _given_axes(compiled: CompiledModel, names: list[str]) -> dict[str, GridAxis]:
    """Refuses, before any work, a grid that cannot be made."""
    document, given = compiled.document, compiled.document.spec.sampler.grid
    if len(names) > max(DEFAULT_POINTS):
        cause = f"a grid takes at most {max(DEFAULT_POINTS)} parameters, and this model has {len(names)}"
        remedy = "Use method: laplace or nuts, or fix some with constant()."
        raise InputError(f"{cause}: {listing(names)}", document.at("sampler", "method"), remedy)
    for name, (low, high, count) in given.items():
        where = document.key_at("sampler", "grid", name)
        if name not in names:
            raise InputError(f'no free parameter named "{name}"', where, suggest(name, names, "The grid covers"))
        if not (0 < high - low < math.inf and count >= 2):
            remedy = f"Write the lowest value, the highest, and two or more points, as in {name}: [4, 9, 200]."
            raise InputError(f"the grid of {name} is empty", where, remedy)
    counts = [given[name][2] if name in given else DEFAULT_POINTS[len(names)] for name in names]
    if math.prod(counts) > (most := min(MAX_POINTS, MAX_CELLS // compiled.row_count)):
        size = " x ".join(f"{count:,}" for count in counts)
        cause = f"a grid of {size} points is too large: on {compiled.row_count:,} rows the limit is {most:,} in all"
        where = document.key_at("sampler", "grid" if given else "method")
        raise InputError(cause, where, "Give fewer points under sampler.grid, or use method: laplace or nuts.")
    return {name: GridAxis.through(*given[name], fixed_bounds(compiled, name)) for name in given}


def _draw(compiled: CompiledModel, lattice: Lattice, count: int, rng: np.random.Generator) -> tuple[Points, float]:
    """Draws spread within their cells, and the share that is misplaced by taking each cell for level."""
    cells = rng.choice(len(lattice.shares), count, p=lattice.shares / lattice.shares.sum())
    free, pending = lattice.scatter(cells, rng), np.arange(count)
    density = log_posterior(compiled, completed(compiled, free))
    ratios = _scaled(density - lattice.log_posterior[cells])
    for _ in range(MAX_REDRAWS):  # A bound that moves with another parameter can cross a cell.
        if not len(pending := pending[density == -np.inf]):
            break
        fresh = lattice.scatter(cells[pending], rng)
        density = log_posterior(compiled, completed(compiled, fresh))
        for name, values in fresh.items():
            free[name][pending] = np.where(density > -np.inf, values, lattice.points[name][cells[pending]])
    return completed(compiled, free), float(np.abs(ratios - 1 / count).sum() / 2)


def _scaled(logs: Floats) -> Floats:
    """Turns logarithms into probabilities that sum to one, unless all are zero."""
    return np.exp(logs - np.logaddexp.reduce(logs)) if np.isfinite(logs).any() else np.zeros(len(logs))


def _cut_off(lattice: Lattice, whole: Lattice, given: dict[str, GridAxis]) -> list[str]:
    ranges = {name: cells.span for name, cells in given.items()}
    inside = whole.shares.reshape(whole.shape)
    for name, cells in whole.axes.items():
        inside = np.tensordot(cells.within(*ranges.get(name, (-np.inf, np.inf))), inside, 1)
    lost = 1 - float(inside)
    if lattice.log_mass > whole.log_mass + 1:  # The given range holds a mode that the survey did not find.
        lost *= math.exp(whole.log_mass - lattice.log_mass)
    if lost <= MAX_CUT_OFF:
        return []
    name = min(ranges, key=lambda name: whole.marginal(name) @ whole.axes[name].within(*ranges[name]))
    low, high = whole.axes[name].span
    return [
        f"The grid cuts off {lost:.1%} of the posterior, most of all along {name}. Widen that range towards "
        f"{low:.4g} to {high:.4g}, or leave it out of sampler.grid to have it found."
    ]


def _too_coarse(lattice: Lattice, points: Points, misplaced: float) -> str:
    names = list(lattice.axes)
    correlations = np.triu(np.atleast_2d(np.corrcoef([points[name] for name in names])), 1)
    i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    remedy = "Give more points or a narrower range under sampler.grid"
    if abs(correlations[i, j]) > 0.9:
        remedy = f"{names[i]} and {names[j]} form a narrow ridge: centre the predictors, give more points"
    return f"The grid is too coarse: about {misplaced:.0%} of the draws are misplaced. {remedy}, or use method: nuts."


def _table(lattice: Lattice) -> Frame:
    logs = (lattice.log_prior, lattice.log_likelihood, lattice.log_posterior)
    points = {f"{name}_" if name in COLUMNS else name: values for name, values in lattice.points.items()}
    return points | dict(zip(COLUMNS, map(_scaled, logs), strict=True))


def sample(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    refuse_latents(compiled, "method: grid")
    rng, (chains, draws), names = np.random.default_rng(seed), planned_draws(compiled), free_names(compiled)
    given = _given_axes(compiled, names) if names else {}
    whole, is_found = survey(compiled, names, rng)
    count, unaided = DEFAULT_POINTS[len(names)], len(names) - len(given)
    room = min(MAX_REFINED, MAX_CELLS // 10 // compiled.row_count) / math.prod(len(c.points) for c in given.values())
    finest = int(room ** (1 / unaided) + 1e-9) if unaided else 0
    while True:
        axes = {name: given.get(name) or GridAxis.filling(*whole.axes[name].span, count) for name in names}
        lattice = Lattice(compiled, axes, reporter)
        if lattice.is_empty:
            remedy = "Give ranges under sampler.grid that the priors and the data allow."
            where = compiled.document.key_at("sampler", "grid" if given else "method")
            raise InputError("the posterior is zero at every point of the grid", where, remedy)
        points, misplaced = _draw(compiled, lattice, max(chains * draws, FEWEST_PROPOSALS), rng)
        is_coarse = misplaced > MAX_MISPLACED * math.sqrt(len(names))
        if not is_coarse or count >= finest:
            break
        count = min(3 * count, finest)
    problems = _cut_off(lattice, whole, given) if given and not whole.is_empty else []
    if unaided and not is_found:
        problems.append("No range was found that holds the posterior. Tighten the priors, or use method: nuts.")
    if is_coarse:
        problems.append(_too_coarse(lattice, points, misplaced))
    ranges = {name: [*cells.points[[0, -1]].tolist(), len(cells.points)] for name, cells in axes.items()}
    spans = ", ".join(f"{name} from {low:.4g} to {high:.4g}" for name, (low, high, _) in ranges.items())
    verdict = f"Independent draws from a grid of {' x '.join(map(str, lattice.shape))} points: {spans}."
    found = Diagnostics(chains * draws, problems=problems, verdict=verdict)
    record, code = {"grid": ranges, "misplaced": round(misplaced, 4)}, compiled.recompiled(PLAIN).code
    values = take(points, slice(chains * draws))
    return Result("grid", values, chains, draws, code, found, record=record, tables={"grid": _table(lattice)})
