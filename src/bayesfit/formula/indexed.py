"""`a[sex]` in a non-linear expression: a parameter for each level of a column."""

from __future__ import annotations

import re

from bayesfit.formula.tree import PLAIN_NAME, Indexed, Name, Tree

WRITTEN = re.compile(rf"({PLAIN_NAME})\[(\s*{PLAIN_NAME}\s*(?:[,:]\s*{PLAIN_NAME}\s*)*)\]")


def indexed(tree: Tree) -> Tree:
    """The tree with such names marked. A name in backticks, or one such as `b[1]`, stays a plain name."""
    if not isinstance(tree, Name):
        return tree.map(indexed)
    found = None if tree.is_quoted else WRITTEN.fullmatch(tree.name)
    if not found:
        return tree
    words = re.compile(PLAIN_NAME).finditer(tree.name, found.start(2))
    columns = tuple(Name(word[0], where=tree.where and tree.where.within(*word.span())) for word in words)
    return Indexed(tree.name, found[1], columns, where=tree.where)
