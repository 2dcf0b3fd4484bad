"""A table's rows split by the values of some columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.data.table import Table, in_order


def split(table: Table, names: Sequence[str]) -> dict[tuple[str, ...], Ints]:
    """The rows of each combination of labels that occurs, in the labels' order."""
    codes, columns = np.zeros(len(table), dtype=np.int64), [table.column(name).labelled for name in names]
    for own, labels in columns:
        places = {label: place for place, label in enumerate(in_order(labels))}
        ranks = np.array([*map(places.get, labels), len(labels)])[own]
        codes = np.unique_inverse(codes * (len(labels) + 1) + ranks)[1]
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {tuple(labels[own[rows[0]]] for own, labels in columns): rows for rows in groups}
