"""A tree as a Python closure, for one that is evaluated thousands of times on small arrays."""

import operator
from collections.abc import Callable, Mapping

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.evaluate import ARITHMETIC
from bayesfit.formula.functions import FUNCTIONS
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, Unary, names_in
from bayesfit.priors.calls import DistributionEvaluator

Closure = Callable[[Mapping[str, Numeric]], Numeric]


def _applied(function: Callable[..., Numeric], first: Closure, second: Closure | None = None) -> Closure:
    if second is None:
        return lambda values: function(first(values))
    return lambda values: function(first(values), second(values))


def closure(tree: Tree) -> Closure:
    """Arithmetic and plain functions are looked up once. The evaluator serves for the rest."""
    match tree:
        case Name(name):
            return operator.itemgetter(name)
        case Number(value):
            return lambda values: value
        case Unary("-", operand):
            return _applied(operator.neg, closure(operand))
        case Sum((*signs, sign), (*parts, last)) if parts:
            earlier = Sum(tuple(signs), tuple(parts)) if parts[1:] else parts[0]
            return _applied(operator.add if sign == "+" else operator.sub, closure(earlier), closure(last))
        case Binary(op, left, right) if op in ARITHMETIC:
            return _applied(ARITHMETIC[op], closure(left), closure(right))
        case Call(function, arguments) if function in FUNCTIONS:
            return _applied(FUNCTIONS[function].value, *map(closure, arguments))
    names = list(names_in(tree))
    return lambda values: DistributionEvaluator(values, np.broadcast(*(values[name] for name in names)).shape)(tree)


def folded(
    tree: Tree, is_known: Callable[[Tree], bool], value: Callable[[Tree], Numeric]
) -> tuple[Closure, dict[str, Numeric]]:
    """Works out the largest known parts now. Gives a closure for the rest, and those parts by the names it reads."""
    names: dict[Tree, Name] = {}

    def named(part: Tree) -> Tree:
        is_plain = isinstance(part, Number) or not is_known(part)
        return part.map(named) if is_plain else names.setdefault(part, Name(f"`{len(names)}"))

    return closure(named(tree)), {name.name: value(part) for part, name in names.items()}
