"""A parameter that is one number."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats, Numeric, log_mean
from bayesfit.errors import InputError
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Number, Tree, spell
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.circle import Circle
from bayesfit.parameters.stan import declare_scalar, prior_code
from bayesfit.parameters.unconstrained import Bijection, Fixed, Interval
from bayesfit.priors.prior import JOINT, Default, Prior
from bayesfit.stancode.writer import Writer

DIRECTIONS = 10**5  # over which the prior of an angle is summed
TURN_SLACK = 0.01  # so that uniform(-3.14, 3.14) goes round the circle


class Scalar(Parameter):
    # In a table for readers: a coefficient's term or the user's own name, and the level that it is a difference from.
    words: str | None = None
    reference: str | None = None

    def __init__(
        self,
        name: str,
        keys: list[str],
        default: Default | str | None,
        *,
        stem: str = "parameter",
        rank: int = 0,
        low: float = -math.inf,
        high: float = math.inf,
    ) -> None:
        """`low` and `high` are the limits of what the parameter can mean, whatever its prior."""
        super().__init__([name], [*keys, name], default, rank)
        self.name, self.stem, self.low, self.high = name, stem, low, high
        self.guess: float | None = None  # a better start than the prior's centre
        self.above: Scalar | None = None  # an order, by which the prior is cut and not renormalised
        self.referents: dict[str, Scalar] = {}  # the parameters that the prior names
        self.is_needed = False  # by another's prior or order
        # The prior is on this parameter plus these multiples of others: an intercept at the means.
        self.centring: list[tuple[Scalar, float]] = []
        self.is_centred = False
        self.centred_at = "with predictors at their means"
        self.circle: Circle | None = None  # for an angle, unless its prior keeps it to an arc

    @property
    def own_key(self) -> str:
        return self.keys[-2] if self.is_centred else self.name

    @property
    def is_fixed(self) -> bool:
        return self.prior.kind == "constant"

    @property
    def is_free(self) -> bool:
        """Whether it is unbounded and tied to no other, so that it can be rotated together with its like."""
        tied = self.is_fixed or self.is_needed or self.needs()
        return not tied and not self.limits(0) and not self.limits(1)

    @property
    def is_wound(self) -> bool:
        """An angle that the sampler can take right round. An order, or a prior that names it, needs a fixed cut."""
        return bool(self.circle) and not (self.above or self.is_needed)

    def needs(self) -> list[Parameter]:
        return [*self.referents.values(), *([self.above] if self.above else [])]

    def fault(self, values: Values) -> str:
        is_inside = np.all((self.low <= values[self.name]) & (values[self.name] <= self.high))
        return "" if is_inside else f"{self.name} lies between {spell(self.low)} and {spell(self.high)}"

    def note(self) -> str:
        notes = [self.centred_at] if self.centring else []
        notes += ["on the circle"] if self.circle else []
        if not self.is_fixed:
            ends = (("above", self.low), ("below", self.high))
            notes += [f"{word} {spell(end)}" for word, end in ends if math.isfinite(end)]
        return ", ".join(notes + ([f"above {self.above.name}"] if self.above else []))

    def name_at_means(self, name: str) -> str | None:
        return self.own_key if self.centring else None

    def accept(self, prior: Prior) -> None:
        if prior.kind in JOINT:
            raise self.refuse(prior, "Give it a distribution for one number, such as normal(0, 1).")
        self.prior = prior
        if self.circle and not self._goes_round():
            self.circle = None
        if prior.references:
            self._bound_scales()
            return
        span = f"{self.name} lies between {spell(self.low)} and {spell(self.high)}."
        if self.is_fixed:
            if not self.low <= self.at({})(prior.call.arguments[0]) <= self.high:
                raise self.refuse(prior, span)
            return
        low, high = self.bounds({})
        if not low < high:
            remedy = "A lower limit must be below the upper one."
            remedy = f"{span} {remedy}" if math.isfinite(self.low) or math.isfinite(self.high) else remedy
            raise InputError(f"{prior} leaves {self.name} no values", prior.where, remedy)

    def _bound_scales(self) -> None:
        """A parameter that this prior takes as a scale is positive, so that `s: normal(0, 1)` is half-normal."""
        marks = () if self.is_fixed else self.prior.distribution.marked("+")
        for argument in itertools.compress(self.prior.call.arguments, marks):
            if isinstance(argument, Name) and argument.name in self.referents:
                scale = self.referents[argument.name]
                scale.low = max(scale.low, 0)

    def _goes_round(self) -> bool:
        """Whether the prior has no limits, or limits that are one turn apart."""
        if self.prior.references or self.is_fixed:
            return False
        low, high = self._stated_bounds({})
        return bool(low == -high == -math.inf or abs(high - low - math.tau) < TURN_SLACK)

    def turn(self) -> tuple[Circle, float, float]:
        """The turn of the circle on which an angle's prior is stated, and its ends. The prior is cut to them."""
        low, high = self._stated_bounds({})
        if math.isfinite(low):
            return Circle((low + high) / 2), low, high
        turn = Circle(float(Evaluator()(self.prior.derived(self.prior.distribution.centre))))
        return turn, *turn.ends

    def limits(self, side: int) -> list[Tree]:
        """The lower (0) or upper (1) limits of the values."""
        return [Number(self.circle.ends[side])] if self.circle else self._stated_limits(side)

    def _stated_limits(self, side: int) -> list[Tree]:
        """Gives the limits from the parameter's meaning, the prior's support and its T[]."""
        natural = (self.low, self.high)[side]
        support = (self.prior.distribution.low, self.prior.distribution.high)[side]
        cut = (self.prior.low, self.prior.high)[side]
        return [
            *([Number(natural)] if math.isfinite(natural) else []),
            *([self.prior.derived(support)] if "inf" not in support else []),
            *([cut] if cut and not (isinstance(cut, Number) and math.isinf(cut.value)) else []),
        ]

    def at(self, values: Values) -> Evaluator:
        return Evaluator({name: values[name] for name in self.referents})

    def bounds(self, values: Values) -> tuple[Numeric, Numeric]:
        return self.circle.ends if self.circle else self._stated_bounds(values)

    def _stated_bounds(self, values: Values) -> tuple[Numeric, Numeric]:
        at = self.at(values)
        low = reduce(np.maximum, map(at, self._stated_limits(0)), -np.inf)
        return low, reduce(np.minimum, map(at, self._stated_limits(1)), np.inf)

    def offset(self, values: Values) -> Numeric:
        """What takes a result to the scale of its prior."""
        return sum(weight * values[other.name] for other, weight in self.centring)

    def typical(self, known: Mapping[str, float] | None = None) -> tuple[float, float]:
        """A value inside the bounds, on the prior's scale, and the prior's rough width."""
        known = known or {}
        values = {name: other.typical(known)[0] for name, other in self.referents.items()}
        at = self.at(values)
        if self.is_fixed:
            return float(at(self.prior.call.arguments[0])), 0.0
        distribution = self.prior.distribution
        centre, width = (float(at(self.prior.derived(each))) for each in (distribution.centre, distribution.width))
        low, high = self.bounds(values)
        if self.above:
            low = max(low, self.above.typical(known)[0])
        step = min(width, (high - low) / 2)
        wanted = known.get(self.name, self.guess)
        if self.is_wound and wanted is not None:
            return wanted, width
        if self.circle:
            centre, wanted = self.circle.wrap(centre), wanted if wanted is None else self.circle.wrap(wanted)
        if wanted is not None and low < wanted < high:
            return wanted, width
        if wanted is not None:
            return (low + step / 100 if wanted <= low else high - step / 100), width
        return (centre if low < centre < high else low + step if centre <= low else high - step), width

    def twin(self, values: Values) -> tuple[Numeric, Numeric, Numeric]:
        """The prior's distribution in scipy, and the limits that it is cut to."""
        frozen = self.prior.distribution.frozen(*map(self.at(values), self.prior.call.arguments))
        return frozen, *(self.turn()[1:] if self.circle else self.bounds(values))

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        if self.is_fixed:
            return {self.name: np.full(count, self.at(values)(self.prior.call.arguments[0]))}
        twin, low, high = self.twin(values)
        probability = rng.random(count)
        # From whichever end keeps the digits of a far tail.
        if np.mean(twin.cdf(low)) > 0.5:
            drawn = twin.isf(twin.sf(high) + probability * (twin.sf(low) - twin.sf(high)))
        else:
            drawn = twin.ppf(twin.cdf(low) + probability * (twin.cdf(high) - twin.cdf(low)))
        drawn = np.where(low < high, np.clip(drawn, low, high), np.nan)
        return {self.name: self.circle.wrap(drawn) if self.circle else drawn}

    def as_stated(self, values: Values) -> Floats:
        """The value that the prior's distribution is for: centred, or for an angle within the prior's own turn."""
        value = values[self.name] + self.offset(values)
        if not self.circle:
            return value
        turn, low, high = self.turn()
        return np.clip(turn.wrap(value), low, high)

    def log_prior(self, values: Values) -> Floats:
        """Gives the log density at each draw, up to a constant."""
        value = values[self.name] + self.offset(values)
        if self.is_fixed:
            return np.zeros(np.shape(value))
        distribution, (low, high) = self.prior.distribution, self.bounds(values)
        inside = (low <= value) & (value <= high)
        if self.above:
            inside &= value > values[self.above.name] + self.above.offset(values)
        if self.circle:
            value = self.as_stated(values)
        with np.errstate(all="ignore"):
            if distribution.density and not self.referents:  # spares the import of scipy.stats
                given = dict(zip(distribution.arguments, map(self.at({}), self.prior.call.arguments), strict=True))
                return np.where(inside, Evaluator(given | {"y": value})(template(distribution.density)), -np.inf)
            return np.where(inside, self._log_normalised(values), -np.inf)

    def _log_normalised(self, values: Values) -> Floats:
        twin, low, high = self.twin(values)
        mass = np.maximum(twin.cdf(high) - twin.cdf(low), twin.sf(low) - twin.sf(high))
        return np.asarray(twin.logpdf(self.as_stated(values)) - np.log(mass))

    def log_top_prior(self, values: Values) -> Numeric:
        return self.log_prior(values) if all(each.is_fixed for each in self.referents.values()) else 0

    def log_mass(self, draw: Values) -> float:
        if self.is_fixed:
            return 0.0
        if not self.circle:
            return float((self.log_prior(draw) - self._log_normalised(draw))[0])
        angles = self.circle.ends[0] + math.tau * (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS
        return float(log_mean(self.log_prior({**draw, self.name: angles - self.offset(draw)}))) + math.log(math.tau)

    def transforms(self, values: Values) -> list[Bijection]:
        def limits(earlier: Values) -> tuple[Numeric, Numeric]:
            low, high = self.bounds(earlier)
            return np.maximum(low, earlier[self.above.name]) if self.above else low, high

        return [Fixed(self) if self.is_fixed else Interval(self.name, limits)]

    def operand(self, writer: Writer) -> str:
        """Its code for use in a bound, where Stan does not yet know its transformed parameters."""
        if not self.is_fixed:
            return writer.of(self)
        return str(prior_code(writer, self, self.prior.call.arguments[0], f"{self.stem}_value").operand())

    def stan(self, writer: Writer) -> str:
        return declare_scalar(writer, self)
