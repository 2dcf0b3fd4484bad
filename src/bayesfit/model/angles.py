"""Means that are directions."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import Name, Tree, summands, walk
from bayesfit.likelihoods.response import Response
from bayesfit.parameters.circle import Circle
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.levels import Levels
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Value
from bayesfit.terms.predictor import Predictor

EVERY_DIRECTION = "uniform(-pi, pi)"
STANDARD_ERRORS = 3


def _constants(node: Node) -> list[Scalar]:
    """The parameters that are added to a value as they are."""
    if isinstance(node, Value):
        return [node.scalar]
    if isinstance(node, Levels):
        return node.scalars
    if isinstance(node, Linear):
        return node.scalars[: node.has_intercept]
    return [scalar for term in node.terms for scalar in _constants(term)] if isinstance(node, Predictor) else []


def put_on_circle(mean: Node, circle: Circle) -> None:
    """The mean's intercept is an angle, and by default any direction is as likely as any other."""
    for scalar in _constants(mean):
        scalar.circle, scalar.default = circle, lambda: EVERY_DIRECTION


def added_once(expression: Tree, everywhere: list[Tree]) -> list[str]:
    """The names that are added to the expression and used nowhere else, so that a full turn changes nothing."""
    uses = Counter(node.name for tree in everywhere for node in walk(tree) if isinstance(node, Name))
    added = (part.name for sign, part in summands(expression) if sign == "+" and isinstance(part, Name))
    return [name for name in added if uses[name] == 1]


def refuse_wall(response: Response, rows: Table) -> None:
    """Under tan_half no mean can cross from pi to -pi, so the part of the posterior beyond would be lost."""

    def is_at_wall() -> bool:
        resultant = np.exp(1j * response.observed(rows)).mean()
        error = 1 / (abs(resultant) * math.sqrt(2 * len(rows)))
        spread = math.sqrt(1 - np.cos(2 * (response.observed(rows) - np.angle(resultant))).mean())
        return bool(math.pi - abs(np.angle(resultant)) < min(STANDARD_ERRORS * spread * error, 1))

    memory = response.columns.memory
    if response.is_measured and not memory.is_closed and memory.recall(f"{response.name} points to pi", is_at_wall):
        cause = f"the mean direction of {response.name} is near pi, which the link tan_half cannot cross"
        raise InputError(cause, response.tree.where, "Leave out the link: the default goes round the circle.")
