"""Builds the nodes that a likelihood reads, from the formula lines."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from bayesfit.errors import InputError, suggest
from bayesfit.families.family import DistributionalParameter, Family
from bayesfit.families.links import LINKS, Link
from bayesfit.features.series.arma import misplaced, split_arma, split_series
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.expand import Formula, expand
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Indexed, Name, Number, Tree, substitute
from bayesfit.likelihoods import understood
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import UNWOUND, Response
from bayesfit.model import units
from bayesfit.model.angles import Directions, added_once, refuse_wall
from bayesfit.model.discrimination import without_constant
from bayesfit.parameters.circle import Circle
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import Slopes
from bayesfit.terms.context import Context, Naming, UnitsFor
from bayesfit.terms.expression import Expression
from bayesfit.terms.levels import Levels
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Scope, Value
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.registry import add_terms


@dataclass
class Binding:
    """A family on its way to a likelihood, with a node for each of its parameters."""

    response: Response
    family: Family
    link: Link
    tags: tuple[str, ...] = ()  # the response and the class, where there are several
    suffix: str = ""  # keeps the inputs of a mixture's classes apart
    nodes: dict[str, Node] = field(default_factory=dict)
    natural: dict[str, Tree] = field(default_factory=dict)  # by the family's names
    quantities: dict[str, Tree] = field(default_factory=dict)  # by the user's
    variant: Callable[[Likelihood], Likelihood] | None = None

    def __post_init__(self) -> None:
        if self.family.complete:
            self.family = self.family.complete(self.family, len(self.response.levels), self.link.name)
        if self.circle:
            self.family = replace(self.family, rough=UNWOUND)

    @property
    def circle(self) -> Circle | None:
        """Where the mean goes round it."""
        return self.response.circle if self.link.units == "data" else None

    def names_of(self, parameter: str) -> list[str]:
        """General to specific: sigma, sigma_Hare."""
        return [parameter, *(f"{parameter}_{tag}" for tag in self.tags)]

    def bind(self, parameter: str, node: Node, link: Link | None = None, shown: str = "") -> None:
        key = Name(parameter + self.suffix)
        self.nodes[key.name] = node
        self.natural[parameter] = link.back(key) if link else key
        self.quantities[shown or self.names_of(parameter)[-1]] = self.natural[parameter]

    def bound_family(self) -> Family:
        """With its parameters written in terms of the nodes."""
        natural = dict(self.natural)
        if "se" in self.response.data:
            noise = natural.get("sigma")
            natural["sigma"] = template("sqrt(sigma^2 + se^2)", sigma=noise) if noise else Name("se")
        return self.family.map(lambda tree: substitute(tree, natural))

    def likelihood(self) -> Likelihood:
        plain = Likelihood(self.response, self.bound_family(), self.link, self.nodes, self.quantities)
        return self.variant(plain) if self.variant else plain


class Graph:
    def __init__(self, context: Context, lines: Mapping[str, Formula], nonlinear: bool) -> None:
        """`lines` are the formulas for parameters, by name."""
        self.context, self.lines, self.nonlinear = context, lines, nonlinear
        self.expressions: list[Tree] = []  # all that may name a non-linear parameter
        self.named: dict[str, Node] = {}
        self.used_lines: set[str] = set()

    def predictor(
        self, right: Tree, naming: Naming, units_for: UnitsFor, stem: str, thresholds: Sequence[Scalar] = ()
    ) -> Predictor:
        predictor = Predictor(naming, units_for, Scope({}, self.context.rows, 1), stem)
        add_terms(predictor, expand(right), self.context, thresholds)
        for linear in (term for term in predictor.terms if isinstance(term, Linear)):
            first, rows = int(linear.has_intercept), len(self.context.rows)
            labels = [column.label for column in linear.columns[first:]]
            slopes = Slopes(linear.scalars[first:], labels, naming.tag, rows, lambda: predictor.units().weight)
            self.context.parameters.slopes[predictor] = slopes
        return predictor

    def line(self, names: list[str], lines: Mapping[str, Formula] | None = None) -> Formula | None:
        """The most specific formula for a parameter."""
        lines = {**self.lines, **(lines or {})}
        name = next((name for name in reversed(names) if name in lines), None)
        self.used_lines.update(names[names.index(name) :] if name else ())
        return lines[name] if name else None

    def lookup(self, written: Name) -> Node | None:
        """What a name in a non-linear expression stands for."""
        name, parameters = written.name, self.context.parameters
        if name in self.named or name in self.context.rows:
            return self.named.get(name)
        if line := self.line([name]):
            self.named[name] = self._parameter_formula(name, line)
        elif isinstance(written, Indexed):
            self._check_index(written)
            self.named[name] = Levels(written, self.context).predictor
        elif parameters.matches([name]):
            scalar = parameters.scalars.get(name) or parameters.add(Scalar(name, [], None), written.where)
            self.named[name] = Value(scalar)
        elif name not in CONSTANTS:
            known = [*self.context.rows.columns, *parameters.given, *self.lines, *self.named]
            remedy = f"If it is a parameter, give it a prior, as in {name}: normal(0, 1). "
            cause = f'"{name}" is neither a column nor a parameter with a prior'
            raise InputError(cause, written.where, remedy + suggest(name, known, "The known names are"))
        return self.named.get(name)

    def _check_index(self, written: Indexed) -> None:
        rows = self.context.rows
        for column in (column for column in written.columns if column.name not in rows):
            remedy = f"{written.name} is a parameter for each level of a column. For one number, write `{written.name}`"
            cause = f'no column named "{column.name}"'
            raise InputError(cause, column.where, f"{remedy}. {suggest(column.name, list(rows.columns), 'There are')}")

    def _parameter_formula(self, name: str, line: Formula) -> Predictor:
        parameters, naming = self.context.parameters, Naming((name,), is_mean=False)
        has_intercept = expand(line.right).intercept
        keys = parameters.matches([f"b_{name}", f"Intercept_{name}", f"b_{name}_Intercept"][has_intercept:])
        if has_intercept and not keys:
            remedy = f"The data do not show its units. Add a prior such as Intercept_{name}: normal(0, 1)."
            raise InputError(f"the intercept of {name} needs a prior", line.response.where, remedy)
        found = units.parameter_units(parameters.given[keys[-1]] if keys else None)
        return self.predictor(line.right, naming, lambda offset: found, "varying")

    def mean_units(self, binding: Binding) -> UnitsFor:
        return partial(units.mean_units, binding.response, binding.family, binding.link, self.context.rows)

    def bind_means(self, binding: Binding, right: Tree) -> None:
        family, levels = binding.family, binding.response.levels
        thresholds = self._thresholds(binding)
        if self.nonlinear and len(family.means) > 1:
            raise InputError(f"{family.name} cannot take a non-linear formula", right.where, "Remove nonlinear.")
        for number, mean in enumerate(family.means, 1):
            tags, shown, own = binding.tags, "", None
            if family.response in ("unordered", "counts"):
                category = f"mu[{levels[number]}]"
                shown, own = binding.names_of(category)[-1], self.line(binding.names_of(category))
                tags = (*tags, *binding.names_of(category))
            node: Node
            if self.nonlinear:
                node = Expression(right, self.lookup, self.context.columns)
            else:
                written = own.right if own else right
                node = self.predictor(written, Naming(tags), self.mean_units(binding), "mu", thresholds)
            binding.bind(mean, node, None if family.log_probabilities else binding.link, shown)
            if self.nonlinear and (binding.link.name != "identity" or family.is_of_logarithm) and not thresholds:
                self.context.notes.append(understood.of_expression(binding.response.name, family, binding.link))
            if binding.circle:
                binding.nodes[f"directions{binding.suffix}"] = self._directions(node, right, binding.circle)
            elif binding.response.circle:
                refuse_wall(binding.response, self.context.rows)

    def _directions(self, mean: Node, right: Tree, circle: Circle) -> Node:
        added = (self.named[name] for name in added_once(right, self.expressions) if name in self.named)
        return Directions(next(added, mean) if self.nonlinear else mean, circle, self.context.columns.fitted_state)

    def _thresholds(self, binding: Binding) -> list[Scalar]:
        naming, scalars = Naming(binding.tags), list[Scalar]()
        count, response = len(binding.family.thresholds), binding.response
        for k, parameter in enumerate(binding.family.thresholds, 1):
            keys = [
                *naming.general("Intercept"),
                f"b_{naming.tagged('Intercept')}",
                naming.tagged(f"Intercept[{k}]"),
            ]
            default = f"student_t(3, 0, {units.LINK_SCALE})"
            scalar = Scalar(f"b_{naming.tagged('Intercept')}[{k}]", keys, default, stem="threshold", rank=-1)
            if binding.family.thresholds_rise:
                scalar.above = scalars[-1] if scalars else None
                below = np.sum(response.observed(self.context.rows) < k) if response.is_measured else 0
                share = (below + k) / (len(self.context.rows) * response.is_measured + count + 1)
                scalar.guess = float(Evaluator()(binding.link.of(Number(share))))
            scalars.append(self.context.parameters.add(scalar))
            binding.bind(parameter, Value(scalar), shown=scalar.name)
        return scalars

    def dpars(self, binding: Binding) -> list[DistributionalParameter]:
        """Those of the family, less sigma where se() is all the noise."""
        has_sigma = binding.response.additions.has_sigma
        return [dpar for dpar in binding.family.dpars if has_sigma or dpar.name != "sigma"]

    def figures(self, binding: Binding) -> Callable[[], dict[str, float]]:
        return cache(partial(units.response_figures, binding.response, binding.family, self.context.rows))

    def bind_dpar(
        self, binding: Binding, dpar: DistributionalParameter, lines: Mapping[str, Formula] | None = None
    ) -> None:
        names, figures = binding.names_of(dpar.name), self.figures(binding)
        if line := self.line(names, lines):
            right, naming, anchors = line.right, Naming(tuple(names), is_mean=False), list[Scalar]()
            if dpar.is_relative and (found := without_constant(line, naming, self.context)):
                # Like thresholds, the anchor takes the intercept's place. It is no parameter of the model.
                (right, naming), anchors = found, [Scalar(naming.tagged("anchor"), [], None)]
            node = self.predictor(right, naming, lambda _: units.dpar_units(dpar, figures()), "eta", anchors)
            binding.bind(dpar.name, node, LINKS[dpar.link])
        elif dpar.unless_asked is not None and not self.context.parameters.matches(names):
            binding.natural[dpar.name] = Number(dpar.unless_asked)
        else:
            binding.bind(dpar.name, Value(self.dpar_scalar(dpar, names, figures)))

    def dpar_scalar(
        self, dpar: DistributionalParameter, names: list[str], figures: Callable[[], dict[str, float]]
    ) -> Scalar:
        def default() -> str | None:
            prior = units.dpar_prior(dpar, figures())
            return str(prior) if prior else None

        high = figures().get("least", np.inf) if dpar.high == "least" else float(dpar.high)
        scalar = Scalar(names[-1], names, default, stem=dpar.name, rank=3, low=dpar.low, high=high)
        return self.context.parameters.add(scalar)

    def bind(self, binding: Binding, right: Tree, lines: Mapping[str, Formula] | None = None) -> Binding:
        if binding.suffix and (calls := split_arma(right)[1]):
            misplaced(calls[0])
        right, binding.variant = split_series(right, Naming(binding.tags), self.context)
        self.bind_means(binding, right)
        for dpar in self.dpars(binding):
            self.bind_dpar(binding, dpar, lines)
        mean, sigma = (binding.nodes.get(name + binding.suffix) for name in ("mu", "sigma"))
        if isinstance(sigma, Value) and (slopes := self.context.parameters.slopes.get(mean)):
            slopes.noise = sigma.scalar
        return binding
