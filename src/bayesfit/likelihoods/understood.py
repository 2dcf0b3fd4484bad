"""Says how a response was read, so that a reversed coding shows at once. A row counts as often as its weight."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import listing
from bayesfit.families.family import Family
from bayesfit.families.links import Link
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT

KINDS = {RIGHT: "right-censored", LEFT: "left-censored", INTERVAL: "interval-censored"}
MOST_CODES = 6  # a column with more holds measurements


def _counted(weights: Floats, noun: str = "row") -> str:
    count = f"{weights.sum():,.1f}".removesuffix(".0")
    return f"{count} {noun}" if count == "1" else f"{count} {noun}s"


def of_categories(name: str, kind: str, levels: Sequence[str], codes: Floats, weights: Floats) -> str:
    """`codes` number the levels from 0."""
    if kind == "binary":
        failure, success = [f'"{level}"' for level in levels] or ("0", "1")
        failures, successes = (_counted(weights[codes == code]) for code in (0, 1))
        return f"In {name}, success is {success} ({successes}) and failure is {failure} ({failures})."
    if kind == "ordered":
        unused = [level for code, level in enumerate(levels) if not weights[codes == code].any()]
        empty = f" No row has {listing(unused)}." if unused else ""
        return f"The order of {name} is {' < '.join(levels)}.{empty}"
    return f'In {name}, the reference category is "{levels[0]}".'


def of_trials(name: str, successes: Floats, trials: Floats, weights: Floats) -> str:
    return f"{name} counts successes: {np.nansum(weights * successes):,.0f} in {_counted(weights * trials, 'trial')}."


def of_weights(name: str, weights: Floats) -> str:
    return f"A weight counts as that many copies of its row, so {name} has {_counted(weights)}."


def of_expression(name: str, family: Family, link: Link) -> str:
    mean = f"the mean of log({name})" if family.is_of_logarithm else f"the mean of {name}"
    return f"The formula gives {mean}" + ("." if link.name == "identity" else f" on the {link.name} scale.")


def of_censoring(name: str, column: str, kinds: Floats, labels: np.ndarray, weights: Floats) -> str:
    """`labels` holds each row's cell of the column that the kinds come from, if there is just one."""
    has_codes = 0 < len(set(labels)) <= MOST_CODES

    def counted(kind: int, noun: str) -> str:
        rows = kinds == kind
        codes = f" ({column} is {listing(sorted(set(labels[rows])))})" if has_codes and rows.any() else ""
        return _counted(weights[rows], noun) + codes

    censored = [counted(kind, f"{words} row") for kind, words in KINDS.items() if (kinds == kind).any()]
    return f"{name} has {counted(NONE, 'observed event')} and {', '.join(censored) or 'no censored rows'}."
