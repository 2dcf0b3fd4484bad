"""Models stated under `formula`: one line per response, and lines for other parameters."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bayesfit.assembly.habits import refuse_habits, refuse_left_side
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, suggest
from bayesfit.families.registry import FAMILIES
from bayesfit.formula.expand import Formula, split_formula, without_links
from bayesfit.formula.indexed import indexed
from bayesfit.formula.tree import Name, Tree, label, names_in
from bayesfit.likelihoods.additions import with_shared_weights
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.model.angles import numeric_terms
from bayesfit.model.binding import Binding
from bayesfit.model.graph import Graph
from bayesfit.model.model import Axis
from bayesfit.model.nonlinear import NonlinearGraph
from bayesfit.model.outline import Outline
from bayesfit.spec.document import Document
from bayesfit.terms.context import Context
from bayesfit.terms.registry import series_terms

if TYPE_CHECKING:
    from bayesfit.features.mixture import LatentClass
    from bayesfit.features.ode import Equations


class Formulas(Outline):
    """They combine with classes and differential equations, whose features are imported only for a spec with them."""

    def __init__(self, document: Document, mistakes: Mistakes) -> None:
        super().__init__(document, mistakes)
        spec = document.spec
        self.nonlinear = spec.nonlinear or bool(spec.ode)
        self.is_regular = not (self.nonlinear or spec.mixture)
        self.formulas: list[Formula] = []
        self.classes: list[LatentClass] = []
        self.equations: Equations | None = None
        for index, text in enumerate(spec.formula):
            with mistakes.caught():
                formula = split_formula(document.tree(text, "formula", index))
                self.formulas.append(replace(formula, right=indexed(formula.right)) if self.nonlinear else formula)
        if spec.mixture:
            from bayesfit.features import mixture

            with mistakes.caught():
                self.classes = mixture.read_classes(document)
        if spec.ode:
            from bayesfit.features import ode

            self.equations = ode.Equations(spec.ode, document, mistakes)
            self.axis = Axis(spec.ode.time, spec.ode.by)

    def _right_sides(self) -> list[Tree]:
        return [formula.right for formula in self.formulas] + [tree for each in self.classes for tree in each.trees]

    def expressions(self) -> list[Tree]:
        """All the trees in which a non-linear parameter may be named."""
        return self._right_sides() + (self.equations.expressions() if self.equations else [])

    def _parameter_names(self) -> list[str]:
        families = [family for family, _ in self.families] + [c.family for c in self.classes if c.family]
        names = [dpar.name for family in families for dpar in family.dpars]
        names += ["theta"] if self.classes else []
        tags = [label(formula.response) for formula in self.formulas] + [c.name for c in self.classes]
        return list(dict.fromkeys(names + [f"{name}_{tag}" for name in names for tag in tags]))

    def meet(self, table: Table, columns: Collection[str]) -> None:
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
        if self.equations:
            self.equations.meet(table, set(columns) - self.response_names().keys(), self.lines)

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
        trees = [without_links(tree) for tree in self.expressions()]
        return self.equations.with_columns_only(trees) if self.equations else trees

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
        """States are often measured at different times, so their responses may have gaps."""
        gappy = self.response_names().keys() - names_in(*self.trees()).keys() if self.equations else set()
        return super().optional() | gappy

    def _unbound(self, context: Context, index: int, formula: Formula) -> Binding:
        family, link = self.families[index % len(self.families)]
        is_line = family.support.is_circular and not (self.nonlinear or self.classes)
        trends = numeric_terms(formula.right, context.columns) if is_line else []
        response = Response(formula.response, formula.additions, family, context, bool(self.equations), trends)
        if len(self.responses) == 1:
            return Binding(response, family, link)
        return Binding(response, family, link, (response.name,), role=f"response{index + 1}")

    def _graph(self, context: Context) -> Graph:
        if not self.nonlinear:
            return Graph(context, self.lines)
        graph = NonlinearGraph(context, self.lines, self.expressions())
        self.named = graph.named
        if self.equations:
            self.equations.add_states(graph, self._right_sides())
            self.restated |= self.equations.restated
        return graph

    def _separate(self, graph: Graph) -> list[Likelihood]:
        found, mistakes = [], Mistakes()
        formulas = with_shared_weights(self.responses) if self.document.spec.rescor else self.responses
        for index, formula in enumerate(formulas):
            with mistakes.caught():
                found.append(_likelihood(graph, self._unbound(graph.context, index, formula), formula.right))
        mistakes.check()
        return found

    def likelihoods(self, context: Context) -> list[Likelihood]:
        if not context.columns.fitted_state.is_closed:
            refuse_habits(self, context)
        graph = self._graph(context)
        if self.classes:
            from bayesfit.features.mixture import mixture_likelihoods

            for call in series_terms(*self._right_sides()):
                from bayesfit.features.series import misplaced

                misplaced(call)
            unbound = partial(self._unbound, context)
            found = mixture_likelihoods(graph, self.responses, unbound, self.classes, self.document)
        else:
            found = self._separate(graph)
        for name in self.lines.keys() - graph.used_lines:
            remedy = suggest(name, [key for likelihood in found for key in likelihood.quantities], "The model has")
            raise InputError(f'nothing uses the formula for "{name}"', self.lines[name].response.where, remedy)
        if self.equations:
            from bayesfit.features.ode import note_gaps

            note_gaps((each.response for each in found), context)
        return found


def _likelihood(graph: Graph, binding: Binding, right: Tree) -> Likelihood:
    if not series_terms(right):
        return graph.bind(binding, right).likelihood()
    from bayesfit.features.series import series_likelihood

    return series_likelihood(graph, binding, right)
