"""Means that are directions."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from bayesfit.data.evaluate import Columns
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.expand import expand
from bayesfit.formula.functions import FUNCTIONS, SHORTHANDS
from bayesfit.formula.tree import Call, Name, Tree, label, summands, walk
from bayesfit.likelihoods.response import Response
from bayesfit.parameters.base import Values
from bayesfit.parameters.circle import Circle, central_direction
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.levels import Levels
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Value
from bayesfit.terms.predictor import Predictor

EVERY_DIRECTION = "uniform(-pi, pi)"
STANDARD_ERRORS = 3  # a mean direction so near to pi has draws on both sides of it
NARROWER = 0.9  # the fraction of their sd that draws must fall below, for another cut to be worth a fit


def numeric_terms(right: Tree, columns: Columns) -> list[Tree]:
    """The terms that are one column of numbers."""

    def is_numeric(tree: Tree) -> bool:
        if isinstance(tree, Call):
            return tree.function in (*FUNCTIONS, *SHORTHANDS) and columns.column(tree).numbers is not None
        return label(tree) not in columns.factors and columns.column(tree).numbers is not None

    return [product[0] for product in expand(right).products if len(product) == 1 and is_numeric(product[0])]


def _constants(node: Node) -> list[Scalar]:
    """The parameters that are added to a value as they are."""
    if isinstance(node, Value):
        return [node.scalar]
    if isinstance(node, Levels):
        return node.scalars
    if isinstance(node, Linear):
        return node.scalars[:1] if node.has_intercept else []
    return [scalar for term in node.terms for scalar in _constants(term)] if isinstance(node, Predictor) else []


def _direction_key(scalar: Scalar) -> str:
    return f"direction of {scalar.name}"


def put_on_circle(mean: Node, circle: Circle, fitted_state: FittedState) -> None:
    """Makes angles of the mean's intercepts. By default, any direction is as likely as any other."""
    for scalar in _constants(mean):
        scalar.circle = Circle(fitted_state.entries.get(_direction_key(scalar), circle.centre))
        scalar.default = lambda: EVERY_DIRECTION


def moved_cuts(scalars: Iterable[Scalar], values: Values) -> dict[str, float]:
    """New centres for angles whose draws lie about the cut in the circle, and so have a plain mean on its far side."""
    found = {}
    for scalar in (scalar for scalar in scalars if scalar.is_wound):
        angles = values[scalar.name] + scalar.offset(values)
        centre = central_direction(angles)
        if np.std(Circle(centre).wrap(angles)) < NARROWER * np.std(angles):
            found[_direction_key(scalar)] = centre
    return found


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

    fitted_state = response.columns.fitted_state
    if fitted_state.is_closed or not response.is_measured:
        return
    if fitted_state.recall(f"{response.name} points to pi", is_at_wall):
        cause = f"the mean direction of {response.name} is near pi, which the link tan_half cannot cross"
        raise InputError(cause, response.tree.where, "Leave out the link: the default goes round the circle.")
