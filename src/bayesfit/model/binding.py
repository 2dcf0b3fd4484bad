"""Ties each parameter of a family to a node."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from bayesfit.families.family import Family
from bayesfit.families.links import Link
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Tree, substitute
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import UNWOUND, Response
from bayesfit.parameters.circle import Circle
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.node import Node, Value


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

    def bound_family(self) -> Family:
        """The family with its parameters written in terms of the nodes."""
        natural = dict(self.natural)
        if "se" in self.response.data:
            noise = natural.get("sigma")
            natural["sigma"] = template("sqrt(sigma^2 + se^2)", sigma=noise) if noise else Name("se")
        return self.family.map(lambda tree: substitute(tree, natural))

    def likelihood(self) -> Likelihood:
        return Likelihood(self.response, self.bound_family(), self.link, self.nodes, self.quantities)
