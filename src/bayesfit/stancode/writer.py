"""Writes the parts of a model into a program, each once, in the form that a plan gives it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.stancode.code import Code
from bayesfit.stancode.program import Program

T_co = TypeVar("T_co", covariant=True)
Function = TypeVar("Function", bound=Callable[..., Any])

# Some results by name, on the scale of their priors.
Guess = Mapping[str, float]
# Draws what Stan integrated out, given the other results. With no generator it gives the centre.
Recovery = Callable[[Mapping[str, Any], np.random.Generator | None], Mapping[str, Any]]


class Part(Protocol[T_co]):
    """Anything that can be written in Stan: a parameter, a node, a likelihood, or another form for one of those."""

    def stan(self, writer: Writer) -> T_co:
        """Adds its statements and gives its code. Only `Writer.of` calls this."""


class Planned(Generic[T_co]):
    """A part with no Stan of its own, because even its plain form takes choices. A pass always gives it one."""

    def stan(self, writer: Writer) -> T_co:
        raise LookupError(f"the plan has no form for {self!r}")


class Vector(NamedTuple):
    """Stan's names for a vector and for its size."""

    name: str
    size: str


@dataclass(frozen=True)
class Element:
    """The form of a parameter that is declared as one element of a vector."""

    vector: Part[Vector]
    index: int

    def stan(self, writer: Writer) -> str:
        return f"{writer.of(self.vector).name}[{self.index + 1}]"


class Geometry(enum.Flag):
    """What a sampler should know of a program's density."""

    SMOOTH = 0
    STEPS = enum.auto()  # it jumps, which no setting of NUTS can follow
    SMALL_STEPS = enum.auto()  # they cap the acceptance rate, however short the sampler's steps are
    KINKS = enum.auto()  # the gradient jumps, so curvature must be measured over a posterior's width
    MISLEADING_MODE = enum.auto()  # the joint mode lies in a funnel far from the mass, or on a step
    HIERARCHY = enum.auto()  # it has latent values that another parameterisation may suit better
    NEEDS_PILOT = enum.auto()  # it is scaled to a guess, and is better written again around the mode
    HEAVY_TAILS = enum.auto()  # it has scales with heavy tails, where a step that suits the bulk diverges


class Writer(Program):
    """A program, with the rows that it is written for and all that turns its variables into results."""

    def __init__(
        self, title: str, rows: Table, all_rows: Table, forms: Mapping[Any, Part[Any]], guesses: Guess
    ) -> None:
        super().__init__(title)
        self.rows, self.all_rows = rows, all_rows  # they differ if identical rows are merged
        self.forms, self.guesses = forms, guesses
        self.counts: Floats | None = None  # how many rows each of `rows` stands for
        self.threads = 1  # per chain
        # Where each result is found among Stan's variables: its name there, and its index from 0.
        self.results: dict[str, tuple[str, tuple[Any, ...]]] = {}
        self.recoveries: list[Recovery] = []
        # Each takes a guess, and gives starting values for some of Stan's parameters.
        self.starters: list[Callable[[Guess], dict[str, Any]]] = []
        self.other_starts: list[Guess] = []  # guesses at other modes
        self.latent: list[str] = []  # Stan's parameters with a value per group or row, all near a standard normal
        # A rough posterior variance of Stan's parameters, unconstrained, where one is known without a mode.
        self.variances: dict[str, float] = {}
        self.whitenings: dict[Hashable, tuple[str, Floats]] = {}  # by part: Stan's parameter, and its basis
        self.geometry, self.is_threaded = Geometry.SMOOTH, False
        self.optimisations: dict[str, None] = {}  # those that were used, in words and in order
        self._written: dict[object, Any] = {}

    def of(self, part: Part[T_co]) -> T_co:
        """The part's code. The first to ask has it written, and it is the same whoever that is."""
        return cast(T_co, self._remembered(part, part, lambda: self.forms.get(part, part).stan(self)))

    def _remembered(self, key: object, owner: object, write: Callable[[], Any]) -> Any:
        if key not in self._written:
            with self.in_role(getattr(owner, "role", self.role)):
                self._written[key] = write()
        return self._written[key]

    @functools.cached_property
    def row_count(self) -> str:
        with self.in_role(""):
            return self.size("N", len(self.rows), "rows")

    def local(self, stem: str, code: Code, about: str = "") -> Code:
        """Names a value in the model block."""
        if code.is_atom:
            return code
        kind = f"vector[{self.row_count}]" if code.is_vector else "real"
        return Code(self.define("model", kind, stem, code, about), code.is_vector)

    def column(self, stem: str, values: Floats, about: str = "") -> Code:
        return Code(self.data(stem, np.asarray(values, dtype=float), self.row_count, about=about), True)

    def start_at(self, name: str, value: Numeric) -> None:
        self.starters.append(lambda known: {name: value})

    def standard(self, stem: str, sizes: Mapping[str, int], about: str = "") -> str:
        """Declares a latent vector or matrix that starts at zero. The caller gives it its density."""
        kind = f"{('vector', 'matrix')[len(sizes) - 1]}[{', '.join(sizes)}]"
        name = self.define("parameters", kind, stem, about=about)
        self.start_at(name, np.zeros(tuple(sizes.values())))
        self.latent.append(name)
        return name

    def used(self, optimisation: str) -> None:
        self.optimisations[optimisation] = None


def declaration(write: Function) -> Function:
    """Marks a function or method that declares what several parts share, such as a matrix of data.

    It takes the writer last, and runs once for each writer and set of other arguments.
    """

    @functools.wraps(write)
    def remembered(*arguments: Any) -> Any:
        *owners, writer = arguments
        return writer._remembered((write, *owners), owners[0], lambda: write(*arguments))

    return cast(Function, remembered)
