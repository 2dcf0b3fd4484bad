"""Says how a response was read, so that a reversed coding shows at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import listing, plural
from bayesfit.families.family import Family
from bayesfit.families.links import Link
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT

KINDS = {RIGHT: "right-censored", LEFT: "left-censored", INTERVAL: "interval-censored"}
MOST_CODES = 6  # a column with more holds measurements


def _rows(codes: Floats, code: int) -> str:
    return plural(int(np.sum(codes == code)), "row")


def of_categories(name: str, kind: str, levels: Sequence[str], codes: Floats) -> str:
    """`codes` number the levels from 0."""
    if kind == "binary":
        failure, success = [f'"{level}"' for level in levels] or ("0", "1")
        return f"In {name}, success is {success} ({_rows(codes, 1)}) and failure is {failure} ({_rows(codes, 0)})."
    if kind == "ordered":
        unused = [level for code, level in enumerate(levels) if not (codes == code).any()]
        empty = f" No row has {listing(unused)}." if unused else ""
        return f"The order of {name} is {' < '.join(levels)}.{empty}"
    return f'In {name}, the reference category is "{levels[0]}".'


def of_trials(name: str, successes: Floats, trials: Floats) -> str:
    return f"{name} counts successes: {np.nansum(successes):,.0f} in {np.sum(trials):,.0f} trials."


def of_weights(name: str, weights: Floats) -> str:
    total = f"{weights.sum():,.1f}".removesuffix(".0")
    return f"A weight counts as that many copies of its row, so {name} has {total} observations."


def of_expression(name: str, family: Family, link: Link) -> str:
    mean = f"the mean of log({name})" if family.is_of_logarithm else f"the mean of {name}"
    return f"The formula gives {mean}" + ("." if link.name == "identity" else f" on the {link.name} scale.")


def of_censoring(name: str, column: str, kinds: Floats, labels: np.ndarray) -> str:
    """`labels` holds each row's cell of the column that the kinds come from, if there is just one."""

    def cells(kind: int) -> str:
        return (
            f" ({column} is {listing(np.unique(labels[kinds == kind]))})" if 0 < len(set(labels)) <= MOST_CODES else ""
        )

    events = f"{plural(int(np.sum(kinds == NONE)), 'observed event')}{cells(NONE) if (kinds == NONE).any() else ''}"
    censored = [
        f"{plural(int(np.sum(kinds == kind)), f'{words} row')}{cells(kind)}"
        for kind, words in KINDS.items()
        if (kinds == kind).any()
    ]
    return f"{name} has {events} and {', '.join(censored) or 'no censored rows'}."
