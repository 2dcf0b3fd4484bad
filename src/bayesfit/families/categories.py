"""Families for ordered and unordered categories. `y` numbers the category from 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from bayesfit.families import links
from bayesfit.families.family import DistributionalParameter, Family, Support, Y, log_between
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, Name, Number, Tree, total

CATEGORIES = Support("1", "categories", True)
DISCRIMINATION = DistributionalParameter("disc", "lognormal(0, 1)", unless_asked=1, is_relative=True)
# From the link's distribution function and the thresholds to log probabilities, or scores for a softmax.
Cdf = Callable[[Tree], Tree]
Ordinal = Callable[[Cdf, list[Tree]], list[Tree]]


def log_sum(parts: Sequence[Tree]) -> Tree:
    """The log of a sum of exponentials, added in pairs to keep the tree shallow."""
    half = len(parts) // 2
    return Call("log_sum_exp", (log_sum(parts[:half]), log_sum(parts[half:]))) if half else parts[0]


def softmax(scores: Sequence[Tree]) -> list[Tree]:
    return [template("x - all", x=score, all=log_sum(scores)) for score in scores]


def with_probabilities(family: Family, logs: Sequence[Tree]) -> Family:
    if family.response == "counts":
        parts = [template("n * x - lgamma(n + 1)", n=Name(f"y{k}"), x=log) for k, log in enumerate(logs)]
        density = total(template("lgamma(trials + 1)"), *parts)
    else:
        density = Call("pick", (Y, *logs))
    return replace(family, density=density, log_probabilities=tuple(logs), complete=None)


def _with_scores(family: Family, scores: Sequence[Tree]) -> Family:
    """The softmax's denominator is the same whatever a row chose, so it stands outside the choice."""
    form = "x - trials * all" if family.has_trials else "x - all"
    density = template(form, x=with_probabilities(family, scores).density, all=log_sum(scores))
    return replace(family, density=density, log_probabilities=tuple(softmax(scores)), complete=None)


def _log(x: Tree) -> Tree:
    return Call("log", (x,))


def _log1m(x: Tree) -> Tree:
    return Call("log1m", (x,))


def _up_to(threshold: Tree) -> Tree:
    return template("disc * (t - mu)", t=threshold)


def _beyond(threshold: Tree) -> Tree:
    return template("disc * (mu - t)", t=threshold)


def _cumulative(cdf: Cdf, thresholds: list[Tree]) -> list[Tree]:
    def between(low: Tree, high: Tree) -> Tree:
        a, b = cdf(_up_to(low)), cdf(_up_to(high))
        if isinstance(a, Call) and a.function == "inv_logit":
            return template("log1m(a) + log(b) + log1m_exp(disc * (low - high))", a=a, b=b, low=low, high=high)
        return log_between(_log(a), _log(b), _log1m(a), _log1m(b))

    first, last = cdf(_up_to(thresholds[0])), cdf(_up_to(thresholds[-1]))
    return [_log(first), *(between(*pair) for pair in pairwise(thresholds)), _log1m(last)]


def _sequential(stop: list[Tree], go: list[Tree]) -> list[Tree]:
    return [total(*go[:k], *stop[k : k + 1]) for k in range(len(go) + 1)]


def _stopping(cdf: Cdf, thresholds: list[Tree]) -> list[Tree]:
    stop = [cdf(_up_to(threshold)) for threshold in thresholds]
    return _sequential([*map(_log, stop)], [*map(_log1m, stop)])


def _continuing(cdf: Cdf, thresholds: list[Tree]) -> list[Tree]:
    go = [cdf(_beyond(threshold)) for threshold in thresholds]
    return _sequential([*map(_log1m, go)], [*map(_log, go)])


def _adjacent(cdf: Cdf, thresholds: list[Tree]) -> list[Tree]:
    odds = [Call("logit", (cdf(_beyond(threshold)),)) for threshold in thresholds]
    return [total(*odds[:k]) for k in range(len(odds) + 1)]


def _incomplete(name: str, about: str, choices: tuple[str, ...]) -> Family:
    return Family(name, about, choices, Y, Y, support=CATEGORIES, rough="0")


def _ordinal(
    name: str,
    about: str,
    rule: Ordinal,
    rise: bool = False,
    finish: Callable[[Family, Sequence[Tree]], Family] = with_probabilities,
) -> Family:
    def complete(family: Family, count: int, link: str) -> Family:
        names = tuple(f"threshold{k}" for k in range(1, count))
        return finish(replace(family, thresholds=names), rule(links.LINKS[link].back, [*map(Name, names)]))

    base = _incomplete(name, about, links.CUMULATIVE)
    return replace(base, response="ordered", complete=complete, dpars=(DISCRIMINATION,), thresholds_rise=rise)


def _unordered(family: Family, count: int, link: str) -> Family:
    means = tuple(f"mu{k}" for k in range(1, count))
    return _with_scores(replace(family, means=means), [Number(0), *map(Name, means)])


CATEGORICAL = replace(_incomplete("categorical", "one of several", ("logit",)), complete=_unordered)
FAMILIES = [
    _ordinal("cumulative", "ratings", _cumulative, rise=True),
    _ordinal("sratio", "stages, by the chance to stop", _stopping),
    _ordinal("cratio", "stages, by the chance to go on", _continuing),
    # Its expressions grow as the cube of the number of categories.
    replace(_ordinal("acat", "ratings, by adjacent categories", _adjacent, finish=_with_scores), max_categories=20),
    replace(CATEGORICAL, response="unordered"),
    replace(CATEGORICAL, name="multinomial", about="counts of several kinds", response="counts", has_trials=True),
]
