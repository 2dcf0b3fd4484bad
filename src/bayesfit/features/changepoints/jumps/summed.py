"""Sums jumps out in Stan, by the forward algorithm over the gaps between rows."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayesfit.features.changepoints.forms.points import confine
from bayesfit.features.changepoints.jumps.gaps import IMPOSSIBLE, Gaps, Placements
from bayesfit.features.changepoints.jumps.regimes import Regime
from bayesfit.features.changepoints.jumps.routes import Jump, Routes
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import past, place
from bayesfit.formula.tree import Name
from bayesfit.parameters.stan import state_prior
from bayesfit.stancode.code import Code
from bayesfit.stancode.program import Program
from bayesfit.stancode.writer import Geometry, Part, Writer
from bayesfit.terms.node import Data, Node

HERE = "[gap_from:gap_to]"


class JumpSum:
    """Jumps that are summed together, or one that is proposed. `unknown` are those that no earlier sum has picked."""

    def __init__(self, routes: Routes, jumps: list[Jump], unknown: list[ChangePoint]) -> None:
        self.routes, self.jumps, self.unknown, self.points = routes, jumps, unknown, [jump.point for jump in jumps]
        # Names need setting apart only among several sums, of which all but the last are proposals.
        self.role = f"proposal{self.points[0].index + 1}" if len(unknown) > len(jumps) else ""

    def forms(self) -> dict[Any, Part[Any]]:
        """Stan has no value for a summed jump. For a proposed one it has the picks, of each group if it varies."""
        forms: dict[Any, Part[Any]] = dict.fromkeys(self.points, LeftOut(self, ""))
        if self.jumps[0].is_proposed:
            shifts = self.points[0].shifts
            forms[shifts or self.points[0]] = LeftOut(self, "{}" if shifts else "{}[1]")
        return forms

    def pinned(self, point: ChangePoint, offset: float = 0) -> dict[str, Node]:
        """Stand-ins for its nodes, with each group's place held this far from its start."""
        start, axis = self.routes.start, self.routes.segmentation.axis
        at = Data(lambda rows: start.by_row([point], rows)[0] + offset, f"near_{point.stem}")
        is_past = Data(lambda rows: 1.0 * (axis.read(rows) >= at.read(rows)), f"past_near_{point.stem}")
        return {place(point.index).name: at, past(point.index).name: is_past}

    def stan(self, writer: Writer) -> ForwardSum:
        written, route = ForwardSum(self, writer), "proposed from a sum" if self.jumps[0].is_proposed else "summed out"
        writer.used(f"jumps {route}: {', '.join(point.name for point in self.points)}")
        return written


def jump_sums(routes: Routes) -> Iterator[JumpSum]:
    """A sum for each proposed jump in turn, and then one for all that are summed out."""
    unknown = routes.left_out
    for jumps in filter(None, [*([jump] for jump in routes.proposed), routes.summed]):
        yield (found := JumpSum(routes, jumps, unknown))
        unknown = [point for point in unknown if point not in found.points]


@dataclass(frozen=True)
class LeftOut:
    """The form of a jump that is no parameter. `code` has a slot for the vector of places that its sum picks."""

    jump_sum: JumpSum
    code: str

    def stan(self, writer: Writer) -> str:
        return self.code.format(writer.of(self.jump_sum).picked)


class ForwardSum:
    """Writes a sum, and keeps what is needed to draw its jumps afterwards."""

    def __init__(self, jump_sum: JumpSum, writer: Writer) -> None:
        segmentation, points, last = jump_sum.routes.segmentation, jump_sum.points, jump_sum.jumps[-1]
        self.writer, self.jumps, self.points = writer, jump_sum.jumps, points
        self.gaps = Gaps(points, writer.rows, segmentation.axis.read(writer.rows))
        self.placements = Placements(jump_sum, self.gaps, writer)
        bounds = [0, *(point.index + 1 for point in points), len(segmentation.segments)]
        *spans, final = itertools.starmap(range, itertools.pairwise(bounds))
        anchors = {name: node for point in jump_sum.unknown for name, node in jump_sum.pinned(point).items()}
        routes, role = jump_sum.routes, jump_sum.role
        # One before each jump, and then the last at each of its jump's knots.
        self.leading = [
            Regime(routes, span, anchors, spans[r - 1] if r else None, role) for r, span in enumerate(spans)
        ]
        self.trailing = []
        for number, knot in enumerate(last.knots, 1):
            suffix = f"knot{number}_{role}" if last.degree else role
            self.trailing.append(Regime(routes, final, anchors | jump_sum.pinned(last.point, knot), spans[-1], suffix))
        # A varying jump's prior is on the mean of its groups' places, which Stan knows only by picking their gaps.
        needs_mean = last.point.shifts and not last.point.is_flat
        self.pick = f"`pick of {last.point.name}" if needs_mean or last.is_proposed else None
        self.picked = ""  # Stan's vector of each group's place, if there is a pick
        self._indexes: dict[tuple[int, float], str] = {}
        self._steps = Program()  # the body of the loop over groups
        self._write_loop()
        if needs_mean:
            self._write_prior_of_mean(last.point)

    def _by_gap(self, regime: Regime, jump: int, side: int) -> str:
        """The log density of the row that this jump has before (0) or after (1) each gap."""
        writer, size, word = self.writer, self.placements.size, ("before", "after")[side]
        if (key := (side, self.gaps.offsets[jump])) not in self._indexes:
            rows, about = self.gaps.beside(jump, side) + 1, f"the row {word} each gap plus 1, or 1 for none"
            self._indexes[key] = writer.indexes(f"row_{word}_{self.points[jump].stem}", rows, size, about=about)
        value = f"append_row(0, {writer.of(regime)})[{self._indexes[key]}]"
        return writer.define("model", f"vector[{size}]", f"{word}_{self.points[jump].stem}_{regime.role}", value)

    def _here(self, name: Name) -> str:
        return f"{self.placements.graph.code(name)}{HERE}"

    def _define(self, stem: str, value: str, about: str = "") -> str:
        """Declares a vector over one group's gaps."""
        name = self.writer.name(stem)
        self._steps.add("model", f"vector[n_gaps] {name} = {value};", about)
        return name

    def _write_loop(self) -> None:
        writer, gaps, groups = self.writer, self.gaps, self.placements.groups
        before = [self._by_gap(regime, jump, 0) for jump, regime in enumerate(self.leading)]
        tails = [
            self._define(f"tail_{each.role}", f"reverse(cumulative_sum(reverse({self._by_gap(each, -1, 1)}{HERE})))")
            for each in self.trailing
        ]
        # The log density of all before each gap, by the number of jumps passed.
        reached, found = [self._define(f"head_{self.leading[0].role}", f"cumulative_sum({before[0]}{HERE})")], ""
        for last, point in enumerate(self.points):
            reached = self._advanced(last, before[last], found, reached) if last else reached
            ways = []
            for begin, rows in enumerate(reached):
                run = self.placements.runs[begin, last]
                if point is self.points[-1]:
                    mixed = [f"{self._here(mix)} .* {tail}" for mix, tail in zip(run.mixing, tails, strict=False)]
                    rows = self._define("all_rows#" if last else "all_rows", " + ".join([rows, *(mixed or tails)]))
                ways.append(f"{rows} + {self._here(run.weight)}")
            about = f"the log weight of {point.name} in each gap"
            found = self._define(f"{point.stem}_in_gap", reduce("log_sum_exp({}, {})".format, ways), about)
        self._steps.add("model", f"target += log_sum_exp({found});")
        if self.pick:
            self._write_pick(self.pick, found, rows)
        firsts = writer.indexes("first_gap", gaps.firsts + np.arange(gaps.group_count + 1), f"{groups} + 1")
        steps = textwrap.indent("\n".join(self._steps.blocks["model"]), "  ").lstrip()
        writer.fragment("cp_sum", ", ".join(p.name for p in self.points), J=groups, first_gap=firsts, steps=steps)

    def _advanced(self, jump: int, before: str, found: str, reached: list[str]) -> list[str]:
        """Adds to `reached` the case in which the previous jump, whose weights are `found`, lies in an earlier gap."""
        previous, regime = self.points[jump - 1], self.leading[jump]
        if self.gaps.offsets[jump] > self.gaps.offsets[jump - 1]:
            value = f"cumulative_sum({before}{HERE} - {self._by_gap(regime, jump - 1, 0)}{HERE})"
            held = self._define(f"held_{previous.stem}", value, f"the rows within the least gap after {previous.name}")
            stem = f"with_held#_{previous.stem}"
            found, *reached = (self._define(stem, f"{name} + {held}") for name in (found, *reached))
        name = self.writer.name(f"head_{regime.role}")
        slots = {"reached": name, "jump_at": found, "before": before, "impossible": IMPOSSIBLE}
        self._steps.fragment("cp_sum_forward", previous.name, **slots)
        return [*reached, name]

    def _write_pick(self, key: str, found: str, rows: str) -> None:
        """Sets each group's place, in the gap that its uniform number picks."""
        writer, placements, point = self.writer, self.placements, self.points[0]
        writer.geometry |= Geometry.SMALL_STEPS
        with writer.in_role(point.stem):
            slots = {word: writer.name(word) for word in ("passed", "chosen")}
            slots["places"] = self._here(placements.runs[0, 0].place)
            uniform = placements.declare_uniform(key, "pick", f"picks a gap for {point.name}")
            self.picked = writer.define("model", f"vector[{placements.groups}]", "picked", about=point.name)
        self._steps.fragment("cp_sum_pick", uniform=uniform, jump_at=found, picked=self.picked, **slots)
        if self.jumps[0].is_proposed:
            self._steps.add("model", f"target += -dot_product({slots['chosen']}, {rows});", "the true density follows")

    def _write_prior_of_mean(self, point: ChangePoint) -> None:
        writer = self.writer
        with writer.in_role(point.stem):
            mean = writer.define("model", "real", point.stem, f"mean({self.picked})", point.name)
            confine(writer, point, Code(mean), *map(writer.data, ("prior_low", "prior_high"), point.own_range))
        if point.prior.kind != "uniform":
            state_prior(writer, point, mean)
