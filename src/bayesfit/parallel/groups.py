"""A table's rows split by the values of some columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Ints, combined_codes, positions_by_code
from bayesfit.data.table import Table, in_order


def group_codes(table: Table, names: Sequence[str]) -> Ints:
    """Numbers each row's combination of labels, in the labels' order."""
    ranks = []
    for codes, labels in (table.column(name).labelled for name in names):
        places = {label: place for place, label in enumerate(in_order(labels))}
        ranks.append(np.array([*map(places.get, labels), len(labels)])[codes])
    return combined_codes(ranks)


def split(table: Table, names: Sequence[str]) -> dict[tuple[str, ...], Ints]:
    """The rows of each combination of labels that occurs, in the labels' order."""
    columns, groups = [table.column(name).labelled for name in names], positions_by_code(group_codes(table, names))
    return {tuple(labels[codes[rows[0]]] for codes, labels in columns): rows for rows in groups}
