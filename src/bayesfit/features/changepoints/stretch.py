"""Samples the slopes before a plateau by the rise that they give, since the plateau's rows fix that rise.

A slope times its segment's length is then nearly constant, which would leave NUTS a thin, curved ridge.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.coefficients import Stretch
from bayesfit.features.changepoints.design import Part
from bayesfit.features.changepoints.parameters import ChangePoint
from bayesfit.features.changepoints.piecewise import Piece
from bayesfit.parameters.scalar import Scalar
from bayesfit.stancode.writer import Writer

# A length counts as no less than this share of its usual one, so that a vanishing segment makes no funnel.
LEAST = 0.25


@dataclass(frozen=True)
class Ramp:
    """A segment before a plateau, and the power of the axis that goes with each of a parameter's coefficients."""

    begin: ChangePoint
    end: ChangePoint
    powers: Floats


def find_ramps(pieces: list[Piece], scalars: list[Scalar], points: list[ChangePoint]) -> list[Ramp]:
    sloping, found = {piece.start for piece in pieces if piece.degree}, []
    for segment in sorted(k for k in sloping if 0 < k < len(points) and k + 1 not in sloping):
        powers = np.zeros(len(scalars))
        for piece in (piece for piece in pieces if piece.start == segment and piece.bends_at(segment)):
            own = (scalar for term in piece.node.inputs() if isinstance(term, Part) for scalar in term.scalars)
            powers[[scalars.index(scalar) for scalar in own if scalar.is_free]] = piece.degree
        found += [Ramp(points[segment - 1], points[segment], powers)] if powers.any() else []
    return found


def stretch(writer: Writer, ramps: list[Ramp], centres: Floats, summed: Collection[ChangePoint]) -> Stretch:
    """Change points that are `summed` stay at their centres."""
    program, terms = writer.program, []
    size = program.size("P_stretched", len(ramps[0].powers))
    usual = {
        point: writer.pilot.estimates.get(point.name, centres[point.index]) for r in ramps for point in (r.begin, r.end)
    }

    def unit(ramp: Ramp) -> float:
        return max(usual[ramp.end] - usual[ramp.begin], ramp.end.span / 100)

    def at(known: Mapping[str, float]) -> Floats:
        places = {point: near if point in summed else known.get(point.name, near) for point, near in usual.items()}
        squares = ((((places[r.end] - places[r.begin]) / unit(r)) ** 2 + LEAST**2) / (1 + LEAST**2) for r in ramps)
        return np.prod([square ** (-ramp.powers / 2) for ramp, square in zip(ramps, squares, strict=True)], axis=0)

    for ramp in ramps:
        begin, end = (
            program.data("anchor", usual[p]) if p in summed else program.of(p) for p in (ramp.begin, ramp.end)
        )
        length = f"({end} - {begin}) / {program.data('ramp_length', unit(ramp))}"
        powers = program.data("ramp_powers", -ramp.powers / 2, size)
        terms.append(f"{powers} * log((square({length}) + {LEAST**2}) / {1 + LEAST**2})")
    logs = program.define("transformed parameters", f"vector[{size}]", "log_stretch", " + ".join(terms))
    program.add("model", f"target += sum({logs});", "slopes before a plateau are sampled by their rise")
    return Stretch(f"exp({logs})", at)
