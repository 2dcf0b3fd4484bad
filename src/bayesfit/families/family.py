"""A family: expressions for a row's density, mean and draws. Each prints as Stan and evaluates in numpy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Name, Tree
from bayesfit.priors.calls import distribution_call, distribution_of

Y, U = Name("y"), Name("u")


@dataclass(frozen=True)
class DistributionalParameter:
    """A family's parameter besides the mean.

    `default` and `high` may use the response's `scale` (a robust sd), `centre` and `least` value.
    """

    name: str
    default: str
    link: str = "log"
    low: float = 0
    high: str = "inf"
    unless_asked: float | None = None  # its value when the spec gives it neither a formula nor a prior
    is_relative: bool = False  # only its ratios between rows can be estimated


def probability(name: str) -> DistributionalParameter:
    return DistributionalParameter(name, "beta(1, 1)", "logit", high="1")


SIGMA = DistributionalParameter("sigma", "student_t(3, 0, scale)")
UNBOUNDED = -math.inf


@dataclass(frozen=True)
class Support:
    test: str
    words: str
    discrete: bool = False
    floor: float = 0  # no value lies below it
    has_floor: bool = False  # whether the floor itself can occur
    ceiling: str = "inf"  # no value lies above it
    is_circular: bool = False  # values are angles in radians


ANY = Support("1", "any number", floor=-math.inf)
POSITIVE = Support("y > 0", "numbers above 0")
NOT_NEGATIVE = Support("y >= 0", "numbers from 0 up", has_floor=True)
COUNTS = Support("y >= 0 & y == floor(y)", "whole numbers from 0 up", True, has_floor=True)
SUCCESSES = replace(
    COUNTS, test="y >= 0 & y == floor(y) & y <= trials", words="whole numbers from 0 to the trials", ceiling="trials"
)
PROPORTIONS = Support("y > 0 & y < 1", "numbers strictly between 0 and 1", ceiling="1")
# For `Family.valid`.
POSITIVE_MEAN, PROBABILITY_MEAN = Name("mu"), template("mu * (1 - mu)")


@dataclass(frozen=True)
class Family:
    """Expressions are in `y`, `mu`, the distributional parameters and `trials`. The quantile is at `u`."""

    name: str
    about: str
    links: tuple[str, ...]  # the first is the default
    density: Tree
    draw: Tree
    mean: Tree = Name("mu")
    dpars: tuple[DistributionalParameter, ...] = ()
    support: Support = ANY
    lcdf: Tree | None = None
    lccdf: Tree | None = None
    quantile: Tree | None = None
    truncated_mean: Tree | None = None  # between `low` and `high`, given the `log_mass` there; spares a quadrature
    valid: Tree | None = None  # negative where a link such as the identity has taken mu out of its range
    rough: str = "y"  # a value of mu that would explain y, for default priors and starts
    has_trials: bool = False
    takes_se: bool = False
    is_normal: bool = False  # `rough` is normal(mu, sigma), so cross-products suffice
    is_of_logarithm: bool = False  # mu is the mean of log(y)
    is_of_times: bool = False  # it is for durations, so a ratio of its means is one of times
    has_heavy_tails: bool = False  # so that exp(y) has no mean
    response: Literal["number", "binary", "ordered", "unordered", "counts"] = "number"
    # A family of categories is completed once their number and the link are known.
    complete: Callable[[Family, int, str], Family] | None = None
    log_probabilities: tuple[Tree, ...] = ()
    means: tuple[str, ...] = ("mu",)  # the parameters that the main formula is for
    thresholds: tuple[str, ...] = ()
    thresholds_rise: bool = False
    max_categories: int = 100
    # The classes of a mixture.
    parts: tuple[Family, ...] = ()
    log_weights: tuple[Tree, ...] = ()

    @property
    def has_categories(self) -> bool:
        return self.response != "number"

    @property
    def is_one_category(self) -> bool:
        """Whether a response names one category, and is no number or set of counts."""
        return self.response in ("binary", "ordered", "unordered")

    @property
    def is_nominal(self) -> bool:
        """Whether its responses have no order."""
        return self.response in ("unordered", "counts")

    def map(self, change: Callable[[Tree], Tree]) -> Family:
        """The same family with `change` applied to every expression."""
        changed: dict[str, Any] = {}
        for key in ("density", "draw", "mean", "lcdf", "lccdf", "quantile", "truncated_mean", "valid"):
            changed[key] = getattr(self, key) and change(getattr(self, key))
        for key in ("log_probabilities", "log_weights"):
            changed[key] = tuple(map(change, getattr(self, key)))
        return replace(self, parts=tuple(part.map(change) for part in self.parts), **changed)


def log_between(below_low: Tree, below_high: Tree, above_low: Tree, above_high: Tree) -> Tree:
    """The log probability of an interval from the log tails of its ends, by whichever pair keeps its digits."""
    return template("log_diff_exp(pmin(b, c), pmin(a, d))", a=below_low, b=below_high, c=above_low, d=above_high)


def stan_family(name: str, about: str, call: str, links: tuple[str, ...], mean: str = "mu", **rest: Any) -> Family:
    """The family of one of Stan's distributions, as in `gamma(shape, shape / mu)`."""
    density = distribution_call(call, "lpdf", Y)
    assert isinstance(density, Call) and distribution_of(density)
    tails: dict[str, Any] = {
        "lcdf": distribution_call(call, "lcdf", Y),
        "lccdf": distribution_call(call, "lccdf", Y),
        "quantile": distribution_call(call, "qf", U),
    }
    return Family(name, about, links, density, distribution_call(call, "rng"), template(mean), **(tails | rest))
