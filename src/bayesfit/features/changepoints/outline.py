"""Models stated under `segments`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesfit.data.design import FACTOR_CALLS
from bayesfit.data.factors import Grouping
from bayesfit.errors import InputError, Mistakes, listing, plural
from bayesfit.families.family import DistributionalParameter
from bayesfit.families.links import LINKS
from bayesfit.features.changepoints.parameters import ChangePoint, Extent, Shifts
from bayesfit.features.changepoints.piecewise import Piece, Piecewise
from bayesfit.features.changepoints.predictors import PieceBuilder, SegmentNaming
from bayesfit.features.changepoints.segmentation import MEAN, ChangingParameter, Segmentation
from bayesfit.features.changepoints.syntax import LAGS, LagTerm, Segment, read_segment, sides
from bayesfit.features.series import Autocorrelated, Series, lag_scalars, stationary_margins
from bayesfit.formula.expand import Formula, Terms, expand, split_response
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Call, Name, Number, Tree, names_in, show
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.response import Response
from bayesfit.model import units
from bayesfit.model.binding import Binding
from bayesfit.model.graph import Graph
from bayesfit.model.model import Axis
from bayesfit.model.outline import Outline
from bayesfit.parameters.scalar import Scalar
from bayesfit.spec.document import Document
from bayesfit.terms.context import Context, Units
from bayesfit.terms.node import Data, Node, Value

MAX_SEGMENTS = 30  # the sum over jumps grows as their number squared
LEVEL = Terms(True, ())
# A lag's coefficient lies between -1 and 1, which sets the scale of its default priors.
LAG_UNITS = Units(0.0, 0.5, 0.25, 0.5, weight=1.0)


def _is_factor(tree: Tree) -> bool:
    return isinstance(tree, Call) and tree.function in FACTOR_CALLS


class Segments(Outline):
    def __init__(self, document: Document, mistakes: Mistakes) -> None:
        super().__init__(document, mistakes)
        spec, self.segments, self.responses = document.spec, list[Segment](), []
        self.is_regular = len(spec.segments) == 1
        self.along = Name(spec.along, where=document.at("along")) if spec.along else None
        if len(spec.segments) > MAX_SEGMENTS:
            raise InputError(f"more than {MAX_SEGMENTS} segments", document.key_at("segments"), "Use fewer.")
        if len(spec.family) > 1:
            raise InputError("segments take one family", document.key_at("family"), "Keep one.")
        if not self.families:
            return
        self.family, self.link = self.families[0]
        if self.family.response not in ("number", "binary"):
            cause = f"segments need a family with a mean, and {self.family.name} has none"
            raise InputError(cause, document.at("family", 0, "name"), "Choose another family.")
        response: Tree | None = None
        for index, text in enumerate(spec.segments):
            with mistakes.caught():
                tree = document.tree(text, "segments", index)
                first = sides(tree)[0] if not index else None
                if first is not None:
                    self.responses = [Formula(*split_response(first), Number(1))]
                if not index or response is not None:
                    known, response = response, response or first
                    self.segments.append(read_segment(tree, known, [each.name for each in self.family.dpars]))

    def trees(self) -> list[Tree]:
        return [*(tree for segment in self.segments for tree in segment.trees()), *([self.along] if self.along else [])]

    def likelihoods(self, context: Context) -> list[Likelihood]:
        self.context, self.graph, formula = context, Graph(context, {}), self.responses[0]
        response = Response(formula.response, formula.additions, self.family, context)
        self.along = self.along or self._evident_axis()
        self.segmentation = segmentation = self._segmentation()
        binding, mistakes = Binding(response, self.family, self.link), Mistakes()
        with mistakes.caught():
            mean = self._builder(SegmentNaming()).build(self._terms(MEAN), binding.mean_units, self._offsets(MEAN))
            segmentation.parameters[MEAN] = mean
            binding.bind(MEAN, mean.node, self.link)
        for dpar in self.family.dpars:
            with mistakes.caught():
                self._bind_dpar(binding, dpar)
        mistakes.check()
        series = self._series()
        lags = {kind: self._lags(kind, series) if series else [] for kind in LAGS}
        for number, (point, segment) in enumerate(zip(segmentation.points, self.segments[1:], strict=True), 2):
            if not segmentation.jumps(point) and not segmentation.bending(point):
                cause = f"segment {number} is the same as the one before it, so nothing changes at {point.name}"
                raise InputError(cause, segment.where, "Give it a term, or remove it.")
        if not series:
            return [binding.likelihood()]
        for kind in filter(self._slopes, LAGS):
            segmentation.margins += stationary_margins(kind, lags[kind], series)
        if segmentation.margins and series.is_exact:
            context.parameters.conditions.append(segmentation.is_stationary)
        return [Autocorrelated(binding.likelihood(), series, lags["ar"], lags["ma"])]

    def _evident_axis(self) -> Name | None:
        """The one column of numbers that the population-level terms read."""
        products = (product for segment in self.segments for each in segment.formulas() for product in each.products)
        trees = [tree for product in products for tree in product if not _is_factor(tree)]
        columns = self.context.columns
        names = [
            node
            for name, node in names_in(*trees).items()
            if name not in CONSTANTS and name not in columns.factors and columns.column(node).numbers is not None
        ]
        if len(names) == 1 or (len(self.segments) == 1 and not self.segments[0].lags):
            return names[0] if len(names) == 1 else None
        cause = f"it could be {' or '.join(node.name for node in names)}" if names else "no segment has a slope"
        remedy = f"Name its column, as in along: {names[0].name if names else 'time'}"
        where = self.document.key_at("segments")
        raise InputError(f"the axis of the change points is not evident: {cause}", where, remedy)

    def _segmentation(self) -> Segmentation:
        context, along = self.context, self.along
        columns, table = context.columns, context.parameters
        if not along:
            return Segmentation([], Data(lambda rows: np.zeros(len(rows))), context.rows, table)
        if along.name in columns.factors or along.name in names_in(self.responses[0].response):
            kind = "is listed under data.factors" if along.name in columns.factors else "is the response"
            raise InputError(f"{along.name} {kind}, so it cannot be the axis", along.where, "Name a column of numbers.")
        distinct = np.unique(columns.finite(along))
        if len(distinct) < len(self.segments):
            cause = f"{len(self.segments)} segments, but {along.name} has {plural(len(distinct), 'distinct value')}"
            raise InputError(cause, self.segments[len(distinct)].where, "Use fewer segments, or another axis.")
        extent = self._extent(along, float(distinct[0]), float(distinct[-1]))
        points, groupings = list[ChangePoint](), dict[frozenset[Tree], Grouping]()
        for segment in self.segments[1:]:
            point = ChangePoint(points[-1] if points else None, extent, context.notes)
            points.append(table.add(point, segment.where))
            if group := segment.varying:
                grouping = groupings.setdefault(frozenset(group.grouping), Grouping(group.grouping, columns))
                if len(grouping.levels) < 2:
                    cause = f'{grouping.name} has one group only: "{grouping.levels[0]}"'
                    raise InputError(cause, group.tree.where, "Remove the term, or check data.filter.")
                table.add(table.add(Shifts(point, grouping), group.tree.where).sd, group.tree.where)
        self.axis = Axis(along.name, None, {p.name: p.shifts.name if p.shifts else None for p in points})
        self.restated["along"] = along.name
        axis = Data(lambda rows: columns.on(rows).finite(along), "x", along.name).replaced(role="")
        return Segmentation(points, axis, context.rows, table)

    def _extent(self, along: Name, low: float, high: float) -> Extent:
        """A refit on fewer rows keeps the range of them all. Runs of format 1 hold none."""
        fitted_state, key = self.context.columns.fitted_state, f"extent of {along.name}"
        confines = fitted_state.is_closed and key not in fitted_state.entries
        ends = [low, high, *([] if confines else fitted_state.recall(key, lambda: [low, high]))]
        return Extent(along.name, min(ends), max(ends), self.context.rows.column(along.name).is_date, confines)

    def _builder(self, naming: SegmentNaming) -> PieceBuilder:
        return PieceBuilder(self.segmentation, self.along, self.context, naming)

    def _terms(self, parameter: str) -> dict[int, Terms]:
        return {k: segment.terms[parameter] for k, segment in enumerate(self.segments) if parameter in segment.terms}

    def _offsets(self, parameter: str) -> dict[int, Tree]:
        return {k: each.offsets[parameter] for k, each in enumerate(self.segments) if parameter in each.offsets}

    def _levels(self, scalars: dict[int, Scalar], ends: list[int], stem: str) -> ChangingParameter:
        """One number from each of these segments on."""
        stops = [*scalars, *ends, len(self.segments)]
        pieces = [Piece(Value(scalar), k, min(stop for stop in stops if stop > k)) for k, scalar in scalars.items()]
        return ChangingParameter(Piecewise(self.segmentation, pieces, stem))

    def _bind_dpar(self, binding: Binding, dpar: DistributionalParameter) -> None:
        name, graph = dpar.name, self.graph
        written, offsets = self._terms(name), self._offsets(name)
        if dpar not in graph.dpars(binding):
            for k in written:
                raise InputError(f"with se() there is no {name}", self.segments[k].where, "Write se(s, sigma = true).")
            return
        if dpar.unless_asked is not None and not (written or self.context.parameters.matches([name, f"{name}_1"])):
            binding.natural[name] = Number(dpar.unless_asked)
            return
        terms, link = {0: LEVEL} | written, None
        if offsets or any(each.products or each.groups for each in terms.values()):
            builder, link = self._builder(SegmentNaming((name,), is_mean=False, rank=3)), LINKS[dpar.link]
            changing = builder.build(terms, lambda _: units.dpar_units(dpar, binding.figures), offsets)
        elif not terms[0].intercept:
            raise InputError(f"{name} needs a value in the first segment", self.segments[0].where, f"Write {name}(1).")
        else:
            starts = [k for k, each in terms.items() if each.intercept]
            stems = {k: f"{name}_segment{k + 1}" if starts[1:] else name for k in starts}
            scalars = {k: graph.dpar_scalar(binding, dpar, [name, f"{name}_{k + 1}"], stems[k]) for k in starts}
            changing = self._levels(scalars, [], name)
        self.segmentation.parameters[name] = changing
        binding.bind(name, changing.node, link)

    def _written(self, kind: str) -> dict[int, LagTerm]:
        return {k: segment.lags[kind] for k, segment in enumerate(self.segments) if kind in segment.lags}

    def _slopes(self, kind: str) -> bool:
        """Whether a term gives its coefficients a formula."""
        return any(lags.order and lags.terms != LEVEL for lags in self._written(kind).values())

    def _lags(self, kind: str, series: Series) -> list[Node]:
        """A term sets every lag from its segment on, and those beyond its order to zero."""
        written, nodes, context = self._written(kind), list[Node](), self.context
        order = max((lags.order for lags in written.values()), default=0)
        if order > int(kind == "ar"):
            series.require_whole_steps()
        lag_units = LAG_UNITS if series.step.is_whole else replace(LAG_UNITS, centre=0.5)
        scalars: dict[int, Sequence[Scalar]] = {}
        for k, lags in written.items():
            names = [f"{kind}{lag}_{k + 1}" for lag in range(1, lags.order + 1)]
            scalars[k] = lag_scalars(kind, names, [kind], series, context, is_cut=not self._slopes(kind))
            for scalar in scalars[k]:
                scalar.role = f"segment{k + 1}"
        for lag in range(1, order + 1):
            name, terms = f"{kind}{lag}", {k: lags.terms for k, lags in written.items() if lag <= lags.order}
            ends = [k for k in written if k not in terms]
            if any(each != LEVEL for each in terms.values()):
                builder = self._builder(SegmentNaming((name,), is_mean=False, rank=2, is_lag=True))
                changing = builder.build(terms, lambda _: lag_units, {}, ends)
            else:
                levels = {k: context.parameters.add(scalars[k][lag - 1]) for k in terms}
                changing = self._levels(levels, ends, f"{kind}_lag{lag}")
            self.segmentation.parameters[name] = changing
            nodes.append(changing.node)
        return nodes

    def _stated(self, name: str, trees: list[Tree | None]) -> Tree | None:
        named = list(dict.fromkeys(filter(None, trees)))
        if len(named) > 1:
            cause = f"these terms differ in {name}: {listing(map(show, named))}"
            raise InputError(cause, named[1].where, "Give it once: it holds for every segment.")
        return named[0] if named else None

    def _series(self) -> Series | None:
        """Rows follow each other along the axis, which is their time unless a term names another."""
        written = [lags for segment in self.segments for lags in segment.lags.values()]
        if not any(lags.order for lags in written):
            return None
        groups = self._stated("gr", [lags.series for lags in written])
        time = self._stated("time", [lags.time for lags in written])
        factors = [factor for product in (expand(groups).products if groups else ()) for factor in product]
        series = Series(time or self.along, list(dict.fromkeys(factors)), self.context, written[0].where)
        x, earlier = self.segmentation.axis.read(self.context.rows), series.before(1)
        if time and (falls := (earlier >= 0) & (x < x[earlier])).any():
            cause = f"the axis falls as {show(time)} rises, on {self.context.rows.place(falls)}"
            raise InputError(cause, time.where, "A series must run along the axis. Check time and gr.")
        return series
