"""Named values in Stan's model block, each written once as a tree, so that numpy can work them out again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Call, Name, Number, Tree, names_in
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.calls import DistributionEvaluator, distribution_of, spelled_out
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import to_stan, vectorises
from bayesfit.stancode.writer import Writer


def _densities_spelled(tree: Tree) -> Tree:
    found = distribution_of(tree)
    return spelled_out(tree) if found and found[1] == "lpdf" else tree.map(_densities_spelled)


def _evaluate(tree: Tree, known: Mapping[str, Numeric]) -> Numeric:
    shape = np.broadcast_shapes(*(np.shape(known[name]) for name in names_in(tree) if name in known))
    return DistributionEvaluator(known, shape)(tree)


class ExpressionGraph:
    """Each value is a number, or a vector of `size`. Stan gets only those that it needs, and data ready-made."""

    def __init__(self, program: Writer, size: str = "") -> None:
        self.program, self.size = program, size
        self.numbers: dict[str, Numeric] = {}
        self.rules: dict[str, Tree] = {}
        self._codes: dict[str, Callable[[], Code]] = {}

    def given(self, key: str, code: Callable[[], Code]) -> Name:
        """A value that Stan has by this code, and that `evaluator` is given under this key."""
        self._codes.setdefault(key, cache(code))
        return Name(key)

    def parameter(self, scalar: Scalar) -> Name:
        return self.given(scalar.name, lambda: Code(self.program.of(scalar)))

    def data(self, stem: str, value: Numeric) -> Name:
        key, sizes = f"`{len(self._codes)}", [self.size] * np.ndim(value)
        self.numbers[key] = value = np.asarray(value, dtype=float)
        return self.given(key, lambda: Code(self.program.data(stem, value, *sizes), bool(sizes)))

    def of_prior(self, tree: Tree, scalar: Scalar, named: Mapping[str, Tree] | None = None) -> Tree:
        """An expression from the scalar's prior, with its numbers as data. `named` stands in for parameters."""
        if isinstance(tree, Number):
            return self.data(f"{scalar.stem}_prior", tree.value)
        if isinstance(tree, Name) and tree.name in scalar.referents:
            return (named or {}).get(tree.name) or self.parameter(scalar.referents[tree.name])
        return tree.map(lambda child: self.of_prior(child, scalar, named))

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

    def code(self, tree: Tree, index: str | None = None) -> Code:
        def leaf(node: Tree) -> Code | None:
            if isinstance(node, Name):
                code = self._codes[node.name]() if node.name in self._codes else Code(repr(CONSTANTS[node.name]))
                return code.at(index) if index else code
            if isinstance(node, Call) and distribution_of(node):
                first, *rest = (str(self.code(argument, index)) for argument in node.arguments)
                return Code(f"{node.function}({first} | {', '.join(rest)})")
            return None

        return to_stan(tree, leaf)

    def _declare(self, stem: str, tree: Tree) -> Code:
        inputs = [self.code(name) for name in names_in(tree).values()]
        if not any(code.is_vector for code in inputs):
            return Code(self.program.define("model", "real", stem, self.code(tree)))
        kind = f"vector[{self.size}]"
        if vectorises(tree):
            return Code(self.program.define("model", kind, stem, self.code(tree)), True)
        name = self.program.define("model", kind, stem)
        self.program.add("model", f"for (n in 1:{self.size}) {{\n  {name}[n] = {self.code(tree, 'n')};\n}}")
        return Code(name, True)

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
