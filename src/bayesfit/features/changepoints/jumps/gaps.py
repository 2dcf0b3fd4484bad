"""The gaps between rows in which a jump can lie, and what each weighs apart from the rows' density.

A jump's place within its gap is a share that Stan samples. The sum over gaps, given that share, is exact.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints, Numeric
from bayesfit.data.table import Table
from bayesfit.features.changepoints.forms.expression_graph import ExpressionGraph
from bayesfit.features.changepoints.forms.points import edge_code, neighbours
from bayesfit.features.changepoints.jumps.routes import Jump
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts
from bayesfit.features.changepoints.piecewise import ONE, times
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Tree, names_in, total
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer

if TYPE_CHECKING:
    from bayesfit.features.changepoints.jumps.summed import JumpSum

# Stands for a log weight of minus infinity, whose gradient would be NaN.
IMPOSSIBLE = -1e30
TINY = 1e-300  # keeps a width of zero out of logarithms


class Gaps:
    """A group of n rows has n + 1 gaps, some perhaps of no width. Without groups, all the rows are one.

    Jumps that must lie some distance apart are in plain order once each is moved back by its `offset`. The gaps then
    lie between the rows as moved back by every offset, and each jump passes only the copies that have its own.
    """

    def __init__(self, points: list[ChangePoint], rows: Table, x: Floats) -> None:
        grouping = points[0].grouping
        self.group_count = len(grouping.levels) if grouping else 1
        codes = grouping.match(rows)[0] if grouping else np.zeros(len(x), dtype=np.int64)
        self.offsets = np.cumsum([point.spacing[0] if point.previous in points else 0.0 for point in points])
        moves, copied = (each.ravel() for each in np.meshgrid(np.unique(self.offsets), np.arange(len(x))))
        order = np.lexsort((x[copied] - moves, codes[copied]))
        self.order, self.moves = copied[order], moves[order]
        self.firsts = np.searchsorted(codes[self.order], np.arange(self.group_count + 1))
        edges, ends = x[self.order] - self.moves, np.array([[p.low, p.high] for p in points]) - self.offsets[:, None]
        # Each gap's ends, and its group.
        self.low = np.insert(edges, self.firsts[:-1], ends.min())
        self.high = np.insert(edges, self.firsts[1:], ends.max())
        self.codes = np.repeat(np.arange(self.group_count), np.diff(self.firsts) + 1)

    def rows_of(self, group: int) -> Ints:
        return self.order[self.firsts[group] : self.firsts[group + 1]]

    def passed_by(self, jump: int, group: int) -> Bools:
        """Which of `rows_of` this jump passes."""
        return np.asarray(self.moves[self.firsts[group] : self.firsts[group + 1]] == self.offsets[jump])

    def beside(self, jump: int, side: int) -> Ints:
        """The row that this jump has before (0) or after (1) each gap, or -1."""
        rows = np.where(self.moves == self.offsets[jump], self.order, -1)
        return np.insert(rows, self.firsts[1:] if side else self.firsts[:-1], -1)

    def gaps_of(self, group: int) -> slice:
        return slice(self.firsts[group] + group, self.firsts[group + 1] + group + 1)


class Placement(NamedTuple):
    """A jump in each gap, and the log weight of that with the jumps before it in the same gap."""

    place: Name
    weight: Name
    mixing: list[Name]  # the weight of the rows' density at each of the jump's knots, if it has several


class Placements:
    """The expressions for the jumps of one sum, which Stan and numpy both evaluate."""

    def __init__(self, jump_sum: JumpSum, gaps: Gaps, writer: Writer) -> None:
        self.jump_sum, self.routes, self.gaps, self.writer = jump_sum, jump_sum.routes, gaps, writer
        self.segmentation = self.routes.segmentation
        self.known = [point for point in self.segmentation.fitted if point not in jump_sum.unknown]
        jumps, points = jump_sum.jumps, jump_sum.points
        self.grouping = points[0].grouping
        self.size = writer.size("G", len(gaps.low), "gaps between rows")
        self.groups = writer.size("J_gaps", gaps.group_count, "groups, each with gaps of its own")
        self.graph = graph = ExpressionGraph(writer, self.size)
        ends = {k: (graph.data("gap_low", gaps.low + k), graph.data("gap_high", gaps.high + k)) for k in gaps.offsets}
        self.edges = {point: ends[offset] for point, offset in zip(points, gaps.offsets, strict=True)}
        # Shares run up and down by turns, so that neighbouring gaps meet at the same share.
        flips = np.cumsum(gaps.high > gaps.low) % 2
        self.flip, self.direction = graph.data("gap_reversed", flips), graph.data("gap_direction", 1 - 2 * flips)
        # For numpy: from the draws and a group, the values that are no plain parameter.
        self.readers: dict[str, Callable[[Values, int], Numeric]] = {}
        self.uniforms: dict[str, None] = {}  # their keys among the results, in order
        # By the first jump in a gap, and then by each that may share the gap with it.
        self.runs: dict[tuple[int, int], Placement] = {}
        for begin, last in itertools.combinations_with_replacement(range(len(jumps)), 2):
            role = points[last].stem if begin == last else f"{points[last].stem}_with_{points[begin].stem}"
            with writer.in_role(role):
                self.runs[begin, last] = self._placed(jumps[last], self.runs.get((begin, last - 1)))

    def given(self, values: Values, group: int) -> dict[str, Floats]:
        """What the graph needs for one group's gaps."""
        scalars = {name: values[name] for name in self.segmentation.table.scalars if name in values}
        found = scalars | {key: read(values, group) for key, read in self.readers.items()}
        return {name: drawn[:, None] for name, drawn in found.items()}

    def _by_gap(self, by_group: Code) -> Code:
        if not by_group.is_vector:
            return by_group
        if not self.grouping:
            return by_group.at("1")
        return by_group.at(self._group_index, True)

    @cached_property
    def _group_index(self) -> str:
        with self.writer.in_role(self.jump_sum.role):
            return self.writer.indexes("gap_group", self.gaps.codes, self.size)

    def declare_uniform(self, key: str, stem: str, about: str) -> Code:
        """A uniform number for each group, which Stan samples. Numpy draws those `uniforms` that are not declared."""
        writer = self.writer
        raw = writer.standard(f"{stem}_raw", {self.groups: self.gaps.group_count})
        if not self.grouping:
            writer.latent.remove(raw)
        writer.add("model", f"{raw} ~ std_normal();")
        name = writer.define("transformed parameters", f"vector[{self.groups}]", stem, f"Phi({raw})", about)
        writer.results[key] = (name, (slice(None),))
        return Code(name, True)

    def _share(self, point: ChangePoint) -> Name:
        """How far up each gap it lies, from 0 to 1."""
        key = f"`share of {point.name}"
        self.uniforms[key] = None
        self.readers[key] = lambda values, group: values[key][:, group]
        about = f"where in its gap {point.name} lies"
        with self.writer.in_role(point.stem):
            share = self.graph.given(key, lambda: self._by_gap(self.declare_uniform(key, "share", about)))
            return self.graph.define("gap_share", total(self.flip, times(self.direction, share)))

    def _neighbour(self, other: ChangePoint, point: ChangePoint) -> Name:
        key = f"`{other.name} by {point.name}"

        def read(values: Values, group: int) -> Numeric:
            if other.shifts and other.grouping is point.grouping:
                return values[other.name] + values[other.shifts.name][:, group]
            return other.edge(other.places(values), point)[:, 0]

        self.readers[key] = read
        return self.graph.given(key, lambda: self._by_gap(edge_code(other, point, self.writer)))

    def _own_limits(self, point: ChangePoint, side: int) -> list[Tree]:
        """The limits from its prior, and from the spacing that priors ask between it and its neighbours."""
        graph, word = self.graph, ("lowest", "highest")[side]
        if point.shifts:
            differ = any(jump.point.leaves_axis for jump in self.jump_sum.jumps)
            return [graph.number(point, word, (point.low, point.high)[side])] if differ else []
        found: list[Tree] = [graph.number(point, word, (point.floor, point.ceiling)[side])]
        found += [graph.bound(point.limit(side), point, f"prior_{word}")] if names_in(point.limit(side)) else []
        distances = [(point.previous, point.spacing[side])]
        distances += [(point.next, -point.next.spacing[1 - side])] if point.next else []
        for position, (other, distance) in enumerate(distances):
            if other in self.known and 0 < abs(distance) < np.inf:
                found.append(total(graph.parameter(other), graph.number(point, f"{word}_step", distance, position)))
        return found

    def _limits(self, point: ChangePoint, earlier: Placement | None) -> tuple[Name, Name]:
        """The ends of the part of each gap that is open to it."""
        graph = self.graph
        found: list[Tree] = list(self.edges[point])
        for side, other in enumerate(neighbours(point, self.known)):
            limits = self._own_limits(point, side)
            limits += [self._neighbour(other, point)] if other else []
            if earlier and not side:
                least = point.spacing[0] if point.previous in self.edges else 0
                limits.append(total(earlier.place, graph.number(point, "least_gap", least)) if least else earlier.place)
            for limit in limits:
                found[side] = template(("pmax(a, b)", "pmin(a, b)")[side], a=found[side], b=limit)
        return graph.define("open_low", found[0]), graph.define("open_high", found[1])

    def _placed(self, jump: Jump, earlier: Placement | None) -> Placement:
        point, graph = jump.point, self.graph
        low, high = self._limits(point, earlier)
        beyond = graph.number(point, "beyond_range", 4 * (point.high - point.low))
        anchor = graph.number(point, "anchor", jump.anchor)
        shut = template(f"floor(pmax((high - low) / beyond, -0.5) - {TINY})", low=low, high=high, beyond=beyond)
        shut = graph.define("shut", shut, "-1 where no part of the gap is open, and otherwise 0")
        spread = self._open_ended if point.is_open_ended else self._even
        place, weight = self._normal(point.shifts, low, high) if point.shifts else spread(point, low, high)
        # Priors are evaluated in shut gaps too, so those get a harmless place.
        place = graph.define("gap_place", template("x + shut * (x - anchor)", x=place, shut=shut, anchor=anchor))
        terms = [template(f"x + {-IMPOSSIBLE} * shut", x=weight, shut=shut), *self._priors(jump, place, anchor)]
        terms += [earlier.weight] if earlier else []
        return Placement(place, graph.define("log_weight", total(*terms)), self._mixing(jump, place))

    def _even(self, point: ChangePoint, low: Name, high: Name) -> tuple[Name, Tree]:
        width = self.graph.define("width", template(f"pmax(high - low, {TINY})", low=low, high=high))
        place = template("low + share * width", low=low, share=self._share(point), width=width)
        return self.graph.define("inside", place), template("log(width)", width=width)

    def _normal(self, shifts: Shifts, low: Name, high: Name) -> tuple[Name, Tree]:
        """Deviations that are normal given a sum of zero are those of independent places about a flat centre.

        The share is of the angle atan(z), so that it suits a gap far wider than the sd as well as a narrow one.
        """
        graph, key = self.graph, f"`centre of {shifts.point.name}"
        self.readers[key] = lambda values, group: values[key]
        with self.writer.in_role(shifts.role):
            named = {"sd": graph.parameter(shifts.sd), "centre": graph.given(key, partial(self._centre, shifts, key))}
        place, z, turn = self._by_angle(shifts.point, low, high, named)
        return place, template("log(turn * (1 + z^2)) - 0.5 * z^2", turn=turn, z=z)

    def _open_ended(self, point: ChangePoint, low: Name, high: Name) -> tuple[Name, Tree]:
        """An even share of the outermost gap would hardly ever fall near the rows."""
        centre, unit = self.graph.number(point, "axis_centre", point.extent.low + point.span / 2), point.span / 2
        named = {"sd": self.graph.number(point, "axis_unit", unit), "centre": centre}
        place, z, turn = self._by_angle(point, low, high, named)
        return place, template("log(turn * (1 + z^2))", turn=turn, z=z)

    def _by_angle(self, point: ChangePoint, low: Name, high: Name, named: dict[str, Name]) -> tuple[Name, Name, Name]:
        """The place at a share of the gap's angle, its distance from `centre` in units of `sd`, and that angle."""
        graph = self.graph
        begin = graph.define("angle", template("atan((low - centre) / sd)", low=low, **named))
        turn = template(f"pmax(atan((high - centre) / sd) - begin, {TINY})", high=high, begin=begin, **named)
        turn = graph.define("turn", turn)
        angle = template("tan(begin + share * turn)", begin=begin, share=self._share(point), turn=turn)
        z = graph.define("z", angle)
        return graph.define("inside", template("centre + sd * z", z=z, **named)), z, turn

    def _centre(self, shifts: Shifts, key: str) -> Code:
        writer, rough = self.writer, self.routes.start.groups[shifts.point.index]
        raw, scale, centre = map(writer.name, ("centre_raw", "centre_scale", "centre"))
        guess, variance = map(writer.data, ("centre_guess", "error_variance"), (rough.places.mean(), rough.variance))
        slots = {"J": self.groups, "sd": writer.of(shifts.sd), "guess": guess, "variance": variance}
        writer.fragment("cp_centre", shifts.point.name, raw=raw, scale=scale, centre=centre, **slots)
        writer.start_at(raw, 0.0)
        writer.results[key] = (centre, ())
        return Code(centre)

    def coefficient(self, scalar: Scalar) -> Name:
        """The coefficient as it would be with the jump at its anchor."""
        whole = next(c.coefficients for c in self.segmentation.parameters.values() if scalar in c.coefficients.scalars)
        return self.graph.given(scalar.name, lambda: whole.code(scalar, self.writer))

    def _priors(self, jump: Jump, place: Name, anchor: Name) -> list[Tree]:
        """The log priors that depend on its place, less the coefficients' at the anchor, which Stan has added."""
        point, graph = jump.point, self.graph
        if point.shifts:
            return []
        terms = graph.log_prior(point, place) + self._dependent_priors(point, place)
        distance = graph.define("distance", template("x - anchor", x=place, anchor=anchor))
        role = self.writer.role
        for number, scalar in enumerate(jump.affected(self.segmentation), 1):
            weights = (graph.number(scalar, "centring#", w, k) for k, (_, w) in enumerate(scalar.centring))
            mix = [(scalar, ONE), *zip((other for other, _ in scalar.centring), weights, strict=True)]
            moved = total(*(times(w, jump.moved(each, self.coefficient, distance)) for each, w in mix))
            stated = total(*(times(w, self.coefficient(each)) for each, w in mix))
            with self.writer.in_role(f"moved{number}_{role}"):
                terms += graph.log_prior(scalar, graph.define("b", moved, f"{scalar.name} with {point.name} there"))
            with self.writer.in_role(f"anchored{number}_{point.stem}"):
                terms += [template("-x", x=term) for term in graph.log_prior(scalar, graph.define("b", stated))]
        return terms

    def _dependent_priors(self, point: ChangePoint, place: Name) -> list[Tree]:
        """The terms of change points' priors that name a jump, where this is the last jump that they need."""
        graph, terms = self.graph, list[Tree]()
        for other in self.segmentation.fitted[point.index :]:
            named = [each for each in self.routes.left_out if each.name in other.referents]
            is_jump = other in self.routes.left_out
            if named and point is (other if is_jump and not other.follows else named[-1]):
                if not is_jump:
                    terms += graph.log_prior(other, graph.parameter(other), {point: place})
                if other.normaliser:
                    terms.append(template("-x", x=graph.log_mass(other, other.normaliser, {point: place})))
        return terms

    def _mixing(self, jump: Jump, place: Name) -> list[Name]:
        """Lagrange's basis, which is exact for a polynomial."""
        graph, knots = self.graph, jump.knots
        if not jump.degree:
            return []
        anchors = graph.data("anchors", self.routes.start.of_groups(jump.point)[self.gaps.codes])
        form = "pmin(pmax(x - anchors, -reach), reach)" if jump.is_rough else "x - anchors"
        reach = graph.number(jump.point, "reach", jump.reach)
        far = graph.define("from_anchor", template(form, x=place, anchors=anchors, reach=reach))
        at = {i: graph.data(f"knot{i}", knot) for i, knot in enumerate(knots, 1)}
        gaps = [graph.define(f"from_knot{i}", template("x - knot", x=far, knot=at[i])) for i in at]
        scales = {i: graph.data(f"knot{i}_scale", 1 / np.prod(knots[i - 1] - np.delete(knots, i - 1))) for i in at}
        return [graph.define(f"knot{i}_weight", times(scales[i], *gaps[: i - 1], *gaps[i:])) for i in at]
