"""Tests and arithmetic that read as one thing, and that a formula would take for another."""

from __future__ import annotations

from bayesfit.data.steps import loosely
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.evaluate import COMPARISONS
from bayesfit.formula.expand import expand, is_group
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Text, Tree, Unary, show, summands, walk
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline
from bayesfit.terms.expression import Expression


def _check_alternatives(node: Binary) -> None:
    """`site == 1 | 2` holds on every row."""
    tests = [part for part in walk(node.left) if isinstance(part, Binary) and part.op in COMPARISONS]
    if node.op in ("|", "||", "&") and isinstance(node.right, Number) and tests:
        test = tests[-1]
        remedy = f"Repeat the comparison, or write {show(test.left)} in [{show(test.right)}, {show(node.right)}]."
        raise InputError(f"{show(node.right)} is no test, so this is not a choice of values", node.right.where, remedy)


def _check_spelling(node: Binary, rows: Table) -> None:
    """`outcome == "Alive"` holds on no row that has `alive`."""
    if not (node.op in ("==", "!=", "%in%") and isinstance(node.left, Name) and node.left.name in rows):
        return
    labels = rows.column(node.left.name).labels
    for text in (part for part in walk(node.right) if isinstance(part, Text) and part.value not in labels):
        for near in (label for label in labels if loosely(label) == loosely(text.value)):
            cause = f'column "{node.left.name}" has "{near}", which differs from this only by case or spaces'
            raise InputError(cause, text.where, "Spell it as the data do.")


def _tests(*trees: Tree) -> list[Binary]:
    return [node for tree in trees for node in walk(tree) if isinstance(node, Binary)]


def check_tests(model: Model, outline: Outline) -> None:
    lefts = [tree for formula in outline.responses for tree in (formula.response, *formula.additions)]
    derived = model.steps.derived.values()
    for node in _tests(*lefts, *model.trees, *derived, *filter(None, [model.steps.filter])):
        _check_alternatives(node)
    for node in _tests(*lefts, *model.trees):
        _check_spelling(node, model.rows)
    for node in _tests(*derived):
        _check_spelling(node, model.source_rows)


def _products(parts: list[tuple[str, Tree]]) -> set[frozenset[Tree]]:
    signs, trees = zip(("+", Number(1)), *parts, strict=True)
    return set(map(frozenset, expand(Sum(signs, trees)).products))


def _check_removals(parts: list[tuple[str, Tree]]) -> None:
    """`y ~ after - before` is `y ~ after`."""
    for place, (sign, part) in enumerate(parts):
        if isinstance(part, Unary) and part.op == "-":
            sign, part = "+" if sign == "-" else "-", part.operand
        if sign == "-" and not isinstance(part, Number) and not _products([("+", part)]) & _products(parts[:place]):
            remedy = "In a formula, - removes a term. A slope finds its own sign; a difference is I(a - b)."
            raise InputError(f"there is no term {show(part)} to remove", part.where, remedy)


def _is_number(tree: Tree, model: Model) -> bool:
    if isinstance(tree, Name) and tree.name in model.rows:
        return tree.name not in model.columns.factors and model.rows.column(tree.name).numbers is not None
    return isinstance(tree, Call) and tree.function in ("I", "log", "sqrt", "scale")


def _check(tree: Tree, model: Model) -> None:
    match tree:
        case Sum():
            _check_removals(summands(tree))
        case Binary("*" | ":", left, right) if left == right and not isinstance(left, Sum):
            remedy = f"For a square, write I({show(left)}^2)."
            raise InputError(f"{show(tree)} is just {show(left)}", tree.where, remedy)
        case Binary("/", left, right) if _is_number(left, model) and _is_number(right, model):
            a, b = show(left), show(right)
            remedy = f"For the ratio, write I({a} / {b}). For those terms, write them out."
            raise InputError(f"in a formula, {show(tree)} means {a} + {a}:{b}", tree.where, remedy)
        case Binary("|" | "||", left, _):
            return _check(left, model)
    for child in tree.children() if isinstance(tree, Sum | Binary) else ():
        _check(child, model)
    return None


def _check_brackets(right: Tree) -> None:
    """`y ~ x | g` would have slopes that vary about zero."""
    if not (isinstance(right, Binary) and is_group(right) and right.where) or isinstance(right.left, Number):
        return
    if not right.where.text[: right.where.start].rstrip().endswith("("):
        x, group = show(right.left), show(right.right)
        remedy = f"Write {x} + ({x} | {group}) for slopes that vary about a common one, or {x} * {group} for separate."
        raise InputError("a group term needs its own brackets", right.where, remedy)


def _check_parameters(likelihood: Likelihood, is_alone: bool) -> None:
    """Under `nonlinear`, `y ~ x + z` has no slopes and `y ~ 1` no intercept. A theory such as `h^3` needs none."""
    for mean in (node for node in likelihood.nodes if isinstance(node, Expression)):
        terms = [sign == "+" and (isinstance(part, Name) or part == Number(1)) for sign, part in summands(mean.written)]
        is_prediction = isinstance(mean.written, Name) and is_alone
        if all(terms) and not is_prediction and all(node.is_data for node in mean.inputs()):
            cause = f"in a non-linear spec, this makes the mean of {likelihood.name} exactly {show(mean.written)}"
            remedy = "Name its parameters, as in a + b * x, or one with a line of its own: a, and then a ~ x + z."
            raise InputError(cause, mean.written.where, remedy)


def check_terms(model: Model, outline: Outline) -> None:
    for likelihood in model.likelihoods:
        _check_parameters(likelihood, len(model.likelihoods) == 1)
    for right in outline.linear_sides():
        _check_brackets(right)
        _check_removals([("+", right)])
        _check(right, model)
