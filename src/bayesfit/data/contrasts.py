"""How a factor's levels become columns, and which columns of a nested term the data can estimate."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesfit.arrays import Floats, Ints

DEGREES = ("linear", "quadratic", "cubic")
ALIASED = 1e-8  # of a column's length, left once the earlier columns are taken out


@dataclass(frozen=True)
class Coding:
    labels: list[str]  # of the columns
    matrix: Floats  # (columns, levels)
    reference: str | None = None  # the level from which each coefficient is a difference


def indicators(levels: Sequence[str]) -> Coding:
    return Coding(list(levels), np.eye(len(levels)))


def _polynomials(count: int) -> Floats:
    """Orthonormal over evenly spaced levels. Each is built from the last, since plain powers lose their digits."""
    x, found = np.linspace(-1, 1, count), np.full((1, count), count**-0.5)
    for _ in range(count - 1):
        following = x * found[-1] - (found @ (x * found[-1])) @ found
        found = np.vstack([found, following / np.linalg.norm(following)])
    return found[1:]


def contrasts(kind: str, levels: Sequence[str]) -> Coding:
    """A column fewer than there are levels."""
    count, later = len(levels), list(levels[1:])
    unit, column, level = np.eye(count), np.arange(1, count)[:, None], np.arange(count)
    match kind:
        case "sum":
            return Coding(list(levels[:-1]), unit[:-1] - unit[-1])
        case "half":
            return Coding(later, unit[1:] - 1 / count, levels[0])
        case "helmert":
            return Coding(later, column * unit[1:] - (level < column))
        case "successive":
            return Coding([f"{b}-{a}" for a, b in itertools.pairwise(levels)], column / count - (level < column))
        case "poly":
            names = [*DEGREES, *(f"degree {k}" for k in range(len(DEGREES) + 1, count))]
            return Coding(names[: count - 1], _polynomials(count))
    return Coding(later, unit[1:], levels[0])


def estimable(cells: Ints, codings: Sequence[Coding], is_outer: Sequence[bool]) -> list[list[int]]:
    """The columns of a nested term that are no combination of those before them, which are the ones that R keeps.

    `cells` has a row of levels for each combination that occurs. A result has a column of each factor's coding.
    """
    outer, inner = np.flatnonzero(is_outer), np.flatnonzero(np.logical_not(is_outer))
    nests, nest = np.unique(cells[:, outer], axis=0, return_inverse=True)
    kept = []
    for number, parent in enumerate(nests):
        blocks = [codings[k].matrix[:, cells[nest.ravel() == number, k]] for k in inner.tolist()]
        # The mean and the lower terms within the nest come first.
        known, ones = np.zeros((0, blocks[0].shape[1])), np.ones(blocks[0].shape[1])
        for size in range(len(blocks) + 1):
            for part in itertools.combinations(blocks[::-1], size):
                for picks in itertools.product(*(np.flatnonzero(block.any(axis=1)) for block in part)):
                    column = reduce(np.multiply, (block[i] for block, i in zip(part, picks, strict=True)), ones)
                    rest = column - (known @ column) @ known
                    if np.linalg.norm(rest) > ALIASED * np.linalg.norm(column):
                        known = np.vstack([known, rest / np.linalg.norm(rest)])
                        if size == len(blocks):
                            found = np.empty(len(codings), dtype=int)
                            found[outer], found[inner] = parent, picks[::-1]
                            kept.append(found.tolist())
    return sorted(kept, key=lambda picks: picks[::-1])
