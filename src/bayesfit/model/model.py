"""A built model: its rows, its graph and its parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from bayesfit.arrays import CHUNK_CELLS, Floats
from bayesfit.data.evaluate import Columns
from bayesfit.data.steps import Counts, Steps
from bayesfit.data.table import Table
from bayesfit.formula.tree import Tree
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.angles import moved_cuts
from bayesfit.parameters.base import Values
from bayesfit.parameters.table import ParameterTable
from bayesfit.spec.document import Document
from bayesfit.terms.node import Node, Scope, reachable

AnyNode = TypeVar("AnyNode", bound=Node)
LEAST_CHUNK = 16  # rows; with fewer, the time would go in Python and not in numpy


@dataclass(frozen=True)
class Axis:
    """The column that a model runs along, as time for an ODE."""

    column: str
    by: str | None = None  # the column that separates series
    # Change points by name, each with the array of its deviations if it varies by group.
    change_points: dict[str, str | None] = field(default_factory=dict)


@dataclass(kw_only=True)
class Model(Frozen):
    document: Document
    steps: Steps
    counts: Counts
    source_rows: Table  # the rows used, as in the file
    columns: Columns  # on those rows, with the derived columns
    used: list[str]  # the columns that the model reads, some perhaps derived
    parameters: ParameterTable
    likelihoods: list[Likelihood]
    named: dict[str, Node]  # non-linear parameters and states, by the user's names
    notes: list[str]
    # False where the posterior may have several modes, so that starts must be sought widely.
    is_regular: bool
    restated: dict[str, Any]  # keys of the spec as a stored run must have them
    axis: Axis | None
    trees: list[Tree]  # everything that may name a column, but for the left sides of the responses

    @property
    def rows(self) -> Table:
        return self.columns.table

    @cached_property
    def nodes(self) -> list[Node]:
        return reachable(*(node for likelihood in self.likelihoods for node in likelihood.nodes))

    def find(self, kind: type[AnyNode]) -> list[AnyNode]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @property
    def is_measured(self) -> bool:
        return all(likelihood.response.is_measured for likelihood in self.likelihoods)

    def weights_of(self, likelihood: Likelihood) -> Floats:
        """How many rows each fitted row stands for, in this response."""
        given = likelihood.response.data.get("weights")
        return np.broadcast_to(given.read(self.rows) if given else 1.0, len(self.rows))

    @cached_property
    def weights(self) -> Floats:
        """How many rows each fitted row stands for, in the first response that has weights."""
        return self.weights_of(next((each for each in self.likelihoods if each.weights), self.likelihoods[0]))

    def revisions(self, values: Values) -> dict[str, Any]:
        """Entries for the fitted state of a refit, where these draws show that a default decides the answer."""
        asked = {key: value for node in self.nodes for key, value in node.revisions(self, values).items()}
        return asked | moved_cuts(self.parameters.scalars.values(), values)

    def log_density(self, scope: Scope) -> Floats:
        """The log density of each row, summed over the responses."""
        return np.sum([likelihood.log_density(scope) for likelihood in self.likelihoods], axis=0)

    def log_likelihood(self, values: Values, draws: int) -> Floats:
        """The log likelihood of each draw, summed over the fitted rows."""
        parts = map(Scope(values, self.rows, draws).chunk, row_chunks(len(self.rows), draws))
        return sum((self.log_density(scope).sum(axis=1) for scope in parts), np.zeros(draws))


def row_chunks(rows: int, draws: int) -> Iterator[slice]:
    """Slices of the rows that are small enough to work out for all draws at once."""
    step = max(CHUNK_CELLS // draws, LEAST_CHUNK)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
