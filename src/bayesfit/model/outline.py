"""A spec's model as parsed text, before any data are read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from bayesfit.data.table import Table
from bayesfit.errors import Mistakes
from bayesfit.families.family import Family
from bayesfit.families.links import LINKS, Link
from bayesfit.families.registry import find_family, find_link
from bayesfit.formula.expand import Formula
from bayesfit.formula.tree import Name, Tree, names_in
from bayesfit.likelihoods.additions import optional_trees
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Axis
from bayesfit.spec.document import Document
from bayesfit.terms.context import Context
from bayesfit.terms.node import Node


class Outline(ABC):
    """One way to state a model: formulas, or segments."""

    responses: list[Formula]
    is_regular = True  # see Model
    axis: Axis | None = None

    def __init__(self, document: Document, mistakes: Mistakes) -> None:
        """Parses all that it can, and adds what is wrong to `mistakes`."""
        self.document = document
        self.families: list[tuple[Family, Link]] = []
        self.named: dict[str, Node] = {}
        self.restated: dict[str, Any] = {}
        for index, written in enumerate(document.spec.family):
            with mistakes.caught():
                family = find_family(written.name, document.at("family", index, "name"))
                link = find_link(family, written.link, document.at("family", index, "link"))
                self.families.append((family, LINKS[link]))

    def meet(self, table: Table, columns: Collection[str]) -> None:  # noqa: B027
        """Sees the file before any row is left out. `columns` includes the derived ones."""

    @abstractmethod
    def trees(self) -> list[Tree]:
        """Everything that may name a column, but for the left sides of the responses."""

    def linear_sides(self) -> list[Tree]:
        """The right sides that are sums of terms."""
        return []

    def sides_of(self, response: Formula) -> list[Tree]:
        """All that this response's distribution may depend on."""
        return self.trees()

    def names(self) -> dict[str, Name]:
        """Every name that may be a column."""
        lefts = [tree for formula in self.responses for tree in (formula.response, *formula.additions)]
        return names_in(*lefts, *self.trees())

    def response_names(self) -> dict[str, Name]:
        """The names left of the bar, in the responses' lines."""
        return names_in(*(formula.response for formula in self.responses))

    def optional(self) -> set[str]:
        """The columns in which a gap costs no row."""
        ends = [tree for formula in self.responses for tree in optional_trees(formula.additions)]
        return names_in(*ends).keys() - names_in(*self.trees()).keys() - self.response_names().keys()

    @abstractmethod
    def likelihoods(self, context: Context) -> list[Likelihood]: ...
