"""The parts of an ODE's rates that jump in time."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from bayesfit.errors import InputError
from bayesfit.formula.affine import affine
from bayesfit.formula.evaluate import COMPARISONS
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Binary, Call, Name, Tree, names_in, substitute, walk

TIME = "`time"  # in the rates; no user can write this name
STEP_FUNCTIONS = ("step", "floor", "ceil", "ceiling", "round")
# These can be constant over a stretch of time, as step functions are.
FLAT_FUNCTIONS = (*STEP_FUNCTIONS, "pmin", "pmax", "fmin", "fmax", "ifelse")


def _switch(part: Tree, known: Collection[str]) -> Tree | None:
    """What changes where this part jumps, if time and the `known` names fix that."""
    names = names_in(part)
    if TIME in names and all(name == TIME or name in known for name in names):
        match part:
            case Binary("%%", a, b):
                return replace(template("floor(a / b)", a=a, b=b), where=part.where)
            case Binary(op, a, b) if op in COMPARISONS:
                return Binary("<", a, b, where=part.where)
            case Call(function) if function in STEP_FUNCTIONS:
                return part
    return None


def switches(rates: Iterable[Tree], known: Collection[str]) -> list[Tree]:
    """Inner ones come first."""
    found = (_switch(part, known) for rate in rates for part in reversed(list(walk(rate))))
    return list(dict.fromkeys(filter(None, found)))


def hold_switches(rates: Mapping[str, Tree], known: Collection[str]) -> tuple[dict[str, Tree], dict[str, Tree]]:
    """The rates with a name for each switch, and the trees of those names. They are constant between two stops.

    A solver that evaluated a switch itself would meet its next value at the end of each stretch, and crawl there.
    Only switches on a straight line in time are held, since the search for jumps cannot miss one of theirs.
    """
    held: dict[str, Tree] = {}

    def named(part: Tree) -> Tree:
        whole = substitute(part, held)
        name = next((name for name, tree in held.items() if tree == whole), f"`switch {len(held)}")
        held[name] = whole
        return Name(name)

    def rewritten(tree: Tree) -> Tree:
        part = tree.map(rewritten)
        if not _switch(part, {*known, *held}) or not all(affine(side, [TIME]) for side in part.children()):
            return part
        if not (isinstance(part, Binary) and part.op == "%%"):
            return named(part)
        if TIME in names_in(part.right):
            return part
        sides = {"a": part.left, "b": part.right}
        return template("a - b * cycles", **sides, cycles=named(template("floor(a / b)", **sides)))

    smooth = {name: rewritten(rate) for name, rate in rates.items()}
    return smooth, held


def _always_moves(tree: Tree) -> bool:
    match tree:
        case Binary(name) | Call(name) if name in (*COMPARISONS, *FLAT_FUNCTIONS):
            return False
    return tree == Name(TIME) or any(map(_always_moves, tree.children()))


def refuse_instants(rate: Tree, time: str) -> None:
    """A rate that differs for an instant changes no state, so a dose written that way would vanish."""
    for part in walk(rate):
        if isinstance(part, Binary) and part.op in ("==", "!=", "%in%") and any(map(_always_moves, part.children())):
            cause = f"{time} equals a value only for an instant, so this test changes no state"
            remedy = (
                f"Give a dose a duration: dose / 0.1 * ({time} >= 12 and {time} < 12.1) for one, or "
                f"dose / 0.1 * ({time} %% 12 < 0.1) for one every 12. A dose at the start is an initial value."
            )
            raise InputError(cause, part.where, remedy)
