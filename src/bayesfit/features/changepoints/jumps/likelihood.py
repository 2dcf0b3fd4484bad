"""The likelihoods of segment models. They differ from the usual ones only in how Stan is given their jumps."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from bayesfit.arrays import Bools
from bayesfit.data.design import CHUNK_CELLS
from bayesfit.features.changepoints.design import Part
from bayesfit.features.changepoints.jumps.drawn import draw_jumps, moved_coefficients
from bayesfit.features.changepoints.jumps.plan import Jump, plan_jumps, plan_serial_jumps
from bayesfit.features.changepoints.jumps.regimes import Regime, SerialRegime
from bayesfit.features.changepoints.jumps.summed import JumpSum, RegimeOf
from bayesfit.features.changepoints.layout import MEAN, Layout
from bayesfit.features.changepoints.sampled import PASSABLE, wall
from bayesfit.features.series.lags import SIGNS
from bayesfit.features.series.likelihood import Autocorrelated
from bayesfit.features.series.one_step import Rule, partial_nodes
from bayesfit.features.series.series import Series
from bayesfit.likelihoods.likelihood import Likelihood, guards
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.node import Node, Scope


def _write_jumps(writer: Writer, layout: Layout, plan: tuple[list[Jump], list[Jump]], regime_of: RegimeOf) -> bool:
    """Declares the model's parameters, and says whether the rows' density is written too."""
    program, (summed, proposed) = writer.program, plan
    unknown = [jump.point for jump in summed + proposed]
    layout.declare(writer, unknown)
    writer.recoveries += [layout.held_future] if layout.future else []
    sampled = [point for point in layout.fitted if point not in unknown and (point.shifts or not point.is_fixed)]
    if sampled or proposed or any(point.shifts for point in unknown):
        writer.geometry |= Geometry.KINKS
    if any(layout.is_stepped(point) for point in sampled):
        writer.geometry |= Geometry.STEPS | Geometry.MISLEADING_MODE
    for places in layout.start.rivals:
        known = layout.guesses(places)
        for jump in summed:
            known |= moved_coefficients(jump, known, jump.anchor - known[jump.point.name])
        program.other_starts.append({name: at + layout.table.scalars[name].offset(known) for name, at in known.items()})
    for jumps in filter(None, [*([jump] for jump in proposed), summed]):
        jump_sum, points = JumpSum(writer, layout, jumps, unknown, regime_of), [jump.point for jump in jumps]
        jump_sum.write()
        writer.recoveries.append(partial(draw_jumps, jump_sum))
        route = "summed out" if jumps is summed else "proposed from a sum"
        writer.used(f"jumps {route}: {', '.join(point.name for point in points)}")
        unknown = [point for point in unknown if point not in points]
    writer.recoveries += [layout.drawn_future] if layout.future else []
    return bool(summed)


class Segmented(Likelihood):
    def __init__(self, plain: Likelihood, layout: Layout) -> None:
        super().__init__(plain.response, plain.family, plain.link, plain.inputs, plain.quantities)
        self.layout = layout

    @property
    def is_quadratic(self) -> bool:
        """In the mean's predictor."""
        return self.is_normal and self.link.name == "identity"

    @property
    def extrapolates(self) -> bool:
        """Whether a segment's mean is valid on other segments' rows too, as summing needs it to be."""
        pieces = self.layout.parameters[MEAN].node.pieces
        terms = [term for piece in pieces for term in piece.node.inputs() or [piece.node]]
        is_level = all(isinstance(term, Part) and term.is_scalar for term in terms)
        return not guards(self.family) or (is_level and not any(piece.degree for piece in pieces))

    def stan(self, writer: Writer) -> None:
        plan = plan_jumps(self.layout, self.is_quadratic) if writer.tuning.enabled and self.extrapolates else ([], [])
        if not _write_jumps(writer, self.layout, plan, lambda segments, places, _: Regime(self, segments, places)):
            super().stan(writer)


class SerialSegmented(Autocorrelated):
    """`sloping` holds the kinds of lag whose coefficients have formulas, which no prior keeps in their region."""

    def __init__(
        self, plain: Segmented, series: Series, lags: Mapping[str, Sequence[Node]], sloping: Collection[str]
    ) -> None:
        super().__init__(plain, series, lags["ar"], lags["ma"])
        self.layout, self.is_quadratic = plain.layout, plain.is_quadratic
        signed = ([Rule("lag", f"{SIGNS[kind]} * x", x=node) for node in lags[kind]] for kind in sloping)
        partials = [node for nodes in signed for node in partial_nodes(nodes)]
        # Each is negative on a row that lies outside the region.
        self.rooms: list[Node] = [Rule("room", "1 - abs(k)", k=node) for node in partials]
        self.rooms += [] if series.step.is_whole else partials
        if self.rooms and series.is_exact:
            self.layout.table.conditions.append(self._is_stationary)

    def _is_stationary(self, values: Values) -> Bools:
        """On every fitted row."""
        draws = len(next(iter(values.values())))
        whole, found, step = (
            Scope(values, self.series.rows, draws),
            np.ones(draws, dtype=bool),
            CHUNK_CELLS // draws + 1,
        )
        for part in (whole.chunk(slice(start, start + step)) for start in range(0, len(whole.rows), step)):
            for room in self.rooms:
                found &= (np.broadcast_to(part.of(room), part.shape) >= 0).all(axis=1)
        return found

    def stan(self, writer: Writer) -> None:
        is_exact = self.process.is_first_order and not self.rooms
        plan = plan_serial_jumps(self.layout, self.is_quadratic, is_exact) if writer.tuning.enabled else ([], [])
        if not _write_jumps(writer, self.layout, plan, partial(SerialRegime, self.plain, self.process, is_exact)):
            super().stan(writer)
        if self.rooms:
            wall(writer.program, *map(writer.of, self.rooms), height=PASSABLE)
