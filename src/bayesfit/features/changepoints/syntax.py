"""Reads mcp's notation: `response ~ change point ~ terms`, where later segments may leave out the first two."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from bayesfit.errors import InputError, Location
from bayesfit.features.changepoints.segmentation import MEAN
from bayesfit.features.series import MAX_ORDER
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.expand import GroupTerms, Terms, expand
from bayesfit.formula.tree import Binary, Call, Number, Tree, Unary, show, walk
from bayesfit.terms.registry import SPECIAL

LAGS = ("ar", "ma")
INSTEAD = {
    "rel": "Coefficients are absolute. For a difference, use summarize --derive.",
    "same": "Write the term itself, and share its coefficient under priors, as in x_2: x_1.",
    "cp": "Write the change point on the left, as in 1 + (1 | id) ~ 0 + x.",
    "arma": "Write ar(p) + ma(q).",
    "offset": "Add it to the segment on its own.",
    **dict.fromkeys(LAGS, "Add it to the segment on its own."),
}


@dataclass(frozen=True)
class LagTerm:
    """`ar(2)`, or `ar(1, 0 + x)` for coefficients that change along the segment."""

    order: int
    terms: Terms
    series: Tree | None
    time: Tree | None
    where: Location | None


@dataclass
class Segment:
    where: Location | None
    varying: GroupTerms | None = None  # of the change point that begins it
    terms: dict[str, Terms] = field(default_factory=dict)  # by the family's parameter
    offsets: dict[str, Tree] = field(default_factory=dict)
    lags: dict[str, LagTerm] = field(default_factory=dict)

    def formulas(self) -> list[Terms]:
        return [*self.terms.values(), *(lags.terms for lags in self.lags.values())]

    def trees(self) -> Iterator[Tree]:
        """Everything that may name a column."""
        yield from self.offsets.values()
        yield from (Binary("|", Number(1), lags.series) for lags in self.lags.values() if lags.series)
        yield from (lags.time for lags in self.lags.values() if lags.time)
        yield from (tree for terms in self.formulas() for product in terms.products for tree in product)
        yield from (group.tree for terms in self.formulas() for group in terms.groups)
        yield from [self.varying.tree] if self.varying else []


def sides(tree: Tree) -> list[Tree | None]:
    """What stands between the tildes. A leading one has None before it."""
    if isinstance(tree, Binary) and tree.op == "~":
        return [*sides(tree.left), tree.right]
    return [None, tree.operand] if isinstance(tree, Unary) and tree.op == "~" else [tree]


def read_segment(tree: Tree, response: Tree | None, parameters: Collection[str]) -> Segment:
    """`response` is the first segment's left side, and None for that segment. `parameters` are the family's."""
    *lefts, right = sides(tree)
    if response is None and (len(lefts) != 1 or lefts[0] is None):
        remedy = "Write it as response ~ terms, for example y ~ 1 + x."
        raise InputError("the first segment needs a response, and has no change point", tree.where, remedy)
    if not 1 <= len(lefts) <= 2 or right is None:
        remedy = "Write ~ terms, or 1 + (1 | id) ~ terms for a change point that varies."
        raise InputError('a segment needs one "~", or two with the response in front', tree.where, remedy)
    segment = Segment(tree.where)
    if response is not None:
        if len(lefts) == 2 and lefts[0] not in (None, response):
            raise InputError(f"every segment has the response {show(response)}", tree.where, "Leave it out here.")
        if lefts[-1] is not None and lefts[-1] != response:
            segment.varying = _read_change_point(lefts[-1])
    _read_terms(segment, MEAN, right, parameters)
    return segment


def _read_change_point(tree: Tree) -> GroupTerms | None:
    terms, remedy = expand(tree), "Before the ~ of a later segment, write 1, or 1 + (1 | id), or nothing."
    if terms.products or not terms.intercept:
        cause = f"{show(tree)} is neither a change point nor the first segment's response"
        raise InputError(cause, tree.where, remedy)
    if len(terms.groups) > 1:
        raise InputError("a change point can vary by one grouping only", terms.groups[1].tree.where, remedy)
    for group in terms.groups:
        if group.terms.products or not group.terms.intercept or group.link:
            raise InputError("a change point's group term can hold nothing but 1", group.tree.where, remedy)
    return terms.groups[0] if terms.groups else None


def _read_terms(segment: Segment, parameter: str, right: Tree, parameters: Collection[str]) -> None:
    terms, plain = expand(right), []
    for product in terms.products:
        call = product[0] if len(product) == 1 and isinstance(product[0], Call) else None
        name = call.function if call else ""
        if not call or not (name == "offset" or (parameter == MEAN and name in (*parameters, *LAGS))):
            plain.append(product)
        elif name in (*segment.terms, *segment.lags) or (name == "offset" and parameter in segment.offsets):
            raise InputError(f"this segment has two {name}() terms", call.where, "Join them into one.")
        elif name == "offset":
            segment.offsets[parameter] = Arguments(call, ["x"])["x"]
        elif name in LAGS:
            segment.lags[name] = _read_lags(call, parameters)
        else:
            _read_terms(segment, name, Arguments(call, ["formula"])["formula"], parameters)
    segment.terms[parameter] = _checked(replace(terms, products=tuple(plain)), parameters)


def _read_lags(call: Call, parameters: Collection[str]) -> LagTerm:
    given = Arguments(call, ["order", "formula", "gr", "time"])
    terms = _checked(expand(given.get("formula") or Number(1)), parameters)
    for group in terms.groups:
        raise InputError(f"{call.function}() cannot hold a group term", group.tree.where, "Remove it.")
    return LagTerm(given.whole("order", 1, 0, MAX_ORDER), terms, given.get("gr"), given.get("time"), call.where)


def _checked(terms: Terms, parameters: Collection[str]) -> Terms:
    products = [*terms.products, *(product for group in terms.groups for product in group.terms.products)]
    for call in (node for product in products for tree in product for node in walk(tree) if isinstance(node, Call)):
        name = call.function
        if name in parameters or name in ("offset", *LAGS):
            raise InputError(f"{name}() cannot be part of another term", call.where, INSTEAD["offset"])
        if name == "sigma":
            remedy = "The family's other parameters are: " + ", ".join(parameters) if parameters else "Remove it."
            raise InputError("this family has no sigma", call.where, remedy)
        if name in SPECIAL or name in INSTEAD:
            remedy = INSTEAD.get(name, "Remove it. For a curve within a segment, try I(x^2) or bs().")
            raise InputError(f"{name}() is not supported in segments", call.where, remedy)
    for group in terms.groups:
        if group.link:
            remedy = "Write (1 + x | id) to correlate the terms of one segment."
            raise InputError("group terms cannot be linked across segments or parameters", group.tree.where, remedy)
    return terms
