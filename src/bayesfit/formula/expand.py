"""The algebra of model formulas (Wilkinson and Rogers, as in R), with lme4's group terms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from bayesfit.errors import InputError
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, Unary, label, show, summands, walk

MAX_TERMS = 5000  # far more than a model can estimate, so that (a + b + ...)^20 is refused quickly
REPEATS = 20  # how many times more may be formed before the repeats among them are dropped
INTERCEPTS = (Number(0), Number(1))
# The variables that a term multiplies.
Product = tuple[Tree, ...]


@dataclass(frozen=True)
class Terms:
    """The right side of a formula, multiplied out. Products come in R's order: lowest degree first."""

    intercept: bool
    products: tuple[Product, ...]
    groups: tuple[GroupTerms, ...] = ()


@dataclass(frozen=True)
class GroupTerms:
    terms: Terms
    grouping: Product
    correlated: bool
    link: str | None  # the p of (1 | p | g), which correlates terms across formulas
    tree: Tree


@dataclass(frozen=True)
class Formula:
    """`response | additions ~ right`."""

    response: Tree
    additions: tuple[Tree, ...]
    right: Tree


def is_group(tree: Tree) -> bool:
    return isinstance(tree, Binary) and tree.op in ("|", "||")


def is_selector(tree: Tree) -> bool:
    """Whether it stands for a set of columns, as `.` and `columns("gene*")` do."""
    is_dot = isinstance(tree, Name) and tree.name == "." and not tree.is_quoted
    return is_dot or (isinstance(tree, Call) and tree.function == "columns")


def selectors_in(tree: Tree) -> Iterator[Tree]:
    return filter(is_selector, walk(tree))


def product_label(product: Product) -> str:
    return ":".join(map(label, product))


def split_formula(tree: Tree) -> Formula:
    match tree:
        case Binary("~", left, right) if not (isinstance(left, Binary | Unary) and left.op == "~"):
            return Formula(*split_response(left), right)
    remedy = "Write it as response ~ predictors, for example height ~ 1 + weight."
    raise InputError('a formula needs one "~" with a response on its left', tree.where, remedy)


def split_response(left: Tree) -> tuple[Tree, tuple[Tree, ...]]:
    if isinstance(left, Binary) and left.op == "|":
        return left.left, tuple(part for _, part in summands(left.right))
    return left, ()


def _distinct(products: list[Product], tree: Tree) -> list[Product]:
    found: dict[frozenset[Tree], Product] = {}
    for product in products:
        found.setdefault(frozenset(product), product)
    _limit(len(found), tree)
    return list(found.values())


def _limit(count: int, tree: Tree) -> None:
    if count > MAX_TERMS:
        raise InputError(f"this expands to more than {MAX_TERMS:,} terms", tree.where, "Use fewer interactions.")


def _cross(left: list[Product], right: list[Product], tree: Tree) -> list[Product]:
    _limit(len(left) * len(right) // REPEATS, tree)
    return _distinct([tuple(dict.fromkeys(a + b)) for a in left for b in right], tree)


def _products(tree: Tree) -> list[Product]:
    match tree:
        case Name() | Call():
            return [(tree,)]
        case Sum():
            return _add(summands(tree), tree)
        case Binary(":" | "*" | "/" | "%in%" as op, left, right):
            a, b = _products(left), _products(right)
            if op == "/":
                return _distinct(a + _cross([sum(a, ())], b, tree), tree)
            return _distinct((a + b if op == "*" else []) + _cross(a, b, tree), tree)
        case Binary("^", left, Number(power)) if power >= 1 and power.is_integer():
            base = result = _products(left)
            if len(base) == 1:
                remedy = f"Write I({show(tree)}) for a power. In a formula, ^ crosses terms, as in (a + b)^2."
                raise InputError(f"{show(tree)} is not a power here", tree.where, remedy)
            for _ in range(min(int(power), len(base)) - 1):
                result = _distinct(result + _cross(result, base, tree), tree)
            return result
        case Binary("|" | "||"):
            remedy = "Add it on its own, in brackets: y ~ x + (1 | g)."
            raise InputError("a group term cannot be part of another term", tree.where, remedy)
    remedy = "Put arithmetic inside I(), as in I(x / 100). Only 0 and 1 may stand alone."
    raise InputError(f"{show(tree)} is not a term", tree.where, remedy)


def _add(parts: list[tuple[str, Tree]], tree: Tree) -> list[Product]:
    result: list[Product] = []
    for sign, part in parts:
        if sign == "+":
            result += _products(part)
            _limit(len(result) // REPEATS, tree)
        else:
            removed = {frozenset(product) for product in _products(part)}
            result = [product for product in result if frozenset(product) not in removed]
    return _distinct(result, tree)


def flat_summands(tree: Tree) -> list[tuple[str, Tree]]:
    parts: list[tuple[str, Tree]] = []
    for sign, part in summands(tree):
        if isinstance(part, Unary) and part.op in "+-":
            sign, part = "+" if sign == part.op else "-", part.operand
        nested = sign == "+" and isinstance(part, Sum) and "-" not in part.signs
        parts += flat_summands(part) if nested else [(sign, part)]
    return parts


def _group_terms(tree: Binary) -> list[GroupTerms]:
    left, link = tree.left, None
    if isinstance(left, Binary) and left.op == "|" and isinstance(left.right, Name | Number):
        link, left = label(left.right), left.left
    terms = expand(left)
    if terms.groups:
        raise InputError("a group term cannot hold another", tree.where, "Write (1 | a/b) for b within a.")
    return [GroupTerms(terms, grouping, tree.op == "|", link, tree) for grouping in _products(tree.right)]


def has_intercept(right: Tree) -> bool:
    """The last 0 or 1 decides."""
    stated = [(sign == "+") == (part == Number(1)) for sign, part in flat_summands(right) if part in INTERCEPTS]
    return stated[-1] if stated else True


def expand(right: Tree) -> Terms:
    plain: list[tuple[str, Tree]] = []
    groups: list[GroupTerms] = []
    for sign, part in flat_summands(right):
        if isinstance(part, Binary) and is_group(part) and sign == "+":
            if isinstance(part.left, Sum) and part is right and not _bracketed(part):
                remedy = "Write y ~ x + (1 | g), or y ~ x + (x | g) for slopes that vary too."
                raise InputError("a group term needs its own brackets", part.where, remedy)
            groups += _group_terms(part)
        elif part not in INTERCEPTS:
            plain.append((sign, part))
    return Terms(has_intercept(right), tuple(sorted(_add(plain, right), key=len)), tuple(groups))


def _bracketed(tree: Tree) -> bool:
    """Trees keep no brackets, yet `y ~ x + 1 | g` is a slip and `y ~ (x + 1 | g)` is not."""
    return tree.where is None or tree.where.text[: tree.where.start].rstrip().endswith("(")


def without_links(tree: Tree) -> Tree:
    """The tree less the p of each (1 | p | g), which is a tag and not a column."""
    if isinstance(tree, Binary) and tree.op == "|" and isinstance(tree.left, Binary) and tree.left.op == "|":
        return Binary("|", tree.left.left, tree.right)
    return tree.map(without_links) if isinstance(tree, Sum) else tree
