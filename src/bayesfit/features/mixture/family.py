"""A family made of weighted classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesfit.families.categories import log_sum, with_probabilities
from bayesfit.families.family import Family
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Tree, total


def mix(parts: Sequence[Family], log_weights: Sequence[Tree]) -> Family:
    """The weighted sum of these families, whose parameters must already have distinct names."""

    def weighted(logs: Sequence[Tree | None]) -> list[Tree]:
        return [template("w + x", w=w, x=x) for w, x in zip(log_weights, logs, strict=True) if x]

    def average(values: Sequence[Tree]) -> Tree:
        return total(*(template("exp(w) * x", w=w, x=x) for w, x in zip(log_weights, values, strict=True)))

    def tail(logs: Sequence[Tree | None]) -> Tree | None:
        return log_sum(weighted(logs)) if all(logs) else None

    # A class is chosen in turn, with its part of the weight that is left.
    draw = parts[-1].draw
    for k in reversed(range(len(parts) - 1)):
        probability = template("pmin(exp(w - left), 1)", w=log_weights[k], left=log_sum(log_weights[k:]))
        draw = template("ifelse(bernoulli_rng(p), a, b)", p=probability, a=parts[k].draw, b=draw)
    tests = " & ".join(f"({test})" for test in dict.fromkeys(part.support.test for part in parts))
    words = " that are also ".join(dict.fromkeys(part.support.words for part in parts))
    family = replace(
        parts[0],
        name=f"mixture of {' and '.join(dict.fromkeys(part.name for part in parts))}",
        density=log_sum(weighted([part.density for part in parts])),
        draw=draw,
        mean=average([part.mean for part in parts]),
        support=replace(max((part.support for part in parts), key=lambda s: s.floor), test=tests, words=words),
        lcdf=tail([part.lcdf for part in parts]),
        lccdf=tail([part.lccdf for part in parts]),
        quantile=None,
        is_normal=False,
        has_heavy_tails=any(part.has_heavy_tails for part in parts),
        parts=tuple(parts),
        log_weights=tuple(log_weights),
    )
    if family.response not in ("ordered", "unordered"):
        return family
    # On the scale of probabilities, where a class that rules a choice out is a plain zero.
    columns = zip(*(part.log_probabilities for part in parts), strict=True)
    mixed = [average([template("exp(x)", x=log) for log in column]) for column in columns]
    return with_probabilities(family, [template("log(p)", p=each) for each in mixed])
