"""Samples the slopes before a plateau by the rise that they give, since the plateau's rows fix that rise.

A slope times its segment's length is then nearly constant, which would leave NUTS a thin, curved ridge.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.coefficients import Stretch
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.segmentation import ChangingParameter
from bayesfit.stancode.writer import Guess, Writer

# A length counts as no less than this share of its usual one, so that a vanishing segment makes no funnel.
LEAST = 0.25
# A usual length is at least this share of the axis, even if the search found two change points together.
SHORTEST = 0.01


@dataclass(frozen=True)
class Ramp:
    """A segment before a plateau, and the power of the axis that goes with each of a parameter's coefficients."""

    begin: ChangePoint
    end: ChangePoint
    powers: Floats

    def length(self, places: Guess) -> float:
        return places[self.end.name] - places[self.begin.name]


@dataclass(frozen=True, eq=False)
class SampledByRise:
    """`usual` has the change points' rough places. Those that are `left_out` of Stan's parameters stay there."""

    ramps: list[Ramp]
    usual: Guess
    left_out: list[ChangePoint]

    @classmethod
    def of(
        cls, changing: ChangingParameter, points: list[ChangePoint], usual: Guess, left_out: list[ChangePoint]
    ) -> SampledByRise | None:
        """None if no slope of this parameter ends in a plateau at a sampled change point."""
        pieces, scalars, ramps = changing.node.pieces, changing.coefficients.scalars, []
        sloping = {piece.start for piece in pieces if piece.degree}
        for segment in sorted(k for k in sloping if 0 < k < len(points) and k + 1 not in sloping):
            powers, end = np.zeros(len(scalars)), points[segment]
            for piece in (piece for piece in pieces if piece.start == segment and piece.bends_at(segment)):
                powers[[scalars.index(s) for term in piece.columns for s in term.scalars if s.is_free]] = piece.degree
            if powers.any() and not (end.is_off_axis or end in left_out):
                ramps.append(Ramp(points[segment - 1], end, powers))
        return cls(ramps, usual, left_out) if ramps else None

    def _unit(self, ramp: Ramp) -> float:
        return max(ramp.length(self.usual), SHORTEST * ramp.end.span)

    def _factors(self, known: Guess) -> Floats:
        places = {**self.usual, **known, **{point.name: self.usual[point.name] for point in self.left_out}}
        squares = (((ramp.length(places) / self._unit(ramp)) ** 2 + LEAST**2) / (1 + LEAST**2) for ramp in self.ramps)
        return np.prod([square ** (-r.powers / 2) for r, square in zip(self.ramps, squares, strict=True)], axis=0)

    def stan(self, writer: Writer) -> Stretch:
        size, terms = writer.size("P_stretched", len(self.ramps[0].powers)), []
        for ramp in self.ramps:
            with writer.in_role(f"segment{ramp.end.index + 1}"):
                is_held = ramp.begin in self.left_out
                begin = writer.data("usual_begin", self.usual[ramp.begin.name]) if is_held else writer.of(ramp.begin)
                length = f"({writer.of(ramp.end)} - {begin}) / {writer.data('usual_length', self._unit(ramp))}"
                powers = writer.data("stretch_powers", -ramp.powers / 2, size)
            terms.append(f"{powers} * log((square({length}) + {LEAST**2}) / {1 + LEAST**2})")
        logs = writer.define("transformed parameters", f"vector[{size}]", "log_stretch", " + ".join(terms))
        writer.add("model", f"target += sum({logs});", "slopes before a plateau are sampled by their rise")
        return Stretch(f"exp({logs})", self._factors)
