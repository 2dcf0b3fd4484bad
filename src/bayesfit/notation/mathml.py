"""Expression trees as MathML. Every name is escaped on the way in."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from markupsafe import Markup

from bayesfit.errors import one_line
from bayesfit.formula.tree import (
    ATOM,
    PRECEDENCE,
    Binary,
    Call,
    ListOf,
    Name,
    Number,
    Sum,
    Tree,
    Unary,
    binding,
    show,
    spell,
)

_GREEK_NAMES = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi pi rho sigma tau phi psi omega"
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεηθκλμνξπρστφψω", strict=True))
SIGNS = {"-": "−", "*": "⋅", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "&": "∧", "|": "∨", "!": "¬", "%in%": "∈"}
SIGNS |= {"%%": "mod"}


def tag(name: str, *parts: str) -> Markup:
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(parts))


def row(*parts: Markup) -> Markup:
    return tag("mrow", *parts)


def sign(text: str) -> Markup:
    return tag("mo", SIGNS.get(text, text))


def word(text: str) -> Markup:
    return tag("mi", one_line(text))


def words(text: str) -> Markup:
    return tag("mtext", one_line(text))


def number(value: float) -> Markup:
    text = min(spell(value), f"{value:.{6 if abs(value) < 1000 else 12}g}", key=len)
    return tag("mn", text.replace("-", "−").replace("inf", "∞"))


def listed(parts: Iterable[Markup], separator: str = ",") -> Markup:
    return row(sign(separator).join(parts))


def bracketed(inside: Markup, pair: str = "()") -> Markup:
    left, right = (Markup('<mo stretchy="false">{}</mo>').format(character) for character in pair)
    return row(left, inside, right)


def below(base: Markup, *indexes: Markup) -> Markup:
    return tag("msub", base, listed(indexes)) if indexes else base


def applied(function: str, *arguments: Markup) -> Markup:
    return row(word(function), bracketed(listed(arguments)))


def parameter(name: str, *indexes: Markup) -> Markup:
    """`b_weight` is b with weight below it, and `sigma` is Greek."""
    head, _, tail = name.partition("_")
    if not (head and tail) or "[" in head:
        head, bracket, rest = name.partition("[")
        tail = bracket + rest
    return below(word(GREEK.get(head, head)), *([word(tail)] if tail else []), *indexes)


def expression(tree: Tree, name: Callable[[str], Markup] = parameter) -> Markup:
    def part(child: Tree, least: int = 0) -> Markup:
        is_fraction = isinstance(child, Binary) and child.op == "/" and least < ATOM
        inside = expression(child, name)
        return inside if binding(child) >= least or is_fraction else bracketed(inside)

    level = binding(tree)
    match tree:
        case Number(value):
            return number(value)
        case Name(text):
            return name(text)
        case Unary(op, operand):
            return row(sign(op), part(operand, level))
        case Binary("/", left, right):
            return tag("mfrac", part(left), part(right))
        case Binary("^", left, right):
            return tag("msup", part(left, ATOM), part(right))
        case Binary(op, left, right):
            return row(part(left, level), sign(op), part(right, level + 1))
        case Sum(signs, parts):
            rest = (sign(s) + part(p, level + 1) for s, p in zip(signs[1:], parts[1:], strict=True))
            return row(part(parts[0]), *rest)
        case Call("I", (inside,)):
            return part(inside, PRECEDENCE["*"])
        case Call("sqrt", (inside,)):
            return tag("msqrt", part(inside))
        case Call(function, arguments, options):
            named = (row(word(key), sign("="), part(value)) for key, value in options)
            return applied(function, *map(part, arguments), *named)
        case ListOf(items):
            return bracketed(listed(map(part, items)), "[]")
    return words(show(tree))
