"""A sum of terms."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache, reduce

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Numeric
from bayesfit.notation.symbols import Notation
from bayesfit.stancode.code import Code
from bayesfit.stancode.program import role_of
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Naming, Units, UnitsFor
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.term import DenseTerm


class Predictor(Node):
    """A sum of terms on a link's scale. Those that are data are its offsets."""

    is_rowwise = True

    def __init__(self, naming: Naming, units: UnitsFor, fitted: Scope, stem: str = "mu") -> None:
        self.naming, self.stem, self.about = naming, stem, naming.tag
        self.role = role_of(stem)
        self.terms: list[Node] = []
        self.units: Callable[[], Units] = cache(lambda: units(self.offset(fitted)))

    @property
    def dense(self) -> list[DenseTerm]:
        return [term for term in self.terms if isinstance(term, DenseTerm)]

    def inputs(self) -> list[Node]:
        return self.terms

    def offset(self, scope: Scope) -> Numeric:
        return sum(scope.of(term) for term in self.terms if term.is_data)

    def value(self, scope: Scope) -> Numeric:
        # Terms are not remembered, which saves memory, but a scope may set them.
        terms = [scope.known[term] if term in scope.known else term.value(scope) for term in self.terms]
        return reduce(np.add, terms or [np.zeros((1, 1))])

    def altered_value(self, scope: Scope, moved: Collection[str]) -> Numeric:
        for term in self.terms:
            scope.of(term)  # so that the scope's own ways reach the terms
        return self.value(scope)

    def sum_of(self, terms: list[Node], writer: Writer) -> Code:
        codes = [writer.of(term) for term in terms] or [Code("0.0")]
        return Code.of(" + ".join(["{}"] * len(codes)), *codes)

    def stan(self, writer: Writer) -> Code:
        return writer.local("mu" if self.naming.is_mean else "eta", self.sum_of(self.terms, writer), self.about)

    def notation(self, notation: Notation) -> list[Markup]:
        nested = dict.fromkeys(tuple(term.notation(notation)) for term in self.terms)  # a smooth has a node per level
        return [part for parts in nested for part in parts]
