"""An expression's limit where data are zero or infinite, as `Emax / (1 + (EC50 / dose)^h)` at no dose.

Floating point finds such a value, but not its gradient, in which zero meets infinity. So the limit is taken first.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, names_in, summands, walk

# An operand stands for any value on its side of zero. These lie on both sides of 1, at which a power turns.
POSITIVE = np.array([0.3, 0.7, 1.7, 2.6])
POWERS = ("pow", "sqrt", "cbrt")  # like ^, they can be finite at zero, with an infinite slope
MAX_CASES = 64  # each split by sign can double the expression


def delicate_names(tree: Tree) -> set[str]:
    """The names in a denominator, a base or a logarithm, where a zero may matter."""
    parts = []
    for node in walk(tree):
        match node:
            case Binary("/", _, part) | Binary("^", part, _) | Call("pow", (part, _)):
                parts.append(part)
            case Call("log" | "log2" | "log10" | "logit" | "inv_Phi" | "sqrt" | "cbrt", (part,)):
                parts.append(part)
    return set(names_in(*parts))


def _is_power(tree: Tree) -> bool:
    return tree.op == "^" if isinstance(tree, Binary) else isinstance(tree, Call) and tree.function in POWERS


def _is_cases(tree: Tree) -> bool:
    return isinstance(tree, Call) and tree.function == "cases"


def _cases(test: Tree, yes: Tree, no: Tree) -> Tree:
    """A side on which the value is undefined is left to the other rows to reject."""
    defined = [side for side in (yes, no) if not (isinstance(side, Number) and math.isnan(side.value))]
    return Call("cases", (test, yes, no)) if len(set(defined)) == 2 else (defined or [yes])[0]


def _with(tree: Tree, old: Tree, new: Tree) -> Tree:
    return tree.map(lambda child: new if child is old else child)


def _given(tree: Tree, test: Tree, side: int) -> Tree:
    """The tree without the cases that this outcome of a test settles."""
    if not _is_cases(tree):
        return tree
    own, *sides = tree.children()
    return _given(sides[side], test, side) if own == test else _cases(own, *(_given(s, test, side) for s in sides))


class Limit:
    """`is_singular` says whether the gradient of the expression as written could fail at these values."""

    def __init__(self, tree: Tree, values: Mapping[str, float]) -> None:
        self.values, self.is_singular, self.splits = values, False, 0
        self.folded = self._fold(tree)

    @property
    def tree(self) -> Tree:
        def plain(tree: Tree) -> Tree:
            return Call("ifelse", tree.map(plain).children()) if _is_cases(tree) else tree.map(plain)

        return plain(self.folded)

    @property
    def is_finite(self) -> bool:
        """Whether the limit is finite for some signs of the parameters."""

        def can_be_finite(tree: Tree) -> bool:
            if _is_cases(tree):
                return any(map(can_be_finite, tree.children()[1:]))
            return not isinstance(tree, Number) or math.isfinite(tree.value)

        return can_be_finite(self.folded)

    def _fold(self, tree: Tree) -> Tree:
        if isinstance(tree, Name):
            return Number(self.values[tree.name]) if tree.name in self.values else tree
        if isinstance(tree, Sum) and len(tree.parts) > 2:
            result = self._fold(tree.parts[0])
            for sign, part in summands(tree)[1:]:
                result = self._step(Sum(("+", sign), (result, self._fold(part))))
            return result
        if isinstance(tree, Call) and tree.function == "ifelse":
            test = self._fold(tree.arguments[0])
            if isinstance(test, Number):
                self._fold(tree.arguments[1 + bool(test.value)])  # Stan may compute the other side too
                return self._fold(tree.arguments[2 - bool(test.value)])
        return self._step(tree.map(self._fold)) if tree.children() else tree

    def _step(self, tree: Tree) -> Tree:
        """Folds one operation, whose operands are folded already."""
        operands = tree.children()
        if (split := next(filter(_is_cases, operands), None)) and self.splits < MAX_CASES:
            test, self.splits = split.children()[0], self.splits + 1
            yes, no = (self._step(tree.map(lambda child, side=side: _given(child, test, side))) for side in (0, 1))  # type: ignore[misc]
            return _cases(test, yes, no)
        numbers = [operand.value for operand in operands if isinstance(operand, Number)]
        moving = [operand for operand in operands if not isinstance(operand, Number)]
        is_power = _is_power(tree) and Number(2) not in operands[1:]  # a square is smooth
        if not moving:
            value = float(Evaluator()(tree))
            self.is_singular |= not np.isfinite([value, *numbers]).all() or (is_power and numbers[0] == 0)
            return Number(value)
        if len(moving) > 1 or not any(number == 0 or not math.isfinite(number) for number in numbers):
            return tree
        at = _with(tree, moving[0], Name("`x"))
        above, below = (Evaluator({"`x": sign * POSITIVE})(at) for sign in (1, -1))
        if isinstance(tree, Binary) and tree.op == "^" and tree.left is moving[0] and math.isinf(numbers[0]):
            self.is_singular = True
            return _cases(template("x > 1", x=moving[0]), Number(float(above[-1])), Number(float(above[0])))
        if any(len(np.unique(side)) > 1 for side in (above, below)):
            return tree
        self.is_singular |= is_power or not np.isfinite([above[0], below[0], *numbers]).all()
        return _cases(template("x > 0", x=moving[0]), Number(float(above[0])), Number(float(below[0])))
