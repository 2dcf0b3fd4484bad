"""A model is a graph of nodes. Each has a value per draw and row in numpy, and the same as Stan code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.compiler.coefficients import Whitening
from bayesfit.data.factors import Grouping
from bayesfit.data.table import Table
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.program import Program


class Model(Protocol):
    """What a node may ask of the model that holds it."""

    @property
    def rows(self) -> Table: ...

    @property
    def weights(self) -> Floats: ...

    def log_density(self, scope: Scope) -> Floats: ...


class Node(ABC):
    about = ""  # for comments
    is_data = False
    # Whether a row's value follows from that row's columns alone, so that identical rows can be merged.
    is_rowwise = True
    # Whether it is sampled around an approximate posterior, which needs its predictor's curvature.
    is_guided = False
    # Whether its Stan code is tuned to `Tuning.point`, so that it is worth writing again at the mode.
    is_tuned = False
    # For deviations, which `Scope.groups` can turn off: what they vary by.
    grouping: Grouping | None = None

    def inputs(self) -> list[Node]:
        return []

    def review(self, model: Model, values: Values) -> list[str]:
        """What the draws show to be wrong with an approximation that this node makes."""
        return []

    def revisions(self, model: Model, values: Values) -> dict[str, Any]:
        """New entries for the model's `FittedState`, where a pilot's draws show that a default decides the answer."""
        return {}

    def unbounded(self, values: Values) -> list[Scalar]:
        """The parameters that a pilot's draws show the data cannot bound, so that their default priors must stay."""
        return []

    def group_names(self) -> set[str]:
        """What `--groups` may call these deviations."""
        return set()

    @abstractmethod
    def value(self, scope: Scope) -> Numeric:
        """Broadcasts to (draws, rows)."""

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

    def stacked(self, scalars: list[Scalar]) -> Floats:
        """Shape (draws, scalars)."""
        return np.array([self.values[scalar.name] for scalar in scalars]).reshape(-1, self.draws).T


@dataclass(frozen=True)
class Curvature:
    """Each row's log likelihood as a parabola in a predictor: its value, slope and minus second derivative."""

    at: Floats
    score: Floats
    weight: Floats


@dataclass(frozen=True)
class Tuning:
    """How to write the program. No choice here changes the posterior."""

    enabled: bool = True
    groups: Literal["guided", "noncentred", "centred"] = "guided"
    with_likelihood: bool = True
    threads: int = 1  # per chain
    # What an earlier pass found: a point near the posterior's centre, as one draw, and the shape around it.
    point: Values | None = None
    curvatures: Mapping[Node, Curvature] = field(default_factory=dict)
    bases: Mapping[Node, Floats] = field(default_factory=dict)


PLAIN = Tuning(enabled=False, groups="noncentred")
# Draws what Stan integrated out, given the rest. With no generator it gives the centre.
Recovery = Callable[[Values, np.random.Generator | None], Mapping[str, Any]]


@dataclass
class Writer:
    """Writes nodes into a program, each once."""

    program: Program
    rows: Table  # the rows that Stan sees, where identical ones may be merged
    all_rows: Table
    tuning: Tuning
    estimates: Mapping[str, float] = field(default_factory=dict)  # `tuning.point`, on the priors' scale
    counts: Floats | None = None  # how many rows each stands for
    recoveries: list[Recovery] = field(default_factory=list)
    whitenings: dict[Node, Whitening] = field(default_factory=dict)
    levers: list[str] = field(default_factory=list)  # the speed-ups used, in words

    @property
    def size(self) -> str:
        return self.program.once("rows", lambda: self.program.size("N", len(self.rows), "rows"))

    def of(self, node: Node) -> Code:
        return self.program.once(node, lambda: node.stan(self))

    def local(self, stem: str, code: Code, about: str = "") -> Code:
        """Names a value in the model block."""
        if code.is_atom:
            return code
        kind = f"vector[{self.size}]" if code.is_vector else "real"
        return Code(self.program.define("model", kind, stem, code, about), code.is_vector)

    def column(self, stem: str, values: Floats, about: str = "") -> Code:
        return Code(self.program.data(stem, np.asarray(values, dtype=float), self.size, about=about), True)

    def used(self, lever: str) -> None:
        if lever not in self.levers:
            self.levers.append(lever)


class Data(Node):
    """Numbers that come from the rows alone."""

    is_data = True

    def __init__(self, read: Callable[[Table], Numeric], stem: str = "x", about: str = "") -> None:
        self.read, self.stem, self.about = read, stem, about

    def value(self, scope: Scope) -> Numeric:
        return self.read(scope.rows)

    def stan(self, writer: Writer) -> Code:
        values = self.read(writer.rows)
        if np.ndim(values):
            return writer.column(self.stem, values, self.about)
        return Code(writer.program.data(self.stem, float(values), about=self.about))


class Value(Node):
    """One parameter, the same on every row. A threshold is on the scale of its centred predictor."""

    def __init__(self, scalar: Scalar) -> None:
        self.scalar, self.about = scalar, scalar.name

    def value(self, scope: Scope) -> Numeric:
        return (scope.values[self.scalar.name] + self.scalar.offset(scope.values))[:, None]

    def stan(self, writer: Writer) -> Code:
        return Code(self.scalar.stan(writer.program))
