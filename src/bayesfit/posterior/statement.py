"""What a table of predictions is, in words: its scale, what it averages over and what it holds fixed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from bayesfit.errors import listing, plural
from bayesfit.formula.tree import names_in, show
from bayesfit.model.model import Model
from bayesfit.posterior.averages import Population
from bayesfit.posterior.dependence import group_summaries, upstream
from bayesfit.posterior.marginal import integrated_terms
from bayesfit.posterior.new_rows import Rows, predictors, steps_without
from bayesfit.posterior.quantities import Quantity
from bayesfit.terms.node import Node, Scope


def _groupings(nodes: Iterable[Node]) -> str:
    return listing(dict.fromkeys(node.grouping.name for node in nodes if node.grouping))


def _cell(rows: Rows, name: str) -> str:
    column = rows.given.column(name).take(slice(1))
    return f"{column.numbers[0]:.6g}" if column.codes is None and column.numbers is not None else column.texts()[0]


def _averaged(scope: Scope, rows: Rows, population: Population | None, is_fitted: bool) -> list[str]:
    parts = []
    if population:
        count = len(rows.table)
        source = plural(count, "fitted row") if is_fitted else f"{plural(count, 'row')} of {rows.table.source}"
        weights = f", weighted by {population.weighting}" if population.weighting else ""
        parts.append(
            f"the {source}{weights}" + (f", within each {listing(population.keys)}" if population.keys else "")
        )
    if names := _groupings(integrated_terms(scope)):
        parts.append(f"the population of {names}")
    if rows.following:
        parts.append(f"{listing(rows.following)} as the model predicts, so that a change passes through")
    return parts


def _held(model: Model, scope: Scope, rows: Rows, varied: Collection[str], is_averaged: bool) -> list[str]:
    fixed = [name for name in rows.fixed if name in rows.given]
    parts = [listing(f"{name} = {_cell(rows, name)}" for name in fixed)] if fixed else []
    settled = upstream(model.steps, [*varied, *rows.following, *fixed])
    read = steps_without(model, rows.pinned).sources(predictors(model))
    if varied and (own := [name for name in read if name in rows.table and name not in settled]):
        parts.append(f"{listing(own)} as each row has {'it' if len(own) == 1 else 'them'}")
    summaries = group_summaries([*model.trees, *model.steps.derived.values()])
    if moved := [
        show(call) for call in summaries if not upstream(model.steps, names_in(*call.arguments)).isdisjoint(varied)
    ]:
        parts.append(f"the fitted groups' summaries in {listing(dict.fromkeys(moved))}")
    terms, integrated = [node for node in model.nodes if node.grouping], integrated_terms(scope)
    included = [node for node in terms if scope.groups is None or node in scope.groups]
    if is_averaged and (names := _groupings(included)):
        parts.append(f"each row's own group in {names}")
    if names := _groupings(node for node in terms if node not in included and node not in integrated):
        parts.append(f"deviations by {names} at zero")
    return parts


def statement(
    model: Model,
    scope: Scope,
    rows: Rows,
    chosen: Sequence[Quantity],
    population: Population | None = None,
    varied: Collection[str] = (),
    lead: str = "",
) -> list[str]:
    """The sentences that say what a table is. `lead` says what is done with averages, as "differences in"."""
    is_fitted = rows.table.lines is model.rows.lines
    parts = {
        "Scale": [f"{lead} {quantity.scale}".strip() for quantity in chosen],
        "Averaged over": _averaged(scope, rows, population, is_fitted),
        "Held fixed": _held(model, scope, rows, varied, population is not None),
    }
    return [f"{title}: {'; '.join(words)}." for title, words in parts.items() if words]
