"""Values on another scale, or in another coding, than the family takes."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from bayesfit.errors import InputError
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, show, summands
from bayesfit.likelihoods.additions import LEFT, NONE, RIGHT
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline
from bayesfit.terms.expression import Expression

# In survival data, a column of such a name has 1 for an event. cens() takes 1 for no event.
EVENT = re.compile(
    r"(is_?|has_?)?(status|event|dead|death|died|fail(ed|ure)?|observed|uncensored|relapse)", re.IGNORECASE
)
INVERSE_LINKS = ("inv_logit", "plogis", "logistic", "Phi", "pnorm", "inv_cloglog")
FARTHEST = 20  # on the log scale: offsets that spread so much wider than the response are no logarithms


def _check_censoring(likelihood: Likelihood, model: Model) -> None:
    if not (call := likelihood.response.additions.calls.get("cens")) or not likelihood.response.is_measured:
        return
    kinds = set(likelihood.response.data["censoring"].read(model.rows).tolist())
    match call["x"]:
        case Name(name) as mark if EVENT.fullmatch(name) and kinds <= {NONE, RIGHT}:
            if {text.lower() for text in model.rows.column(name).labels} & {"none", "right"}:
                return
            cause = f"cens() takes 1 or yes for a censored row, but in a column named {name} that marks an event"
            if model.rows.column(name).numbers is None:
                event = f'cens({show(mark)} == "WORD"), with the word that a censored row has'
            else:
                event = f"cens(1 - {show(mark)}). If 1 does mean censored, write cens({show(mark)} == 1)"
            raise InputError(cause, mark.where, f"Write {event}.")
        case Sum(("+", "-"), (Number(1.0), Name() as mark)) as whole if LEFT in kinds:
            cause = f"{show(mark)} is 2 on some rows, which {show(whole)} would make left-censored"
            remedy = f"Say which rows are censored. If 1 is censored and 2 an event, write cens({show(mark)} == 1)."
            raise InputError(cause, whole.where, remedy)


def _check_counts(likelihood: Likelihood, model: Model) -> None:
    response, calls = likelihood.response, likelihood.response.additions.calls
    if "trials" in calls and calls["trials"]["n"] == response.tree:
        remedy = "trials() takes the successes plus the failures."
        raise InputError(f"{response.name} is its own number of trials", calls["trials"].call.where, remedy)
    if "trunc" in calls and likelihood.family.support.discrete and response.is_measured:
        low = calls["trunc"].get("lb")
        if low == Number(0) and "ub" not in calls["trunc"] and response.observed(model.rows).all():
            remedy = "For counts that cannot be zero, write trunc(lb = 1)."
            raise InputError("a bound is itself allowed, so this cuts off nothing", calls["trunc"].call.where, remedy)


def _is_logarithmic(likelihood: Likelihood) -> bool:
    return likelihood.link.name == "log" or likelihood.family.is_of_logarithm


def _check_logarithm(likelihood: Likelihood) -> None:
    match likelihood.response.tree:
        case Call("log" | "log10" | "log2" | "log1p", (inner,)) as tree if likelihood.family.is_of_logarithm:
            cause = f"{likelihood.family.name} takes the logarithm itself, so it would be taken twice"
            raise InputError(cause, tree.where, f"Write {show(inner)} on the left, or use the gaussian family.")


def _check_offsets(likelihood: Likelihood, right: Tree, model: Model) -> None:
    for _, part in summands(right) if _is_logarithmic(likelihood) and likelihood.response.is_measured else ():
        match part:
            case Call("offset", (Name() as column,)) if column.name in model.rows:
                values, observed = model.columns.finite(column), likelihood.response.observed(model.rows)
                is_wide = np.ptp(values) > FARTHEST + np.log1p(np.nanmax(observed, initial=0))
                if values.min() > 0 and np.ptp(values) and (is_wide or not (values % 1).any()):
                    cause = f"an offset is added to log(mu), and {show(column)} looks like an exposure, not its log"
                    remedy = (
                        f"Write offset(log({show(column)})). If it is a logarithm, write offset(I({show(column)}))."
                    )
                    raise InputError(cause, part.where, remedy)


def _factors(tree: Tree, through_sums: bool) -> Iterator[Tree]:
    match tree:
        case Binary("*", left, right):
            yield from (part for side in (left, right) for part in _factors(side, through_sums))
        case Binary("/", left, _):
            yield from _factors(left, through_sums)
        case Sum() if through_sums:
            yield from (part for side in tree.parts for part in _factors(side, through_sums))
        case _:
            yield tree


def _calls(tree: Tree, *functions: str) -> bool:
    return isinstance(tree, Call) and tree.function in functions


def _check_link(likelihood: Likelihood, expression: Tree, model: Model) -> None:
    """A curve for the mean itself would be put through the inverse link once more."""
    ode, family = model.document.spec.ode, likelihood.family
    if _is_logarithmic(likelihood):
        states = ode.states if ode else ()
        parts = _factors(expression, through_sums=False)
        found = [part for part in parts if _calls(part, "exp") or (isinstance(part, Name) and part.name in states)]
        scale, fix = "log", f"Write log({show(expression)})"
    elif likelihood.link.units == "none" and family.valid:
        found = [part for part in _factors(expression, through_sums=True) if _calls(part, *INVERSE_LINKS)]
        scale, fix = likelihood.link.name, f"Write family: {{name: {family.name}, link: identity}}"
    else:
        return
    if found:
        cause = f"under {family.name}, the formula gives the {scale} of the mean, but this looks like the mean itself"
        remedy = f"{fix}. If it is on the {scale} scale, say so: {{name: {family.name}, link: {likelihood.link.name}}}."
        raise InputError(cause, found[0].where or expression.where, remedy)


def check(model: Model, outline: Outline) -> None:
    families = model.document.spec.family
    for index, (likelihood, formula) in enumerate(zip(model.likelihoods, outline.responses, strict=False)):
        _check_censoring(likelihood, model)
        _check_counts(likelihood, model)
        _check_logarithm(likelihood)
        if not isinstance(likelihood.predictor, Expression):
            _check_offsets(likelihood, formula.right, model)
        elif families[index % len(families)].link is None:
            _check_link(likelihood, formula.right, model)
