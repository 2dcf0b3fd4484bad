"""How nodes are worked out where a chunk of rows has been altered, and so no longer agrees with the whole."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.features.measurement import MeasurementError
from bayesfit.features.ode import State
from bayesfit.formula.tree import names_in
from bayesfit.model.model import Model
from bayesfit.posterior.scenario import Rules
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor


def _summed(predictor: Predictor, scope: Scope) -> Numeric:
    """Through the scope, so that its rules reach the terms."""
    for term in predictor.terms:
        scope.of(term)
    return predictor.value(scope)


def _measurement_error(effect: MeasurementError, scope: Scope) -> Numeric:
    return effect.value(scope.without_slopes())


def local_rules(model: Model, moved: Collection[str] = ()) -> Rules:
    """`moved` are the columns that were set. For `me(x)`, what is set is the true value."""
    rules: dict[Node, Callable[[Scope], Numeric]] = {}
    for node in model.nodes:
        if isinstance(node, Predictor):
            rules[node] = partial(_summed, node)
        elif isinstance(node, State):
            rules[node] = node.altered_value
        elif isinstance(node, MeasurementError):
            is_set = not names_in(node.block.members[node.index].x).keys().isdisjoint(moved)
            rules[node] = (lambda _: np.zeros((1, 1))) if is_set else partial(_measurement_error, node)
    return rules
