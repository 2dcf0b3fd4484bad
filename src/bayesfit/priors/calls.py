"""Distributions inside expressions, in Stan's spelling: `normal_lpdf(y, mu, sigma)`, `normal_rng(mu, sigma)`.

The endings are `lpdf` (for counts too), `lcdf`, `lccdf`, `qf` for the quantile function, and `rng`.
`pick(i, a, b, ...)` takes its branch number i, counted from 0; if i depends on parameters there are two.
`or_else(a, b)` is b where a is zero. Users' own expressions have none of these.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Bools, Numeric
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.simplify import COMPLEMENTS, shared, simplify
from bayesfit.formula.tree import Call, Number, Tree, names_in
from bayesfit.priors.distributions import DISTRIBUTIONS, Distribution

ENDINGS = ("lpdf", "lcdf", "lccdf", "qf", "rng")


def distribution_of(tree: Tree) -> tuple[Distribution, str] | None:
    """The distribution and the ending that a call names, if it names one."""
    name, _, ending = tree.function.rpartition("_") if isinstance(tree, Call) else ("", "", "")
    return (DISTRIBUTIONS[name], ending) if name in DISTRIBUTIONS and ending in ENDINGS else None


def on_link_scale(tree: Tree) -> Tree:
    """Turns `poisson_lpdf(y, exp(x))` into `poisson_log_lpdf(y, x)`, and the like."""
    tree = tree.map(on_link_scale)
    found = distribution_of(tree)
    if not (isinstance(tree, Call) and found and found[0].linked and found[1] == "lpdf"):
        return tree
    inverse, other = found[0].linked
    position = 1 + found[0].marked("#").index(False)
    mean = tree.arguments[position]
    if not isinstance(mean, Call):
        return tree
    if mean.function != inverse:
        # A probability would round to 0 or 1 in the tails, where its logarithm is at hand.
        return spelled_out(tree) if mean.function in COMPLEMENTS and any(found[0].marked("%")) else tree
    return Call(f"{other}_lpdf", (*tree.arguments[:position], *mean.arguments, *tree.arguments[position + 1 :]))


def spelled_out(tree: Tree) -> Tree:
    """Densities, tails and quantiles replaced by their formulas, where there is one."""
    tree = tree.map(spelled_out)
    found = distribution_of(tree)
    if not (isinstance(tree, Call) and found):
        return tree
    distribution, ending = found
    if ending == "lpdf":
        formula = (tree.arguments[0] == Number(0) and distribution.at_zero) or distribution.density
    else:
        formula = getattr(distribution, ending, None)
    names = ["y", *distribution.arguments]
    return simplify(template(formula, **dict(zip(names, tree.arguments, strict=True)))) if formula else tree


@functools.lru_cache(maxsize=128)
def _prepared(trees: tuple[Tree, ...]) -> tuple[list[Tree], set[int]]:
    return shared(map(spelled_out, trees))


class DistributionEvaluator(Evaluator):
    """Values broadcast to `shape`, whose last axis is the rows."""

    def __init__(
        self,
        values: Mapping[str, Numeric],
        shape: tuple[int, ...] = (),
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__(values)
        self.shape, self.rng = shape, rng
        self._repeated: set[int] = set()
        self._known: dict[int, Numeric] = {}

    def __call__(self, tree: Tree) -> Numeric:
        return next(self.each([tree]))

    def each(self, trees: Sequence[Tree]) -> Iterator[Numeric]:
        """What the trees have in common is computed once."""
        roots, self._repeated = _prepared(tuple(trees))
        self._known = {}
        return map(super().__call__, roots)

    def value(self, tree: Tree) -> Numeric:
        if id(tree) not in self._repeated:
            return super().value(tree)
        if id(tree) not in self._known:
            self._known[id(tree)] = super().value(tree)
        return self._known[id(tree)]

    def call(self, call: Call) -> Numeric:
        if call.function == "pick":
            return self._pick(self.value(call.arguments[0]), call.arguments[1:])
        if call.function == "or_else":
            result = np.array(np.broadcast_to(self.value(call.arguments[0]), self.shape))
            self._fill(result, result == 0, call.arguments[1])
            return result
        found = distribution_of(call)
        if not found:
            return super().call(call)
        distribution, ending = found
        arguments = [self.value(argument) for argument in call.arguments]
        if ending == "rng":
            assert self.rng
            return distribution.draw(self.rng, self.shape, *arguments)
        if ending == "lcdf" and distribution.summed_lcdf:
            return distribution.summed_lcdf(*arguments)
        frozen = distribution.frozen(*arguments[1:])
        if ending in ("lcdf", "lccdf"):
            # scipy's logcdf first solves for each cell's median.
            return np.log((frozen.cdf if ending == "lcdf" else frozen.sf)(arguments[0]))
        return (frozen.ppf if ending == "qf" else frozen.logpdf)(arguments[0])

    def _pick(self, index: Numeric, branches: tuple[Tree, ...]) -> Numeric:
        """Each branch is computed on its own cells alone."""
        result = np.full(self.shape, np.nan)
        for number, branch in enumerate(branches):
            if np.all(chosen := index == number):
                return self.value(branch)
            self._fill(result, chosen, branch)
        return result

    def _fill(self, result: Numeric, chosen: Bools, tree: Tree) -> None:
        if not chosen.any():
            return
        given = {name: self.values[name] for name in names_in(tree) if name in self.values}
        if chosen.ndim == 1:
            cells: tuple[Numeric, ...] = (..., np.flatnonzero(chosen))
            given = {k: v[cells] if np.shape(v)[-1:] == chosen.shape else v for k, v in given.items()}
            shape = (*self.shape[:-1], len(cells[1]))
        else:
            cells = np.nonzero(np.broadcast_to(chosen, self.shape))
            given = {k: np.broadcast_to(v, self.shape)[cells] for k, v in given.items()}
            shape = cells[0].shape
        part = DistributionEvaluator(given, shape, self.rng)
        part._repeated = self._repeated
        result[cells] = part.value(tree)


def distribution_call(call: str, ending: str, *first: Tree) -> Tree:
    """`distribution_call("normal(mu, sigma)", "lpdf", y)` is `normal_lpdf(y, mu, sigma)`."""
    tree = template(call)
    assert isinstance(tree, Call)
    return replace(tree, function=f"{tree.function}_{ending}", arguments=(*first, *tree.arguments))
