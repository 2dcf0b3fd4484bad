"""Builds the nodes of a model whose means are expressions in columns and parameters."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from bayesfit.errors import InputError, suggest
from bayesfit.formula.expand import Formula, expand, without_links
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Call, Indexed, Name, Number, Sum, Tree, names_in, show, summands
from bayesfit.model import units
from bayesfit.model.angles import added_once
from bayesfit.model.binding import Binding
from bayesfit.model.graph import Graph
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.context import Context, Naming, UnitsFor
from bayesfit.terms.expression import Expression
from bayesfit.terms.levels import Levels
from bayesfit.terms.node import Node, Value
from bayesfit.terms.predictor import Predictor


class NonlinearGraph(Graph):
    """`expressions` are all that may name a non-linear parameter."""

    is_nonlinear = True

    def __init__(self, context: Context, lines: Mapping[str, Formula], expressions: list[Tree]) -> None:
        super().__init__(context, lines)
        self.expressions = expressions
        self.named: dict[str, Node] = {}  # parameters and states, by the user's names
        self._stems = map("nlpar{}".format, itertools.count(1))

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
            if name not in parameters.scalars:
                parameters.add(Scalar(name, [], None, stem=next(self._stems)), written.where)
            self.named[name] = Value(parameters.scalars[name])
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
        has_intercept, keys = expand(line.right).intercept, [f"Intercept_{name}", f"b_{name}_Intercept"]
        keys = parameters.matches(keys if has_intercept else [f"b_{name}", *keys])
        if has_intercept and not keys:
            remedy = f"The data do not show its units. Add a prior such as Intercept_{name}: normal(0, 1)."
            raise InputError(f"the intercept of {name} needs a prior", line.response.where, remedy)
        if unknown := self._first_unknown(line.right):
            remedy = "A parameter's formula takes columns only. Combine them in the non-linear expression."
            raise InputError(f"{show(unknown)} cannot be a predictor", unknown.where, remedy)
        found = units.parameter_units(parameters.given[keys[-1]] if keys else None)
        return super().predictor(line.right, naming, lambda _: found, next(self._stems))

    def _first_unknown(self, tree: Tree) -> Name | None:
        """The first name in the tree that is a state or a parameter."""
        for name, node in names_in(without_links(tree)).items():
            is_parameter = name in self.lines or name in self.context.parameters.given
            if name in self.named or (is_parameter and name not in self.context.rows):
                return node
        return None

    def _mean(self, binding: Binding, right: Tree, naming: Naming, stem: str, thresholds: list[Scalar]) -> Node:
        family = binding.family
        if len(family.means) > 1:
            raise InputError(f"{family.name} cannot take a non-linear formula", right.where, "Remove nonlinear.")
        node = Expression(right, self.lookup, self.context.columns, stem)
        if (binding.link.name != "identity" or family.is_of_logarithm) and not thresholds:
            of = f"log({binding.response.name})" if family.is_of_logarithm else binding.response.name
            scale = "" if binding.link.name == "identity" else f" on the {binding.link.name} scale"
            self.context.notes.append(f"The formula gives the mean of {of}{scale}.")
        return node

    def _turning(self, mean: Node, right: Tree) -> Node:
        return next((self.named[name] for name in added_once(right, self.expressions) if name in self.named), mean)

    def predictor(
        self, right: Tree, naming: Naming, units_for: UnitsFor, stem: str, thresholds: Sequence[Scalar] = ()
    ) -> Predictor:
        """Other lines than the means' stay linear, but their offsets may hold states and parameters."""
        parts, offsets = list[tuple[str, Tree]](), list[Tree]()
        for sign, part in summands(right):
            match sign, part, self._first_unknown(part):
                case _, _, None:
                    parts.append((sign, part))
                case "+", Call("offset", (inner,), ()), _:
                    offsets.append(inner)
                case _, _, Name() as unknown:
                    remedy = f"Put it in an offset, on the link's scale, as in offset(log({show(unknown)}))."
                    raise InputError(f"{show(unknown)} cannot be a predictor", unknown.where, remedy)
        if offsets:
            signs, trees = zip(("+", Number(1)), *parts, strict=True)
            right = Sum(signs, trees, where=right.where)
        predictor = super().predictor(right, naming, units_for, stem, thresholds)
        predictor.terms += [Expression(tree, self.lookup, self.context.columns, f"offset_{stem}") for tree in offsets]
        return predictor
