"""A parameter that is one number."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Name, Number, Tree, spell
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.circle import Circle, wrap_code
from bayesfit.priors.prior import JOINT, Default, Prior
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import to_stan
from bayesfit.stancode.writer import Writer

TURN_SLACK = 0.01  # so that uniform(-3.14, 3.14) goes round the circle


class Scalar(Parameter):
    # For a coefficient, in a table for readers: its term, and the level that it is a difference from.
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
        """Unbounded and tied to no other, so that it can be rotated together with its like."""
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
        notes = [self.centred_at] * bool(self.centring)
        notes += ["on the circle"] if self.circle else []
        if not self.is_fixed:
            notes += [f"above {spell(self.low)}"] * math.isfinite(self.low)
            notes += [f"below {spell(self.high)}"] * math.isfinite(self.high)
        return ", ".join(notes + ([f"above {self.above.name}"] if self.above else []))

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
            limited = math.isfinite(self.low) or math.isfinite(self.high)
            remedy = span * limited + " " * limited + "A lower limit must be below the upper one."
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

    def _turn(self) -> tuple[Circle, float, float]:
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
        """Those from the parameter's meaning, the prior's support and its T[]."""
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
        law = self.prior.distribution
        centre, width = float(at(self.prior.derived(law.centre))), float(at(self.prior.derived(law.width)))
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

    def _law(self, values: Values) -> tuple[Numeric, Numeric, Numeric]:
        frozen = self.prior.distribution.frozen(*map(self.at(values), self.prior.call.arguments))
        return frozen, *(self._turn()[1:] if self.circle else self.bounds(values))

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        if self.is_fixed:
            return {self.name: np.full(count, self.at(values)(self.prior.call.arguments[0]))}
        law, low, high = self._law(values)
        share = rng.random(count)
        # From whichever end keeps the digits of a far tail.
        if np.mean(law.cdf(low)) > 0.5:
            drawn = law.isf(law.sf(high) + share * (law.sf(low) - law.sf(high)))
        else:
            drawn = law.ppf(law.cdf(low) + share * (law.cdf(high) - law.cdf(low)))
        drawn = np.where(low < high, np.clip(drawn, low, high), np.nan)
        return {self.name: self.circle.wrap(drawn) if self.circle else drawn}

    def as_stated(self, values: Values) -> Floats:
        """The value that the prior's distribution is for: centred, or for an angle within the prior's own turn."""
        value = values[self.name] + self.offset(values)
        if not self.circle:
            return value
        turn, low, high = self._turn()
        return np.clip(turn.wrap(value), low, high)

    def log_prior(self, values: Values) -> Floats:
        """Up to a constant."""
        value = values[self.name] + self.offset(values)
        if self.is_fixed:
            return np.zeros(np.shape(value))
        distribution, (low, high) = self.prior.distribution, self.bounds(values)
        inside = (low <= value) & (value <= high)
        if self.above:
            inside &= value > values[self.above.name] + self.above.offset(values)
        if self.circle:
            value, (low, high) = self.as_stated(values), self._turn()[1:]
        with np.errstate(all="ignore"):
            if distribution.density and not self.referents:  # spares the import of scipy.stats
                given = dict(zip(distribution.arguments, map(self.at({}), self.prior.call.arguments), strict=True))
                return np.where(inside, Evaluator(given | {"y": value})(template(distribution.density)), -np.inf)
            law = self._law(values)[0]
            mass = np.maximum(law.cdf(high) - law.cdf(low), law.sf(low) - law.sf(high))
            return np.where(inside, law.logpdf(value) - np.log(mass), -np.inf)

    def code(self, tree: Tree, writer: Writer, stem: str) -> str:
        """An expression from the prior, with its numbers as data."""

        def leaf(node: Tree) -> Code | None:
            if isinstance(node, Name) and node.name in self.referents:
                return Code(self.referents[node.name].operand(writer))
            if isinstance(node, Name | Number):
                return Code(writer.data(stem, Evaluator()(node)))
            return None

        return str(to_stan(tree, leaf))

    def operand(self, writer: Writer) -> str:
        """For use in a bound, where Stan does not yet know its transformed parameters."""
        if not self.is_fixed:
            return writer.of(self)
        return f"({self.code(self.prior.call.arguments[0], writer, f'{self.stem}_value')})"

    def _limit_code(self, side: int, writer: Writer, name: str) -> str:
        limits = list(dict.fromkeys(self.limits(side)))
        if not limits:
            return ""
        support = (self.prior.distribution.low, self.prior.distribution.high)[side]
        stated = self.circle or (self.prior.low, self.prior.high)[side]
        # A 0 or 1 that no choice of the prior's values could change is written out.
        if not stated and {support, spell((self.low, self.high)[side])} <= {"-inf", "0", "1", "inf"}:
            return spell((max, min)[side](map(Evaluator(), limits)))
        tightest = reduce(lambda a, b: Call(("pmax", "pmin")[side], (a, b)), limits)
        if not self.referents:
            tightest = Number(Evaluator()(tightest))
        return self.code(tightest, writer, f"{name}_{('low', 'high')[side]}")

    def stan(self, writer: Writer) -> str:
        name = writer.name(self.stem)
        writer.results[self.name] = (name, ())
        if self.is_fixed:
            value = self.code(self.prior.call.arguments[0], writer, f"{name}_value")
            writer.add("transformed parameters", f"real {name} = {value};", self.name)
            return name
        if self.circle and self.is_wound:
            return self._declare_angle(writer, name, self.circle)
        low, high = (self._limit_code(side, writer, name) for side in (0, 1))
        writer.add("parameters", f"real{self._constraint(writer, name, low, high)} {name};", self.name)
        writer.starters.append(lambda known: {name: self.typical(known)[0]})
        self.add_prior(writer, name, low, high)
        return name

    def _declare_angle(self, writer: Writer, name: str, circle: Circle) -> str:
        """Stan moves along a line that is wound round the circle, so that no direction is a wall.

        A normal with an sd of one turn keeps that line's density proper. Wound up, it is flat to within 1e-8.
        """
        line = writer.define("parameters", "real", f"{name}_unwound", about=self.name)
        centre = writer.data(f"{name}_centre", float(circle.centre))
        writer.add("transformed parameters", f"real {name} = {wrap_code(line, centre)};", self.name)
        writer.add("model", f"{line} ~ normal({centre}, 2 * pi());")
        writer.starters.append(lambda known: {line: self.typical(known)[0]})
        self.add_prior(writer, name)
        return line

    def place(self, writer: Writer, vector: str, index: int) -> None:
        """Says that it has been declared as an element of a vector."""
        writer.results[self.name] = (vector, (index,))
        writer.once(self, lambda: f"{vector}[{index + 1}]")

    def add_prior(self, writer: Writer, name: str, low: str = "", high: str = "", size: str = "") -> None:
        """On Stan's variable `name`, which has these bounds, and this size if it is a vector."""
        variable = name
        if self.circle:
            if self.prior.kind == "uniform":
                return
            wrapped = wrap_code(name, writer.data(f"{name}_turn", float(self._turn()[0].centre)))
            variable = writer.define("model", "real", f"{name}_stated", wrapped)
        if self.referents:
            given = [self.code(tree, writer, f"{name}_prior") for tree in self.prior.call.arguments]
        else:
            values = [Evaluator()(tree) for tree in self.prior.call.arguments]
            vector = writer.data(f"{name}_prior", np.array(values), str(len(values))) if values else ""
            given = [f"{vector}[{i + 1}]" for i in range(len(values))]
        # Only a truncation that moves with other parameters changes the posterior.
        is_cut = self.prior.low or self.prior.high or math.isfinite(self.low) or math.isfinite(self.high)
        cut = f" T[{low}, {high}]" if self.referents and is_cut else ""
        if cut and size:  # the embedded engine would count a vector's truncation only once
            variable = f"for (k in 1:{size}) {variable}[k]"
        writer.add("model", f"{variable} ~ {self.prior.kind}({', '.join(given)}){cut};")

    def _is_far_below_one(self) -> bool:
        """Such a share is sampled as a logarithm, where a product of powers is a straight ridge.

        The prior itself rejects any step past one, so nothing is approximated.
        """
        if self.circle or self.prior.distribution.high != "1" or len(self.limits(1)) > 1 or self.referents:
            return False
        law = self.prior.distribution
        return bool(Evaluator()(self.prior.derived(f"({law.centre}) + 8 * ({law.width})")) < 1)

    def _constraint(self, writer: Writer, name: str, low: str, high: str) -> str:
        if self.above:
            floor = self.above.operand(writer)
            low = f"fmax({low}, {floor})" if low else floor
        if writer.tuning.enabled and self._is_far_below_one():
            high = ""
        if low or high:
            return f"<{', '.join(f'{side}={at}' for side, at in (('lower', low), ('upper', high)) if at)}>"
        centre, width = self.typical(writer.guesses)
        unit = writer.data(f"{name}_unit", np.array([centre, width]), "2")
        return f"<offset={unit}[1], multiplier={unit}[2]>"


def declare_alike(scalars: list[Scalar], writer: Writer, about: str) -> str:
    """One vector for parameters that have the same prior, and that no other prior names."""
    first, size = scalars[0], writer.size("n_alike", len(scalars))
    name = writer.name(first.stem)
    low, high = (first._limit_code(side, writer, name) for side in (0, 1))
    writer.add("parameters", f"vector{first._constraint(writer, name, low, high)}[{size}] {name};", about)
    writer.starters.append(lambda known: {name: np.array([scalar.typical(known)[0] for scalar in scalars])})
    first.add_prior(writer, name, low, high, size)
    for index, scalar in enumerate(scalars):
        scalar.place(writer, name, index)
    return name
