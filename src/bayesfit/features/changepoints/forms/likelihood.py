"""The form of a segment model's likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from bayesfit.features.changepoints.forms.points import FuturePoint, wall
from bayesfit.features.changepoints.jumps.drawn import draw_jumps
from bayesfit.features.changepoints.jumps.summed import JumpSum, LeftOut
from bayesfit.features.changepoints.segmentation import Segmentation
from bayesfit.stancode.writer import Geometry, Part, Writer

# NUTS never stops beyond a wall of this height, but its paths may pass there without being called divergent.
PASSABLE = 500.0


@dataclass(frozen=True, eq=False)
class SegmentDensity:
    """Writes the sums over jumps. Unless one of those holds the rows' true density, the form `by_row` adds it."""

    segmentation: Segmentation
    sums: list[JumpSum]
    future: list[FuturePoint]
    by_row: Part[None]

    @classmethod
    def of(cls, segmentation: Segmentation, forms: Mapping[Any, Part[Any]], by_row: Part[None]) -> SegmentDensity:
        """For change points that have these forms."""
        own = [forms.get(point) for point in segmentation.points]
        sums = dict.fromkeys(form.jump_sum for form in own if isinstance(form, LeftOut))
        future = [form for form in own if isinstance(form, FuturePoint)]
        return cls(segmentation, sorted(sums, key=lambda each: not each.is_proposal), future, by_row)

    def _geometry(self) -> Geometry:
        left_out = [point for each in self.sums for point in each.points]
        sampled = [p for p in self.segmentation.fitted if p not in left_out and (p.shifts or not p.is_fixed)]
        if any(map(self.segmentation.is_stepped, sampled)):
            return Geometry.KINKS | Geometry.STEPS | Geometry.MISLEADING_MODE
        has_kinks = sampled or any(each.is_proposal for each in self.sums) or any(point.shifts for point in left_out)
        return Geometry.KINKS if has_kinks else Geometry.SMOOTH

    def stan(self, writer: Writer) -> None:
        writer.geometry |= self._geometry()
        written = [writer.of(each) for each in self.sums]
        writer.recoveries += [point.held for point in self.future]
        writer.recoveries += [partial(draw_jumps, each) for each in written]
        writer.recoveries += [point.drawn for point in self.future]
        if all(each.is_proposal for each in self.sums):
            writer.of(self.by_row)
        if margins := self.segmentation.margins:
            wall(writer, *map(writer.of, margins), about="the lags are stationary on every row", height=PASSABLE)
