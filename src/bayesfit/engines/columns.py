"""Stan's flat output columns (`x.1.1`, `x.2.1`, ...) as arrays in their declared shapes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

from bayesfit.arrays import Floats

# The sampler's own columns in Stan's order, from lp__ to energy__, under ArviZ's names.
STATS = {
    "lp": float,
    "acceptance_rate": float,
    "step_size": float,
    "tree_depth": int,
    "n_steps": int,
    "diverging": bool,
    "energy": float,
}


class ColumnLayout:
    """Where each variable lies in a row. A variable of size zero has no columns, and is left out.

    A variable's columns are adjacent and its last name holds its shape, so few names are ever read.
    """

    def __init__(self, count: int, name: Callable[[int], str]) -> None:
        self.count = count
        self.places: dict[str, tuple[slice, tuple[int, ...]]] = {}
        start = 0
        while start < count:
            variable = name(start).partition(".")[0]
            stop = self._end(variable, start, name)
            self.places[variable] = slice(start, stop), tuple(map(int, name(stop - 1).split(".")[1:]))
            start = stop

    def _end(self, variable: str, start: int, name: Callable[[int], str]) -> int:
        return bisect_left(range(self.count), True, start, key=lambda i: name(i).split(".")[0] != variable)

    def split(self, rows: Floats) -> dict[str, Floats]:
        """Return each variable as a view of `rows`, whose last axis is the columns."""
        lead = rows.ndim - 1  # Stan writes the first index fastest, hence the reversals.
        return {
            variable: rows[..., span]
            .reshape(rows.shape[:-1] + shape[::-1])
            .transpose((*range(lead), *reversed(range(lead, lead + len(shape)))))
            for variable, (span, shape) in self.places.items()
        }


def sampler_stats(rows: Floats) -> dict[str, Floats]:
    """Give ArviZ's names and types to the sampler's own columns, which lead every row."""
    return {name: rows[..., i].astype(kind) for i, (name, kind) in enumerate(STATS.items())}
