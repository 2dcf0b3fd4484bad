"""A left side such as `log(y)`: the way back to y, and the Jacobian that makes a density one of y."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.formula.dual import Dual
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS, SHORTHANDS, SUMMARIES
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, Unary, label, names_in, substitute
from bayesfit.likelihoods.response import Response

# For z = f(x): x from z. `c` is the other operand.
AFFINE = {"I": "z", "x + c": "z - c", "c - x": "c - z", "x * c": "z / c", "x / c": "z * c"}
ROOTS = {"sqrt": "z^2", "cbrt": "z^3"}
STEPS = {
    **AFFINE,
    **{"log": "exp(z)", "log2": "exp(z * log(2))", "log10": "exp(z * log(10))", "log1p": "expm1(z)"},
    **ROOTS,
    "exp": "log(z)",
    "square": "sqrt(pmax(z, 0))",
    "logit": "inv_logit(z)",
    "inv_Phi": "Phi(z)",
    "asin": "sin(z)",
    "c / x": "c / z",
    "x ^ c": "ifelse(abs(1 / c - round(1 / c)) < 1e-9, z^round(1 / c), pmax(z, 0)^(1 / c))",
}
LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}  # the log of each one's base


@dataclass(frozen=True)
class Transform:
    original: Tree  # y, or the part that cannot be undone, as `y / n` in `log(y / n)`
    forward: Tree  # in x, the original's value
    inverse: Tree  # in z, the left side's value
    columns: Columns
    bends: tuple[str, ...]  # the steps that are not affine
    has_pole: bool  # whether some z gives no finite y, as for 1 / y, which leaves y without a mean
    growth: float | None  # a, if y is A exp(a z) + B

    @property
    def name(self) -> str:
        return label(self.original)

    @property
    def is_root(self) -> bool:
        return len(self.bends) == 1 and self.bends[0] in ROOTS

    def undo(self, values: Numeric) -> Numeric:
        """Returns y for values of the left side. That is right for draws and quantiles, but not for a mean."""
        return Evaluator({"z": values})(self.inverse)

    def observed(self, rows: Table) -> Floats:
        return np.broadcast_to(self.columns.on(rows)(self.original), len(rows))

    def log_jacobian(self, rows: Table) -> Floats:
        """Returns what turns a row's log density into that of y. A censored row's probability needs none."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.abs(Evaluator({"x": Dual(self.observed(rows), 1.0)})(self.forward).slope)))


def _varies(tree: Tree, rows: Table) -> bool:
    if isinstance(tree, Name):
        return tree.name in rows or tree.name not in CONSTANTS
    is_summary = isinstance(tree, Call) and tree.function in SUMMARIES and not tree.options
    return not is_summary and any(_varies(child, rows) for child in tree.children())


def _outermost(tree: Tree, rows: Table) -> tuple[str, Tree, Tree] | None:
    """Returns the step that was applied last, what it was applied to, and its constant."""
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
    """Returns None if the left side is a plain column or categories, or if y cannot be had back from it."""
    if response.levels:
        return None
    columns, tree, bends, has_pole = response.columns, response.tree, [], False
    growth = None
    inverse: Tree = Name("z")
    forward: Tree = Name("x")
    while step := _outermost(tree, columns.table):
        name, tree, constant = step
        if not response.is_measured and names_in(constant).keys() - CONSTANTS.keys():
            return None  # without y, its mean is not known
        c = Number(float(columns(constant)))
        if name in LOGARITHMS:
            growth = LOGARITHMS[name] * float(Evaluator({"z": Dual(0.0, 1.0)})(inverse).slope)
        inverse = template(STEPS[name], z=inverse, c=c)
        forward = substitute(forward, {"x": template(f"{name}(x)" if name in FUNCTIONS else name, c=c)})
        bends += [] if name in AFFINE else [name]
        has_pole |= name in ("c / x", "exp") or (name == "x ^ c" and c.value < 0)
    if tree is response.tree:
        return None
    found = Transform(tree, forward, inverse, columns, tuple(bends), has_pole, growth if len(bends) == 1 else None)
    if not response.is_measured:
        return found
    original = found.observed(columns.table)
    again = found.undo(columns(response.tree))
    return found if np.allclose(again, original, atol=1e-8 * np.nanstd(original), equal_nan=True) else None
