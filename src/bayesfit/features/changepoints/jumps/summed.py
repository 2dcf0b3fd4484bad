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
from bayesfit.features.changepoints.jumps.gaps import IMPOSSIBLE, Gaps
from bayesfit.features.changepoints.jumps.regimes import Regime, regime_of
from bayesfit.features.changepoints.jumps.routes import Jump
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import past, place
from bayesfit.features.changepoints.segmentation import Segmentation
from bayesfit.features.changepoints.starts import Start
from bayesfit.formula.tree import Name
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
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

    def forms(self) -> dict[Any, Part[Any]]:
        """The forms of its change points, and of their groups' places."""
        forms: dict[Any, Part[Any]] = dict.fromkeys(self.points, LeftOut(self))
        return forms | {point.shifts: PickedPlaces(self) for point in self.points if point.shifts and self.is_proposal}

    def pinned(self, point: ChangePoint, offset: float = 0) -> dict[str, Node]:
        """Stand-ins for its nodes, with each group's place held this far from its start."""
        places, grouping, axis = self.start.of_groups(point) + offset, point.grouping, self.segmentation.axis
        at = Data(lambda rows: places[grouping.match(rows)[0] if grouping else 0], "anchor", f"near {point.name}")
        is_past = Data(lambda rows: 1.0 * (axis.read(rows) >= at.read(rows)), "past_anchor")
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
        segmentation, jumps, last = jump_sum.segmentation, jump_sum.jumps, jump_sum.jumps[-1]
        self.writer, self.jumps, self.gaps = writer, jumps, Gaps(jump_sum, writer)
        regime = partial(regime_of, segmentation, jump_sum.likelihood)
        bounds = [0, *(jump.point.index + 1 for jump in jumps), len(segmentation.segments)]
        spans = list(itertools.starmap(range, itertools.pairwise(bounds)))
        anchors = {name: node for point in jump_sum.unknown for name, node in jump_sum.pinned(point).items()}
        # One before each jump, and then the last at each of its jump's knots.
        self.leading = [regime(span, anchors, spans[r - 1] if r else None) for r, span in enumerate(spans[:-1])]
        self.trailing = [regime(spans[-1], anchors | jump_sum.pinned(last.point, k), spans[-2]) for k in last.knots]
        # A varying jump's prior is on the mean of its groups' places, which Stan knows only by picking their gaps.
        self.needs_mean = bool(last.point.shifts) and not last.point.is_flat
        self.pick = f"`pick of {last.point.name}" if self.needs_mean or last.is_proposed else None
        self.picked = ""  # Stan's vector of each group's place, if there is a pick
        self._indexes: dict[tuple[int, float], str] = {}
        self._lines: list[str] = []
        self._write()

    def _by_gap(self, regime: Regime, jump: int, side: int) -> str:
        """The density of the row that this jump has before (0) or after (1) each gap."""
        writer, gaps, word = self.writer, self.gaps, ("before", "after")[side]
        if (key := (side, gaps.offsets[jump])) not in self._indexes:
            rows = gaps.beside(jump, side) + 1
            self._indexes[key] = writer.indexes(f"row_{word}", rows, gaps.size, about="after a zero")
        value = f"append_row(0, {writer.of(regime)})[{self._indexes[key]}]"
        return writer.define("model", f"vector[{gaps.size}]", word, value)

    def _here(self, name: Name) -> str:
        return f"{self.gaps.graph.code(name)}{HERE}"

    def _define(self, stem: str, value: str) -> str:
        """A vector over one group's gaps."""
        name = self.writer.name(stem)
        self._lines.append(f"vector[n_gaps] {name} = {value};")
        return name

    def _write(self) -> None:
        writer, gaps, lines = self.writer, self.gaps, self._lines
        before = [self._by_gap(regime, jump, 0) for jump, regime in enumerate(self.leading)]
        after = [self._by_gap(regime, -1, 1) for regime in self.trailing]
        firsts = writer.indexes("first_gap", gaps.firsts + np.arange(gaps.count + 1), f"{gaps.groups} + 1")
        lines += [f"int gap_from = {firsts}[j];", f"int gap_to = {firsts}[j + 1] - 1;"]
        lines.append("int n_gaps = gap_to - gap_from + 1;")
        tails = [self._define("rest", f"reverse(cumulative_sum(reverse({name}{HERE})))") for name in after]
        # The log density of all before each gap, by the number of jumps passed.
        reached, found = [self._define("reached", f"cumulative_sum({before[0]}{HERE})")], ""
        for last, jump in enumerate(self.jumps):
            if last and gaps.offsets[last] > gaps.offsets[last - 1]:
                # The rows within the least distance of the jump before.
                earlier = self._by_gap(self.leading[last], last - 1, 0)
                held = self._define("held", f"cumulative_sum({before[last]}{HERE} - {earlier}{HERE})")
                found, *reached = (self._define("with_held", f"{name} + {held}") for name in (found, *reached))
            if last:
                reached.append(name := self._define("reached", f"rep_vector({IMPOSSIBLE}, n_gaps)"))
                step = f"log_sum_exp({name}[g - 1], {found}[g - 1]) + {before[last]}[gap_from + g - 1]"
                lines.append(f"for (g in 2:n_gaps) {name}[g] = {step};")
            ways = []
            for begin, rows in enumerate(reached):
                run = gaps.runs[begin, last]
                if jump is self.jumps[-1]:
                    mixed = [f"{self._here(mix)} .* {tail}" for mix, tail in zip(run.mixing, tails, strict=False)]
                    rows = self._define("all_rows", " + ".join([rows, *(mixed or tails)]))
                ways.append(f"{rows} + {self._here(run.weight)}")
            found = self._define("jump_at", reduce("log_sum_exp({}, {})".format, ways))
        lines.append(f"target += log_sum_exp({found});")
        if self.pick:
            self._write_pick(self.pick, found, rows)
        about = f"{', '.join(jump.point.name for jump in self.jumps)}: summed over the gaps between rows"
        writer.add("model", f"for (j in 1:{gaps.groups}) {{\n{textwrap.indent(chr(10).join(lines), '  ')}\n}}", about)
        if self.needs_mean:
            self._write_prior_of_mean()

    def _write_pick(self, key: str, found: str, rows: str) -> None:
        """Sets each group's place, in the gap that its uniform number picks."""
        writer, gaps, jump = self.writer, self.gaps, self.jumps[0]
        writer.geometry |= Geometry.SMALL_STEPS
        places = self._here(gaps.runs[0, 0].place)
        uniform = gaps.declare_uniform(key, f"picks a gap for {jump.point.name}")
        self.picked = picked = writer.define("model", f"vector[{gaps.groups}]", "picked", about=jump.point.name)
        passed = self._define("passed", f"ceil({uniform}[j] - cumulative_sum(softmax({found})))")
        chosen = self._define("chosen", f"append_row(1, {passed}[1:(n_gaps - 1)]) - {passed}")
        self._lines.append(f"{picked}[j] = dot_product({chosen}, {places});")
        if jump.is_proposed:
            self._lines.append(f"target += -dot_product({chosen}, {rows});  // the true density follows below")

    def _write_prior_of_mean(self) -> None:
        point, writer = self.jumps[0].point, self.writer
        mean = writer.define("model", "real", "cp", f"mean({self.picked})", point.name)
        limits = writer.data("cp_limits", np.array(point.own_range), "2")
        margins = Code(f"{mean} - {limits}[1]"), Code(f"{limits}[2] - {mean}")
        wall(writer, *margins, about=f"the limits of {point.name}")
        add_prior(point, Code(mean), writer)
