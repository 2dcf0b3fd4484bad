"""From a formula's right side to a predictor. A new kind of term is one line in SPECIAL."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bayesfit.errors import InputError, Mistakes, located
from bayesfit.features.groups.term import GroupTerm
from bayesfit.features.measurement.term import Noisy
from bayesfit.features.monotonic.term import Monotonic
from bayesfit.features.series.arma import ORDERS, misplaced
from bayesfit.features.smooths.gaussian_process import GaussianProcess
from bayesfit.features.smooths.spline import Smooth
from bayesfit.formula.expand import Terms
from bayesfit.formula.tree import Call, Tree, walk
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.context import Context
from bayesfit.terms.linear import Linear
from bayesfit.terms.offset import Offset
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import Slope, Special, WiderDesign

SPECIAL: dict[str, Callable[[Call, Predictor, Context], Special]] = {
    "offset": Offset,
    "s": Smooth,
    "gp": GaussianProcess,
    "mo": Monotonic,
    "me": Noisy,
    **dict.fromkeys(ORDERS, misplaced),
}


def _special(tree: Tree) -> Call | None:
    return next((n for n in walk(tree) if isinstance(n, Call) and n.function in SPECIAL), None)


def add_terms(predictor: Predictor, terms: Terms, context: Context, thresholds: Sequence[Scalar] = ()) -> None:
    mistakes, plain, specials = Mistakes(), [], []
    for product in terms.products:
        if len(product) == 1 and (call := _special(product[0])) is product[0]:
            with mistakes.caught(), located(call.where):
                specials.append(SPECIAL[call.function](call, predictor, context))
        else:
            plain.append(product)
    for tree in (t for part in [plain, *(g.terms.products for g in terms.groups)] for p in part for t in p):
        if call := _special(tree):
            cause = f"{call.function}() cannot be part of an interaction, an expression or a group term"
            raise InputError(cause, call.where, "Add it to the formula on its own.")
    with mistakes.caught():
        design, slopes = WiderDesign(terms.intercept, plain, context, specials), dict[Tree, list[Slope]]()
        if design.products or (terms.intercept and not thresholds):
            linear = Linear(design, predictor.naming, predictor.units, context, thresholds)
            predictor.terms.append(linear)
            for call in (special.call for special in specials):
                slopes[call] = [Slope(linear, i) for i, column in enumerate(linear.columns) if call in column.product]
        for special in specials:
            with located(special.call.where):
                predictor.terms += special.nodes(slopes.get(special.call, []))
    for written in terms.groups:
        with mistakes.caught():
            predictor.terms.append(GroupTerm(written, predictor, predictor.naming, context))
    mistakes.check()
