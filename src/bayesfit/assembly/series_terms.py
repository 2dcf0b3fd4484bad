"""Finds the terms that make a response's rows a series, without importing that feature."""

from __future__ import annotations

from bayesfit.formula.tree import Call, Tree, walk

SERIES_TERMS = ("ar", "ma", "arma")


def series_terms(*trees: Tree) -> list[Call]:
    return [node for tree in trees for node in walk(tree) if isinstance(node, Call) and node.function in SERIES_TERMS]
