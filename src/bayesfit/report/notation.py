"""A model in mathematical notation, line by line. Each node and likelihood writes its own part."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from bayesfit.formula.tree import Number
from bayesfit.model.model import Model
from bayesfit.notation.mathml import (
    below,
    bracketed,
    expression,
    listed,
    parameter,
    row,
    sign,
    word,
    words,
)
from bayesfit.notation.symbols import MOST_COLUMNS, ROW, TIMES, Line, Notation, added, distribution
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.levels import Levels
from bayesfit.terms.predictor import Predictor

MOST_PRIORS = 24  # more are left to the report's table of priors


def _prior(owner: Parameter) -> Line:
    prior, left = owner.prior, parameter(owner.own_key)
    if isinstance(owner, Scalar) and not owner.centring:
        left = parameter(owner.name)
    if isinstance(owner, Scalar) and owner.is_fixed:
        return Line(left, "=", [expression(prior.call.arguments[0])])
    named = (row(word(key), sign("="), expression(value)) for key, value in prior.call.options)
    right = [distribution(prior.kind, *map(expression, prior.call.arguments), *named)]
    if prior.low or prior.high:
        ends = map(expression, (prior.low or Number(-math.inf), prior.high or Number(math.inf)))
        right.append(row(TIMES, word("T"), bracketed(listed(ends), "[]")))
    return Line(left, "∼", right, owner.note())


def _priors(model: Model) -> Iterator[Line]:
    """A long run of the same prior takes one line."""
    for _, alike in itertools.groupby(map(_prior, model.parameters.parameters), lambda line: (line.right, line.note)):
        lines = list(alike)
        span = replace(lines[0], left=listed([lines[0].left, words("…"), lines[-1].left]))
        yield from lines if len(lines) <= MOST_COLUMNS else [span]


def model_notation(model: Model) -> list[list[Line]]:
    """In blocks: the responses, what their parameters rest on, and the priors if they are few."""
    levels = {node.about: node.notation(Notation((), {}))[0] for node in model.find(Levels)}
    symbols = {
        name: parameter(name) if node.is_constant else parameter(name, ROW) for name, node in model.named.items()
    }
    notation = Notation(model.rows.columns, symbols | levels)
    formulas = [
        Line(symbols[name], "=", added(node.notation(notation)))
        for name, node in model.named.items()
        if isinstance(node, Predictor) and name not in levels
    ]
    derived = [
        Line(below(word(name), ROW), "=", [expression(tree, word)], "derived from the data")
        for name, tree in model.steps.derived.items()
        if name in model.used
    ]
    blocks = [likelihood.notation(notation) for likelihood in model.likelihoods]
    blocks += [formulas, derived, [line for node in model.nodes for line in node.definitions(notation)]]
    priors = list(_priors(model))
    return [block for block in (*blocks, priors if len(priors) <= MOST_PRIORS else []) if block]
