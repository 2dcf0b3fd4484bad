"""From a formula's right side to a predictor. A term's class is imported only when a formula uses it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from pkgutil import resolve_name

from bayesfit.data.bases import BASES
from bayesfit.data.design import FACTOR_CALLS
from bayesfit.data.fitted_state import FittedState
from bayesfit.errors import InputError, Mistakes, listing, located
from bayesfit.formula.evaluate import KNOWN_FUNCTIONS
from bayesfit.formula.expand import Terms
from bayesfit.formula.tree import Call, Tree, show, walk
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.context import Context
from bayesfit.terms.inputs import NodeInput, group_gaps, slope_gaps
from bayesfit.terms.linear import Linear
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import Offset, Slope, Special, WiderDesign

TermClass = Callable[[Call, Predictor, Context], Special]
SERIES_TERMS = ("ar", "ma", "arma")  # no part of a predictor's sum: they change the likelihood
ORDINAL_TERMS = ("mo",)  # they read ranks, which decides the levels to keep before any node is built

# A class, or its name as an entry point would give it.
SPECIAL: dict[str, TermClass | str] = {
    "offset": Offset,
    "s": "bayesfit.features.smooths:Smooth",
    "gp": "bayesfit.features.smooths:GaussianProcess",
    "mo": "bayesfit.features.monotonic:Monotonic",
    "me": "bayesfit.features.measurement:Noisy",
    **dict.fromkeys(SERIES_TERMS, "bayesfit.features.series:misplaced"),
}
OWN_TERMS = frozenset(SPECIAL)
GROUP_TERM = "bayesfit.features.groups:GroupTerm"
ENTRY_POINTS = "bayesfit.terms"  # the group under which other packages list their terms
ORDINARY = {*KNOWN_FUNCTIONS, *BASES, *FACTOR_CALLS}  # functions of columns
ON_ITS_OWN = "Add it to the formula on its own."


def _installed(function: str) -> list[str]:
    """The classes that installed packages give for it. Only an unknown function is worth the tens of milliseconds."""
    if function in ORDINARY:
        return []
    from importlib.metadata import entry_points

    return sorted({entry.value for entry in entry_points(group=ENTRY_POINTS, name=function)})


def _calls(functions: Collection[str], trees: Iterable[Tree]) -> list[Call]:
    return [node for tree in trees for node in walk(tree) if isinstance(node, Call) and node.function in functions]


def series_terms(*trees: Tree) -> list[Call]:
    return _calls(SERIES_TERMS, trees)


def ordinal_terms(*trees: Tree) -> list[Call]:
    return _calls(ORDINAL_TERMS, trees)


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


def _special(trees: Iterable[Tree], fitted_state: FittedState) -> Call | None:
    """The first call of a special term in these trees."""
    for call in (node for tree in trees for node in walk(tree) if isinstance(node, Call)):
        if is_special(call.function):
            return call
        if origin := fitted_state.entries.get(_origin_key(call)):
            cause = f"the run was fitted with {origin} for {call.function}(), and no installed package gives that term"
            raise InputError(cause, call.where, f"Install one that lists it among the entry points of {ENTRY_POINTS}.")
    return None


def _specials(terms: Terms, predictor: Predictor, context: Context, mistakes: Mistakes) -> dict[Tree, Special]:
    """The formula's special terms, by their calls. Only a `NodeInput` may be part of another term."""
    state, found = context.columns.fitted_state, dict[Tree, Special]()
    products = [*terms.products, *(product for group in terms.groups for product in group.terms.products)]
    inner = {tree for at, each in enumerate(products) if each[1:] or at >= len(terms.products) for tree in each}
    for tree in dict.fromkeys(tree for product in products for tree in product):
        if call := _special(tree.children(), state):
            raise InputError(f"{call.function}() cannot be part of an expression", call.where, ON_ITS_OWN)
        if call := _special([tree], state):
            with mistakes.caught(), located(call.where):
                found[call] = _term_class(call, state)(call, predictor, context)
    for term in (found[tree] for tree in found if tree in inner and not isinstance(found[tree], NodeInput)):
        cause = f"{term.call.function}() cannot be part of an interaction or a group term"
        remedy = f"To let it vary with another predictor, write {term.call.function}({show(term.x)}, by = ...)."
        raise InputError(cause, term.call.where, remedy if "by" in term.takes else ON_ITS_OWN)
    return found


def add_terms(predictor: Predictor, terms: Terms, context: Context, thresholds: Sequence[Scalar] = ()) -> None:
    mistakes = Mistakes()
    specials = _specials(terms, predictor, context, mistakes)

    def design_of(terms: Terms) -> WiderDesign:
        # Without the terms that could not be read, so that their mistakes are listed once.
        state = context.columns.fitted_state
        products = [each for each in terms.products if all(t in specials or not _special([t], state) for t in each)]
        return WiderDesign(terms.intercept, products, context, specials)

    population = None
    with mistakes.caught():
        population, slopes = design_of(terms), list[Slope]()
        if population.products or (terms.intercept and not thresholds):
            linear = Linear(population, predictor.naming, predictor.units, context, thresholds, predictor.role)
            predictor.terms.append(linear)
            slopes = [Slope(linear, index) for index in range(linear.width)]
        for call, special in specials.items():
            with located(call.where):
                predictor.terms += special.nodes([slope for slope in slopes if call in slope.column.product])
        predictor.terms += slope_gaps(population, slopes)
    for written in terms.groups:
        with mistakes.caught():
            design = design_of(written.terms)
            term = resolve_name(GROUP_TERM)(written, predictor, predictor.naming, context, design)
            predictor.terms += [term, *(group_gaps(design, population, term) if population else ())]
    mistakes.check()
