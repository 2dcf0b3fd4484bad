"""Ties each parameter of a family to a node."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from bayesfit.arrays import Floats
from bayesfit.families.family import Family
from bayesfit.families.links import Link
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Tree, substitute
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import UNWOUND, Response
from bayesfit.model.units import UNKNOWN, of_values, unitless
from bayesfit.parameters.circle import Circle
from bayesfit.parameters.scalar import Scalar
from bayesfit.priors.prior import rounded
from bayesfit.terms.context import Units
from bayesfit.terms.node import Node, Value

FARTHEST = 15  # heavy-tailed links send a probability near 0 or 1 so far that it would decide the start alone


@dataclass
class Binding(Frozen):
    """A family on its way to a likelihood, with a node for each of its parameters."""

    response: Response
    family: Family
    link: Link
    tags: tuple[str, ...] = ()  # the response and the class, where there are several
    suffix: str = ""  # keeps the inputs of a mixture's classes apart
    role: str = ""  # the same as `tags` in the package's own words, such as response2_class1
    nodes: dict[str, Node] = field(default_factory=dict)
    natural: dict[str, Tree] = field(default_factory=dict)  # by the family's names
    quantities: dict[str, Tree] = field(default_factory=dict)  # by the user's

    def __post_init__(self) -> None:
        if self.family.complete:
            self.family = self.family.complete(self.family, len(self.response.levels), self.link.name)
        if self.circle:
            self.family = replace(self.family, rough=UNWOUND)

    @property
    def circle(self) -> Circle | None:
        """The response's circle, if the mean goes round it."""
        return self.response.circle if self.link.units == "data" else None

    def names_of(self, parameter: str) -> list[str]:
        """A parameter's names from general to specific: sigma, sigma_Hare."""
        return [parameter, *(f"{parameter}_{tag}" for tag in self.tags)]

    def stem(self, word: str, part: str = "") -> str:
        """A name for Stan: the word, followed by what sets this binding and this part of it apart."""
        return "_".join(filter(None, (word, self.role, part)))

    def bind(self, parameter: str, node: Node, link: Link | None = None, shown: str = "") -> None:
        key = Name(parameter + self.suffix)
        self.nodes[key.name] = node
        self.natural[parameter] = link.back(key) if link else key
        self.quantities[shown or self.names_of(parameter)[-1]] = self.natural[parameter]

    def scalar(self, parameter: str) -> Scalar | None:
        """What a parameter is bound to, if that is one number."""
        node = self.nodes.get(parameter + self.suffix)
        return node.scalar if isinstance(node, Value) else None

    def _rough_units(self, rough: Tree, offset: Floats | float = 0.0) -> Units:
        rows = self.response.columns.table
        return of_values(self.response.evaluate(rough, rows) - offset, self.response.weights(rows))

    def mean_units(self, offset: Floats | float = 0.0) -> Units:
        """The units that the default priors of the mean's terms follow."""
        family, link = self.family, self.link
        if family.response in ("ordered", "unordered", "counts"):
            return unitless(0.0)
        if not self.response.is_measured:
            return {"data": UNKNOWN, "log": unitless(None), "none": unitless(0.0)}[link.units]
        found = self._rough_units(link.of(template(family.rough)), offset)
        if link.units == "data":
            return replace(found, is_periodic=family.support.is_circular)
        if link.units == "log":
            return unitless(found.centre, found.target)
        return unitless(0.0, None if found.target is None else found.target.clip(-FARTHEST, FARTHEST))

    @cached_property
    def figures(self) -> dict[str, float]:
        """The figures of the response that the default prior of a distributional parameter may name."""
        if not self.response.is_measured or self.response.parts:
            return {}
        found, least = self._rough_units(template(self.family.rough)), self.response.least(self.response.columns.table)
        figures = {"least": least} if math.isfinite(least) else {}
        if found.centre is not None and found.scale:
            figures |= {"centre": float(rounded(found.centre)), "scale": float(rounded(found.scale))}
        return figures

    def bound_family(self) -> Family:
        """The family with its parameters written in terms of the nodes."""
        natural = dict(self.natural)
        if "se" in self.response.data:
            noise = natural.get("sigma")
            natural["sigma"] = template("sqrt(sigma^2 + se^2)", sigma=noise) if noise else Name("se")
        return self.family.map(lambda tree: substitute(tree, natural))

    def likelihood(self) -> Likelihood:
        return Likelihood(self.response, self.bound_family(), self.link, self.nodes, self.quantities)
