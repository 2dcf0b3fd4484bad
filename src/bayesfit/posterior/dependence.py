"""Which columns a node reads, and which responses feed other formulas."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from graphlib import CycleError, TopologicalSorter

from bayesfit.data.steps import Steps
from bayesfit.data.table import Column, Table
from bayesfit.errors import Location
from bayesfit.formula.functions import SHORTHANDS, SUMMARIES
from bayesfit.formula.tree import Call, Name, Tree, names_in, walk
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.transformed import transform_of
from bayesfit.model.model import Model
from bayesfit.parameters.typical import typical_values
from bayesfit.posterior.outcomes import inputs_of
from bayesfit.terms.node import Node, Scope, reachable


@dataclass(frozen=True)
class WatchedTable(Table):
    asked: set[str] = field(default_factory=set)

    def column(self, name: str, where: Location | None = None) -> Column:
        self.asked.add(name)
        return super().column(name, where)


def try_out(model: Model, nodes: Iterable[Node], rows: Table) -> None:
    """Works out these nodes and their inputs at typical values, which reads their columns."""
    scope = Scope(typical_values(model.parameters), rows, 1)
    for node in reachable(*nodes):
        if node.is_rowwise:
            scope.of(node)


def columns_read(model: Model, nodes: Iterable[Node]) -> set[str]:
    row = model.rows.take(slice(1))
    watched = WatchedTable(**{each.name: getattr(row, each.name) for each in fields(row)})
    try_out(model, nodes, watched)
    return watched.asked


def group_summaries(trees: Iterable[Tree]) -> list[Call]:
    """Finds calls such as mean(x, by = id)."""
    calls = (part for tree in trees for part in walk(tree) if isinstance(part, Call))
    return [call for call in calls if call.function in (*SUMMARIES, *SHORTHANDS) and call.options]


def is_rowwise(model: Model) -> bool:
    """Whether a row's prediction follows from its own columns, so that rows may be merged and repeated."""
    return all(node.is_rowwise for node in model.nodes) and not group_summaries(model.steps.derived.values())


def upstream(steps: Steps, names: Iterable[str]) -> set[str]:
    """These columns, and those that they are derived from."""
    found = set(names)
    for name, tree in reversed(steps.derived.items()):
        if name in found:
            found.update(names_in(tree))
    return found


def downstream(steps: Steps, names: Collection[str]) -> list[str]:
    """The other columns that are derived from these, in order."""
    return [name for name in steps.derived if name not in names and not upstream(steps, [name]).isdisjoint(names)]


@dataclass(frozen=True)
class Mediation:
    likelihood: Likelihood
    causes: set[str]  # the columns that its formulas read, and their sources


def chain(model: Model, predictors: Collection[str]) -> dict[str, Mediation]:
    """The responses among `predictors`, by column, each after those that it reads. A circle has none."""
    columns = {
        each: (found.original if (found := transform_of(each.response)) else each.response.tree)
        for each in model.likelihoods
    }
    named = {tree.name: each for each, tree in columns.items() if isinstance(tree, Name) and tree.name in predictors}
    if not named or len(model.likelihoods) == 1:
        return {}
    causes = {each: upstream(model.steps, columns_read(model, inputs_of(each))) for each in model.likelihoods}
    links = {
        name: Mediation(each, causes[each])
        for name, each in named.items()
        if any(name in causes[other] for other in model.likelihoods)
    }
    try:
        order = TopologicalSorter({name: sorted(link.causes & links.keys()) for name, link in links.items()})
        return {name: links[name] for name in order.static_order()}
    except CycleError:
        return {}
