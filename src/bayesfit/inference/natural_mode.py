"""The posterior's mode on the parameters' own scale, with no Jacobian, and the curvature there."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.density import Density
from bayesfit.errors import InputError
from bayesfit.inference.modes import Mode, examine
from bayesfit.inference.natural import Points, refuse_latents
from bayesfit.inference.prepare import Prepared, prepare

ROUNDS = 30  # of Newton's method at most, since near a bound it only creeps
SETTLED = 1e-4  # in posterior sds, as are the two below
PROBE = 0.05  # a step over which the density must fall, at an interior mode
NUDGE = 1e-4  # a step for first derivatives


def log_jacobian(compiled: CompiledModel) -> Density:
    bare = compiled.jacobian()
    return Density(bare.render(), bare.values)


def results_at(prepared: Prepared, points: Floats) -> Points:
    """The population-level results at unconstrained points."""
    compiled = prepared.compiled
    values = compiled.results(prepared.density.constrain(points), None)
    return {name: values[name] for name in compiled.parameters.names}


class _WithoutJacobian(Density):
    def __init__(self, prepared: Prepared) -> None:
        self.whole, self.jacobian, self.size = prepared.density, log_jacobian(prepared.compiled), prepared.density.size

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        (value, gradient), (added, slope) = self.whole(point), self.jacobian(point)
        return (value - added, gradient - slope) if np.isfinite([value, added]).all() else (-np.inf, 0 * gradient)


@dataclass(frozen=True)
class NaturalMode:
    names: list[str]
    point: Floats
    factor: Floats | None  # (names, dimensions): factor @ factor.T is the covariance. None on a bound or a flat.
    rivals: int  # other modes that hold some of the mass

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.names, self.point.tolist(), strict=True))


def _polished(density: Density, mode: Mode) -> Mode:
    """`examine` stops within a tenth of an sd, so step on from there."""
    point = mode.point
    for _ in range(ROUNDS):
        mode = examine(density, point, mode.axes)
        whitened = mode.factor.T @ density(mode.point)[1]
        steps = (mode.point + share * mode.factor @ whitened for share in (1, 0.3, 0.1, 0.01))
        better = next((step for step in steps if density(step)[0] > mode.log_density), None)
        if better is None:
            break
        point = better
        if np.linalg.norm(whitened) < SETTLED:
            return replace(mode, point=point)
    return mode


def _is_interior(density: Density, mode: Mode) -> bool:
    """Towards a mode on a bound, Stan's coordinates run off to infinity and the density never falls."""
    steps = PROBE * np.concatenate([mode.factor.T, -mode.factor.T])
    drops = np.array([mode.log_density - density(mode.point + step)[0] for step in steps])
    return mode.is_maximum and bool(((drops > 0) & (drops < 1)).all())


def find_natural_mode(compiled: CompiledModel, rng: np.random.Generator, what: str) -> NaturalMode:
    """The program's speed-ups serve here, since none that is allowed moves the mode. `what` is for refusals."""
    refuse_latents(compiled, what)
    prepared = prepare(compiled, rng)
    if prepared.compiled.has_recoveries:
        cause = f"{what} is not available for a model with a jump, whose density has steps in place of a smooth peak"
        raise InputError(cause, compiled.document.key_at("segments"), "Summarize the draws of method: nuts.")
    density = _WithoutJacobian(prepared)
    mode = max((_polished(density, start) for start in prepared.modes), key=lambda found: found.log_density)
    steps = np.concatenate([np.zeros((1, density.size)), NUDGE * mode.factor.T, -NUDGE * mode.factor.T])
    values = results_at(prepared, mode.point + steps)
    centre, ahead, behind = np.split(np.array(list(values.values())), [1, 1 + density.size], axis=1)
    # At a mode the gradient is zero, so the curvature changes scale by the first derivatives alone.
    factor = (ahead - behind) / (2 * NUDGE) if _is_interior(density, mode) else None
    return NaturalMode(list(values), centre[:, 0], factor, len(prepared.modes) - 1)


def posterior_mode(compiled: CompiledModel) -> dict[str, float]:
    """The maximum a posteriori estimate of every result."""
    return find_natural_mode(compiled, np.random.default_rng(0), "the joint mode").values
