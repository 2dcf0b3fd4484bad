"""Trees to Stan expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from bayesfit.errors import InputError
from bayesfit.formula.evaluate import COMPARISONS
from bayesfit.formula.functions import FUNCTIONS
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, Unary, show, summands, walk
from bayesfit.stancode.code import Code, Precedence

LOGICAL = {"&": "&&", "|": "||", "||": "||"}


def vectorises(tree: Tree, skip: Callable[[Tree], bool] = lambda tree: False) -> bool:
    """Whether Stan can compute this on whole vectors. Subtrees that `skip` picks are taken as given."""
    if skip(tree):
        return True
    match tree:
        case Call(function) if function not in FUNCTIONS or not FUNCTIONS[function].vectorised:
            return False
        case Binary(op) | Unary(op) if op not in ("+", "-", "*", "/", "^"):
            return False
    return all(vectorises(child, skip) for child in tree.children())


def has_steps(tree: Tree) -> bool:
    """Whether the value can jump as its inputs move."""
    return any(
        getattr(node, "op", "") in COMPARISONS or getattr(node, "function", "") in ("step", "floor", "ceil", "round")
        for node in walk(tree)
    )


def with_names(tree: Tree, codes: Mapping[str, Code]) -> Code:
    """Prints a tree whose only leaves are numbers and these names."""
    return to_stan(tree, lambda part: codes[part.name] if isinstance(part, Name) else None)


def _unsigned(code: Code) -> Code:
    """Brackets code that begins with a minus, which is not to follow another sign."""
    return code.operand() if code.text.startswith("-") else code


def _folded_sign(sign: str, part: Tree) -> tuple[str, Tree]:
    """Turns `+ -x` into `- x`."""
    return ("-", part.operand) if sign == "+" and isinstance(part, Unary) and part.op == "-" else (sign, part)


def to_stan(tree: Tree, leaf: Callable[[Tree], Code | None]) -> Code:
    """`leaf` gives the code of each name, and of any other subtree that it wants to speak for."""
    if (code := leaf(tree)) is not None:
        return code

    def part(child: Tree, least: Precedence = Precedence.ATOM) -> Code:
        return to_stan(child, leaf).operand(least)

    def test(child: Tree, least: Precedence) -> Code:
        if isinstance(child, Binary | Unary) and child.op in (*COMPARISONS, *LOGICAL, "!"):
            return part(child, least)
        return Code(f"{part(child, Precedence.SUM)} != 0").operand(least)

    match tree:
        case Number(math.pi):
            return Code("pi()")
        case Number(value):
            return Code(repr(float(value)).replace("inf", "positive_infinity()").replace("nan", "not_a_number()"))
        case Unary("!", operand):
            return Code(f"!{test(operand, Precedence.ATOM)}")
        case Unary(op, operand):
            return Code.of(op + "{}", _unsigned(part(operand, Precedence.PRODUCT)))
        case Sum():
            rest = [_folded_sign(*summand) for summand in summands(tree)[1:]]
            codes = (_unsigned(part(other, Precedence.PRODUCT)) for _, other in rest)
            return Code.of(
                "{}" + "".join(f" {sign} {{}}" for sign, _ in rest), part(tree.parts[0], Precedence.SUM), *codes
            )
        case Binary("^", left, Number(2.0)):
            return Code.of("square({})", to_stan(left, leaf))
        case Binary("^", left, right):
            return Code.of("pow({}, {})", to_stan(left, leaf), to_stan(right, leaf))
        case Binary("*" | "/" as op, left, right):
            a, b = part(left, Precedence.PRODUCT), part(right)
            if op == "/" and not vectorises(left) and not a.is_vector:
                a = Code(f"1.0 * {a}")  # a test is an integer in Stan, and would divide as one
            is_elementwise = b.is_vector and (a.is_vector or op == "/")
            return Code.of(f"{{}} .{op} {{}}" if is_elementwise else f"{{}} {op} {{}}", a, b)
        case Binary("%%", left, right):
            return Code.of("{0} - {1} * floor(1.0 * {0} / {1})", part(left), part(right))
        case Binary(op, left, right) if op in COMPARISONS:
            return Code(f"{part(left, Precedence.SUM)} {op} {part(right, Precedence.SUM)}")
        case Binary(op, left, right) if op in LOGICAL:
            return Code(f"{test(left, Precedence.COMPARISON)} {LOGICAL[op]} {test(right, Precedence.COMPARISON)}")
        case Call("ifelse", (condition, yes, no)):
            return Code(
                f"({test(condition, Precedence.OR)} ? {part(yes, Precedence.SUM)} : {part(no, Precedence.SUM)})"
            )
        case Call(function, arguments) if function in FUNCTIONS:
            return Code.of(FUNCTIONS[function].stan, *(to_stan(argument, leaf) for argument in arguments))
    remedy = "It works on columns only. Compute it under data.derive."
    raise InputError(f"{show(tree)} cannot depend on a parameter", tree.where, remedy)
