"""The gaps between rows in which a jump can lie, and what each gap weighs apart from the rows' density.

A jump's place within its gap is a share that Stan samples. The sum over gaps, given that share, is exact.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints, Numeric
from bayesfit.features.changepoints.forms.expression_graph import ExpressionGraph
from bayesfit.features.changepoints.forms.points import edge_code, neighbours
from bayesfit.features.changepoints.jumps.routes import Jump
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts
from bayesfit.features.changepoints.piecewise import times
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Number, Tree, names_in, total
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer

if TYPE_CHECKING:
    from bayesfit.features.changepoints.jumps.summed import JumpSum

# Stands for a log weight of minus infinity, whose gradient would be NaN.
IMPOSSIBLE = -1e30


@dataclass(frozen=True)
class Placement:
    """A jump in each gap, and the log weight of that with the jumps before it in the same gap."""

    place: Name
    weight: Name
    mixing: list[Name]  # the weight of the rows' density at each of the jump's knots, if it has several


class Gaps:
    """A group of n rows has n + 1 gaps, some perhaps of no width. Without groups, all the rows are one.

    Jumps that must lie some distance apart are in plain order once each is moved back by its `offset`. The gaps then
    lie between the rows as moved back by every offset, and each jump passes only the copies that have its own.
    """

    def __init__(self, jump_sum: JumpSum, writer: Writer) -> None:
        segmentation, jumps = jump_sum.segmentation, jump_sum.jumps
        self.writer, self.segmentation, self.jumps, self.start = writer, segmentation, jumps, jump_sum.start
        self.known = [point for point in segmentation.fitted if point not in jump_sum.unknown]
        self.left_out = jump_sum.left_out
        first, x = jumps[0].point, segmentation.axis.read(writer.rows)
        self.grouping = first.grouping
        self.count = len(self.grouping.levels) if self.grouping else 1
        codes = self.grouping.match(writer.rows)[0] if self.grouping else np.zeros(len(x), dtype=np.int64)
        points = jump_sum.points
        self.offsets = np.cumsum([point.spacing[0] if point.previous in points else 0.0 for point in points])
        moves, rows = (each.ravel() for each in np.meshgrid(np.unique(self.offsets), np.arange(len(x))))
        order = np.lexsort((x[rows] - moves, codes[rows]))
        self.order, self.moves = rows[order], moves[order]
        self.firsts = np.searchsorted(codes[self.order], np.arange(self.count + 1))
        edges, ends = x[self.order] - self.moves, np.array([[p.low, p.high] for p in points]) - self.offsets[:, None]
        low, high = np.insert(edges, self.firsts[:-1], ends.min()), np.insert(edges, self.firsts[1:], ends.max())
        self.codes = np.repeat(np.arange(self.count), np.diff(self.firsts) + 1)
        self.size = self.writer.size("G", len(low), "gaps between rows")
        self.groups = self.writer.size("J_gaps", self.count, "groups, each with gaps of its own")
        self.graph = graph = ExpressionGraph(self.writer, self.size)
        moved = {at: (graph.data("gap_low", low + at), graph.data("gap_high", high + at)) for at in set(self.offsets)}
        self.edges = {point: moved[offset] for point, offset in zip(points, self.offsets, strict=True)}
        # Shares run up and down by turns, so that neighbouring gaps meet at the same share.
        self.is_reversed = graph.data("gap_reversed", np.cumsum(high > low) % 2)
        # For numpy: from the draws and a group, the values that are no plain parameter.
        self.readers: dict[str, Callable[[Values, int], Numeric]] = {}
        self.uniforms: dict[str, None] = {}  # their keys among the results, in order
        # By the first jump in a gap, and then by each that may share the gap with it.
        self.runs: dict[tuple[int, int], Placement] = {}
        for begin in range(len(jumps)):
            for last in range(begin, len(jumps)):
                self.runs[begin, last] = self._placed(jumps[last], self.runs.get((begin, last - 1)))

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
        return self.writer.indexes("gap_group", self.codes, self.size)

    def declare_uniform(self, key: str, about: str) -> Code:
        """A uniform number for each group, which Stan samples. Numpy draws those `uniforms` that are not declared."""
        writer = self.writer
        raw = writer.standard("gap_raw", {self.groups: self.count})
        if not self.grouping:
            writer.latent.remove(raw)
        writer.add("model", f"{raw} ~ std_normal();")
        name = writer.define("transformed parameters", f"vector[{self.groups}]", "gap_share", f"Phi({raw})", about)
        writer.results[key] = (name, (slice(None),))
        return Code(name, True)

    def _share(self, point: ChangePoint) -> Tree:
        key = f"`share of {point.name}"
        self.uniforms[key] = None
        self.readers[key] = lambda values, group: values[key][:, group]
        share = self.graph.given(
            key, lambda: self._by_gap(self.declare_uniform(key, f"where in its gap {point.name} lies"))
        )
        return template("flip + (1 - 2 * flip) * share", flip=self.is_reversed, share=share)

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
        graph = self.graph
        if point.shifts:
            differ = any(jump.point.leaves_axis for jump in self.jumps)
            return [graph.data("cp_end", (point.low, point.high)[side])] if differ else []
        found: list[Tree] = [graph.data("cp_end", (point.floor, point.ceiling)[side])]
        found += [graph.bound(point.limit(side), point)] if names_in(point.limit(side)) else []
        distances = [(point.previous, point.spacing[side])]
        distances += [(point.next, -point.next.spacing[1 - side])] if point.next else []
        for other, distance in distances:
            if other in self.known and 0 < abs(distance) < np.inf:
                found.append(total(graph.parameter(other), graph.data("spacing", distance)))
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
                limits.append(total(earlier.place, graph.data("spacing", least)) if least else earlier.place)
            for limit in limits:
                found[side] = template(("pmax(a, b)", "pmin(a, b)")[side], a=found[side], b=limit)
        return graph.define("open_low", found[0]), graph.define("open_high", found[1])

    def _placed(self, jump: Jump, earlier: Placement | None) -> Placement:
        point, graph = jump.point, self.graph
        low, high = self._limits(point, earlier)
        beyond, anchor = graph.data("beyond", 4 * (point.high - point.low)), graph.data("anchor", jump.anchor)
        # -1 where nothing is open, and otherwise 0.
        shut = graph.define(
            "shut", template("floor(pmax((high - low) / b, -0.5) - 1e-300)", low=low, high=high, b=beyond)
        )
        spread = self._open_ended if point.is_open_ended else self._even
        place, weight = self._normal(point.shifts, low, high) if point.shifts else spread(point, low, high)
        # Priors are evaluated in shut gaps too, so those get a harmless place.
        place = graph.define("gap_place", template("x + shut * (x - anchor)", x=place, shut=shut, anchor=anchor))
        terms = [template(f"x + {-IMPOSSIBLE} * shut", x=weight, shut=shut), *self._priors(jump, place, anchor)]
        terms += [earlier.weight] if earlier else []
        return Placement(place, graph.define("gap_weight", total(*terms)), self._mixing(jump, place))

    def _even(self, point: ChangePoint, low: Name, high: Name) -> tuple[Name, Tree]:
        width = self.graph.define("width", template("pmax(high - low, 1e-300)", low=low, high=high))
        place = template("low + share * width", low=low, share=self._share(point), width=width)
        return self.graph.define("inside", place), template("log(width)", width=width)

    def _normal(self, shifts: Shifts, low: Name, high: Name) -> tuple[Name, Tree]:
        """Deviations that are normal given a sum of zero are those of independent places about a flat centre.

        The share is of the angle atan(z), so that it suits a gap far wider than the sd as well as a narrow one.
        """
        graph, key = self.graph, f"`centre of {shifts.point.name}"
        self.readers[key] = lambda values, group: values[key]
        named = {"sd": graph.parameter(shifts.sd), "centre": graph.given(key, partial(self._centre, shifts, key))}
        place, z, turn = self._by_angle(shifts.point, low, high, named)
        return place, template("log(turn * (1 + z^2)) - 0.5 * z^2", turn=turn, z=z)

    def _open_ended(self, point: ChangePoint, low: Name, high: Name) -> tuple[Name, Tree]:
        """An even share of the outermost gap would hardly ever fall near the rows."""
        centre, unit = self.graph.data("axis_centre", point.extent.low + point.span / 2), point.span / 2
        named = {"sd": self.graph.data("axis_unit", unit), "centre": centre}
        place, z, turn = self._by_angle(point, low, high, named)
        return place, template("log(turn * (1 + z^2))", turn=turn, z=z)

    def _by_angle(self, point: ChangePoint, low: Name, high: Name, named: dict[str, Name]) -> tuple[Name, Name, Name]:
        """The place at a share of the gap's angle, its distance from `centre` in units of `sd`, and that angle."""
        graph = self.graph
        begin = graph.define("angle", template("atan((low - centre) / sd)", low=low, **named))
        turn = template("pmax(atan((high - centre) / sd) - begin, 1e-300)", high=high, begin=begin, **named)
        turn = graph.define("turn", turn)
        angle = template("tan(begin + share * turn)", begin=begin, share=self._share(point), turn=turn)
        z = graph.define("standard", angle)
        return graph.define("inside", template("centre + sd * z", z=z, **named)), z, turn

    def _centre(self, shifts: Shifts, key: str) -> Code:
        writer, rough = self.writer, self.start.groups[shifts.point.index]
        unit = writer.data("cp_unit", np.array([rough.places.mean(), rough.variance]), "2")
        raw, derived = writer.define("parameters", "real", "cp_centre_raw"), "transformed parameters"
        writer.start_at(raw, 0.0)
        scale = f"sqrt((square({writer.of(shifts.sd)}) + {unit}[2]) / {self.groups})"
        scale = writer.define(derived, "real", "cp_centre_scale", scale)
        about = f"about which the groups' {shifts.point.name} are independent"
        name = writer.define(derived, "real", "cp_centre", f"{unit}[1] + {scale} * {raw}", about)
        writer.add("model", f"target += log({scale});")
        writer.results[key] = (name, ())
        return Code(name)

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
        for scalar in jump.affected(self.segmentation):
            mix = [(scalar, Number(1)), *((other, graph.data("centring", w)) for other, w in scalar.centring)]
            here = total(*(times(w, jump.moved(each, self.coefficient, distance)) for each, w in mix))
            there = total(*(times(w, self.coefficient(each)) for each, w in mix))
            [moved], [stated] = (graph.log_prior(scalar, graph.define("moved", value)) for value in (here, there))
            terms.append(template("moved - stated", moved=moved, stated=stated))
        return terms

    def _dependent_priors(self, point: ChangePoint, place: Name) -> list[Tree]:
        """The terms of change points' priors that name a jump, where this is the last jump that they need."""
        graph, terms = self.graph, list[Tree]()
        for other in self.segmentation.fitted[point.index :]:
            named = [each for each in self.left_out if each.name in other.referents]
            is_jump = other in self.left_out
            if named and point is (other if is_jump and not other.follows else named[-1]):
                if not is_jump:
                    terms += graph.log_prior(other, graph.parameter(other), {point: place})
                if other.normaliser:
                    terms.append(template("-x", x=graph.bound(other.normaliser, other, {point: place})))
        return terms

    def _mixing(self, jump: Jump, place: Name) -> list[Name]:
        """Lagrange's basis, which is exact for a polynomial."""
        graph, knots = self.graph, jump.knots
        if not jump.degree:
            return []
        anchors = graph.data("anchors", self.start.of_groups(jump.point)[self.codes])
        form = "pmin(pmax(x - anchors, -reach), reach)" if jump.is_rough else "x - anchors"
        far = graph.define("distance", template(form, x=place, anchors=anchors, reach=graph.data("reach", jump.reach)))
        gaps = [graph.define("from_knot", template("x - k", x=far, k=graph.data("knot", k))) for k in knots]
        scales = (graph.data("knot_scale", 1 / np.prod(k - np.delete(knots, i))) for i, k in enumerate(knots))
        return [graph.define("mixing", times(scale, *gaps[:i], *gaps[i + 1 :])) for i, scale in enumerate(scales)]
