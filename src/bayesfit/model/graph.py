"""Builds the nodes that a likelihood reads, from the formula lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayesfit.families.family import DistributionalParameter
from bayesfit.families.links import LINKS
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.expand import Formula, expand
from bayesfit.formula.tree import Number, Tree
from bayesfit.model import units
from bayesfit.model.angles import put_on_circle, refuse_wall
from bayesfit.model.binding import Binding
from bayesfit.model.discrimination import without_constant
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import Slopes
from bayesfit.terms.context import Context, Naming, UnitsFor
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Scope, Value
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.registry import add_terms


class Graph:
    """For linear formulas. `lines` are the formulas for parameters, by name."""

    is_nonlinear = False

    def __init__(self, context: Context, lines: Mapping[str, Formula]) -> None:
        self.context, self.lines = context, lines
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

    def _bind_means(self, binding: Binding, right: Tree) -> None:
        family, levels = binding.family, binding.response.levels
        thresholds = self._thresholds(binding)
        for number, mean in enumerate(family.means, 1):
            tags, shown, own = binding.tags, "", None
            stem = binding.stem("mu", f"category{number + 1}" if len(family.means) > 1 else "")
            if family.response in ("unordered", "counts"):
                names = binding.names_of(f"mu[{levels[number]}]")
                tags, shown, own = (*tags, *names), names[-1], self.line(names)
            terms = own.right if own and not self.is_nonlinear else right
            node = self._mean(binding, terms, Naming(tags), stem, thresholds)
            if family.has_categories and isinstance(node, Predictor):
                self._keep_defaults_if_separable(node, thresholds)
            binding.bind(mean, node, None if family.log_probabilities else binding.link, shown)
            if binding.circle:
                put_on_circle(self._turning(node, right), binding.circle, self.context.columns.fitted_state)
            elif binding.response.circle:
                refuse_wall(binding.response, self.context.rows)

    def _keep_defaults_if_separable(self, predictor: Predictor, thresholds: list[Scalar]) -> None:
        """More slopes than rows can split any categories perfectly, and then only priors bound the intercepts."""
        for linear in (term for term in predictor.terms if isinstance(term, Linear)):
            if linear.width - linear.has_intercept > len(self.context.rows):
                self.context.parameters.never_widened.update(linear.scalars, thresholds)

    def _mean(self, binding: Binding, right: Tree, naming: Naming, stem: str, thresholds: list[Scalar]) -> Node:
        return self.predictor(right, naming, binding.mean_units, stem, thresholds)

    def _turning(self, mean: Node, right: Tree) -> Node:
        """The part of an angle's mean whose intercepts may take a full turn and change nothing."""
        return mean

    def _thresholds(self, binding: Binding) -> list[Scalar]:
        naming, scalars = Naming(binding.tags), list[Scalar]()
        count, response = len(binding.family.thresholds), binding.response
        observed = response.observed(self.context.rows) if count and response.is_measured else np.zeros(0)
        name, default = f"b_{naming.tagged('Intercept')}", f"student_t(3, 0, {units.LINK_SCALE})"
        for k, parameter in enumerate(binding.family.thresholds, 1):
            keys = [*naming.general("Intercept"), name, naming.tagged(f"Intercept[{k}]")]
            scalar = Scalar(f"{name}[{k}]", keys, default, stem=binding.stem(f"threshold{k}"), rank=-1)
            if binding.family.thresholds_rise:
                scalar.above = scalars[-1] if scalars else None
                probability = (np.sum(observed < k) + k) / (len(observed) + count + 1)
                scalar.guess = float(Evaluator()(binding.link.of(Number(probability))))
            scalars.append(self.context.parameters.add(scalar))
            binding.bind(parameter, Value(scalar), shown=scalar.name)
        return scalars

    def dpars(self, binding: Binding) -> list[DistributionalParameter]:
        """The family's distributional parameters, less sigma where se() is all the noise."""
        has_sigma = binding.response.additions.has_sigma
        return [dpar for dpar in binding.family.dpars if has_sigma or dpar.name != "sigma"]

    def _bind_dpar(self, binding: Binding, dpar: DistributionalParameter, lines: Mapping[str, Formula] | None) -> None:
        names, stem = binding.names_of(dpar.name), binding.stem(dpar.name)
        if line := self.line(names, lines):
            right, naming, anchors = line.right, Naming(tuple(names), is_mean=False), list[Scalar]()
            if dpar.is_relative and (found := without_constant(line, naming, self.context)):
                # Like thresholds, the anchor takes the intercept's place. It is no parameter of the model.
                (right, naming), anchors = found, [Scalar(naming.tagged("anchor"), [], None)]
            node = self.predictor(right, naming, lambda _: units.dpar_units(dpar, binding.figures), stem, anchors)
            binding.bind(dpar.name, node, LINKS[dpar.link])
        elif dpar.unless_asked is not None and not self.context.parameters.matches(names):
            binding.natural[dpar.name] = Number(dpar.unless_asked)
        else:
            binding.bind(dpar.name, Value(self.dpar_scalar(binding, dpar, names, stem)))

    def dpar_scalar(self, binding: Binding, dpar: DistributionalParameter, names: list[str], stem: str) -> Scalar:
        def default() -> str | None:
            prior = units.dpar_prior(dpar, binding.figures)
            return str(prior) if prior else None

        high = binding.figures.get("least", np.inf) if dpar.high == "least" else float(dpar.high)
        scalar = Scalar(names[-1], names, default, stem=stem, rank=3, low=dpar.low, high=high)
        return self.context.parameters.add(scalar)

    def bind(self, binding: Binding, right: Tree, lines: Mapping[str, Formula] | None = None) -> Binding:
        """Gives every parameter of the family its node. `lines` add to the graph's own, as a class's do."""
        self._bind_means(binding, right)
        for dpar in self.dpars(binding):
            self._bind_dpar(binding, dpar, lines)
        mean, sigma = binding.nodes.get("mu" + binding.suffix), binding.scalar("sigma")
        if sigma and (slopes := self.context.parameters.slopes.get(mean)):
            slopes.noise = sigma
        return binding
