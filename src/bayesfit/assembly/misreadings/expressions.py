"""Tests that read as English and compute something else."""

from __future__ import annotations

from bayesfit.data.steps import loosely
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.evaluate import COMPARISONS
from bayesfit.formula.tree import Binary, Name, Number, Text, Tree, show, walk
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline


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


def check(model: Model, outline: Outline) -> None:
    lefts = [tree for formula in outline.responses for tree in (formula.response, *formula.additions)]
    derived = model.steps.derived.values()
    for node in _tests(*lefts, *model.trees, *derived, *filter(None, [model.steps.filter])):
        _check_alternatives(node)
    for node in _tests(*lefts, *model.trees):
        _check_spelling(node, model.rows)
    for node in _tests(*derived):
        _check_spelling(node, model.source_rows)
