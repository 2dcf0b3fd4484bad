"""A change point, and the deviations of its groups."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.data.factors import Grouping
from bayesfit.errors import InputError
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Name, Number, Tree, names_in, spell, summands
from bayesfit.parameters.base import Latent, Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.unconstrained import Bijection, Bound, Scaled, log_normal
from bayesfit.priors.prior import JOINT, Prior, rounded
from bayesfit.stancode.writer import Planned

RANK = -2  # change points come first among the results
# An open end of a change point's range lies this many lengths of the axis away, which is as good as no end.
FAR = 1e6
# A prior lies mostly beyond an end if its centre does by this share of its width.
MOSTLY = 0.25
# On an axis of dates, which counts days, a value in this range was meant as a year.
YEARS = 1000, 3000


@dataclass(frozen=True)
class Extent:
    """The range of the axis in the data."""

    name: str
    low: float
    high: float
    is_date: bool
    confines: bool  # whether it holds the change points whatever their priors, as in runs of format 1


class ChangePoint(Scalar):
    """Lies on the axis, unless its prior says otherwise, and after the one before it.

    That order cuts the priors and does not renormalise them.
    """

    def __init__(self, previous: ChangePoint | None, extent: Extent, notes: list[str]) -> None:
        self.index: int = previous.index + 1 if previous else 0  # it ends the segment of this index
        low, high = extent.low, extent.high
        default = f"uniform({spell(low)}, {spell(high)})"
        super().__init__(f"cp_{self.index + 1}", [], default, stem=f"cp{self.index + 1}", rank=RANK, low=low, high=high)
        self.extent, self.notes, self.span = extent, notes, high - low
        self.above = self.previous = previous
        self.next: ChangePoint | None = None
        if previous:
            previous.next = self
        self.shifts: Shifts | None = None
        # What the numbers in its own prior leave it, and then those in the priors of all.
        self.own_range = self.floor, self.ceiling = low, high
        # The least and the most by which its prior lets it follow the one before.
        self.spacing = 0.0, math.inf
        self.stated: Prior | None = None

    @property
    def grouping(self) -> Grouping | None:
        return self.shifts.grouping if self.shifts else None

    @property
    def leaves_axis(self) -> bool:
        return self.low < self.extent.low or self.high > self.extent.high

    @property
    def is_open_ended(self) -> bool:
        return self.high - self.low > FAR * self.span

    @property
    def is_off_axis(self) -> bool:
        """Whether it lies so that no row can pass it."""
        return not self.shifts and (self.floor >= self.extent.high or self.ceiling <= self.extent.low)

    @property
    def is_future(self) -> bool:
        """Whether it lies beyond the rows, under a prior that keeps the order whatever the earlier ones are."""
        if self.is_fixed or self.shifts or self.floor < self.extent.high or names_in(self.limit(0), self.limit(1)):
            return False
        earlier = self.previous
        if not earlier or (earlier.high if earlier.shifts else earlier.ceiling) <= self.own_range[0]:
            return True
        return not earlier.shifts and any(self._distance(limit) is not None for limit in self.limits(0))

    def note(self) -> str:
        if self.is_fixed:
            return super().note()
        ends = (("above", self.low, self.extent.low), ("below", self.high, self.extent.high))
        notes = [f"{word} {spell(end)}" for word, end, own in ends if end == own]
        return ", ".join(notes + ([f"above {self.previous.name}"] if self.previous else []))

    def _end(self, prior: Prior, side: int) -> float:
        """A limit that the prior states replaces the axis's end. A prior that lies mostly beyond an end opens it."""
        outward = (-1, 1)[side]
        end = outward * (self.extent.low, self.extent.high)[side]

        def reach(tree: Tree, otherwise: float) -> float:
            return outward * _number(tree, outward * otherwise)

        if prior.kind == "constant":
            found = reach(prior.call.arguments[0], math.inf)
        else:
            distribution, cuts = prior.distribution, (prior.low, prior.high)
            supports = [prior.derived(each) for each in (distribution.low, distribution.high)]
            stated = filter(None, (cuts[side], supports[side] if prior.kind == "uniform" else None))
            bulk = prior.derived(f"({distribution.centre}) - {outward * MOSTLY} * ({distribution.width})")
            is_beyond = any(reach(tree, -math.inf) >= end for tree in (cuts[1 - side], bulk) if tree)
            found = min((reach(tree, math.inf) for tree in stated), default=math.inf if is_beyond else end)
        return float(outward * np.clip(found, end, end + FAR * self.span))

    def accept(self, prior: Prior) -> None:
        if not self.extent.confines and prior.kind not in JOINT:
            self.low, self.high = self._end(prior, 0), self._end(prior, 1)
            self.low = max(self.low, self.previous.low) if self.previous else self.low
        super().accept(prior)
        if self.is_fixed and not prior.references:
            self.own_range = (self.typical()[0],) * 2
        elif not self.is_fixed:
            low, high = ([t.value for t in self.limits(side) if isinstance(t, Number)] for side in (0, 1))
            self.own_range = max(low), min(high)
            least, most = ([d for t in self.limits(side) if (d := self._distance(t)) is not None] for side in (0, 1))
            self.spacing = max(least, default=0.0), min(most, default=math.inf)
        self.floor, self.ceiling = self.own_range
        self.stated = prior
        self._fit_among_earlier(prior)
        if self.leaves_axis:
            self._check_units(prior)

    def _fit_among_earlier(self, prior: Prior) -> None:
        later, distance = self, 0.0
        while earlier := later.previous:
            distance += later.spacing[0]
            if earlier.stated and earlier.own_range[0] + distance >= self.ceiling:
                cause = f"{self.name} must come {f'{spell(distance)} ' if distance else ''}after {earlier.name}, but "
                cause += f"{prior} keeps it at or below {spell(self.ceiling)}, and {earlier.stated} puts "
                cause += f"{earlier.name} no lower" + (f" than {spell(earlier.own_range[0])}" if distance else "")
                raise InputError(cause, prior.where or earlier.stated.where, "Give priors that allow that order.")
            self.floor = max(self.floor, earlier.floor + distance)
            earlier.ceiling = min(earlier.ceiling, self.ceiling - distance)
            later = earlier
        if self.previous and not self.previous.is_fixed:
            self.previous.floor = max(self.previous.floor, self.floor - self.spacing[1])

    def _check_units(self, prior: Prior) -> None:
        extent = self.extent
        centre = _number(prior.call.arguments[0] if self.is_fixed else prior.derived(prior.distribution.centre), np.nan)
        if extent.is_date and YEARS[0] < centre < YEARS[1] and not extent.low <= centre <= extent.high:
            span = f"The data run from {spell(extent.low)} to {spell(extent.high)}."
            raise self.refuse(prior, f"{extent.name} holds dates, which count days since 1970-01-01. {span}")
        if self.is_off_axis:
            is_late = self.floor >= extent.high
            where = f"after the last {extent.name}" if is_late else f"before the first {extent.name}"
            self.notes.append(f"{self.name} lies {where}, so only priors decide segment {self.index + 1 + is_late}.")

    def _distance(self, limit: Tree) -> float | None:
        """The 20 of `cp_1 + 20`, where that is the one before. Groups keep their order, but no such distance."""
        if not self.previous or names_in(limit).keys() != {self.previous.name}:
            return None
        own, rest = Name(self.previous.name), [part for part in summands(limit) if not isinstance(part[1], Number)]
        distance = float(Evaluator({own.name: np.float64(0)})(limit)) if rest == [("+", own)] else -1
        return distance if distance == 0 or (distance > 0 and not (self.shifts or self.previous.shifts)) else None

    @property
    def follows(self) -> bool:
        """Whether its prior names the one before as a lower limit and no more, as in uniform(cp_1 + 20, 100)."""
        if not self.previous or self.is_fixed or self.previous.name not in self.referents:
            return False
        shaping = () if self.prior.kind == "uniform" else self.prior.call.arguments
        named = names_in(self.limit(0), self.limit(1), *shaping)
        return self.spacing[1] == math.inf and self.previous.name not in named

    def limit(self, side: int) -> Tree:
        """The lower (0) or upper (1) limit, apart from the order and the spacing."""
        return _tightest([limit for limit in self.limits(side) if self._distance(limit) is None], side)

    @property
    def normaliser(self) -> Tree | None:
        """The log of the prior's mass within its limits, if that moves with other parameters."""
        if self.is_fixed or not self.referents:
            return None
        low, high = (_tightest(self.limits(side), side) for side in (0, 1))
        if self.prior.kind == "uniform":
            return template("log(high - low)", low=low, high=high)
        lcdf = f"{self.prior.kind}_lcdf"
        return Call("log_diff_exp", tuple(Call(lcdf, (end, *self.prior.call.arguments)) for end in (high, low)))

    @property
    def is_flat(self) -> bool:
        """Whether its prior is flat over all the range that its groups may have."""
        return self.prior.kind == "uniform" and not self.referents and self.own_range == (self.low, self.high)

    def places(self, values: Values) -> Floats:
        """Where each group has it: (draws, groups), or (draws, 1) if it does not vary."""
        return np.asarray(values[self.name][:, None] + (values[self.shifts.name][:, :] if self.shifts else 0))

    def edge(self, places: Floats, other: ChangePoint) -> Floats:
        """What these places of its groups are to another's: each its own if they share groups, or else the nearest."""
        if self.grouping is other.grouping:
            return places
        nearest = np.max if self.index < other.index else np.min
        return np.asarray(nearest(places, axis=-1, keepdims=True))


def _number(tree: Tree, otherwise: float) -> float:
    """Its value, if it names no parameter."""
    return otherwise if names_in(tree).keys() - CONSTANTS.keys() else float(Evaluator()(tree))


def _tightest(limits: list[Tree], side: int) -> Tree:
    return reduce(lambda a, b: Call(("pmax", "pmin")[side], (a, b)), limits)


class Shifts(Latent, Planned[str]):
    """Normal given that they sum to zero, and confined to keep the order. The density is not renormalised.

    Their code is the vector of the groups' places.
    """

    is_confined = True

    def __init__(self, point: ChangePoint, grouping: Grouping) -> None:
        super().__init__(f"{point.name}_{grouping.name}", {grouping.name: grouping.levels})
        self.point, self.grouping, self.size = point, grouping, len(grouping.levels)
        default = f"normal(0, {rounded(point.span / 2)})"
        self.sd = Scalar(f"{point.name}_sd", [], default, stem="sd", rank=RANK, low=0)
        self.role = self.sd.role = point.stem
        self.shifted, point.shifts = point, self

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        """Draws from the prior, which are NaN where they break the order."""
        point, shifts = self.point, self.draw_unconfined(rng, count, values)[self.name]
        places = values[point.name][:, None] + shifts
        low = point.previous.edge(point.previous.places(values), point) if point.previous else point.low
        high = point.next.places(values) if point.next and not point.next.shifts else point.high
        inside = (np.maximum(low, point.low) < places) & (places < np.minimum(high, point.high))
        return {self.name: np.where(inside.all(axis=1, keepdims=True), shifts, np.nan)}

    def draw_unconfined(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        noise = rng.standard_normal((count, self.size))
        return {self.name: values[self.sd.name][:, None] * (noise - noise.mean(axis=1, keepdims=True))}

    def keeps_order(self, values: Values) -> Bools:
        point, places = self.point, self.point.places(values)
        low = point.previous.edge(point.previous.places(values), point) if point.previous else point.low
        high = point.next.edge(point.next.places(values), point) if point.next else point.high
        return np.asarray(((low < places) & (places < high)).all(axis=1))

    def transforms(self, values: Values) -> list[Bijection]:
        """They sum to zero, so their coordinates are orthonormal contrasts."""
        basis = np.linalg.qr(np.ones((self.size, 1)), mode="complete")[0][:, 1:]

        def results(found: Floats, at: Values) -> Bound:
            return {self.name: found @ basis.T}, log_normal(found, at[self.sd.name][:, None])

        return [Scaled(lambda at: at[self.name][:, :] @ basis, lambda at: at[self.sd.name][:, None], results, values)]
