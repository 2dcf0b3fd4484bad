"""`ar()`, `ma()` and `arma()` as written in a formula. They are no part of its sum: they change the likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from bayesfit.data.evaluate import Columns
from bayesfit.data.steps import Steps
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError
from bayesfit.features.series.lags import LagPolynomial
from bayesfit.features.series.likelihood import Autocorrelated
from bayesfit.features.series.series import Series, place_column, places
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.tree import Binary, Call, Number, Sum, Tree, names_in, show, summands
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.binding import Binding
from bayesfit.model.graph import Graph
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.context import Context
from bayesfit.terms.node import Node, Value

ORDERS = {"ar": {"p": "ar"}, "ma": {"q": "ma"}, "arma": {"p": "ar", "q": "ma"}}
# Enough for a season of weeks or of minutes. A step of the filter costs the square of the order, or more.
MAX_ORDER = 60


def _split(right: Tree) -> tuple[Tree, list[Call]]:
    """Returns a formula's right side without these terms, and the terms."""
    parts = summands(right)
    calls = [part for sign, part in parts if sign == "+" and isinstance(part, Call) and part.function in ORDERS]
    if not calls:
        return right, []
    rest = [(sign, part) for sign, part in parts if sign == "-" or part not in calls]
    if not rest or rest[0][0] == "-":
        rest.insert(0, ("+", Number(1)))
    signs, trees = zip(*rest, strict=True)
    return (Sum(signs, trees, where=right.where) if len(rest) > 1 else trees[0]), calls


def misplaced(call: Call, *_: object) -> NoReturn:
    remedy = "It applies to the residuals of a response: add it to that formula, outside any mixture."
    raise InputError(f"{call.function}() cannot be used in this formula", call.where, remedy)


def _factors(tree: Tree | None) -> list[Tree]:
    if isinstance(tree, Binary) and tree.op == ":":
        return _factors(tree.left) + _factors(tree.right)
    return [tree] if tree else []


def _arguments(call: Call) -> Arguments:
    """brms's `cov` asks for a stationary covariance, which every series has here."""
    arguments = Arguments(call, ["time", "gr", *ORDERS[call.function], "cov"], required=0)
    arguments.flag("cov")
    return arguments


def places_in_series(trees: Sequence[Tree], whole: Table, kept: Table, steps: Steps) -> dict[str, Column]:
    """Returns a column of each kept row's place, for series in the file's order that lost rows, so that gaps count."""
    found = {}
    for call in (call for tree in trees for call in _split(tree)[1]):
        if "time" in (arguments := _arguments(call)):
            continue
        groups = _factors(arguments.get("gr"))
        if (name := place_column(groups)) in kept:
            found[name] = kept.column(name)
        elif len(kept) < len(whole):
            is_derived = not steps.derived.keys().isdisjoint(names_in(*groups))
            columns = Columns(steps.derive(whole) if is_derived else whole, steps.fitted_state)
            labels = [np.zeros(len(whole), dtype=np.int64), *(columns.column(tree).labelled[0] for tree in groups)]
            codes = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
            is_kept = np.isin(whole.positions, kept.positions)
            before, codes = places(codes)[is_kept], codes[is_kept]
            # Rows left out before a series' first one make no gap.
            if np.unique([codes, before - places(codes)], axis=1).shape[1] > len(np.unique(codes)):
                found[name] = Column(before)
    return found


def lag_scalars(
    kind: str, names: list[str], keys: list[str], series: Series, context: Context, is_cut: bool = True
) -> Sequence[Scalar]:
    """Returns the coefficients of one term, under priors that keep it stationary or invertible if it `is_cut`."""
    lags = LagPolynomial(kind, names, keys, positive=not series.step.is_whole)
    if not (names and is_cut and series.is_exact):
        return [lag.uncut() for lag in lags.scalars]
    context.parameters.conditions.append(lags.holds)
    return lags.scalars


def _orders(given: list[Arguments]) -> dict[str, int]:
    """Returns the number of lags of each kind. The terms must be for the same series."""
    orders: dict[str, int] = {}
    for arguments in given:
        call = arguments.call
        if any(arguments.get(name) != given[0].get(name) for name in ("time", "gr")):
            raise InputError("these terms differ in time or gr", call.where, "Give them the same.")
        for letter, kind in ORDERS[call.function].items():
            if kind in orders:
                raise InputError(f"the formula has two {kind} terms", call.where, f"Keep one, and set {letter}.")
            orders[kind] = arguments.whole(letter, 1, int(call.function != "arma"), MAX_ORDER)
    if not any(orders.values()):
        raise InputError("p and q are both 0", given[0].call.where, "Remove the term.")
    return orders


def series_likelihood(graph: Graph, binding: Binding, right: Tree) -> Likelihood:
    """Declares the lags' coefficients, and binds the family to the rest of the right side."""
    context, (right, calls) = graph.context, _split(right)
    if not calls:  # they lie within other terms, which will refuse them
        return graph.bind(binding, right).likelihood()
    given = [_arguments(call) for call in calls]
    orders, time = _orders(given), given[0].get("time")
    if time and not names_in(time):
        remedy = f"Write the order as {next(iter(ORDERS[calls[0].function]))} = {show(time)}."
        raise InputError(f"the first argument of {calls[0].function}() is the time column", time.where, remedy)
    series, lags = Series(time, _factors(given[0].get("gr")), context, calls[0].where), dict[str, list[Node]]()
    if orders.get("ar", 0) > 1 or orders.get("ma"):
        series.require_whole_steps()
    for kind, order in orders.items():
        keys = binding.names_of(kind)
        scalars = lag_scalars(kind, [f"{keys[-1]}[{lag}]" for lag in range(1, order + 1)], keys, series, context)
        for scalar in scalars:
            scalar.role = binding.role
        lags[kind] = [Value(context.parameters.add(scalar, series.where)) for scalar in scalars]
    return Autocorrelated(graph.bind(binding, right).likelihood(), series, lags.get("ar", []), lags.get("ma", []))
