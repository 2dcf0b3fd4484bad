"""Models stated under `formula`: one line per response, and lines for other parameters."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import replace

from bayesfit.assembly.habits import refuse_habits, refuse_left_side
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, suggest
from bayesfit.families.registry import FAMILIES
from bayesfit.features.mixture.classes import (
    LatentClass,
    Mixed,
    bind_classes,
    check_lines,
    mixture_likelihoods,
    read_classes,
    sharing_classes,
    with_shared_weights,
)
from bayesfit.formula.expand import Formula, split_formula, without_links
from bayesfit.formula.indexed import indexed
from bayesfit.formula.tree import Name, Tree, label, names_in
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.model.angles import numeric_terms
from bayesfit.model.graph import Binding, Graph
from bayesfit.model.nonlinear import NonlinearGraph
from bayesfit.model.outline import Outline
from bayesfit.spec.document import Document
from bayesfit.terms.context import Context


class Formulas(Outline):
    responses_may_be_missing = False

    def __init__(self, document: Document, mistakes: Mistakes) -> None:
        super().__init__(document, mistakes)
        self.nonlinear = document.spec.nonlinear
        self.formulas: list[Formula] = []
        self.classes: list[LatentClass] = []
        is_expression = self.nonlinear or document.spec.ode
        for index, text in enumerate(document.spec.formula):
            with mistakes.caught():
                formula = split_formula(document.tree(text, "formula", index))
                self.formulas.append(replace(formula, right=indexed(formula.right)) if is_expression else formula)
        with mistakes.caught():
            self.classes = read_classes(document)
        self.is_regular = not (self.nonlinear or self.classes)

    def expressions(self) -> list[Tree]:
        """Where a non-linear parameter may be named."""
        return [formula.right for formula in self.formulas] + [t for c in self.classes for t in c.trees]

    def _parameter_names(self) -> list[str]:
        families = [family for family, _ in self.families] + [c.family for c in self.classes if c.family]
        names = [dpar.name for family in families for dpar in family.dpars]
        names += ["theta"] * bool(self.classes)
        tags = [label(formula.response) for formula in self.formulas] + [c.name for c in self.classes]
        return list(dict.fromkeys(names + [f"{name}_{tag}" for name in names for tag in tags]))

    def meet(self, table: Table, columns: Collection[str]) -> Table:
        """Sorts the lines into those for responses and those for parameters."""
        parameters = set(self._parameter_names())
        if self.nonlinear:
            parameters |= names_in(*self.expressions()).keys() - set(columns)
        self._check_left_sides(parameters, {*columns, *table.columns})
        self.responses, self.lines = self.formulas[:1], dict[str, Formula]()
        for formula in self.formulas[1:]:
            name = label(formula.response)
            is_repeat = name not in parameters and any(formula.response == other.response for other in self.responses)
            if is_repeat or name in self.lines:
                raise InputError(f"{name} has two formulas", formula.response.where, "Join them into one.")
            if isinstance(formula.response, Name) and (name in parameters or name.startswith("mu[")):
                if formula.additions:
                    raise InputError("only a response takes a bar on the left", formula.additions[0].where)
                self.lines[name] = formula
            else:
                self.responses.append(formula)
        if len(self.families) not in (1, len(self.responses)):
            cause = f"{len(self.families)} families for {len(self.responses)} responses"
            raise InputError(cause, self.document.key_at("family"), "Give one family, or one per response.")
        return table

    def _check_left_sides(self, parameters: set[str], columns: set[str]) -> None:
        """Only `prior-predict` may name a response that is no column, and not by a parameter's name."""
        own = [dpar.name for family, _ in self.families for dpar in family.dpars]
        elsewhere = {dpar.name for family in FAMILIES.values() for dpar in family.dpars}
        for place, left in enumerate(formula.response for formula in self.formulas):
            if place and not names_in(left).keys() & columns:
                refuse_left_side(left, parameters)
            if not isinstance(left, Name) or left.name in columns:
                continue
            if place == 0 and left.name in own:
                raise InputError("the first formula must be for a response", left.where, "Move this line below it.")
            is_slip = left.name in elsewhere or difflib.get_close_matches(left.name, own, cutoff=0.8)
            if place and is_slip and left.name not in parameters:
                remedy = suggest(left.name, own, "Besides its mean it has") if own else "It has only a mean."
                raise InputError(f'"{left.name}" is neither a column nor a parameter of the family', left.where, remedy)

    def trees(self) -> list[Tree]:
        return [without_links(tree) for tree in self.expressions()]

    def linear_sides(self) -> list[Tree]:
        lines = [*self.lines.values(), *([] if self.nonlinear else self.responses)]
        means = {"", *(label(formula.response) for formula in self.responses)} if self.nonlinear else set()
        lines += [line for latent in self.classes for name, line in latent.lines.items() if name not in means]
        return [line.right for line in lines]

    def sides_of(self, response: Formula) -> list[Tree]:
        others = [label(formula.response) for formula in self.responses if formula is not response]
        endings = tuple(f"_{name}" for name in others)
        lines = [*self.lines.items(), *(line for latent in self.classes for line in latent.lines.items())]
        unnamed = names_in(*self.expressions()).keys() - names_in(response.right).keys() if others else set()
        own = (line.right for name, line in lines if not (name in {*others, *unnamed} or name.endswith(endings)))
        return [without_links(tree) for tree in (response.right, *own)]

    def optional(self) -> set[str]:
        responses = names_in(*(formula.response for formula in self.responses)).keys()
        return super().optional() | (
            responses - names_in(*self.trees()).keys() if self.responses_may_be_missing else set()
        )

    def prepare(self, graph: Graph) -> None:
        """Adds the nodes that formulas may name."""

    def _binding(self, index: int, formula: Formula, context: Context) -> Binding:
        family, link = self.families[index % len(self.families)]
        is_line = family.support.is_circular and not (self.nonlinear or self.classes)
        trends = numeric_terms(formula.right, context.columns) if is_line else []
        response = Response(formula.response, formula.additions, family, context, self.responses_may_be_missing, trends)
        return Binding(response, family, link, (response.name,) * (len(self.responses) > 1))

    def _separate(self, graph: Graph) -> list[Likelihood]:
        found, mistakes = [], Mistakes()
        for index, formula in enumerate(self.responses):
            with mistakes.caught():
                found.append(graph.bind(self._binding(index, formula, graph.context), formula.right).likelihood())
        mistakes.check()
        return found

    def _mixtures(self, graph: Graph) -> list[Likelihood]:
        found, mixed, labels = dict[int, Likelihood](), list[Mixed](), [latent.name for latent in self.classes]
        for group in sharing_classes(graph, self.responses):
            formulas = zip(group, with_shared_weights([self.responses[index] for index in group]), strict=True)
            own = [
                bind_classes(graph, self._binding(i, f, graph.context), f, self.classes, self.document)
                for i, f in formulas
            ]
            found.update(zip(group, mixture_likelihoods(graph, own, labels, self.document), strict=True))
            mixed += own
        check_lines(self.classes, mixed)
        return [found[index] for index in sorted(found)]

    def likelihoods(self, context: Context) -> list[Likelihood]:
        graph = (NonlinearGraph if self.nonlinear else Graph)(context, self.lines, self.nonlinear)
        graph.expressions = self.expressions()
        if not context.columns.fitted_state.is_closed:
            refuse_habits(self, context)
        self.prepare(graph)
        found = self._mixtures(graph) if self.classes else self._separate(graph)
        for name in self.lines.keys() - graph.used_lines:
            remedy = suggest(name, [key for likelihood in found for key in likelihood.quantities], "The model has")
            raise InputError(f'nothing uses the formula for "{name}"', self.lines[name].response.where, remedy)
        self.named = graph.named
        return found
