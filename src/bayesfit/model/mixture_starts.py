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


def separating_column(values: Floats, count: int) -> int:
    """The first column in which the rows' clusters lie at least half as far apart as they do in any."""
    spreads, rng = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1), np.random.default_rng(0)
    if len(np.unique(values, axis=0)) < count:
        return 0
    tries = ([part for part in _clusters(values / spreads, count, rng) if len(part)] for _ in range(MAX_STARTS))
    parts = min(tries, key=lambda parts: sum(len(part) * part.var(axis=0).sum() for part in parts))
    gaps = np.diff(np.sort([part.mean(axis=0) for part in parts], axis=0), axis=0).min(axis=0)
    return int(np.argmax(gaps >= gaps.max() / 2))


def cluster_starts(values: Floats, slots: Sequence[Slots], alike: Sequence[list[int]]) -> list[dict[str, float]]:
    """`values` has a column per response, on its link's scale. `alike` lists the classes that are held in order."""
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
        for members in alike:
            order[members] = np.sort(order[members])
        if all(map(len, parts)):
            start = tuple(guess for own, k in zip(slots, order, strict=True) for guess in guesses(own, parts[k]))
            starts[start] = dict(start)
    return list(starts.values())
