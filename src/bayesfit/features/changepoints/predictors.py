"""From one parameter's terms in each segment to its pieces, under mcp's names.

An intercept ends all earlier terms. Short of that, a term without the axis holds until it is written again,
and a slope holds at the value that it reached. A grouping's terms hold until that grouping is written again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.data.design import Design, DesignColumn
from bayesfit.errors import InputError, Mistakes
from bayesfit.features.changepoints.design import LocalDesign, SegmentCoefficients, SegmentColumns
from bayesfit.features.changepoints.misreadings import refuse_false_slopes
from bayesfit.features.changepoints.piecewise import Piece, Piecewise
from bayesfit.features.changepoints.segmentation import MEAN, ChangingParameter, Segmentation
from bayesfit.features.groups import GroupTerm
from bayesfit.formula.expand import GroupTerms, Product, Terms, product_label
from bayesfit.formula.tree import Name, Tree, show
from bayesfit.terms.context import Context, Naming, Units, UnitsFor
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Data, Scope
from bayesfit.terms.predictor import Predictor


@dataclass(frozen=True)
class SegmentNaming(Naming):
    """`x_2`, `sigma_x_2`, `Intercept_1_id_sd`. A lag's intercept is plain `ar1_2`."""

    number: int = 1
    is_lag: bool = False

    @property
    def role(self) -> str:
        """Ends the names of this segment's values in Stan."""
        return f"{self.tag}_segment{self.number}" if self.tag else f"segment{self.number}"

    def tagged(self, text: str) -> str:
        return f"{super().tagged(text)}_{self.number}"

    @property
    def lead(self) -> str:
        return f"Segment {self.number}, {super().lead}"

    def coefficient(self, column: DesignColumn) -> tuple[str, list[str]]:
        if column.product:
            return self.tagged(column.label), [self.tagged(column.term)]
        name = f"{self.tag}_{self.number}" if self.is_lag else self.tagged(column.label)
        return name, [f"{name}_centred"] if self.centres else []

    def spread(self, grouping: str, column: DesignColumn) -> tuple[str, list[str]]:
        keys = ["sd", f"sd_{grouping}", f"{self.tagged(column.term)}_{grouping}_sd"]
        return f"{self.tagged(column.label)}_{grouping}_sd", keys

    def deviations(self, grouping: str, column: DesignColumn) -> tuple[str, str | None]:
        return f"{self.tagged(column.label)}_{grouping}", None


class SegmentLinear(Linear):
    """Declares a segment's coefficients. Its design is of a typical segment, which default priors follow.

    A default intercept prior holds where the segment begins, with the other predictors at their means.
    """

    def __init__(
        self, typical: Design, beginning: Design, naming: SegmentNaming, units: Callable[[], Units], context: Context
    ) -> None:
        self.beginning = beginning
        super().__init__(typical, naming, units, context, role=naming.role)

    def _means(self) -> list[float]:
        means = self.shares @ self.beginning.matrix(self.rows)
        means[: self.has_intercept] = 0
        return [float(mean) for mean in means]


class PieceBuilder:
    def __init__(self, segmentation: Segmentation, axis: Name | None, context: Context, naming: SegmentNaming) -> None:
        self.segmentation, self.axis, self.context, self.naming = segmentation, axis, context, naming
        self.count, self.x = len(segmentation.segments), segmentation.axis.read(context.rows)
        self.coefficients = SegmentCoefficients([], naming.tag)
        self.predictors: dict[tuple[int, int, int], Predictor] = {}

    def build(
        self, terms: Mapping[int, Terms], units: UnitsFor, offsets: Mapping[int, Tree], ends: Collection[int] = ()
    ) -> ChangingParameter:
        """Both mappings are by segment. At the `ends`, earlier terms stop though no intercept says so."""
        self.terms, self.resets = terms, [*ends, *(k for k, each in terms.items() if each.intercept), self.count]
        known, mistakes = self._offsets(offsets), Mistakes()
        if self.axis and self.count > 1 and not self.context.columns.fitted_state.is_closed:
            refuse_false_slopes(terms, self.axis, self.context.columns)
        self.units: Callable[[], Units] = cache(
            lambda: units(Scope({}, self.context.rows, 1).of(known[0].node) if known else 0.0)
        )
        for segment, written in terms.items():
            with mistakes.caught():
                self._add_coefficients(segment, written)
            for number, group in enumerate(written.groups):
                with mistakes.caught():
                    self._add_group(segment, group, number)
        mistakes.check()
        pieces = [Piece(predictor, *span) for span, predictor in self.predictors.items()]
        stem = MEAN if self.naming.is_mean else f"eta_{self.naming.tag}"
        return ChangingParameter(Piecewise(self.segmentation, pieces + known, stem), self.units, self.coefficients)

    def _offsets(self, offsets: Mapping[int, Tree]) -> list[Piece]:
        """Each holds until a different one is written."""
        pairs = list(offsets.items())
        starts = [k for i, (k, tree) in enumerate(pairs) if not i or tree != pairs[i - 1][1]]
        columns = self.context.columns

        def node(tree: Tree) -> Data:
            return Data(lambda rows: columns.on(rows).finite(tree), "known", show(tree))

        return [Piece(node(offsets[k]), k, stop) for k, stop in zip(starts, [*starts[1:], self.count], strict=False)]

    def _predictor(self, start: int, stop: int, degree: int) -> Predictor:
        def units(offset: Floats | float) -> Units:
            found, unit = self.units(), (float(weighted.sd(self.x, self.context.weights)) or 1.0) ** degree
            return replace(found, scale=found.scale and found.scale / unit, spread=found.spread and found.spread / unit)

        naming, kind = replace(self.naming, number=start + 1), {0: "level", 1: "slope"}.get(degree, f"power{degree}")
        if any((start, degree) == (other[0], other[2]) for other in self.predictors):
            kind += f"_until{stop}"
        fresh = Predictor(naming, units, Scope({}, self.context.rows, 1), f"{naming.role}_{kind}")
        return self.predictors.setdefault((start, stop, degree), fresh)

    def _stop(self, segment: int, product: Product, degree: int) -> int:
        again = [k for k, each in self.terms.items() if not degree and set(product) in map(set, each.products)]
        return min(k for k in self.resets + again if k > segment)

    def _linear_units(self, segment: int) -> Units:
        """A jump may be far larger than a robust scale. A joined segment has an intercept, though not its own."""
        units = self.units()
        scale = units.scale and max(units.scale, units.spread or 0)
        return replace(units, scale=scale, size=units.spread if segment else units.size)

    def _add_coefficients(self, segment: int, written: Terms) -> None:
        design = LocalDesign(written, self.axis, self.context.columns)
        if not design.columns:
            return
        low, count = float(np.min(self.x)), self.count
        origin = low if segment else 0.0
        typical = design.replaced(distance=lambda x: (x - origin) / count)
        at_beginning = design.replaced(distance=partial(np.full_like, fill_value=0.0 if segment else low))
        centres = any(not segment or not design.degree(product) for product in design.products)
        naming = replace(self.naming, number=segment + 1, centres=centres)
        linear = SegmentLinear(typical, at_beginning, naming, partial(self._linear_units, segment), self.context)
        self.coefficients.scalars += linear.scalars
        if self.axis and design.intercept:
            linear.scalars[0].centred_at = "where its segment begins, with other predictors at their means"
        spans = {term: (self._stop(segment, term, degree := design.degree(term)), degree) for term in design.terms}
        for span in dict.fromkeys(spans.values()):
            part = design.part([term for term in spans if spans[term] == span])
            scalars = [s for s, column in zip(linear.scalars, design.columns, strict=True) if column in part.columns]
            self._predictor(segment, *span).terms.append(SegmentColumns(part, scalars, self.coefficients))

    def _add_group(self, segment: int, written: GroupTerms, number: int) -> None:
        grouping = set(written.grouping)
        alike = [k for k, each in self.terms.items() if any(set(group.grouping) == grouping for group in each.groups)]
        design = LocalDesign(written.terms, self.axis, self.context.columns)
        if not design.columns and alike[0] == segment:
            name = product_label(written.grouping)
            remedy = f"(0 | {name}) ends the terms by {name} of an earlier segment, for the same parameter."
            raise InputError(f"there is no term by {name} to turn off", written.tree.where, remedy)
        stop = min([k for k in alike if k > segment], default=self.count)
        naming = replace(self.naming, number=segment + 1)
        low = float(np.min(self.x))
        # Each power of the axis is a term of its own, and the link keeps them correlated.
        linked = replace(written, link=naming.tagged(f"term {number}"))
        for degree in dict.fromkeys(map(design.degree, design.terms)):
            predictor = self._predictor(segment, stop, degree)
            part = design.part([term for term in design.terms if design.degree(term) == degree])
            term = GroupTerm(linked, predictor, naming, self.context, part)
            if not segment:  # its axis counts from zero, which may lie far from the data
                term.centred_on = naming, part.replaced(distance=lambda x: low + (x - low) / self.count)
            predictor.terms.append(term)
