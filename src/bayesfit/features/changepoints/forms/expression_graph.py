"""Named values in Stan's model block, each written once as a tree, so that numpy can work them out again."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Call, Name, Tree, names_in
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import argument_words, bind_prior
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
        self._names: dict[Hashable, Name] = {}  # so that nothing is declared twice

    def given(self, key: str, code: Callable[[], Code]) -> Name:
        """A value that Stan has by this code, and that `evaluator` is given under this key."""
        role = self.writer.role

        @cache
        def in_role() -> Code:
            with self.writer.in_role(role):
                return code()

        self._codes.setdefault(key, in_role)
        return Name(key)

    def parameter(self, scalar: Scalar) -> Name:
        return self.given(scalar.name, lambda: Code(self.writer.of(scalar)))

    def data(self, stem: str, value: Numeric, about: str = "") -> Name:
        key, sizes = f"`{len(self._codes)}", [self.size] if np.ndim(value) else []
        self.numbers[key] = value = np.asarray(value, dtype=float)
        return self.given(key, lambda: Code(self.writer.data(stem, value, *sizes, about=about), bool(sizes)))

    def number(self, owner: Scalar, stem: str, value: float, position: int = 0) -> Name:
        """A number that belongs to a parameter, however often it is asked for."""
        if (key := (owner, stem, position, value)) not in self._names:
            with self.writer.in_role(owner.role or owner.stem):
                self._names[key] = self.data(stem, value, f"of {owner.name}" if owner.role else "")
        return self._names[key]

    def bound(self, tree: Tree, scalar: Scalar, stem: str, named: Mapping[Scalar, Tree] | None = None) -> Tree:
        """An expression from the scalar's prior, in this graph's values. `named` stands in for some parameters."""
        positions = itertools.count()

        def number(value: float) -> Name:
            return self.number(scalar, stem, value, next(positions))

        return bind_prior(tree, scalar, number, lambda other: (named or {}).get(other) or self.parameter(other))

    def log_prior(self, scalar: Scalar, value: Tree, named: Mapping[Scalar, Tree] | None = None) -> list[Tree]:
        """The log density of its prior at a value within the limits, as a list of terms. A uniform prior has none."""
        if scalar.prior.kind == "uniform":
            return []
        stated = zip(scalar.prior.call.arguments, argument_words(scalar), strict=True)
        stem = "b#_prior" if scalar.role else "prior"  # a segment's coefficients share its role
        arguments = (self.bound(tree, scalar, f"{stem}_{word}", named) for tree, word in stated)
        density = Call(f"{scalar.prior.kind}_lpdf", (value, *arguments))
        return [self.define("log_prior", density, f"{scalar.name} ~ {scalar.prior}")]

    def log_mass(self, scalar: Scalar, normaliser: Tree, named: Mapping[Scalar, Tree] | None = None) -> Name:
        """The log of its prior's mass within its limits."""
        tree = self.bound(normaliser, scalar, "mass_number#", named)
        return self.define("log_mass", tree, f"of {scalar.name} ~ {scalar.prior} within its limits")

    def define(self, stem: str, tree: Tree, about: str = "") -> Name:
        tree = self._folded(_densities_spelled(tree), stem, f"{stem}_constant#")
        if not isinstance(tree, Name) and tree not in self._names:
            key = f"`{len(self._codes)}"
            self.rules[key], self._names[tree] = tree, self.given(key, partial(self._declare, stem, tree, about))
        return tree if isinstance(tree, Name) else self._names[tree]

    def _folded(self, tree: Tree, stem: str, part_stem: str) -> Tree:
        """With each largest part that holds data alone worked out in numpy."""
        names = names_in(tree).keys() - CONSTANTS.keys()
        if not names or not names <= self.numbers.keys() or isinstance(tree, Name):
            return tree.map(lambda child: self._folded(child, part_stem, part_stem))
        if tree not in self._names:
            self._names[tree] = self.data(stem, _evaluate(tree, self.numbers))
        return self._names[tree]

    def code(self, name: Name) -> Code:
        return self._codes[name.name]() if name.name in self._codes else Code(repr(CONSTANTS[name.name]))

    def _declare(self, stem: str, tree: Tree, about: str) -> Code:
        codes = {key: self.code(name) for key, name in names_in(tree).items()}
        code = rowwise_code(tree, codes, self.writer, stem, about, self.size)
        kind = f"vector[{self.size}]" if code.is_vector else "real"
        return code if code.is_atom else Code(self.writer.define("model", kind, stem, code, about), code.is_vector)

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
