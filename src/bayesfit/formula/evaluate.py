"""Trees to numpy values. Truth is 1 or 0, and NaN where an input is missing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.errors import InputError, plural, suggest
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS, MISSING_TESTS, SHORTHANDS, SUMMARIES
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Call, ListOf, Name, Number, Sum, Text, Tree, Unary, show

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": operator.mod,
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


KNOWN_FUNCTIONS = (*FUNCTIONS, *SUMMARIES, *SHORTHANDS, "ifelse", *MISSING_TESTS, "cut", "lag")


def is_text(value: Numeric) -> bool:
    return isinstance(value, str) or getattr(value, "dtype", None) == np.dtype(object)


def _unknown(value: Numeric) -> Numeric:
    return value == "" if is_text(value) else np.isnan(value)


def _arity(call: Call, count: int) -> None:
    if len(call.arguments) != count or call.options:
        wanted = plural(count, "argument")
        remedy = "pmin(a, b) and pmax(a, b) compare row by row." if call.function in ("min", "max") else ""
        raise InputError(f"{call.function}() takes {wanted}, given by position", call.where, remedy)


def summary_of(call: Call, values: Numeric, *arguments: Numeric) -> float:
    """The summary that the call names, such as a mean, of the values that are not missing."""
    values = np.ravel(values)
    values = values[~np.isnan(values)]
    if arguments and not (np.ndim(arguments[0]) == 0 and 0 <= arguments[0] <= 1):
        raise InputError("quantile() needs a share from 0 to 1", call.where, "As in quantile(x, 0.9).")
    if len(values) < 1 + (call.function in ("sd", "var")):
        return np.nan
    return float(SUMMARIES[call.function](values, *arguments))


class Evaluator:
    """Evaluates over named values. Subclasses say what else a name or a call can mean."""

    def __init__(self, values: Mapping[str, Numeric] | None = None, noun: str = "name") -> None:
        self.values, self.noun = values or {}, noun

    def __call__(self, tree: Tree) -> Numeric:
        with np.errstate(all="ignore"):
            return self.value(tree)

    def name(self, node: Name) -> Numeric:
        if node.name in self.values:
            return self.values[node.name]
        if node.name in CONSTANTS:
            return np.float64(CONSTANTS[node.name])
        remedy = suggest(node.name, list(self.values)) if self.values else "A number is needed here."
        raise InputError(f'no {self.noun} "{node.name}"', node.where, remedy)

    def summary(self, call: Call, compute: Callable[[], float]) -> float:
        return compute()

    def pair(self, left: Tree, right: Tree) -> tuple[Numeric, Numeric]:
        """The two sides of a comparison."""
        return self.value(left), self.value(right)

    def number(self, tree: Tree) -> Numeric:
        value = self.value(tree)
        if is_text(value):
            remedy = 'Compare it, as in sex == "male", or use it as a factor.'
            raise InputError(f"{show(tree)} is text, and a number is needed here", tree.where, remedy)
        return value

    def value(self, tree: Tree) -> Numeric:
        match tree:
            case Number(value):
                return np.float64(value)
            case Text(text):
                return text
            case Name():
                return self.name(tree)
            case Unary("-", operand):
                return -self.number(operand)
            case Unary("+", operand):
                return self.number(operand)
            case Unary("!", operand):
                return 1 - self.truth(operand)
            case Sum(signs, parts):
                result = self.number(parts[0])
                for sign, part in zip(signs[1:], parts[1:], strict=True):
                    result = result + self.number(part) if sign == "+" else result - self.number(part)
                return result
            case Binary(op, left, right) if op in ARITHMETIC:
                return ARITHMETIC[op](self.number(left), self.number(right))
            case Binary(op, left, right) if op in COMPARISONS:
                return self.compare(op, left, right, tree)
            case Binary("&", left, right):
                a, b = self.truth(left), self.truth(right)
                return np.where((a == 0) | (b == 0), 0.0, a * b)
            case Binary("|" | "||", left, right):
                a, b = self.truth(left), self.truth(right)
                return np.where((a == 1) | (b == 1), 1.0, a + b)
            case Binary("%in%", left, ListOf(items)):
                return sum((self.compare("==", left, item, tree) for item in items), np.float64(0)).clip(0, 1)
            case Call():
                return self.call(tree)
        remedy = "Expressions use + - * / ^, comparisons, and, or, not, and `x in [1, 2]`."
        raise InputError(f"{show(tree)} has no meaning here", tree.where, remedy)

    def truth(self, tree: Tree) -> Numeric:
        return np.abs(np.sign(self.number(tree)))

    def compare(self, op: str, left: Tree, right: Tree, whole: Tree) -> Numeric:
        if isinstance(left, Binary) and left.op in COMPARISONS and op not in ("==", "!="):
            raise InputError("comparisons cannot be chained", whole.where, "Join them, as in 1 < x and x < 5.")
        a, b = self.pair(left, right)
        if is_text(a) != is_text(b) or (is_text(a) and op not in ("==", "!=")):
            remedy = 'Text can only be tested against text, with == or !=, as in sex == "male".'
            raise InputError(f"cannot compare {show(left)} with {show(right)}", whole.where, remedy)
        return np.where(_unknown(a) | _unknown(b), np.nan, COMPARISONS[op](a, b))

    def call(self, call: Call) -> Numeric:
        name, arguments = call.function, call.arguments
        if name in FUNCTIONS:
            _arity(call, FUNCTIONS[name].arity)
            return FUNCTIONS[name].value(*map(self.number, arguments))
        if name in SUMMARIES:
            _arity(call, 1 + (name == "quantile"))
            return np.float64(self.summary(call, lambda: summary_of(call, *map(self.number, arguments))))
        if name in SHORTHANDS:
            _arity(call, 1)
            return self.value(template(SHORTHANDS[name], x=arguments[0]))
        if name == "ifelse":
            _arity(call, 3)
            test, (a, b) = self.truth(arguments[0]), map(self.value, arguments[1:])
            if is_text(a) != is_text(b):
                raise InputError("ifelse() mixes text and numbers", call.where, "Make both the same kind.")
            chosen = np.where(np.isnan(test), "" if is_text(a) else np.nan, np.where(test == 1, a, b))
            return chosen.astype(object) if is_text(a) else chosen
        if name in MISSING_TESTS:
            _arity(call, 1)
            return np.asarray(_unknown(self.value(arguments[0])), dtype=float)
        known = [each for each in KNOWN_FUNCTIONS if each != "is.na"]  # R's spelling is accepted, not taught
        raise InputError(f'no function named "{name}"', call.where, suggest(name, known, "The functions are"))
