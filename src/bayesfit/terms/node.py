"""A model is a graph of nodes. Each has a value per draw and row in numpy, and the same as Stan code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data.design import Design
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.formula.dual import Dual, value_of
from bayesfit.frozen import Frozen
from bayesfit.notation.mathml import parameter
from bayesfit.notation.symbols import Line, Notation
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer


class ModelView(Protocol):
    """What a node may ask of the model that holds it."""

    @property
    def rows(self) -> Table: ...

    @property
    def weights(self) -> Floats: ...

    def log_density(self, scope: Scope) -> Floats: ...


class Node(Frozen, ABC):
    about = ""  # for comments
    is_data = False
    # Whether a row's value follows from that row's columns alone, so that identical rows can be merged.
    is_rowwise = False
    is_constant = False  # whether it is one parameter, the same on every row
    # For deviations, which `Scope.groups` can turn off: what they vary by.
    grouping: Grouping | None = None

    def inputs(self) -> list[Node]:
        return []

    def review(self, model: ModelView, values: Values) -> list[str]:
        """What the draws show to be wrong with an approximation that this node makes."""
        return []

    def revisions(self, model: ModelView, values: Values) -> dict[str, Any]:
        """New entries for the model's `FittedState`, where a pilot's draws show that a default decides the answer."""
        return {}

    def unbounded(self, values: Values) -> list[Scalar]:
        """The parameters that a pilot's draws show the data cannot bound, so that their default priors must stay."""
        return []

    def linear_design(self) -> Design | None:
        """The design in whose columns its value is linear, if there is one."""
        return None

    def ordinal_columns(self) -> set[str]:
        """The columns of numbers that it reads as ordered levels, and so has no slope in."""
        return set()

    def altered_value(self, scope: Scope, moved: Collection[str]) -> Numeric:
        """Its value on a chunk whose rows were altered, and no longer agree with the whole. `moved` were set."""
        return self.value(scope)

    def group_names(self) -> set[str]:
        """What `--groups` may call these deviations."""
        return set()

    def result_words(self) -> dict[str, str]:
        """How a table for a paper names this node's results, by their names."""
        return {}

    def notation(self, notation: Notation) -> list[Markup]:
        """Its value on row i in the report, as parts to be added."""
        return [notation.by_row(self.about or "the rest of the term")]

    def definitions(self, notation: Notation) -> list[Line]:
        """The report's lines for what its notation rests on, such as the distribution of its deviations."""
        return []

    @abstractmethod
    def value(self, scope: Scope) -> Numeric:
        """Gives its value in numpy, in a shape that broadcasts to (draws, rows)."""

    @abstractmethod
    def stan(self, writer: Writer) -> Code: ...


def reachable(*roots: Node) -> list[Node]:
    found: dict[Node, None] = {}
    pending = list(reversed(roots))
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending.extend(reversed(node.inputs()))
    return list(found)


@dataclass
class Scope:
    """Draws and rows at which to evaluate nodes."""

    values: Values
    rows: Table
    draws: int
    seed: int = 0  # of the fresh deviations of unseen groups, which are the same in every chunk of rows
    groups: Collection[Node] | None = None  # the group terms to include; None for all
    known: dict[Any, Numeric] = field(default_factory=dict)
    # For a chunk of rows: the scope of them all, for nodes that look beyond a row, and the chunk's place in it.
    parent: Scope | None = None
    positions: Ints | slice = field(default_factory=lambda: slice(None))

    @property
    def shape(self) -> tuple[int, int]:
        return self.draws, len(self.rows)

    @property
    def first_position(self) -> int:
        """Where this chunk begins among all the rows."""
        return (self.positions.start or 0) if isinstance(self.positions, slice) else int(self.positions[0])

    def of(self, node: Node) -> Numeric:
        if node not in self.known:
            with np.errstate(all="ignore"):
                self.known[node] = node.value(self)
        return self.known[node]

    def on(self, rows: Table) -> Scope:
        return Scope(self.values, rows, self.draws, self.seed, self.groups)

    @property
    def whole(self) -> Scope:
        return self.parent or self

    def chunk(self, positions: Ints | slice) -> Scope:
        """Some of these rows, with the values that they would have among all."""
        return replace(self, rows=self.rows.take(positions), known={}, parent=self, positions=positions)

    def without_slopes(self) -> Scope:
        """This scope with plain numbers in the columns that carry a slope."""
        sloped = {name: column for name, column in self.rows.columns.items() if isinstance(column.numbers, Dual)}
        plain = {name: replace(column, numbers=value_of(column.numbers)) for name, column in sloped.items()}
        return replace(self, rows=self.rows.with_columns(plain), known={}) if plain else self

    def stacked(self, scalars: list[Scalar]) -> Floats:
        """Gives these parameters' draws as the columns of a matrix."""
        return np.array([self.values[scalar.name] for scalar in scalars]).reshape(-1, self.draws).T


class Data(Node):
    """Numbers that come from the rows alone."""

    is_data = is_rowwise = True

    def __init__(self, read: Callable[[Table], Numeric], stem: str = "x", about: str = "") -> None:
        self.read, self.stem, self.about = read, stem, about

    def value(self, scope: Scope) -> Numeric:
        return self.read(scope.rows)

    def stan(self, writer: Writer) -> Code:
        values = self.read(writer.rows)
        if np.ndim(values):
            return writer.column(self.stem, values, self.about)
        return Code(writer.data(self.stem, float(values), about=self.about))


class Value(Node):
    """One parameter, the same on every row. A threshold is on the scale of its centred predictor."""

    is_constant = is_rowwise = True

    def __init__(self, scalar: Scalar) -> None:
        self.scalar, self.about = scalar, scalar.name

    def value(self, scope: Scope) -> Numeric:
        return (scope.values[self.scalar.name] + self.scalar.offset(scope.values))[:, None]

    def stan(self, writer: Writer) -> Code:
        return Code(writer.of(self.scalar))

    def notation(self, notation: Notation) -> list[Markup]:
        return [parameter(self.scalar.name)]
