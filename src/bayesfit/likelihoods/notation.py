"""A likelihood's lines in the report: the response's distribution, and what its parameters equal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from markupsafe import Markup

from bayesfit.families.links import LINKS
from bayesfit.formula.tree import Name, names_in, show
from bayesfit.notation.mathml import applied, expression, listed, number, parameter, row, sign, tag
from bayesfit.notation.symbols import ROW, Line, Notation, added

if TYPE_CHECKING:
    from bayesfit.likelihoods.likelihood import Likelihood


def _right_side(likelihood: Likelihood, notation: Notation, symbols: dict[str, Markup]) -> list[Markup]:
    calls = likelihood.response.additions.calls
    given = [notation.written(calls["trials"]["n"])] if "trials" in calls else []
    if "se" in calls:
        error = notation.written(calls["se"]["x"])
        noise = [name for name, tree in likelihood.quantities.items() if "sigma" in names_in(tree)]
        squares = [tag("msup", part, number(2)) for part in (*(symbols[name] for name in noise), error)]
        symbols = symbols | ({noise[0]: tag("msqrt", listed(squares, "+"))} if noise else {"se": error})
    return likelihood.distribution(given, symbols)


def likelihood_lines(likelihood: Likelihood, notation: Notation, shift: Markup | None = None) -> list[Line]:
    """`shift` is added to the mean in the response's distribution."""
    response, inputs, symbols, equations = likelihood.response, likelihood.inputs, dict[str, Markup](), list[Line]()
    for name, tree in likelihood.quantities.items():
        keys = [key for key in names_in(tree) if key in inputs]
        if all(inputs[key].is_constant for key in keys):
            symbols[name] = parameter(name)
            continue
        symbols[name] = left = parameter(name, ROW)
        if link := next((link for link in LINKS.values() if link.back(Name(keys[0])) == tree), None):
            linked = left if tree == Name(keys[0]) else applied(link.name, left)
            equations.append(Line(linked, "=", added(inputs[keys[0]].notation(notation))))
        else:
            equations.append(Line(left, "=", [expression(tree, lambda key: notation.whole(inputs[key]))]))
    if shift:
        mean = next(iter(symbols))
        symbols[mean] = row(symbols[mean], sign("+"), shift)
    notes = [show(call.call) for kind, call in response.additions.calls.items() if kind not in ("trials", "se")]
    right = _right_side(likelihood, notation, symbols)
    return [Line(notation.written(response.tree), "∼", right, ", ".join(notes)), *equations]
