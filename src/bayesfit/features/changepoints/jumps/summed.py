"""Sums jumps out in Stan, by the forward algorithm over the gaps between rows."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Collection, Mapping
from functools import reduce

import numpy as np

from bayesfit.features.changepoints.jumps.cells import IMPOSSIBLE, Cells
from bayesfit.features.changepoints.jumps.plan import Jump
from bayesfit.features.changepoints.jumps.regimes import Regime
from bayesfit.features.changepoints.layout import Layout
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.sampled import wall
from bayesfit.formula.tree import Number, Tree
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.node import Node

# From the segments, what stands in for unknown change points, and the segments before the last jump passed.
RegimeOf = Callable[[range, Mapping[str, Node], range | None], Regime]
HERE = "[gap_from:gap_to]"


class JumpSum:
    """`unknown` are the change points that Stan has no value for at this stage, these jumps among them."""

    def __init__(
        self, writer: Writer, layout: Layout, jumps: list[Jump], unknown: Collection[ChangePoint], regime_of: RegimeOf
    ) -> None:
        self.writer, self.program, self.jumps, last = writer, writer.program, jumps, jumps[-1]
        self.cells = Cells(writer, layout, jumps, unknown)
        bounds = [0, *(jump.point.index + 1 for jump in jumps), len(layout.segments)]
        spans = list(itertools.starmap(range, itertools.pairwise(bounds)))
        anchors = {name: node for point in unknown for name, node in layout.pinned(point).items()}
        # One before each jump, and then the last at each of its jump's knots.
        self.leading = [regime_of(span, anchors, spans[r - 1] if r else None) for r, span in enumerate(spans[:-1])]
        self.trailing = [regime_of(spans[-1], anchors | layout.pinned(last.point, k), spans[-2]) for k in last.knots]
        # A varying jump's prior is on the mean of its groups' places, which Stan knows only by picking their gaps.
        self.needs_mean = bool(last.point.shifts) and not last.point.is_flat
        self.pick = f"`pick of {last.point.name}" if self.needs_mean or last.is_proposed else None
        self._pick_code = self.cells.uniform(self.pick, f"picks a gap for {last.point.name}") if self.pick else str
        self._lines: list[str] = []

    def _by_gap(self, regime: Regime, jump: int, side: int) -> str:
        """The density of the row that this jump has before (0) or after (1) each gap."""
        program, cells, word = self.program, self.cells, ("before", "after")[side]
        index = program.once(
            (cells, side, cells.offsets[jump]),
            lambda: program.indexes(f"row_{word}", cells.beside(jump, side) + 1, cells.size, about="after a zero"),
        )
        densities = program.once(regime, lambda: regime.stan(self.writer))
        return program.define("model", f"vector[{cells.size}]", word, f"append_row(0, {densities})[{index}]")

    def _here(self, tree: Tree) -> str:
        return f"{self.cells.ledger.code(tree)}{HERE}"

    def _define(self, stem: str, value: str) -> str:
        """A vector over one group's gaps."""
        name = self.program.name(stem)
        self._lines.append(f"vector[n_gaps] {name} = {value};")
        return name

    def write(self) -> None:
        program, cells, lines = self.program, self.cells, self._lines
        before = [self._by_gap(regime, jump, 0) for jump, regime in enumerate(self.leading)]
        after = [self._by_gap(regime, -1, 1) for regime in self.trailing]
        firsts = program.indexes("first_gap", cells.firsts + np.arange(cells.count + 1), f"{cells.groups} + 1")
        lines += [f"int gap_from = {firsts}[j];", f"int gap_to = {firsts}[j + 1] - 1;"]
        lines.append("int n_gaps = gap_to - gap_from + 1;")
        tails = [self._define("rest", f"reverse(cumulative_sum(reverse({name}{HERE})))") for name in after]
        # The log density of all before each gap, by the number of jumps passed.
        reached, found = [self._define("reached", f"cumulative_sum({before[0]}{HERE})")], ""
        for last, jump in enumerate(self.jumps):
            if last and cells.offsets[last] > cells.offsets[last - 1]:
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
                run = cells.runs[begin, last]
                if jump is self.jumps[-1]:
                    mixed = zip(run.mixing, tails, strict=True)
                    parts = (tail if mix == Number(1) else f"{self._here(mix)} .* {tail}" for mix, tail in mixed)
                    rows = self._define("all_rows", " + ".join([rows, *parts]))
                ways.append(f"{rows} + {self._here(run.weight)}")
            found = self._define("jump_at", reduce("log_sum_exp({}, {})".format, ways))
        lines.append(f"target += log_sum_exp({found});")
        picked = self._picked(found, rows) if self.pick else None
        about = f"{', '.join(jump.point.name for jump in self.jumps)}: summed over the gaps between rows"
        program.add("model", f"for (j in 1:{cells.groups}) {{\n{textwrap.indent(chr(10).join(lines), '  ')}\n}}", about)
        if picked and self.needs_mean:
            self._prior_of_mean(picked)

    def _picked(self, found: str, rows: str) -> str:
        """Each group's place, in the gap that its uniform number picks."""
        program, cells, jump = self.program, self.cells, self.jumps[0]
        program.geometry |= Geometry.SMALL_STEPS
        places = self._here(cells.runs[0, 0].place)
        picked = program.define("model", f"vector[{cells.groups}]", "picked", about=jump.point.name)
        passed = self._define("passed", f"ceil({self._pick_code()}[j] - cumulative_sum(softmax({found})))")
        chosen = self._define("chosen", f"append_row(1, {passed}[1:(n_gaps - 1)]) - {passed}")
        self._lines.append(f"{picked}[j] = dot_product({chosen}, {places});")
        if jump.is_proposed:
            self._lines.append(f"target += -dot_product({chosen}, {rows});  // the true density follows below")
            program.once((jump.point, "places"), lambda: Code(picked, True) if cells.grouping else Code(f"{picked}[1]"))
        return picked

    def _prior_of_mean(self, picked: str) -> None:
        point, ledger, program = self.jumps[0].point, self.cells.ledger, self.program
        mean = program.define("model", "real", "cp", f"mean({picked})", point.name)
        limits = program.data("cp_limits", np.array(point.own_range), "2")
        wall(program, Code(f"{mean} - {limits}[1]"), Code(f"{limits}[2] - {mean}"))
        if (kernel := point.kernel(ledger.given("`mean", lambda: Code(mean)))) != Number(0):
            density = ledger.define("cp_density", ledger.of_prior(kernel, point))
            program.add("model", f"target += {ledger.code(density)};")
