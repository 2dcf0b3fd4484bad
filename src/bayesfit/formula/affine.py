"""Recognises expressions that are a constant plus a weighted sum of some variables."""

from __future__ import annotations

from collections.abc import Collection

from bayesfit.formula.simplify import simplify
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, Unary, names_in, summands, total

CONSTANT = ""  # the key of the part that multiplies no variable
Affine = dict[str, Tree]


def affine(tree: Tree, variables: Collection[str]) -> Affine | None:
    """The coefficient of each variable that occurs, and of `CONSTANT`. None if the tree has no such form."""

    def is_constant(part: Tree) -> bool:
        return not any(name in variables for name in names_in(part))

    def scaled(part: Tree, op: str, factor: Tree) -> Affine | None:
        form = affine(part, variables)
        return form and {name: simplify(Binary(op, weight, factor)) for name, weight in form.items()}

    if is_constant(tree):
        return {CONSTANT: tree}
    match tree:
        case Name(name):
            return {name: Number(1)}
        case Unary("+", operand) | Call("I", (operand,)):
            return affine(operand, variables)
        case Unary("-", operand):
            form = affine(operand, variables)
            return form and {name: Unary("-", weight) for name, weight in form.items()}
        case Binary("*" | "/" as op, part, factor) if is_constant(factor):
            return scaled(part, op, factor)
        case Binary("*", factor, part) if is_constant(factor):
            return scaled(part, "*", factor)
        case Sum():
            weights: dict[str, list[Tree]] = {}
            for sign, part in summands(tree):
                if (form := affine(part if sign == "+" else Unary("-", part), variables)) is None:
                    return None
                for name, weight in form.items():
                    weights.setdefault(name, []).append(weight)
            return {name: total(*parts) for name, parts in weights.items()}
        case Call("ifelse", (test, yes, no)) if is_constant(test):
            first, second = affine(yes, variables), affine(no, variables)
            if first and second:
                return {
                    name: Call("ifelse", (test, first.get(name, Number(0)), second.get(name, Number(0))))
                    for name in first | second
                }
    return None
