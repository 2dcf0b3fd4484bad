"""Habits from brms and rethinking that would otherwise get a misleading message, or make another model."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from bayesfit.data.bases import BASES
from bayesfit.data.design import FACTOR_CALLS
from bayesfit.errors import InputError
from bayesfit.formula.expand import without_links
from bayesfit.formula.indexed import indexed
from bayesfit.formula.tree import Binary, Call, Indexed, Name, Sum, Tree, names_in, show, walk
from bayesfit.formula.unsupported import not_supported
from bayesfit.likelihoods.additions import TAKES
from bayesfit.terms.context import Context
from bayesfit.terms.registry import SERIES_TERMS, is_special

if TYPE_CHECKING:
    from bayesfit.assembly.formulas import Formulas


def refuse_left_side(left: Tree, parameters: Collection[str]) -> None:
    """For a line after the first, whose left side names no column."""
    match left:
        case Name("mu"):
            raise InputError("the response's own line is the formula for mu", left.where, "Move these terms there.")
        case Call(_, (Name(name),)) if name in parameters:
            remedy = f"Write {name} ~ ... A family's parameter has its link already; a non-linear one has none."
            raise not_supported(f"a function of {name} on the left", left.where, remedy)
        case Sum() if all(name in parameters for name in names_in(left)):
            remedy = "Give each a line of its own. One that is a single number needs only a prior."
            raise not_supported("one line for several parameters", left.where, remedy)


def _check_terms(right: Tree, context: Context, is_nonlinear: bool) -> None:
    for node in walk(indexed(without_links(right))):
        if isinstance(node, Call) and node.function in TAKES:
            raise InputError(f"{node.function}() goes on the left", node.where, f"Write y | {show(node)} ~ ...")
        if not isinstance(node, Name) or node.name in context.rows or is_nonlinear:
            continue
        if node.name.lower() == "intercept":
            remedy = "Keep the usual intercept. A prior under b_Intercept holds with the predictors at zero."
            raise not_supported("Intercept as a term", node.where, remedy)
        if isinstance(node, Indexed) or context.parameters.matches([node.name]):
            remedy = "Add nonlinear: true. Without it, a formula lists columns, and each gets a slope."
            raise InputError(f"{node.name} is no column, and this formula takes no parameters", node.where, remedy)


def _check_expression(right: Tree, outline: Formulas, context: Context) -> None:
    for call in (node for node in walk(right) if isinstance(node, Call)):
        if call.function not in SERIES_TERMS and (call.function in BASES or is_special(call.function)):
            remedy = f"Name a parameter here, and give it a line such as a ~ {show(call)}."
            raise not_supported(f"{call.function}() inside a non-linear expression", call.where, remedy)
    responses = {show(formula.response): formula for formula in outline.responses}
    ode = outline.document.spec.ode
    own = {dpar.name for family, _ in outline.families for dpar in family.dpars}
    for name, node in names_in(right).items():
        if name not in context.rows or name in own or (ode and name in ode.states):
            continue
        line = responses.get(name)
        is_bare_line = line and line.right is not right and all(n in context.rows for n in names_in(line.right))
        if is_bare_line or context.parameters.matches([name]):
            raise InputError(f'"{name}" is both a column and a parameter', node.where, "Rename the parameter.")


def refuse_habits(outline: Formulas, context: Context) -> None:
    for formula in outline.responses:
        if isinstance(formula.response, Binary) and formula.response.op == "|":
            remedy = "Join what follows the bar with +, as in y | se(s) + weights(w) ~ x."
            raise InputError("the left side takes one bar", formula.response.where, remedy)
        if isinstance(formula.response, Call) and formula.response.function in FACTOR_CALLS:
            remedy = "Name the column alone. A family of categories takes its values as levels."
            raise not_supported(f"{formula.response.function}() on the left", formula.response.where, remedy)
    linear = outline.linear_sides()
    for tree in outline.expressions() if outline.nonlinear else ():
        if not any(tree is right for right in linear):
            _check_expression(tree, outline, context)
    for right in linear:
        _check_terms(right, context, outline.nonlinear)
