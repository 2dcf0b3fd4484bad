"""Censoring and truncation, for any family with a distribution function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.families.categories import log_sum
from bayesfit.families.family import Family, Y, log_between
from bayesfit.formula.parse import template
from bayesfit.formula.simplify import simplify
from bayesfit.formula.tree import Name, Number, Tree, substitute, walk
from bayesfit.priors.calls import DistributionEvaluator, distribution_of, on_link_scale, spelled_out

MAX_SUMMED = 1000  # counts spread more widely are smooth enough to integrate
BISECTIONS = 64  # one for each bit of a float
REJECTIONS = 4  # rounds of plain draws, after which what is left lies in a tail
LEAST_MASS = 1e-6  # a difference of probabilities below this has lost too many digits
LOW, HIGH = Name("`low"), Name("`high")


def _is_below(family: Family, y: Tree) -> Tree:
    """Whether every value of the family lies above y."""
    return template("y < floor" if family.support.has_floor else "y <= floor", y=y, floor=Number(family.support.floor))


def _is_empty(family: Family, above: Tree, up_to: Tree) -> Tree:
    form = f"above >= up_to | above >= {family.support.ceiling} | none"
    return template(form, above=above, up_to=up_to, none=_is_below(family, up_to))


def _between(below_low: Tree, below_high: Tree, above_low: Tree, above_high: Tree) -> Tree:
    exact = simplify(log_between(below_low, below_high, above_low, above_high))
    if not any((found := distribution_of(node)) and not found[0].summed_lcdf for node in walk(exact)):
        return exact
    # Stan's own tails are slow, and a bound far from the data would underflow them and spoil the gradient.
    # The two large ones are enough unless the interval holds almost nothing.
    plain = template("exp(a) + expm1(b)", a=above_low, b=below_high)
    return template(f"pick(plain > {LEAST_MASS}, exact, log(plain))", plain=plain, exact=exact)


def _mass(family: Family, above: Tree, up_to: Tree) -> Tree:
    """Returns the log probability of above < y <= up_to. Either end may be infinite."""
    if family.parts:  # whose supports may differ
        masses = zip(family.log_weights, (_mass(part, above, up_to) for part in family.parts), strict=True)
        return log_sum([template("w + x", w=weight, x=mass) for weight, mass in masses])
    assert family.lcdf and family.lccdf
    tails = [spelled_out(substitute(tail, {"y": y})) for tail in (family.lcdf, family.lccdf) for y in (above, up_to)]
    # Outside a family's support, Stan's distribution functions throw where the answer is plain.
    kind = f"ifelse(empty, 4, 1 - uncut + 2 * (up_to < {family.support.ceiling}))"
    return template(
        f"pick({kind}, 0, beyond, within, between, -inf)",
        empty=_is_empty(family, above, up_to),
        uncut=_is_below(family, above),
        up_to=up_to,
        beyond=tails[2],
        within=tails[1],
        between=_between(*tails),
    )


def _ends(family: Family) -> tuple[Tree, Tree]:
    """Truncation keeps both of its bounds, as in brms."""
    if family.support.discrete:
        return template("ceil(lb) - 1"), template("floor(ub)")
    return template("ifelse(lb == 0, -1, lb)" if family.support.has_floor else "lb"), Name("ub")


def _censored_ends(family: Family, truncated: bool) -> tuple[Tree, Tree]:
    """Right-censored means above y, and left-censored at most y."""
    above = template("ifelse(censoring < 0, -inf, y)")
    end = "floor(y2)" if family.support.discrete else "y2"
    up_to = template(f"ifelse(censoring < 0, y, ifelse(censoring == 1, inf, {end}))")
    if not truncated:
        return above, up_to
    low, high = _ends(family)
    return template("pmax(a, b)", a=above, b=low), template("pmin(a, b)", a=up_to, b=high)


def is_impossible(family: Family, truncated: bool) -> Tree:
    """Whether a row's censoring leaves it no value."""
    return template("censoring != 0 & x", x=_is_empty(family, *_censored_ends(family, truncated)))


def limited(family: Family, censored: bool, truncated: bool) -> Family:
    """Returns the family with the density of what was observed."""
    density = family.density
    if censored:
        span = _mass(family, *_censored_ends(family, truncated))
        density = template("pick(censoring != 0, exact, span)", exact=density, span=span)
    if truncated:
        density = template("x - kept", x=density, kept=_mass(family, *_ends(family)))
    return replace(family, density=density, is_normal=family.is_normal and density is family.density)


class Truncation:
    """Means and draws of a family within low < y <= high, in numpy. `values` hold its inputs and the two ends."""

    def __init__(self, family: Family, values: Mapping[str, Numeric], shape: tuple[int, ...]) -> None:
        self.family, self.values, self.shape = family, values, shape
        self.low, self.high = values[LOW.name], values[HIGH.name]

    @classmethod
    def of(cls, family: Family, values: Mapping[str, Numeric], shape: tuple[int, ...]) -> Truncation:
        """Returns the family's truncation between the values `lb` and `ub`."""
        low, high = DistributionEvaluator(values, shape).each(_ends(family))
        return cls(family, {**values, LOW.name: low, HIGH.name: high}, shape)

    def _at(self, tree: Tree, **given: Numeric) -> Numeric:
        return DistributionEvaluator({**self.values, **given}, self.shape)(tree)

    def _on(self, cells: Bools) -> Truncation:
        values = {name: np.broadcast_to(value, self.shape)[cells] for name, value in self.values.items()}
        return Truncation(self.family, values, (int(cells.sum()),))

    @cached_property
    def log_mass(self) -> Numeric:
        return self._at(_mass(self.family, LOW, HIGH))

    def draw(self, rng: np.random.Generator, tries: int = REJECTIONS) -> Floats:
        """Draws by rejection, and for the cells that are left by the slower quantile function."""
        if not tries:
            return self.quantile(rng.random(self.shape))
        draws = DistributionEvaluator(self.values, self.shape, rng)(self.family.draw)
        drawn = np.broadcast_to(draws, self.shape).copy()
        if (outside := (drawn <= self.low) | (drawn > self.high)).any():
            drawn[outside] = self._on(outside).draw(rng, tries - 1)
        return drawn

    def quantile(self, probability: Numeric) -> Floats:
        found, probability = np.full(self.shape, np.nan), np.broadcast_to(probability, self.shape)
        if self.family.quantile:
            level = np.exp(self._at(_mass(self.family, Number(-np.inf), LOW))) + probability * np.exp(self.log_mass)
            has_digits = (self.log_mass > np.log(LEAST_MASS)) & (level < 1)
            found = np.where(has_digits, self._at(self.family.quantile, u=np.where(has_digits, level, 0.5)), found)
        if (far := np.isnan(found) & np.isfinite(self.log_mass)).any():
            found[far] = self._on(far)._bisect(probability[far])
        return np.clip(found, self.low + self.family.support.discrete, self.high)

    def _bisect(self, probability: Floats) -> Floats:
        """Finds quantiles on the scale of asinh, which covers every float, by log probabilities, for any tail."""
        is_discrete, mass = self.family.support.discrete, _mass(self.family, LOW, Y)
        value = (lambda x: np.floor(np.sinh(x))) if is_discrete else np.sinh
        widest, wanted = 1e15 if is_discrete else 1e100, self.log_mass + np.log(probability)
        low, high = np.arcsinh(np.maximum(self.low, -widest)), np.arcsinh(np.minimum(self.high + is_discrete, widest))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            reached = self._at(mass, y=value(middle)) >= wanted
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            if is_discrete and np.all(value(high) - value(low) <= 1):
                break
        return value(high)

    def mean(self) -> Numeric:
        if self.family.parts:
            parts = [Truncation(part, self.values, self.shape) for part in self.family.parts]
            logs = (self._at(w) + part.log_mass for w, part in zip(self.family.log_weights, parts, strict=True))
            weights = (np.exp(log - self.log_mass) for log in logs)
            return sum(np.where(w == 0, 0, w * part.mean()) for w, part in zip(weights, parts, strict=True))
        if self.family.truncated_mean:
            return self._at(self.family.truncated_mean, low=self.low, high=self.high, log_mass=self.log_mass)
        # Zeros add nothing to the mean, and what is left has a smooth density.
        support = self.family.support
        ends = {LOW.name: np.maximum(self.low, support.floor)}
        ends[HIGH.name] = np.minimum(self.high, self._at(template(support.ceiling)))
        rest = Truncation(self.family, {**self.values, **ends}, self.shape)
        probability = np.exp(rest.log_mass - self.log_mass)
        return np.where(probability == 0, 0, probability * (rest._summed() if support.discrete else rest._integrated()))

    def _density(self, y: Numeric) -> Numeric:
        log = self._at(self._log_density, y=y)
        return np.where(log < np.inf, np.exp(log - self.log_mass), 0)

    @cached_property
    def _log_density(self) -> Tree:
        return on_link_scale(self.family.density)

    def _summed(self) -> Floats:
        first, last = self.quantile(1e-9), self.quantile(1 - 1e-9)
        is_wide = last - first > MAX_SUMMED
        mean = np.zeros(self.shape)
        for step in range(int(np.nanmax(np.where(is_wide, 0, last - first), initial=0)) + 1):
            mean += np.where(first + step > last, 0, step * self._density(first + step))
        mean += first
        if is_wide.any():
            mean[is_wide] = self._on(is_wide)._integrated()
        return mean

    def _integrated(self) -> Numeric:
        """Returns the mean by the double-exponential rule (Takahasi and Mori, 1974) on each side of the median."""
        centre, half = self.quantile(0.5), self.family.support.discrete / 2
        width = np.maximum(self.quantile(0.75) - centre, 1e-300)
        mass, moment = 0.0, 0.0
        for side, room in ((-1, centre - self.low - half), (1, self.high + half - centre)):
            for step in np.arange(-2.75, 3.8, 0.125):
                free = width * np.exp(np.pi / 2 * np.sinh(step))
                squeeze = 1 / (1 + free / room)
                weight = self._density(centre + side * free * squeeze) * free * squeeze**2 * np.cosh(step)
                mass, moment = mass + weight, moment + weight * side * free * squeeze
        return centre + np.where(mass == 0, 0, moment / mass)
