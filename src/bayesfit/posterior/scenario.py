"""A scope in which some nodes are worked out otherwise, and some unknowns are integrated out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.formula.dual import Dual, NoDerivative
from bayesfit.parameters.base import Values
from bayesfit.terms.node import Node, Scope

if TYPE_CHECKING:
    from bayesfit.posterior.integration import Unknown

Rules = Mapping[Node, Callable[[Scope], Numeric]]
# Of an input's posterior sd. A family's mean is smooth on that scale.
DIFFERENCE_STEP = 1e-2


@dataclass
class Scenario(Scope):
    rules: Rules = field(default_factory=dict)
    unknowns: Sequence[Unknown] = ()
    moved: Collection[str] | None = None  # the columns that were set, if its chunks' rows may be altered

    def of(self, node: Node) -> Numeric:
        if node not in self.known and (node in self.rules or self.moved is not None):
            with np.errstate(all="ignore"):
                rule = self.rules.get(node)
                self.known[node] = rule(self) if rule else node.altered_value(self, self.moved or ())
        return super().of(node)


def as_scenario(scope: Scope) -> Scenario:
    if isinstance(scope, Scenario):
        return scope
    return Scenario(**{each.name: getattr(scope, each.name) for each in fields(scope)})


def altered(scope: Scope, rules: Rules | None = None, **changes: Any) -> Scenario:
    """A copy of the scope with further rules and other fields, and nothing worked out yet."""
    scenario = as_scenario(scope)
    changes = {"known": {}, "rules": {**scenario.rules, **(rules or {})}, **changes}
    return replace(scenario, **changes)


class DrawsOf:
    """Some draws of an array that is read in parts."""

    def __init__(self, array: Any, draws: slice) -> None:
        self.array, self.draws = array, draws

    def __getitem__(self, index: tuple[slice, Ints | slice]) -> Floats:
        return np.asarray(self.array[index][self.draws])


class SomeDraws(Mapping[str, Any]):
    def __init__(self, values: Values, draws: slice) -> None:
        self.all, self.draws = values, draws

    def __getitem__(self, name: str) -> Any:
        found = self.all[name]
        return found[self.draws] if isinstance(found, np.ndarray) else DrawsOf(found, self.draws)

    def __iter__(self) -> Iterator[str]:
        return iter(self.all)

    def __len__(self) -> int:
        return len(self.all)


def with_draws(scope: Scope, draws: slice, rows: Table) -> Scenario:
    """A whole of its own: some of the draws, on other rows."""
    values, count = SomeDraws(scope.values, draws), len(range(scope.draws)[draws])
    return altered(scope, values=values, draws=count, rows=rows, parent=None, positions=slice(None))


def carried(compute: Callable[[Scope], Numeric], inputs: Sequence[Node], scope: Scope) -> Numeric:
    """A function of these nodes, with its slope if they have one.

    A numerical integral, as for a truncated mean, has no expression to differentiate. There alone, a central
    difference along the inputs' exact slopes stands in.
    """
    try:
        return compute(scope)
    except NoDerivative:
        moving = {node: found for node in inputs if isinstance(found := scope.of(node), Dual)}
        if not moving:
            raise

    def reach(x: Dual) -> Numeric:
        values = np.broadcast_to(x.value, scope.shape)
        return DIFFERENCE_STEP * np.maximum(values.std(axis=0), 1e-7 * np.abs(values[0]) + 1e-12) / np.abs(x.slope)

    def at(step: Numeric) -> Numeric:
        known = {node: x.value + step * x.slope for node, x in moving.items()}
        return compute(altered(scope.without_slopes(), known=known))

    step = np.broadcast_to(np.nan_to_num(reduce(np.fmin, map(reach, moving.values())), posinf=1), scope.shape)
    change = at(step) - at(-step)
    return Dual(at(0.0), change / (2 * step.reshape(*step.shape, *[1] * (np.ndim(change) - 2))))
