"""What a term needs while the model is built: the data, the parameter table, its names and its units."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bayesfit.arrays import Floats
from bayesfit.data.design import INTERCEPT, DesignColumn
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.formula.tree import Tree
from bayesfit.frozen import Frozen
from bayesfit.parameters.table import ParameterTable


@dataclass
class Context(Frozen):
    columns: Columns
    parameters: ParameterTable
    notes: list[str] = field(default_factory=list)
    restated: dict[Tree, Tree] = field(default_factory=dict)  # terms, as a stored run must have them
    blocks: dict[Any, Any] = field(default_factory=dict)  # the group blocks that terms share, by grouping
    shared: dict[Any, Any] = field(default_factory=dict)  # whatever else terms share, under keys of their own
    weights: Floats | None = None  # of the rows, in the response whose terms are being built

    @property
    def rows(self) -> Table:
        return self.columns.table


@dataclass(frozen=True)
class Units:
    """What default priors follow, on a predictor's scale. None where there is no response to say."""

    centre: float | None
    scale: float | None  # of intercepts and group deviations
    spread: float | None  # the response's sd, for slopes
    size: float | None  # its root mean square, for slopes without an intercept
    target: Floats | None = None  # each row's rough value, for starts
    weight: float = 0  # the rough information in a row
    is_periodic: bool = False  # whether the likelihood repeats along the predictor, as for angles


# Units for a predictor, given its offset on the fitted rows.
UnitsFor = Callable[[Floats | float], Units]


@dataclass(frozen=True)
class Naming:
    """brms's names and prior keys. `tags` run from general to specific; the last is in the names."""

    tags: tuple[str, ...] = ()
    is_mean: bool = True
    rank: int = 0
    centres: bool = True  # whether the Intercept prior holds at the predictors' means

    @property
    def tag(self) -> str:
        return self.tags[-1] if self.tags else ""

    def tagged(self, text: str) -> str:
        return f"{self.tag}_{text}" if self.tag else text

    @property
    def lead(self) -> str:
        """What a table for readers puts before a term."""
        return f"{self.tag}: " if self.tag else ""

    def general(self, word: str) -> list[str]:
        tagged = [f"{word}_{tag}" for tag in self.tags]
        return [word, *tagged] if self.is_mean else tagged

    def coefficient(self, column: DesignColumn) -> tuple[str, list[str]]:
        """Its name, and its other keys."""
        name = f"b_{self.tagged(column.label)}"
        if column.label == INTERCEPT and not column.product:
            return name, self.general(INTERCEPT)
        return name, [*self.general("b"), f"b_{self.tagged(column.term)}"]

    def spread(self, grouping: str, column: DesignColumn) -> tuple[str, list[str]]:
        keys = ["sd", f"sd_{grouping}", *(f"sd_{grouping}__{tag}" for tag in self.tags)]
        return f"sd_{grouping}__{self.tagged(column.label)}", [*keys, f"sd_{grouping}__{self.tagged(column.term)}"]

    def deviations(self, grouping: str, column: DesignColumn) -> tuple[str, str | None]:
        """The array that holds the column's deviations, and its label there if the array has columns."""
        return f"r_{grouping}__{self.tag}" if self.tag else f"r_{grouping}", column.label
