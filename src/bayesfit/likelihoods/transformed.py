"""A left side such as `log(y)`: the way back to y, and the Jacobian that makes a density one of y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS, SHORTHANDS, SUMMARIES
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, Unary, label, substitute

if TYPE_CHECKING:
    from bayesfit.likelihoods.response import Response

# For z = f(x): x from z, and dz/dx. `c` is the other operand.
STEPS = {
    "I": ("z", "1"),
    "log": ("exp(z)", "1 / x"),
    "log2": ("exp(z * log(2))", "1 / (x * log(2))"),
    "log10": ("exp(z * log(10))", "1 / (x * log(10))"),
    "log1p": ("expm1(z)", "1 / (1 + x)"),
    "exp": ("log(z)", "exp(x)"),
    "sqrt": ("z^2", "0.5 / sqrt(x)"),
    "cbrt": ("z^3", "1 / (3 * cbrt(x)^2)"),
    "square": ("sqrt(pmax(z, 0))", "2 * x"),
    "logit": ("inv_logit(z)", "1 / (x * (1 - x))"),
    "inv_Phi": ("Phi(z)", "sqrt(2 * pi) * exp(inv_Phi(x)^2 / 2)"),
    "asin": ("sin(z)", "1 / sqrt(1 - x^2)"),
    "x + c": ("z - c", "1"),
    "c - x": ("c - z", "-1"),
    "x * c": ("z / c", "c"),
    "x / c": ("z * c", "1 / c"),
    "c / x": ("c / z", "-c / x^2"),
    "x ^ c": ("ifelse(abs(1 / c - round(1 / c)) < 1e-9, z^round(1 / c), pmax(z, 0)^(1 / c))", "c * x^(c - 1)"),
}


@dataclass(frozen=True)
class Transform:
    original: Tree  # y, or the part that cannot be undone, as `y / n` in `log(y / n)`
    inverse: Tree  # in z, the left side's value
    slope: Tree  # of the left side, in x, the original's value
    columns: Columns

    @property
    def name(self) -> str:
        return label(self.original)

    def undo(self, values: Numeric) -> Numeric:
        """Right for draws and quantiles. The mean of y is not this of the mean."""
        return Evaluator({"z": values})(self.inverse)

    def observed(self, rows: Table) -> Floats:
        return np.broadcast_to(self.columns.on(rows)(self.original), len(rows))

    def log_jacobian(self, rows: Table) -> Floats:
        """Added to a row's log density, it gives that of y. A censored row's probability needs none."""
        with np.errstate(divide="ignore"):
            return np.broadcast_to(np.log(np.abs(Evaluator({"x": self.observed(rows)})(self.slope))), len(rows))


def _varies(tree: Tree, rows: Table) -> bool:
    if isinstance(tree, Name):
        return tree.name in rows or tree.name not in CONSTANTS
    is_summary = isinstance(tree, Call) and tree.function in SUMMARIES and not tree.options
    return not is_summary and any(_varies(child, rows) for child in tree.children())


def _outermost(tree: Tree, rows: Table) -> tuple[str, Tree, Tree] | None:
    """The step that was applied last, what it was applied to, and its constant."""
    varying = [child for child in tree.children() if _varies(child, rows)]
    if len(varying) != 1:
        return None
    match tree, varying[0]:
        case Call(function, (_,), ()), x if function in SHORTHANDS:
            return "I", template(SHORTHANDS[function], x=x), Number(0)
        case Call("pow", (left, right), ()), _:
            return "I", Binary("^", left, right), Number(0)
        case Call(function, (_,), ()), x if function in FUNCTIONS:
            names = [name for name in STEPS if FUNCTIONS.get(name) is FUNCTIONS[function]]
            return (names[0], x, Number(0)) if names else None
        case Unary("-", _), x:
            return "c - x", x, Number(0)
        case Sum(signs, parts), x:
            rest = Sum(signs, tuple(Number(0) if part is x else part for part in parts))
            return "x + c" if signs[parts.index(x)] == "+" else "c - x", x, rest
        case Binary("*" | "/" | "^" as op, left, right), x if x is left:
            return f"x {op} c", x, right
        case Binary("*" | "/" as op, left, _), x:
            return "x * c" if op == "*" else "c / x", x, left
    return None


def transform_of(response: Response) -> Transform | None:
    """None if the left side is a plain column or categories, or if the fitted values cannot be had back from it."""
    if response.levels or isinstance(response.tree, Name) or not response.is_measured:
        return None
    columns, tree = response.columns, response.tree
    inverse: Tree = Name("z")
    slope: Tree = Number(1)
    while step := _outermost(tree, columns.table):
        name, tree, constant = step
        back, derivative = STEPS[name]
        c = Number(float(columns(constant)))
        inverse = template(back, z=inverse, c=c)
        slope = Binary("*", substitute(slope, {"x": template(_forward(name), c=c)}), template(derivative, c=c))
    if tree is response.tree:
        return None
    found = Transform(tree, inverse, slope, columns)
    original = found.observed(columns.table)
    again = found.undo(columns(response.tree))
    return found if np.allclose(again, original, atol=1e-8 * np.nanstd(original), equal_nan=True) else None


def _forward(step: str) -> str:
    return f"{step}(x)" if step in FUNCTIONS else step
