"""Where the change points roughly lie, by least squares on the link scale. Nothing here changes the posterior."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from weakref import WeakKeyDictionary

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import AXIS, past, place
from bayesfit.features.changepoints.segmentation import MEAN, NOISE, Segmentation
from bayesfit.formula.evaluate import Evaluator
from bayesfit.priors.prior import Prior
from bayesfit.terms.least_squares import triangular
from bayesfit.terms.node import Value

SEARCHED_ROWS = 1500  # more are thinned evenly, since a start need only be rough
COARSE, FINE = 32, 13  # candidates across the axis, and about the best of those
# Searches from different places, sweeps over the change points in each, and rounds of placing the groups.
SEARCHES, SWEEPS, GROUP_ROUNDS = 4, 4, 4
RIVALS = 6  # the most other modes that get a start
RIVAL = 12  # how far below the best a log likelihood may be and still mark a mode worth a start
Scored = tuple[float, Floats]


def geometry_at(x: Floats, places: Sequence[Numeric]) -> Evaluator:
    """Evaluates the pieces' shapes along the axis. Each place is a number, or one per row."""
    named = {place(k).name: at for k, at in enumerate(places)}
    return Evaluator({AXIS.name: x, **named, **{past(k).name: 1.0 * (x >= at) for k, at in enumerate(places)}})


class Regression:
    """Least squares for one parameter's coefficients, given the change points. Group terms are left out."""

    def __init__(self, segmentation: Segmentation, name: str, rows: Table, target: Floats) -> None:
        changing = segmentation.parameters[name]
        scalars = changing.coefficients.scalars
        self.x, self.target, self.width = segmentation.axis.read(rows), target, len(scalars)
        self.parts = [
            (shape, [scalars.index(scalar) for scalar in term.scalars], term.matrix(rows))
            for piece, shape in changing.node.shapes()
            for term in piece.columns
        ]

    def matrix(self, places: Sequence[Numeric]) -> Floats:
        geometry, matrix = geometry_at(self.x, places), np.empty((self.width, len(self.x)))
        for shape, columns, values in self.parts:
            matrix[columns] = values.T * geometry.value(shape)
        return matrix.T

    def fit(self, places: Sequence[Numeric]) -> tuple[Floats, Floats]:
        """The coefficients and the residuals."""
        matrix = self.matrix(places)
        gram = matrix.T @ matrix
        ridge = np.diag(1e-10 * np.diag(gram) + 1e-200)
        coefficients = np.linalg.solve(gram + ridge, matrix.T @ self.target)
        return coefficients, self.target - matrix @ coefficients

    def evidence(self, places: Sequence[Numeric], weights: Floats) -> Floats:
        """The triangular factor of weighted least squares."""
        rows = np.column_stack([self.matrix(places), self.target]) * np.sqrt(weights)[:, None]
        return triangular(rows.__getitem__, len(rows), self.width + 1)


@dataclass
class GroupPlaces:
    """Where each group of a change point lies, with what standard error, and their sd."""

    places: Floats
    errors: Floats
    sd: float
    is_near_limit: bool = False  # whether their mean may reach a limit of the prior
    is_pressed: bool = False  # whether the data would have it beyond one

    @property
    def variance(self) -> float:
        """The mean square of the errors."""
        return float(np.mean(self.errors**2))

    @property
    def information(self) -> float:
        """What a typical group's rows say of its place."""
        return max(float(np.median(self.errors**-2.0)) - self.sd**-2, 0.1 * self.sd**-2)


@dataclass
class Start:
    centres: Floats
    groups: dict[int, GroupPlaces] = field(default_factory=dict)  # by the index of a varying change point
    variances: Floats = field(default_factory=lambda: np.ones(0))  # of each row's residual on the link scale
    guesses: dict[str, float] = field(default_factory=dict)
    # Other sets of change points that fit nearly as well, with the mean's coefficients that go with them.
    rivals: list[dict[str, float]] = field(default_factory=list)

    def of_groups(self, point: ChangePoint) -> Floats:
        return self.groups[point.index].places if point.shifts else self.centres[point.index, None]

    def by_row(self, points: list[ChangePoint], rows: Table) -> list[Numeric]:
        return [self.of_groups(point)[point.grouping.match(rows)[0] if point.grouping else 0] for point in points]


# The search is costly, and a fit compiles its model two or three times.
_FOUND: WeakKeyDictionary[Segmentation, Start] = WeakKeyDictionary()


def find_start(segmentation: Segmentation) -> Start:
    """Searches once for each model. Without a response, the change points are spaced evenly."""
    if segmentation not in _FOUND:
        points, target = segmentation.points, segmentation.target
        start = _even_start(points) if target is None else Search(segmentation, target).find()
        for point in points:
            start.guesses[point.name] = float(start.centres[point.index])
            if point.shifts:
                start.guesses[point.shifts.sd.name] = start.groups[point.index].sd
        _FOUND[segmentation] = start
    return _FOUND[segmentation]


def in_order(points: list[ChangePoint], wanted: Sequence[float]) -> Floats:
    """The nearest places that the order and the numbers in the priors allow."""
    found = list[float]()
    for point, at in zip(points, wanted, strict=True):
        least, most = (found[-1] + distance for distance in point.spacing) if found else (-np.inf, np.inf)
        low, high = max(point.floor, least), min(point.ceiling, most)
        margin = min(high - low, point.span) / (20 * (len(points) - point.index))
        found.append(at if low < at < high - margin / 50 else float(np.clip(at, low + margin, high - margin)))
    return np.array(found)


def _even_start(points: list[ChangePoint]) -> Start:
    even = [point.extent.low + point.span * (point.index + 1) / (len(points) + 1) for point in points]
    return _groups_together(points, in_order(points, even), share=1 / 100)


def _groups_together(points: list[ChangePoint], centres: Floats, share: float) -> Start:
    """A start with every group at its change point, give or take this share of the axis."""
    ones = {point: np.ones(point.shifts.size) for point in points if point.shifts}
    groups = {p.index: GroupPlaces(centres[p.index] * ones[p], p.span * share * ones[p], p.span * share) for p in ones}
    return Start(centres, groups)


def _centre_and_width(prior: Prior) -> list[Numeric]:
    return [Evaluator()(prior.derived(rule)) for rule in (prior.distribution.centre, prior.distribution.width)]


class Search:
    """Moves one change point at a time to where the mean's regression fits `target` best."""

    def __init__(self, segmentation: Segmentation, target: Floats) -> None:
        self.segmentation, self.points, self.rows = segmentation, segmentation.points, segmentation.rows
        self.whole = Regression(segmentation, MEAN, self.rows, target)
        others = [piece for name, piece in segmentation.pieces() if name != MEAN]
        # The change points at which the residuals' spread may change.
        self.noisy = [k for k in range(len(self.points)) if any(o.jumps_at(k) or o.bends_at(k) for o in others)]
        stated = (p for p in self.points if not (p.is_fixed or p.referents or p.prior.kind == "uniform"))
        self.priors = [(point.index, *_centre_and_width(point.prior)) for point in stated]

    def runs(self, regression: Regression, places: Sequence[Numeric]) -> Ints:
        """Numbers each row's stretch of one spread."""
        return sum((regression.x >= places[k] for k in self.noisy), np.zeros(len(regression.x), dtype=int))

    def variances(self, runs: Ints, residuals: Floats) -> Floats:
        """Each stretch's variance, drawn toward that of all so that a few rows cannot seem to be exact."""
        count, pooled = len(self.noisy) + 1, float(np.mean(residuals**2)) or 1.0
        return (np.bincount(runs, residuals**2, count) + pooled) / (np.bincount(runs, minlength=count) + 1)

    def score(self, regression: Regression, places: Floats) -> float:
        residuals, runs = regression.fit(list(places))[1], self.runs(regression, list(places))
        doubt = sum(((places[k] - centre) / width) ** 2 for k, centre, width in self.priors)
        return -0.5 * float(np.log(self.variances(runs, residuals))[runs].sum() + doubt)

    def find(self) -> Start:
        best, *rivals = self._modes() if self.points else [np.zeros(0)]
        start = _groups_together(self.points, best, share=1 / 4)
        start.rivals = [self._with_coefficients(places) for places in rivals]
        for _, index in itertools.product(range(GROUP_ROUNDS), start.groups):
            self._place_groups(start, self.points[index])
        places = start.by_row(self.points, self.rows)
        runs = self.runs(self.whole, places)
        start.variances = self.variances(runs, self.whole.fit(places)[1])[runs]
        start.guesses = self._noise_levels(places, start.variances)
        return start

    def _with_coefficients(self, places: Floats) -> dict[str, float]:
        scalars = [*self.points, *self.segmentation.parameters[MEAN].coefficients.scalars]
        values = [*places, *self.whole.fit(list(places))[0]]
        return {scalar.name: float(value) for scalar, value in zip(scalars, values, strict=True)}

    def _noise_levels(self, places: list[Numeric], variances: Floats) -> dict[str, float]:
        """Guesses at sigma, where it is one number per run of segments."""
        noise, geometry, found = self.segmentation.parameters.get(NOISE), geometry_at(self.whole.x, places), {}
        for piece, shape in noise.node.shapes() if noise else ():
            if isinstance(piece.node, Value):
                inside = np.broadcast_to(geometry(shape), len(variances)) > 0
                variance = np.mean(variances[inside] if inside.any() else variances)
                found[piece.node.scalar.name] = float(np.sqrt(variance))
        return found

    def _modes(self) -> list[Floats]:
        """The best places for the change points, and then their rivals."""
        order = np.lexsort((self.whole.target, self.whole.x))
        some = order[:: -(-len(order) // SEARCHED_ROWS)]
        sample = Regression(self.segmentation, MEAN, self.rows.take(some), self.whole.target[some])
        count, rng = len(self.points), np.random.default_rng(0)
        shares = [np.arange(1, count + 1) / (count + 1), *np.sort(rng.random((SEARCHES - 1, count)))]
        ends = [
            self._descend(sample, in_order(self.points, list(np.quantile(sample.x, share))))
            for share in shares[: SEARCHES if count > 1 else 1]
        ]
        ends.sort(key=lambda end: -end[0])
        best, modes = ends[0][0], [ends[0][1]]
        ends += [peak for point in self.points for peak in self._peaks(sample, modes[0], point.index)]
        for score, places in sorted(ends, key=lambda end: -end[0]):
            apart = min(np.abs(places - other).max() for other in modes)
            if score > best - RIVAL and apart > self.points[0].span / COARSE and len(modes) <= RIVALS:
                modes.append(places)
        return modes

    def _tried(self, regression: Regression, places: Floats, index: int, candidates: Floats) -> list[Scored]:
        """Scores the places with one change point taken out and put back elsewhere, even past the others."""
        others = np.delete(places, index)
        moved = dict.fromkeys(tuple(in_order(self.points, sorted([*others, at]))) for at in candidates)
        return [(self.score(regression, each), each) for each in map(np.array, moved)]

    def _across(self, regression: Regression, places: Floats, index: int) -> list[Scored]:
        return self._tried(regression, places, index, np.quantile(regression.x, (np.arange(COARSE) + 0.5) / COARSE))

    def _peaks(self, regression: Regression, places: Floats, index: int) -> list[Scored]:
        found = self._across(regression, places, index)
        return [
            each for i, each in enumerate(found) if all(each[0] >= near[0] for near in found[max(i - 1, 0) : i + 2])
        ]

    def _descend(self, regression: Regression, places: Floats) -> Scored:
        best = self.score(regression, places), places
        for _ in range(SWEEPS if len(places) > 1 else 1):
            before = best[0]
            for point in self.points:
                best = max([best, *self._across(regression, best[1], point.index)], key=itemgetter(0))
                nearby = best[1][point.index] + np.linspace(-1, 1, FINE) * point.span / COARSE
                best = max([best, *self._tried(regression, best[1], point.index, nearby)], key=itemgetter(0))
            if best[0] < before + 0.5:
                break
        return best

    def _place_groups(self, start: Start, point: ChangePoint) -> None:
        """Fits the coefficients, and then moves each group to the mean of its posterior on a grid."""
        assert point.grouping
        regression, rows = self.whole, self.rows
        places, codes = start.by_row(self.points, rows), point.grouping.match(rows)[0]
        coefficients, residuals = regression.fit(places)
        variances, spread = self.variances(self.runs(regression, places), residuals), start.groups[point.index]
        low, high = (
            np.broadcast_to(other.edge(start.of_groups(other), point) if other else end, spread.places.shape).clip(
                max(point.low, point.extent.low - point.span), min(point.high, point.extent.high + point.span)
            )
            for other, end in ((point.previous, point.low), (point.next, point.high))
        )

        def log_posterior(at: Floats) -> Floats:
            places[point.index] = at[codes]
            variance = variances[self.runs(regression, places)]
            misfit = (regression.target - regression.matrix(places) @ coefficients) ** 2 / variance + np.log(variance)
            return -0.5 * (np.bincount(codes, misfit, len(at)) + ((at - spread.places.mean()) / spread.sd) ** 2)

        begin, end = low, high
        for count in (COARSE, FINE):
            step = (end - begin) / count
            grid = begin + step * (np.arange(count)[:, None] + 0.5)
            logs = np.array([log_posterior(at) for at in grid])
            weights = np.exp(logs - np.logaddexp.reduce(logs, axis=0))
            means = (weights * grid).sum(axis=0)
            errors = np.sqrt((weights * (grid - means) ** 2).sum(axis=0) + step**2 / 12) + 1e-9 * point.span
            begin, end = np.maximum(means - 3.5 * errors, low), np.minimum(means + 3.5 * errors, high)
        centre, margin = float(means.mean()), 3 * float(np.sqrt(np.sum(errors**2))) / len(means)
        below, above = point.own_range
        is_near = point.low < below > centre - margin or centre + margin > above < point.high
        if is_pressed := not below < centre < above:
            # About the last centre, which the priors allow, and no further than the neighbours do.
            shifts, centre = means - centre, start.centres[point.index]
            reach = np.max(np.maximum(shifts / (high - centre), shifts / (low - centre)))
            means = centre + shifts / max(1.0, 1.1 * reach)
        sd = float(np.sqrt(np.var(means, ddof=1) + np.mean(errors**2)))
        start.groups[point.index] = GroupPlaces(means, errors, sd, is_near, is_pressed)
        start.centres[point.index] = centre
