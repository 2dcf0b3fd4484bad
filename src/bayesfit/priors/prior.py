"""A prior as the user writes it: `normal(0, 1) T[0, ]`, `constant(2)`, or another parameter's name."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayesfit.errors import InputError, Location, plural, suggest
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS, SUMMARIES
from bayesfit.formula.parse import parse, template
from bayesfit.formula.tree import Call, ListOf, Name, Number, Tree, names_in, show, spell
from bayesfit.priors.distributions import PRIORS, Distribution

# Priors on several values at once. The parameter that takes one checks its arguments.
JOINT = ("lkj", "dirichlet", "horseshoe", "R2D2")
TRUNCATION = re.compile(r"(?<=\))\s*T\s*[\[(](?P<bounds>.*)[\])]\s*$", re.DOTALL)
HABITS = {
    "prior": "Write the class as the key and the distribution as its value: b: normal(0, 1)",
    "dnorm": "Write normal(mean, sd).",
    "dunif": "Write uniform(low, high).",
    "dexp": "Write exponential(rate).",
    "dlnorm": "Write lognormal(mu, sigma).",
    "dt": "Write student_t(df, mean, scale), with the degrees of freedom first.",
    "dcauchy": "Write cauchy(location, scale).",
    "dbeta": "Write beta(a, b).",
    "dgamma": "Write gamma(shape, rate).",
    "dlogis": "Write logistic(location, scale).",
    "dlkjcorr": "Write lkj(eta).",
    "lkj_corr": "Write lkj(eta).",
    "lkj_corr_cholesky": "Write lkj(eta).",
    "halfnormal": "Write normal(0, scale): a positive parameter takes its upper half.",
    "halfcauchy": "Write cauchy(0, scale): a positive parameter takes its upper half.",
    "laplace": "Write double_exponential(location, scale).",
}
HABITS |= {
    "set_prior": HABITS["prior"],
    "half_normal": HABITS["halfnormal"],
    "half_cauchy": HABITS["halfcauchy"],
}


@dataclass(frozen=True)
class Prior:
    """Once folded, each argument and bound is a number or an expression in other parameters."""

    call: Call
    low: Tree | None = None
    high: Tree | None = None
    where: Location | None = field(default=None, compare=False)

    @property
    def kind(self) -> str:
        return self.call.function

    @property
    def distribution(self) -> Distribution:
        return PRIORS[self.kind]

    @property
    def references(self) -> dict[str, Name]:
        return names_in(*self.call.arguments, *(bound for bound in (self.low, self.high) if bound))

    @property
    def numbers(self) -> list[float]:
        """The arguments of a prior that names no parameter."""
        return [float(Evaluator()(tree)) for tree in self.call.arguments]

    def derived(self, expression: str) -> Tree:
        """Gives one of the distribution's expressions, such as its lower limit, at these arguments."""
        return template(expression, **dict(zip(self.distribution.arguments, self.call.arguments, strict=True)))

    def fold(self, data: Evaluator) -> Prior:
        """Works out whatever names no parameter, such as log(10) or mean(height)."""

        def folded(tree: Tree) -> Tree:
            if isinstance(tree, ListOf):
                return tree.map(folded)
            if not (isinstance(tree, Call) and tree.function in SUMMARIES):
                tree = tree.map(folded)
                if names_in(tree).keys() - CONSTANTS.keys():
                    return tree
            value = data(tree)
            if isinstance(value, str) or np.ndim(value) or math.isnan(value):
                raise InputError(f"{show(tree)} is not a number", tree.where or self.where)
            return Number(float(value), where=tree.where)

        call = self.call.map(folded)
        assert isinstance(call, Call)
        prior = replace(self, call=call, low=self.low and folded(self.low), high=self.high and folded(self.high))
        if prior.kind not in JOINT:
            prior.check_arguments()
        return prior

    def check_arguments(self) -> None:
        if self.kind in PRIORS and self.references and not self.distribution.has_stan_tails:
            remedy = "Give it numbers, or choose another distribution."
            raise InputError(f"{self.kind}() cannot name other parameters", self.where, remedy)
        words = self.distribution.signature.split() if self.kind in PRIORS else ["value"]
        for word, tree in zip(words, self.call.arguments, strict=True):
            low, high, wanted = {"+": (0, math.inf, "positive"), "%": (0, 1, "between 0 and 1")}.get(
                word[-1], (-math.inf, math.inf, "a finite number")
            )
            if isinstance(tree, ListOf) or (isinstance(tree, Number) and not low < tree.value < high):
                cause = f"{word.rstrip('+%')} in {self.kind}() must be {wanted}, not {show(tree)}"
                raise InputError(cause, tree.where or self.where)

    def __str__(self) -> str:
        if not (self.low or self.high):
            return show(self.call)
        return f"{show(self.call)} T[{show(self.low) if self.low else ''}, {show(self.high) if self.high else ''}]"


def parse_prior(text: str, where: Location | None = None) -> Prior:
    where = where or Location.of_option("prior", text)
    word = re.match(r"\s*([\w.]*)", text)
    if word and word[1].lower() in HABITS and "(" in text:
        raise InputError(f'no distribution named "{word[1]}"', where.within(*word.span(1)), HABITS[word[1].lower()])
    truncation = TRUNCATION.search(text)
    tree = parse(text[: truncation.start()] if truncation else text, where)
    if isinstance(tree, Call) and tree.function == "exp" and not names_in(tree):
        remedy = f"Write exponential(rate) for the distribution, or constant({show(tree)}) for the number."
        raise InputError(f"{show(tree)} would fix the parameter at a number", tree.where, remedy)
    if not isinstance(tree, Call) or tree.function in FUNCTIONS.keys() - PRIORS.keys():
        tree = Call("constant", (tree,), where=tree.where)
    call = _in_order(tree)
    if not truncation:
        return Prior(call, where=where)
    inside = where.within(*truncation.span("bounds"))
    if call.function not in PRIORS:
        raise InputError(f"{call.function}() cannot be truncated", inside, "Remove the T[...].")
    low, high = _bounds(truncation["bounds"], inside)
    return Prior(call, low, high, where)


def _in_order(call: Call) -> Call:
    if call.function in JOINT:
        return call
    if call.function != "constant" and call.function not in PRIORS:
        remedy = suggest(call.function, [*PRIORS, "constant", *JOINT], "The distributions are")
        where = call.where and call.where.within(0, len(call.function))
        raise InputError(f'no distribution named "{call.function}"', where, remedy)
    names = PRIORS[call.function].arguments if call.function in PRIORS else ["value"]
    if {"lb", "ub"} & dict(call.options).keys():
        raise InputError("bounds go after the distribution", call.where, "Write normal(0, 1) T[0, ].")
    if len(call.children()) != len(names):
        cause = f"{call.function}() takes {plural(len(names), 'argument')}, not {len(call.children())}"
        raise InputError(cause, call.where, f"Write {call.function}({', '.join(names)}).")
    given = Arguments(call, names, len(names))
    return replace(call, arguments=tuple(given[name] for name in names), options=())


def _bounds(text: str, where: Location) -> tuple[Tree | None, Tree | None]:
    depth = 0
    for position, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            spans = (0, position), (position + 1, len(text))
            low, high = (parse(text[a:b], where.within(a, b)) if text[a:b].strip() else None for a, b in spans)
            return low, high
    raise InputError("a truncation needs a comma", where, "Write T[0, ], T[, 10] or T[0, 10].")


def rounded(value: float, scale: float | None = None) -> str:
    """Rounds to the second significant digit of `scale`, which a change of units by tens leaves as it is."""
    return spell(round(value, 1 - math.floor(math.log10(scale or abs(value) or 1))))


# The text of a default prior, or None where the data cannot supply one.
Default = Callable[[], str | None]
