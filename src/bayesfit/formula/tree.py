"""The one expression tree behind formulas, filters, rates, priors and likelihoods, and its printer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from bayesfit.errors import Location

# R's precedence, loosest first.
PRECEDENCE = {
    "~": 1,
    **dict.fromkeys(["|", "||"], 2),
    "&": 3,
    "!": 4,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/"], 7),
    **dict.fromkeys(["%in%", "%%"], 8),
    ":": 9,
    "sign": 10,
    "^": 11,
}
ATOM = 12  # the precedence of a name, a number or a call, which never needs brackets
PLAIN_NAME = r"[^\W\d][\w.]*"
WORDS = {"and": "&", "or": "|", "not": "!", "in": "%in%"}


@dataclass(frozen=True)
class Tree:
    where: Location | None = field(default=None, compare=False, repr=False, kw_only=True)

    def children(self) -> tuple[Tree, ...]:
        return ()

    def map(self, change: Callable[[Tree], Tree]) -> Tree:
        """This node with `change` applied to each child."""
        return self


@dataclass(frozen=True)
class Number(Tree):
    value: float


@dataclass(frozen=True)
class Text(Tree):
    value: str


@dataclass(frozen=True)
class Name(Tree):
    name: str
    is_quoted: bool = field(default=False, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Indexed(Name):
    """`a[sex]`, named as it is written: a parameter for each level of these columns."""

    stem: str
    columns: tuple[Name, ...]

    def children(self) -> tuple[Tree, ...]:
        return self.columns


@dataclass(frozen=True)
class Unary(Tree):
    op: str
    operand: Tree

    def children(self) -> tuple[Tree, ...]:
        return (self.operand,)

    def map(self, change: Callable[[Tree], Tree]) -> Tree:
        return replace(self, operand=change(self.operand))


@dataclass(frozen=True)
class Binary(Tree):
    op: str
    left: Tree
    right: Tree

    def children(self) -> tuple[Tree, ...]:
        return self.left, self.right

    def map(self, change: Callable[[Tree], Tree]) -> Tree:
        return replace(self, left=change(self.left), right=change(self.right))


@dataclass(frozen=True)
class Sum(Tree):
    """A sum is flat, so that a formula of thousands of terms is not thousands deep. The first sign is `+`."""

    signs: tuple[str, ...]
    parts: tuple[Tree, ...]

    def children(self) -> tuple[Tree, ...]:
        return self.parts

    def map(self, change: Callable[[Tree], Tree]) -> Tree:
        return replace(self, parts=tuple(map(change, self.parts)))


@dataclass(frozen=True)
class Call(Tree):
    function: str
    arguments: tuple[Tree, ...]
    options: tuple[tuple[str, Tree], ...] = ()

    def children(self) -> tuple[Tree, ...]:
        return *self.arguments, *(value for _, value in self.options)

    def map(self, change: Callable[[Tree], Tree]) -> Tree:
        options = tuple((key, change(value)) for key, value in self.options)
        return replace(self, arguments=tuple(map(change, self.arguments)), options=options)


@dataclass(frozen=True)
class Lagged(Name):
    """`lag(x)`. It reads rows that a fit may leave out, so it is a column of its own, named as it is written."""

    call: Call = field(compare=False, kw_only=True)


@dataclass(frozen=True)
class ListOf(Tree):
    items: tuple[Tree, ...]

    def children(self) -> tuple[Tree, ...]:
        return self.items

    def map(self, change: Callable[[Tree], Tree]) -> Tree:
        return replace(self, items=tuple(map(change, self.items)))


def walk(tree: Tree) -> Iterator[Tree]:
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        pending.extend(reversed(node.children()))


def names_in(*trees: Tree) -> dict[str, Name]:
    """Each name in order of appearance, with its first node."""
    found: dict[str, Name] = {}
    for tree in trees:
        for node in walk(tree):
            if isinstance(node, Name):
                found.setdefault(node.name, node)
    return found


def substitute(tree: Tree, values: Mapping[str, Tree]) -> Tree:
    if isinstance(tree, Name):
        return values.get(tree.name, tree)
    return tree.map(lambda child: substitute(child, values))


def total(*parts: Tree) -> Tree:
    return Sum(("+",) * len(parts), parts) if len(parts) > 1 else parts[0] if parts else Number(0)


def summands(tree: Tree) -> list[tuple[str, Tree]]:
    return list(zip(tree.signs, tree.parts, strict=True)) if isinstance(tree, Sum) else [("+", tree)]


def spell(number: float) -> str:
    """The shortest exact spelling: 7.0 is `7`."""
    number = float(number)
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def quoted(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) and name not in WORDS else f"`{name}`"


def binding(tree: Tree) -> int:
    match tree:
        case Sum():
            return PRECEDENCE["+"]
        case Binary(op):
            return PRECEDENCE[op]
        case Unary(op):
            return PRECEDENCE["sign" if op in "+-" else op]
        case Number(value) if value < 0:
            return PRECEDENCE["sign"]
    return ATOM


def show(tree: Tree, space: str = " ") -> str:
    """Text that parses back to the same tree. Result names use `space=""`."""

    def part(child: Tree, least: int = 0) -> str:
        text = show(child, space)
        return text if binding(child) >= least else f"({text})"

    level = binding(tree)
    match tree:
        case Number(value):
            return spell(value)
        case Text(value):
            return f"'{value}'" if '"' in value else f'"{value}"'
        case Indexed(name):
            return name
        case Lagged(call=call):
            return show(call, space)
        case Name(name):
            return quoted(name)
        case Unary("~", operand):
            return f"~{space}{part(operand, level + 1)}"
        case Unary(op, operand):
            return op + part(operand, level)
        case Binary("^", left, right):
            return f"{part(left, ATOM)}^{part(right, PRECEDENCE['sign'])}"
        case Binary(op, left, right):
            gap = "" if op == ":" else space
            return f"{part(left, level + isinstance(left, Unary))}{gap}{op}{gap}{part(right, level + 1)}"
        case Sum(signs, parts):
            rest = (f"{space}{s}{space}{part(p, level + 1)}" for s, p in zip(signs[1:], parts[1:], strict=True))
            return part(parts[0], level + 1) + "".join(rest)
        case Call(function, arguments, options):
            given = [*map(part, arguments), *(f"{quoted(k)}{space}={space}{part(v)}" for k, v in options)]
            return f"{quoted(function)}({(',' + space).join(given)})"
        case ListOf(items):
            return f"[{(',' + space).join(map(part, items))}]"
    raise TypeError(tree)


def label(tree: Tree) -> str:
    """How a variable is written in result names."""
    return tree.name if isinstance(tree, Name) else show(tree, "")
