"""Clusters of rows, which suggest where a mixture's classes lie."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats

MAX_TRIES = 30  # of k-means, which may end in another local optimum each time
SAMPLE = 2000  # rows are enough to place a cluster, and keep the cost apart from the data's size
ROUNDS = 10  # of k-means; the search for the mode does the rest


def k_means(values: Floats, count: int, rng: np.random.Generator) -> list[Floats]:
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
    tries = ([part for part in k_means(values / spreads, count, rng) if len(part)] for _ in range(MAX_TRIES))
    parts = min(tries, key=lambda parts: sum(len(part) * part.var(axis=0).sum() for part in parts))
    means, columns = np.array([part.mean(axis=0) for part in parts]), [0]
    while len(means) > 1:
        lowest, second = np.sort(means, axis=0)[:2]
        is_clear = second - lowest >= (second - lowest).max() / 2
        columns.append(columns[-1] if is_clear[columns[-1]] else int(is_clear.argmax()))
        means = np.delete(means, means[:, columns[-1]].argmin(), axis=0)
    return columns[1:] + columns[-1:] * (count - len(columns))


def in_order(parts: list[Floats], columns: Sequence[int]) -> list[Floats]:
    """The clusters, ordered so that each in turn is the lowest in its column of those that are left."""
    left, found = list(parts), []
    for column in columns[: len(parts) - 1]:
        found.append(left.pop(int(np.argmin([part[:, column].mean() for part in left]))))
    return found + left
