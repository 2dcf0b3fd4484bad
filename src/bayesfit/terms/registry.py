"""From a formula's right side to a predictor. A term's class is imported only when a formula uses it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from bayesfit.data.bases import BASES
from bayesfit.data.design import FACTOR_CALLS
from bayesfit.data.fitted_state import FittedState
from bayesfit.errors import InputError, Mistakes, listing, located
from bayesfit.formula.expand import Terms
from bayesfit.formula.functions import FUNCTIONS, SHORTHANDS, SUMMARIES
from bayesfit.formula.tree import Call, Tree, walk
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.context import Context
from bayesfit.terms.linear import Linear
from bayesfit.terms.offset import Offset
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import Slope, Special, WiderDesign

TermClass = Callable[[Call, Predictor, Context], Special]

# A class, or its name as an entry point would give it.
SPECIAL: dict[str, TermClass | str] = {
    "offset": Offset,
    "s": "bayesfit.features.smooths:Smooth",
    "gp": "bayesfit.features.smooths:GaussianProcess",
    "mo": "bayesfit.features.monotonic:Monotonic",
    "me": "bayesfit.features.measurement:Noisy",
    **dict.fromkeys(("ar", "ma", "arma"), "bayesfit.features.series:misplaced"),
}
OWN_TERMS = frozenset(SPECIAL)
GROUP_TERM = "bayesfit.features.groups:GroupTerm"
ENTRY_POINTS = "bayesfit.terms"  # the group under which other packages list their terms
ORDINARY = {*FUNCTIONS, *SUMMARIES, *SHORTHANDS, *BASES, *FACTOR_CALLS, "ifelse", "is_missing", "is.na", "cut"}


def _installed(function: str) -> list[str]:
    """The classes that installed packages give for it. Only an unknown function is worth the tens of milliseconds."""
    if function in ORDINARY:
        return []
    from importlib.metadata import entry_points

    return sorted({entry.value for entry in entry_points(group=ENTRY_POINTS, name=function)})


def is_special(function: str) -> bool:
    return function in SPECIAL or bool(_installed(function))


def _origin_key(call: Call) -> str:
    """Where a run's fitted state names the class of a term that another package gave."""
    return f"class of {call.function}()"


def _term_class(call: Call, fitted_state: FittedState) -> TermClass:
    found, *others = [SPECIAL[call.function]] if call.function in SPECIAL else _installed(call.function)
    if others:
        cause = f"several packages give {call.function}(): {listing(map(str, [found, *others]))}"
        raise InputError(cause, call.where, "Uninstall all but one.")
    if call.function not in OWN_TERMS and not fitted_state.is_closed:
        fitted_state.recall(_origin_key(call), lambda: found if isinstance(found, str) else found.__name__)
    try:
        return resolve_name(found) if isinstance(found, str) else found
    except (ImportError, AttributeError) as error:
        cause = f"{call.function}() cannot be loaded from {found}: {error}"
        raise InputError(cause, call.where, "Install its package again.") from error


def _special(tree: Tree, fitted_state: FittedState) -> Call | None:
    """The first call of a special term in the tree."""
    for call in (node for node in walk(tree) if isinstance(node, Call)):
        if is_special(call.function):
            return call
        if origin := fitted_state.entries.get(_origin_key(call)):
            cause = f"the run was fitted with {origin} for {call.function}(), and no installed package gives that term"
            raise InputError(cause, call.where, f"Install one that lists it among the entry points of {ENTRY_POINTS}.")
    return None


def add_terms(predictor: Predictor, terms: Terms, context: Context, thresholds: Sequence[Scalar] = ()) -> None:
    mistakes, state, plain, specials = Mistakes(), context.columns.fitted_state, [], []
    for product in terms.products:
        if len(product) == 1 and (call := _special(product[0], state)) is product[0]:
            with mistakes.caught(), located(call.where):
                specials.append(_term_class(call, state)(call, predictor, context))
        else:
            plain.append(product)
    for tree in (t for part in [plain, *(g.terms.products for g in terms.groups)] for p in part for t in p):
        if call := _special(tree, state):
            cause = f"{call.function}() cannot be part of an interaction, an expression or a group term"
            raise InputError(cause, call.where, "Add it to the formula on its own.")
    with mistakes.caught():
        design, slopes = WiderDesign(terms.intercept, plain, context, specials), dict[Tree, list[Slope]]()
        if design.products or (terms.intercept and not thresholds):
            linear = Linear(design, predictor.naming, predictor.units, context, thresholds, predictor.role)
            predictor.terms.append(linear)
            for call in (special.call for special in specials):
                slopes[call] = [Slope(linear, i) for i, column in enumerate(linear.columns) if call in column.product]
        for special in specials:
            with located(special.call.where):
                predictor.terms += special.nodes(slopes.get(special.call, []))
    for written in terms.groups:
        with mistakes.caught():
            predictor.terms.append(resolve_name(GROUP_TERM)(written, predictor, predictor.naming, context))
    mistakes.check()
