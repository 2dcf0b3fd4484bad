"""Named values in Stan's model block, each written once as a tree, so that numpy can work them out again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Call, Name, Tree, names_in
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import bind_prior
from bayesfit.priors.calls import DistributionEvaluator, distribution_of, spelled_out
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.expression import rowwise_code


def _densities_spelled(tree: Tree) -> Tree:
    found = distribution_of(tree)
    return spelled_out(tree) if found and found[1] == "lpdf" else tree.map(_densities_spelled)


def _evaluate(tree: Tree, known: Mapping[str, Numeric]) -> Numeric:
    shape = np.broadcast_shapes(*(np.shape(known[name]) for name in names_in(tree) if name in known))
    return DistributionEvaluator(known, shape)(tree)


class ExpressionGraph:
    """Each value is a number, or a vector of `size`. Stan gets only those that it needs, and data ready-made."""

    def __init__(self, writer: Writer, size: str = "") -> None:
        self.writer, self.size = writer, size
        self.numbers: dict[str, Numeric] = {}
        self.rules: dict[str, Tree] = {}
        self._codes: dict[str, Callable[[], Code]] = {}

    def given(self, key: str, code: Callable[[], Code]) -> Name:
        """A value that Stan has by this code, and that `evaluator` is given under this key."""
        self._codes.setdefault(key, cache(code))
        return Name(key)

    def parameter(self, scalar: Scalar) -> Name:
        return self.given(scalar.name, lambda: Code(self.writer.of(scalar)))

    def data(self, stem: str, value: Numeric) -> Name:
        key, sizes = f"`{len(self._codes)}", [self.size] if np.ndim(value) else []
        self.numbers[key] = value = np.asarray(value, dtype=float)
        return self.given(key, lambda: Code(self.writer.data(stem, value, *sizes), bool(sizes)))

    def bound(self, tree: Tree, scalar: Scalar, named: Mapping[Scalar, Tree] | None = None) -> Tree:
        """An expression from the scalar's prior, in this graph's values. `named` stands in for some parameters."""
        number = partial(self.data, f"{scalar.stem}_prior")
        return bind_prior(tree, scalar, number, lambda other: (named or {}).get(other) or self.parameter(other))

    def log_prior(self, scalar: Scalar, value: Tree, named: Mapping[Scalar, Tree] | None = None) -> list[Tree]:
        """The log density of its prior at a value within the limits, as a list of terms. A uniform prior has none."""
        if scalar.prior.kind == "uniform":
            return []
        arguments = (self.bound(tree, scalar, named) for tree in scalar.prior.call.arguments)
        return [Call(f"{scalar.prior.kind}_lpdf", (value, *arguments))]

    def define(self, stem: str, tree: Tree) -> Name:
        tree = self._folded(stem, _densities_spelled(tree))
        if isinstance(tree, Name):
            return tree
        key = f"`{len(self._codes)}"
        self.rules[key] = tree
        return self.given(key, lambda: self._declare(stem, tree))

    def _folded(self, stem: str, tree: Tree) -> Tree:
        names = names_in(tree).keys() - CONSTANTS.keys()
        if names and names <= self.numbers.keys() and not isinstance(tree, Name):
            return self.data(f"{stem}_part", _evaluate(tree, self.numbers))
        return tree.map(lambda child: self._folded(stem, child))

    def code(self, name: Name) -> Code:
        return self._codes[name.name]() if name.name in self._codes else Code(repr(CONSTANTS[name.name]))

    def _declare(self, stem: str, tree: Tree) -> Code:
        codes = {key: self.code(name) for key, name in names_in(tree).items()}
        code = rowwise_code(tree, codes, self.writer, stem, size=self.size)
        kind = f"vector[{self.size}]" if code.is_vector else "real"
        return code if code.is_atom else Code(self.writer.define("model", kind, stem, code), code.is_vector)

    def evaluator(self, given: Mapping[str, Numeric], part: slice) -> Callable[[Tree], Numeric]:
        """For a part of the vectors. What is `given` broadcasts to (draws, that part)."""
        known = {key: value[part] if value.ndim else value for key, value in self.numbers.items()} | dict(given)
        return partial(self._value, known)

    def _value(self, known: dict[str, Numeric], tree: Tree) -> Numeric:
        """No recursive closure, whose cycle would keep each chunk's arrays until a collection."""
        for name in names_in(tree):
            if name in self.rules and name not in known:
                known[name] = self._value(known, self.rules[name])
        return _evaluate(tree, known)
