"""Sums jumps out in Stan, by the forward algorithm over the gaps between rows."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from bayesfit.features.changepoints.forms.points import add_prior, wall
from bayesfit.features.changepoints.jumps.gaps import Gaps
from bayesfit.features.changepoints.jumps.placements import IMPOSSIBLE, Placements
from bayesfit.features.changepoints.jumps.regimes import AnyRegime, regime_of
from bayesfit.features.changepoints.jumps.routes import Jump
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import past, place
from bayesfit.features.changepoints.segmentation import Segmentation
from bayesfit.features.changepoints.starts import Start
from bayesfit.formula.tree import Name
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
from bayesfit.stancode.program import Program
from bayesfit.stancode.writer import Geometry, Part, Writer
from bayesfit.terms.node import Data, Node

HERE = "[gap_from:gap_to]"


@dataclass(frozen=True, eq=False)
class JumpSum:
    """Some jumps that are summed over together, or one that is proposed."""

    segmentation: Segmentation
    start: Start
    likelihood: Likelihood
    jumps: list[Jump]
    unknown: list[ChangePoint]  # those that no earlier sum has picked, these jumps among them
    left_out: list[ChangePoint]  # all that are no parameters of Stan's

    @property
    def points(self) -> list[ChangePoint]:
        return [jump.point for jump in self.jumps]

    @property
    def is_proposal(self) -> bool:
        return self.jumps[0].is_proposed

    @property
    def role(self) -> str:
        """A model has one true sum at most, so only proposals need their names set apart."""
        return f"proposal{self.points[0].index + 1}" if self.is_proposal else ""

    def forms(self) -> dict[Any, Part[Any]]:
        """The forms of its change points, and of their groups' places."""
        forms: dict[Any, Part[Any]] = dict.fromkeys(self.points, LeftOut(self))
        return forms | {point.shifts: PickedPlaces(self) for point in self.points if point.shifts and self.is_proposal}

    def pinned(self, point: ChangePoint, offset: float = 0) -> dict[str, Node]:
        """Stand-ins for its nodes, with each group's place held this far from its start."""
        places, grouping, axis = self.start.of_groups(point) + offset, point.grouping, self.segmentation.axis
        at = Data(
            lambda rows: places[grouping.match(rows)[0] if grouping else 0], f"near_{point.stem}", f"near {point.name}"
        )
        is_past = Data(lambda rows: 1.0 * (axis.read(rows) >= at.read(rows)), f"past_near_{point.stem}")
        return {place(point.index).name: at, past(point.index).name: is_past}

    def stan(self, writer: Writer) -> ForwardSum:
        route = "proposed from a sum" if self.is_proposal else "summed out"
        written = ForwardSum(self, writer)
        writer.used(f"jumps {route}: {', '.join(point.name for point in self.points)}")
        return written


def jump_sums(
    segmentation: Segmentation, start: Start, likelihood: Likelihood, summed: list[Jump], proposed: list[Jump]
) -> Iterator[JumpSum]:
    """A sum for each proposed jump in turn, and then one for all that are summed out."""
    unknown = left_out = sorted((jump.point for jump in summed + proposed), key=lambda point: point.index)
    for jumps in filter(None, [*([jump] for jump in proposed), summed]):
        yield (found := JumpSum(segmentation, start, likelihood, jumps, unknown, left_out))
        unknown = [point for point in unknown if point not in found.points]


@dataclass(frozen=True)
class LeftOut:
    """The form of a jump that is no parameter. Stan has a value for it only if it is proposed and does not vary."""

    jump_sum: JumpSum

    def stan(self, writer: Writer) -> str:
        picked = writer.of(self.jump_sum).picked
        return f"{picked}[1]" if self.jump_sum.is_proposal and not self.jump_sum.points[0].shifts else ""


@dataclass(frozen=True)
class PickedPlaces:
    """The form of a proposed jump's groups."""

    jump_sum: JumpSum

    def stan(self, writer: Writer) -> Code:
        return Code(writer.of(self.jump_sum).picked, True)


class ForwardSum:
    """Writes a sum, and keeps what is needed to draw its jumps afterwards."""

    def __init__(self, jump_sum: JumpSum, writer: Writer) -> None:
        segmentation, points, last = jump_sum.segmentation, jump_sum.points, jump_sum.jumps[-1]
        self.writer, self.jumps, self.points = writer, jump_sum.jumps, points
        self.gaps = Gaps(points, writer.rows, segmentation.axis.read(writer.rows))
        self.placements = Placements(jump_sum, self.gaps, writer)
        bounds = [0, *(point.index + 1 for point in points), len(segmentation.segments)]
        *spans, final = itertools.starmap(range, itertools.pairwise(bounds))
        anchors = {name: node for point in jump_sum.unknown for name, node in jump_sum.pinned(point).items()}
        regime = partial(regime_of, segmentation, jump_sum.likelihood)
        # One before each jump, and then the last at each of its jump's knots.
        self.leading = [regime(span, anchors, spans[r - 1] if r else None) for r, span in enumerate(spans)]
        self.trailing = [
            regime(final, anchors | jump_sum.pinned(last.point, knot), spans[-1], number if last.degree else None)
            for number, knot in enumerate(last.knots, 1)
        ]
        # A varying jump's prior is on the mean of its groups' places, which Stan knows only by picking their gaps.
        needs_mean = last.point.shifts and not last.point.is_flat
        self.pick = f"`pick of {last.point.name}" if needs_mean or last.is_proposed else None
        self.picked = ""  # Stan's vector of each group's place, if there is a pick
        self._indexes: dict[tuple[int, float], str] = {}
        self._steps = Program()  # the body of the loop over groups
        self._write_loop()
        if needs_mean:
            self._write_prior_of_mean(last.point)

    def _by_gap(self, regime: AnyRegime, jump: int, side: int) -> str:
        """The log density of the row that this jump has before (0) or after (1) each gap."""
        writer, size, word = self.writer, self.placements.size, ("before", "after")[side]
        if (key := (side, self.gaps.offsets[jump])) not in self._indexes:
            rows, about = self.gaps.beside(jump, side) + 1, f"the row {word} each gap plus 1, or 1 for none"
            self._indexes[key] = writer.indexes(f"row_{word}_{self.points[jump].stem}", rows, size, about=about)
        value = f"append_row(0, {writer.of(regime)})[{self._indexes[key]}]"
        return writer.define("model", f"vector[{size}]", f"{regime.role}_{word}_{self.points[jump].stem}", value)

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
        writer.fragment(
            "cp_sum",
            f"{', '.join(point.name for point in self.points)}: summed over the gaps between each group's rows.",
            J=groups,
            first_gap=writer.indexes("first_gap", gaps.firsts + np.arange(gaps.group_count + 1), f"{groups} + 1"),
            steps=textwrap.indent("\n".join(self._steps.blocks["model"]), "  ").lstrip(),
        )

    def _advanced(self, jump: int, before: str, found: str, reached: list[str]) -> list[str]:
        """Adds to `reached` the case in which the previous jump, whose weights are `found`, lies in an earlier gap."""
        previous, regime = self.points[jump - 1], self.leading[jump]
        if self.gaps.offsets[jump] > self.gaps.offsets[jump - 1]:
            value = f"cumulative_sum({before}{HERE} - {self._by_gap(regime, jump - 1, 0)}{HERE})"
            held = self._define(f"held_{previous.stem}", value, f"the rows within the least gap after {previous.name}")
            stem = f"with_held#_{previous.stem}"
            found, *reached = (self._define(stem, f"{name} + {held}") for name in (found, *reached))
        name, about = (
            self.writer.name(f"head_{regime.role}"),
            f"All before each gap, with {previous.name} in an earlier one.",
        )
        self._steps.fragment("cp_sum_forward", about, reached=name, jump_at=found, before=before, impossible=IMPOSSIBLE)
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
            low, high = map(writer.data, ("prior_low", "prior_high"), point.own_range)
        wall(writer, Code(f"{mean} - {low}"), Code(f"{high} - {mean}"), about=f"the limits of {point.name}")
        add_prior(point, mean, writer)
