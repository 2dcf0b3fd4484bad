"""Parameters of which no amount of such data says anything. A prior of the user's own lets each through."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from bayesfit.errors import InputError, Location
from bayesfit.formula.tree import Binary, Tree, label, names_in, walk
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline
from bayesfit.parameters.simplex import Simplex
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Value
from bayesfit.terms.predictor import Predictor

if TYPE_CHECKING:
    from bayesfit.features.groups import GroupTerm


def _place(term: GroupTerm, right: Tree) -> Location | None:
    groupings = (node.right for node in walk(right) if isinstance(node, Binary) and node.op in ("|", "||"))
    return next((tree.where for tree in groupings if label(tree) == term.block.grouping.name), right.where)


def _absorbs_noise(likelihood: Likelihood) -> bool:
    """Whether noise that is added to each row's predictor just makes another member of the family."""
    if likelihood.family.is_normal:
        sigma = likelihood.inputs.get("sigma")
        return isinstance(sigma, Value) and not sigma.scalar.key and "se" not in likelihood.inputs
    return likelihood.family.response in ("binary", "ordered")


def _check_groups(likelihood: Likelihood, right: Tree, model: Model) -> None:
    terms = likelihood.predictor.terms if isinstance(likelihood.predictor, Predictor) else []
    if not any(term.grouping for term in terms):
        return
    from bayesfit.features.groups import GroupTerm

    fixed = [
        {label(tree) for tree in column.product}
        for linear in terms
        if isinstance(linear, Linear)
        for column, scalar in zip(linear.columns, linear.scalars, strict=True)
        if column.product and column.label != column.term and not scalar.key
    ]
    for term in (term for term in terms if isinstance(term, GroupTerm)):
        block, name = term.block, term.block.grouping.name
        if len(block.terms) > 1 or any(column.sd.key for column in block.columns):
            continue
        own, where = {label(factor.tree) for factor in block.grouping.factors}, _place(term, right)
        if any({label(tree) for tree in product} == own for product in term.design.products):
            raise InputError(f"{name} cannot have an effect that varies by {name}", where, f"Write (1 | {name}).")
        if term.design.intercept and own in fixed and _is_saturated(own, terms, block.size):
            cause = f"{name} has a coefficient for each level, which leaves nothing for its group term to explain"
            raise InputError(cause, where, f"Keep {name} or (1 | {name}).")
        is_one_each = np.bincount(block.grouping.match(model.rows)[0]).max() == 1
        if is_one_each and term.design.intercept and not likelihood.weights and _absorbs_noise(likelihood):
            cause = f"each {name} has one row, so the data cannot tell its spread from the noise of the rows"
            raise InputError(cause, where, f"Remove the term, check the column, or give sd_{name} a prior.")


def _is_saturated(factors: set[str], terms: list[Node], groups: int) -> bool:
    """Whether these factors' terms have a column for every group, as a spline of the same column has not."""
    columns = (column for term in terms if isinstance(term, Linear) for column in term.columns)
    return sum({label(tree) for tree in column.product} <= factors for column in columns) >= groups - 1


def _check_single_trials(likelihood: Likelihood, model: Model) -> None:
    trials = likelihood.response.data.get("trials")
    if not trials or np.max(trials.read(model.rows)) > 1:
        return
    for node in (likelihood.inputs.get(dpar.name) for dpar in likelihood.family.dpars):
        if isinstance(node, Value) and not node.scalar.key:
            cause = f"with one trial on each row, the data say nothing of {node.scalar.name}"
            raise InputError(cause, likelihood.response.tree.where, "Use the bernoulli family, or add up the trials.")


def _check_classes(model: Model) -> None:
    """Without predictors, a table of categories settles as many parameters as it has cells, less one."""
    mixed, parameters = [each for each in model.likelihoods if each.classes], model.parameters.parameters
    if not mixed or any(each.family.response == "number" for each in mixed):
        return
    has_priors = any(each.key for each in parameters if not isinstance(each, Simplex))
    if has_priors or any(name in model.rows for name in names_in(*model.trees)):
        return
    free = sum(len(parameter.names) - isinstance(parameter, Simplex) for parameter in parameters if not parameter.key)
    cells = math.prod(len(each.response.levels) or 2 for each in mixed)
    if free >= cells:
        cause = f"these classes have {free} parameters, and the {cells} possible answers can settle only {cells - 1}"
        remedy = "Add responses or predictors, use fewer classes, or give the classes priors."
        raise InputError(cause, model.document.key_at("mixture"), remedy)


def check(model: Model, outline: Outline) -> None:
    if not model.is_measured:
        return
    for likelihood, formula in zip(model.likelihoods, outline.responses, strict=False):
        _check_groups(likelihood, formula.right, model)
        _check_single_trials(likelihood, model)
    _check_classes(model)
