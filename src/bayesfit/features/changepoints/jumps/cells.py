"""The gaps between rows in which a jump can lie, and what each gap weighs apart from the rows' density.

A jump's place within its gap is a share that Stan samples. The sum over gaps, given that share, is exact.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints, Numeric
from bayesfit.features.changepoints.expression_graph import ExpressionGraph
from bayesfit.features.changepoints.jumps.plan import Jump
from bayesfit.features.changepoints.layout import Layout
from bayesfit.features.changepoints.nodes import places_code
from bayesfit.features.changepoints.parameters import ChangePoint, Shifts, law_at
from bayesfit.features.changepoints.piecewise import times
from bayesfit.features.changepoints.sampled import edge_code, neighbours
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Number, Tree, names_in, total
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer

# Stands for a log weight of minus infinity, whose gradient would be NaN.
IMPOSSIBLE = -1e30


@dataclass(frozen=True)
class Placed:
    """A jump in each gap, and the log weight of that with the jumps before it in the same gap."""

    place: Name
    weight: Name
    mixing: list[Tree]  # of the rows' density at each of the jump's knots


class Cells:
    """A group of n rows has n + 1 gaps, some perhaps of no width. Without groups, all the rows are one.

    Jumps that must lie some distance apart are in plain order once each is moved back by its `offset`. The gaps then
    lie between the rows as moved back by every offset, and each jump passes only the copies that have its own.
    """

    def __init__(self, writer: Writer, layout: Layout, jumps: list[Jump], unknown: Collection[ChangePoint]) -> None:
        self.known = [point for point in layout.fitted if point not in unknown]
        self.left_out = layout.left_out(writer)
        self.writer, self.program, self.layout, self.jumps = writer, writer.program, layout, jumps
        first, x = jumps[0].point, layout.axis.read(writer.rows)
        self.grouping = first.grouping
        self.count = len(self.grouping.levels) if self.grouping else 1
        codes = self.grouping.match(writer.rows)[0] if self.grouping else np.zeros(len(x), dtype=np.int64)
        points = [jump.point for jump in jumps]
        self.offsets = np.cumsum([point.spacing[0] if point.previous in points else 0.0 for point in points])
        moves, rows = (each.ravel() for each in np.meshgrid(np.unique(self.offsets), np.arange(len(x))))
        order = np.lexsort((x[rows] - moves, codes[rows]))
        self.order, self.moves = rows[order], moves[order]
        self.firsts = np.searchsorted(codes[self.order], np.arange(self.count + 1))
        edges, ends = x[self.order] - self.moves, np.array([[p.low, p.high] for p in points]) - self.offsets[:, None]
        low, high = np.insert(edges, self.firsts[:-1], ends.min()), np.insert(edges, self.firsts[1:], ends.max())
        self.codes = np.repeat(np.arange(self.count), np.diff(self.firsts) + 1)
        self.size = self.program.size("G", len(low), "gaps between rows")
        self.groups = self.program.size("J_gaps", self.count, "groups, each with gaps of its own")
        self.ledger = ledger = ExpressionGraph(self.program, self.size)
        moved = {at: (ledger.data("gap_low", low + at), ledger.data("gap_high", high + at)) for at in set(self.offsets)}
        self.edges = {point: moved[offset] for point, offset in zip(points, self.offsets, strict=True)}
        # Shares run up and down by turns, so that neighbouring gaps meet at the same share.
        self.is_reversed = ledger.data("gap_reversed", np.cumsum(high > low) % 2)
        # For numpy: from the draws and a group, the values that are no plain parameter.
        self.readers: dict[str, Callable[[Values, int], Numeric]] = {}
        self.uniforms: list[str] = []
        for point in (point for point in self.known if not point.shifts):
            ledger.given(point.name, partial(places_code, point, writer))
        # By the first jump in a gap, and then by each that may share the gap with it.
        self.runs: dict[tuple[int, int], Placed] = {}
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
        """What the ledger needs for one group's gaps."""
        scalars = {name: values[name] for name in self.layout.table.scalars if name in values}
        found = scalars | {key: read(values, group) for key, read in self.readers.items()}
        return {name: drawn[:, None] for name, drawn in found.items()}

    def _by_gap(self, by_group: Code) -> Code:
        if not by_group.is_vector:
            return by_group
        if not self.grouping:
            return by_group.at("1")
        index = self.program.once((self, "groups"), lambda: self.program.indexes("gap_group", self.codes, self.size))
        return by_group.at(index, True)

    def uniform(self, key: str, about: str) -> Callable[[], Code]:
        """A uniform number for each group. Stan samples it if its code is asked for, and otherwise numpy draws it."""
        program = self.program

        def declare() -> Code:
            raw = program.standard("gap_raw", {self.groups: self.count})
            if not self.grouping:
                program.latent.remove(raw)
            program.add("model", f"{raw} ~ std_normal();")
            name = program.define("transformed parameters", f"vector[{self.groups}]", "gap_share", f"Phi({raw})", about)
            program.results[key] = (name, (slice(None),))
            return Code(name, True)

        self.uniforms += [key] * (key not in self.uniforms)
        return lambda: program.once(key, declare)

    def _share(self, point: ChangePoint) -> Tree:
        key = f"`share of {point.name}"
        code = self.uniform(key, f"where in its gap {point.name} lies")
        self.readers[key] = lambda values, group: values[key][:, group]
        share = self.ledger.given(key, lambda: self._by_gap(code()))
        return template("flip + (1 - 2 * flip) * share", flip=self.is_reversed, share=share)

    def _neighbour(self, other: ChangePoint, point: ChangePoint) -> Name:
        key = f"`{other.name} by {point.name}"

        def read(values: Values, group: int) -> Numeric:
            if other.shifts and other.grouping is point.grouping:
                return values[other.name] + values[other.shifts.name][:, group]
            return other.edge(other.places(values), point)[:, 0]

        self.readers[key] = read
        return self.ledger.given(key, lambda: self._by_gap(edge_code(other, point, self.writer)))

    def _own_limits(self, point: ChangePoint, side: int) -> list[Tree]:
        """Those from its prior, and from the spacing that priors ask between it and its neighbours."""
        ledger = self.ledger
        if point.shifts:
            differ = any(jump.point.leaves_axis for jump in self.jumps)
            return [ledger.data("cp_end", (point.low, point.high)[side])] if differ else []
        found: list[Tree] = [ledger.data("cp_end", (point.floor, point.ceiling)[side])]
        found += [ledger.of_prior(point.limit(side), point)] if names_in(point.limit(side)) else []
        distances = [(point.previous, point.spacing[side])]
        distances += [(point.next, -point.next.spacing[1 - side])] if point.next else []
        for other, distance in distances:
            if other in self.known and 0 < abs(distance) < np.inf:
                found.append(total(ledger.parameter(other), ledger.data("spacing", distance)))
        return found

    def _limits(self, point: ChangePoint, earlier: Placed | None) -> tuple[Name, Name]:
        """Of the part of each gap that is open to it."""
        ledger = self.ledger
        found: list[Tree] = list(self.edges[point])
        for side, other in enumerate(neighbours(point, self.known)):
            limits = self._own_limits(point, side)
            limits += [self._neighbour(other, point)] if other else []
            if earlier and not side:
                least = point.spacing[0] if point.previous in self.edges else 0
                limits.append(total(earlier.place, ledger.data("spacing", least)) if least else earlier.place)
            for limit in limits:
                found[side] = template(("pmax(a, b)", "pmin(a, b)")[side], a=found[side], b=limit)
        return ledger.define("open_low", found[0]), ledger.define("open_high", found[1])

    def _placed(self, jump: Jump, earlier: Placed | None) -> Placed:
        point, ledger = jump.point, self.ledger
        low, high = self._limits(point, earlier)
        beyond, anchor = ledger.data("beyond", 4 * (point.high - point.low)), ledger.data("anchor", jump.anchor)
        # -1 where nothing is open, and otherwise 0.
        shut = ledger.define(
            "shut", template("floor(pmax((high - low) / b, -0.5) - 1e-300)", low=low, high=high, b=beyond)
        )
        spread = self._open_ended if point.is_open_ended else self._even
        place, weight = self._normal(point.shifts, low, high) if point.shifts else spread(point, low, high)
        # Priors are evaluated in shut gaps too, so those get a harmless place.
        place = ledger.define("gap_place", template("x + shut * (x - anchor)", x=place, shut=shut, anchor=anchor))
        terms = [template(f"x + {-IMPOSSIBLE} * shut", x=weight, shut=shut), *self._priors(jump, place, anchor)]
        terms += [earlier.weight] if earlier else []
        return Placed(place, ledger.define("gap_weight", total(*terms)), self._mixing(jump, place))

    def _even(self, point: ChangePoint, low: Name, high: Name) -> tuple[Name, Tree]:
        width = self.ledger.define("width", template("pmax(high - low, 1e-300)", low=low, high=high))
        place = template("low + share * width", low=low, share=self._share(point), width=width)
        return self.ledger.define("inside", place), template("log(width)", width=width)

    def _normal(self, shifts: Shifts, low: Name, high: Name) -> tuple[Name, Tree]:
        """Deviations that are normal given a sum of zero are those of independent places about a flat centre.

        The share is of the angle atan(z), so that it suits a gap far wider than the sd as well as a narrow one.
        """
        ledger, key = self.ledger, f"`centre of {shifts.point.name}"
        self.readers[key] = lambda values, group: values[key]
        named = {"sd": ledger.parameter(shifts.sd), "centre": ledger.given(key, partial(self._centre, shifts, key))}
        place, z, turn = self._by_angle(shifts.point, low, high, named)
        return place, template("log(turn * (1 + z^2)) - 0.5 * z^2", turn=turn, z=z)

    def _open_ended(self, point: ChangePoint, low: Name, high: Name) -> tuple[Name, Tree]:
        """An even share of the outermost gap would hardly ever fall near the rows."""
        centre, unit = self.ledger.data("axis_centre", point.extent.low + point.span / 2), point.span / 2
        named = {"sd": self.ledger.data("axis_unit", unit), "centre": centre}
        place, z, turn = self._by_angle(point, low, high, named)
        return place, template("log(turn * (1 + z^2))", turn=turn, z=z)

    def _by_angle(self, point: ChangePoint, low: Name, high: Name, named: dict[str, Name]) -> tuple[Name, Name, Name]:
        """The place at a share of the gap's angle, its distance from `centre` in units of `sd`, and that angle."""
        ledger = self.ledger
        begin = ledger.define("angle", template("atan((low - centre) / sd)", low=low, **named))
        turn = template("pmax(atan((high - centre) / sd) - begin, 1e-300)", high=high, begin=begin, **named)
        turn = ledger.define("turn", turn)
        angle = template("tan(begin + share * turn)", begin=begin, share=self._share(point), turn=turn)
        z = ledger.define("standard", angle)
        return ledger.define("inside", template("centre + sd * z", z=z, **named)), z, turn

    def _centre(self, shifts: Shifts, key: str) -> Code:
        program, spread = self.program, self.layout.start.spreads[shifts.point.index]
        unit = program.data("cp_unit", np.array([spread.places.mean(), np.mean(spread.errors**2)]), "2")
        raw, derived = program.define("parameters", "real", "cp_centre_raw"), "transformed parameters"
        program.start_at(raw, 0.0)
        scale = f"sqrt((square({program.of(shifts.sd)}) + {unit}[2]) / {self.groups})"
        scale = program.define(derived, "real", "cp_centre_scale", scale)
        about = f"about which the groups' {shifts.point.name} are independent"
        name = program.define(derived, "real", "cp_centre", f"{unit}[1] + {scale} * {raw}", about)
        program.add("model", f"target += log({scale});")
        program.results[key] = (name, ())
        return Code(name)

    def coefficient(self, scalar: Scalar) -> Name:
        """As it would be with the jump at its anchor."""
        whole = next(c.coefficients for c in self.layout.parameters.values() if scalar in c.coefficients.scalars)
        return self.ledger.given(scalar.name, lambda: whole.code(scalar, self.writer))

    def _priors(self, jump: Jump, place: Name, anchor: Name) -> list[Tree]:
        """All that depend on its place. Stan has stated the coefficients' at the anchor, so that is taken back."""
        point, ledger = jump.point, self.ledger
        if point.shifts:
            return []
        terms = [] if (kernel := point.kernel(place)) == Number(0) else [ledger.of_prior(kernel, point)]
        terms += self._dependent_priors(point, place)
        distance = ledger.define("distance", template("x - anchor", x=place, anchor=anchor))
        for scalar in jump.affected(self.layout):
            mix = [(scalar, Number(1)), *((other, ledger.data("centring", w)) for other, w in scalar.centring)]
            here = total(*(times(w, jump.moved(each, self.coefficient, distance)) for each, w in mix))
            there = total(*(times(w, self.coefficient(each)) for each, w in mix))
            laws = (law_at(scalar.prior, "lpdf", ledger.define("moved", value)) for value in (here, there))
            terms.append(
                template("a - b", **dict(zip("ab", (ledger.of_prior(law, scalar) for law in laws), strict=True)))
            )
        return terms

    def _dependent_priors(self, point: ChangePoint, place: Name) -> list[Tree]:
        """The terms of change points' priors that name a jump, where this is the last jump that they need."""
        ledger, terms = self.ledger, list[Tree]()
        for other in self.layout.fitted[point.index :]:
            named = [each for each in self.left_out if each.name in other.referents]
            is_jump = other in self.left_out
            if named and point is (other if is_jump and not other.follows else named[-1]):
                parts = [] if is_jump else [other.kernel(ledger.parameter(other))]
                parts += [template("-x", x=other.normaliser)] if other.normaliser else []
                terms += [ledger.of_prior(part, other, {point.name: place}) for part in parts if part != Number(0)]
        return terms

    def _mixing(self, jump: Jump, place: Name) -> list[Tree]:
        """Lagrange's basis, which is exact for a polynomial."""
        ledger, knots = self.ledger, jump.knots
        if not jump.degree:
            return [Number(1)]
        anchors = ledger.data("anchors", self.layout.start.of_groups(jump.point)[self.codes])
        form = "pmin(pmax(x - anchors, -reach), reach)" if jump.is_rough else "x - anchors"
        far = ledger.define(
            "distance", template(form, x=place, anchors=anchors, reach=ledger.data("reach", jump.reach))
        )
        gaps = [ledger.define("from_knot", template("x - k", x=far, k=ledger.data("knot", k))) for k in knots]
        scales = (ledger.data("knot_scale", 1 / np.prod(k - np.delete(knots, i))) for i, k in enumerate(knots))
        return [ledger.define("mixing", times(scale, *gaps[:i], *gaps[i + 1 :])) for i, scale in enumerate(scales)]
