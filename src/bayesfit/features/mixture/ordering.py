"""Classes with the same family and formulas are kept in order, so that their labels cannot switch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.errors import InputError, Location
from bayesfit.features.mixture.clusters import sample_of, separating_columns
from bayesfit.frozen import Frozen
from bayesfit.model.binding import Binding
from bayesfit.model.graph import Graph
from bayesfit.model.units import typical_of
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.table import ParameterTable
from bayesfit.priors.prior import JOINT
from bayesfit.terms.context import Context
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Value


class BoundClass(Frozen):
    """A response's family bound in one class. Classes are alike if their `signature` is equal."""

    def __init__(self, binding: Binding, signature: object) -> None:
        self.binding, self.signature = binding, signature
        # What tells alike classes apart: the intercept, or failing that a parameter of the family.
        self.anchor: Scalar | None = None
        self.intercept: Scalar | None = None
        for node in binding.nodes.values():
            linear = next((term for term in node.inputs() if isinstance(term, Linear)), None)
            if linear and linear.has_intercept:
                self.anchor = self.intercept = linear.scalars[0]
                break
            if isinstance(node, Value) and not node.scalar.above:
                self.anchor = node.scalar
                break


@dataclass(eq=False)
class Mixed(Frozen):
    """A response, with its family as at the top of the spec and as bound in each class."""

    top: Binding
    classes: list[BoundClass]


def order_classes(graph: Graph, responses: list[Mixed], where: Location | None) -> tuple[list[list[int]], list[Mixed]]:
    """Orders the priors of alike classes. Returns the sets of those, and the responses in which they rise."""
    alike: dict[object, list[int]] = {}
    for number in range(len(responses[0].classes)):
        alike.setdefault(tuple(each.classes[number].signature for each in responses), []).append(number)
    leading = _leading(graph.context, responses)
    for numbers in (numbers for numbers in alike.values() if len(numbers) > 1):
        for step, each in enumerate(leading[: len(numbers) - 1]):
            _hold_above([each.classes[number].anchor for number in numbers[step:]], graph.context.parameters, where)
        # The intercepts' own guesses are evenly spaced quantiles, since equal ones would break the order.
        for place, bound in enumerate(leading[0].classes[number] for number in numbers):
            if (target := bound.binding.mean_units().target) is not None and bound.intercept:
                bound.intercept.guess = float(np.quantile(target, (place + 0.5) / len(numbers)))
    return list(alike.values()), leading


def _leading(context: Context, responses: list[Mixed]) -> list[Mixed]:
    """For each alike class in turn, the response in which it lies below the rest. In a tie, labels would switch."""
    count = len(responses[0].classes)
    able = [each for each in responses if all(bound.anchor for bound in each.classes)] or responses[:1]
    if len(able) == 1:
        return able * (count - 1)

    def has_own_priors(each: Mixed) -> bool:
        keys = (context.parameters.matches(bound.anchor.keys) for bound in each.classes if bound.anchor)
        return len({context.parameters.given[found[-1]] if found else None for found in keys}) > 1

    def learn() -> list[int]:
        stated = [place for place, each in enumerate(able) if has_own_priors(each)]
        if stated or not all(each.top.response.is_measured for each in able):
            return (stated[:1] or [0]) * (count - 1)
        observed = np.nan_to_num(np.array([each.top.response.observed(context.rows) for each in able]).T)
        return separating_columns(sample_of(observed, context.weights), count)

    return [able[place] for place in context.columns.fitted_state.recall("the responses that order the classes", learn)]


def _check_priors_rise(lower: Scalar, higher: Scalar, table: ParameterTable) -> None:
    """Priors against the order would give each class the other's rows."""
    priors = [table.given[keys[-1]] for scalar in (lower, higher) if (keys := table.matches(scalar.keys))]
    if len(priors) < 2 or any(prior.references or prior.kind in JOINT for prior in priors):
        return
    (first, first_width), (second, second_width) = (typical_of(prior, lower.low) for prior in priors)
    if first - second > (first_width + second_width) / 2:
        cause = f"{higher.name} is held above {lower.name}, but its prior lies below"
        raise InputError(cause, priors[1].where, "List alike classes under mixture from lowest to highest.")


def _hold_above(anchors: list[Scalar | None], table: ParameterTable, where: Location | None) -> None:
    """Keeps the first class's label from switching with any of the others."""
    if None in anchors:
        remedy = "Alike classes are ordered by intercept. Give them one, or different formulas."
        raise InputError("nothing tells these classes apart", where, remedy)
    lowest, *others = filter(None, anchors)
    for anchor in others:
        _check_priors_rise(lowest, anchor, table)
        anchor.above = lowest
