"""A formula for an ordinal family's `disc`, whose common factor the thresholds and slopes would absorb."""

from __future__ import annotations

from dataclasses import replace

from bayesfit.data.design import FACTOR_CALLS, Design
from bayesfit.data.factors import Factor
from bayesfit.errors import InputError
from bayesfit.formula.expand import Formula, Product, Terms, expand
from bayesfit.formula.tree import Call, Name, Number, Sum, Tree, show, summands
from bayesfit.terms.context import Context, Naming


def _is_plain(product: Product) -> bool:
    return all(isinstance(tree, Name) or (isinstance(tree, Call) and tree.function in FACTOR_CALLS) for tree in product)


def _constant_keys(terms: Terms, naming: Naming, context: Context) -> list[str] | None:
    """The prior keys of what carries the common factor: the intercept, or the first of all a factor's levels."""
    if terms.intercept:
        return [*naming.general("Intercept"), f"b_{naming.tagged('Intercept')}"]
    for product in filter(_is_plain, terms.products):
        design = Design(False, (product,), context.columns)
        if all(isinstance(variable, Factor) for variable in design.variables.values()):
            return [naming.coefficient(design.columns[0])[0]]
    return None


def _is_far_from_zero(terms: Terms, context: Context) -> bool:
    names = {tree for product in terms.products for tree in product if isinstance(tree, Name)}
    columns = (context.columns.column(name).numbers for name in names if name.name not in context.columns.factors)
    return any(values is not None and not values.min() <= 0 <= values.max() for values in columns)


def without_constant(line: Formula, naming: Naming, context: Context) -> tuple[Tree, Naming] | None:
    """The right side, to be coded with an intercept that is then left out; or None to take it as written."""
    terms, name = expand(line.right), show(line.response)
    keys = _constant_keys(terms, naming, context)
    if keys is None or context.parameters.matches(keys):
        return None
    if not (terms.products or terms.groups):
        cause = f"the data cannot tell one {name} for all rows from the scale of the thresholds"
        raise InputError(cause, line.right.where, f"Remove the line, or give it predictors, as in {name} ~ group.")
    signs, parts = zip(*summands(line.right), ("+", Number(1)), strict=True)
    # At year 0, the thresholds would be on a scale that no row has.
    centres = context.columns.fitted_state.recall(f"{naming.tag} is centred", lambda: _is_far_from_zero(terms, context))
    at_zero = "at its reference levels, and where its predictors are 0"
    where = "with its predictors at their means" if centres else at_zero
    context.notes.append(f"{naming.tag} is 1 {where}. It has no intercept, since the thresholds set the scale.")
    return Sum(signs, parts, where=line.right.where), replace(naming, centres=centres)
