"""Starts for a mixture, whose posterior has a false mode for each way to split one cluster and merge two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.parameters.scalar import Scalar

STARTS_PER_CLASS, MAX_STARTS = 4, 30
SAMPLE = 2000
ROUNDS = 10


@dataclass(frozen=True)
class Slots:
    """The parameters of a class that a cluster of rows suggests values for, with one of each kind per response."""

    intercepts: list[Scalar | None]
    sigmas: list[Scalar | None]
    share: str


def _clusters(values: Floats, count: int, rng: np.random.Generator) -> list[Floats]:
    """The rows in clusters that rise in the first column, by k-means++ (Arthur and Vassilvitskii, 2007)."""
    points = values / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)

    def distances(centres: list[Floats]) -> Floats:
        return np.column_stack([np.square(points - centre).sum(axis=1) for centre in centres])

    centres = [rng.choice(points)]
    while len(centres) < count:
        gaps = distances(centres).min(axis=1)
        centres.append(rng.choice(points, p=gaps / gaps.sum()))
    for _ in range(ROUNDS):
        nearest = distances(centres).argmin(axis=1)
        centres = [points[nearest == k].mean(axis=0) if k in nearest else centre for k, centre in enumerate(centres)]
    return [values[nearest == k] for k in np.argsort([centre[0] for centre in centres])]


def sample_of(targets: Floats, weights: Floats | None) -> Floats:
    """Evenly spaced rows in the order of the first column, each as often as its weight."""
    order = np.argsort(targets[:, 0])
    if weights is None:
        return targets[order][:: max(1, len(targets) // SAMPLE)]
    totals = np.cumsum(weights[order])
    return targets[order][np.searchsorted(totals, (np.arange(SAMPLE) + 0.5) * totals[-1] / SAMPLE)]


def separating_columns(values: Floats, count: int) -> list[int]:
    """For each cluster of rows but the last, a column in which it lies clearly below those that are left.

    That is the column before, or else the first, in which the gap is at least half as wide as in any.
    """
    spreads, rng = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1), np.random.default_rng(0)
    if len(np.unique(values, axis=0)) < count:
        return [0] * (count - 1)
    tries = ([part for part in _clusters(values / spreads, count, rng) if len(part)] for _ in range(MAX_STARTS))
    parts = min(tries, key=lambda parts: sum(len(part) * part.var(axis=0).sum() for part in parts))
    means, columns = np.array([part.mean(axis=0) for part in parts]), [0]
    while len(means) > 1:
        lowest, second = np.sort(means, axis=0)[:2]
        is_clear = second - lowest >= (second - lowest).max() / 2
        columns.append(columns[-1] if is_clear[columns[-1]] else int(is_clear.argmax()))
        means = np.delete(means, means[:, columns[-1]].argmin(), axis=0)
    return columns[1:] + columns[-1:] * (count - len(columns))


def _in_order(parts: list[Floats], columns: Sequence[int]) -> list[Floats]:
    """Each in turn is the lowest of those that are left, in its column."""
    left, found = list(parts), []
    for column in columns[: len(parts) - 1]:
        found.append(left.pop(int(np.argmin([part[:, column].mean() for part in left]))))
    return found + left


def cluster_starts(
    values: Floats, slots: Sequence[Slots], alike: Sequence[list[int]], columns: Sequence[int]
) -> list[dict[str, float]]:
    """`values` has a column per response, on its link's scale. `alike` lists the classes that `columns` order."""
    rng = np.random.default_rng(0)
    if len(np.unique(values, axis=0)) < len(slots):
        return []

    def guesses(own: Slots, part: Floats) -> Iterator[tuple[str, float]]:
        yield own.share, len(part) / len(values)
        for intercept, sigma, column, whole in zip(own.intercepts, own.sigmas, part.T, values.T, strict=True):
            if intercept:
                yield intercept.name, float(column.mean())
            if sigma:
                yield sigma.name, float(column.std() or whole.std() / len(slots))

    starts = {}
    for _ in range(min(STARTS_PER_CLASS * len(slots), MAX_STARTS)):
        parts, order = _clusters(values, len(slots), rng), rng.permutation(len(slots))
        if all(map(len, parts)):
            given = {number: parts[k] for number, k in enumerate(order)}
            for members in alike:
                given.update(zip(members, _in_order([given[number] for number in members], columns), strict=True))
            start = tuple(guess for number, own in enumerate(slots) for guess in guesses(own, given[number]))
            starts[start] = dict(start)
    return list(starts.values())
