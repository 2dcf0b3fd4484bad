"""Modes of a density and the curvature around them, on Stan's unconstrained scale."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.engines.density import Density

NEWTON_STEPS, SECANT_STEPS = 6, 5  # the most; from an optimiser's end point, one or two usually do
Sizes = tuple[float, ...]
SMALL, WIDE = (1e-3, 1e-6, 1e-9), (1.0, 0.3, 0.03)  # steps for differences, each tried if the last has no density
CLEARLY_HIGHER = 10  # in log density
SAME_MODE = 1.0  # in posterior sds


@dataclass(frozen=True)
class Mode:
    point: Floats
    log_density: float
    axes: Ints  # the coordinates that `factor` covers; the others are near a standard normal
    factor: Floats  # factor @ factor.T is their covariance
    is_maximum: bool  # False if some direction is flat or curves upward, so that `factor` is a guess
    is_spike: bool = False  # still rising without end, as where a mixture's class shrinks onto tied rows

    @property
    def log_mass(self) -> float:
        return self.log_density + float(np.linalg.slogdet(self.factor)[1])

    @property
    def variances(self) -> Floats:
        variances = np.ones(len(self.point))
        variances[self.axes] = (self.factor**2).sum(axis=1)
        return variances

    def distance(self, point: Floats) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.factor, (point - self.point)[self.axes])))

    def draw(self, rng: np.random.Generator, spread: float) -> Floats:
        step = rng.standard_normal(len(self.point))
        step[self.axes] = spread * self.factor @ step[self.axes]
        return self.point + step


def _curvature(density: Density, point: Floats, axes: Ints, factor: Floats, sizes: Sizes = SMALL) -> Floats | None:
    """Gives minus the Hessian in the basis `factor`, by central differences of the gradient."""
    rows = []
    for direction in factor.T:
        for size in sizes:
            step = np.zeros(len(point))
            step[axes] = size * direction
            (below, behind), (above, ahead) = density(point - step), density(point + step)
            if np.isfinite(below + above):
                rows.append((behind - ahead)[axes] / (2 * size))
                break
        else:
            return None
    matrix = np.array(rows) @ factor
    return (matrix + matrix.T) / 2


def _widened(density: Density, mode: Mode) -> Mode:
    """Measures the curvature over an sd each way. An optimiser ends on a kink, where a small step finds too much."""
    factor, is_maximum = mode.factor, mode.is_maximum
    for _ in range(SECANT_STEPS):
        curvature = _curvature(density, mode.point, mode.axes, factor, WIDE)
        if curvature is None:
            break
        roots, directions = np.linalg.eigh(curvature)
        is_maximum = bool(roots[0] > 0)
        factor = factor @ (directions / np.sqrt(np.abs(roots).clip(0.02)))
        if roots[0] > 0.5 and roots[-1] < 2:
            break
    return replace(mode, factor=factor, is_maximum=is_maximum)


def examine(density: Density, point: Floats, axes: Ints, has_kinks: bool = False) -> Mode:
    """Polishes an optimiser's end point by Newton's method, which also finds the covariance there.

    Each step works in the basis that the last one found, so that scales of any size keep their digits.
    """
    factor, is_maximum = np.eye(len(axes)), False
    value, gradient = density(point)
    for _ in range(NEWTON_STEPS if len(axes) else 0):
        curvature = _curvature(density, point, axes, factor)
        if curvature is None:
            break
        sizes = np.sqrt(np.maximum(np.abs(np.diag(curvature)), 1e-12))
        roots, directions = np.linalg.eigh(curvature / np.outer(sizes, sizes))
        is_maximum = bool(roots[0] > 0)
        factor = factor @ (directions / sizes[:, None] / np.sqrt(np.maximum(np.abs(roots), 1e-10)))
        whitened = factor.T @ gradient[axes]
        settled = is_maximum and sizes.max() < 300 and roots[0] > 1e-5
        if settled and whitened @ whitened < 1e-2:
            break
        for share in (1, 0.3, 0.1, 0.01):
            moved = point.copy()
            moved[axes] += share * factor @ whitened
            if (reached := density(moved))[0] > value:
                point, (value, gradient) = moved, reached
                break
    mode = Mode(point, value, axes, factor, is_maximum)
    if has_kinks and len(axes):
        return _widened(density, mode)
    is_spike = np.sum((factor.T @ gradient[axes]) ** 2) > 100 + len(axes)
    return replace(mode, is_maximum=False, is_spike=True) if is_spike else mode


def find_modes(
    density: Density, starts: Iterable[Floats], axes: Ints, reach: float = 50, has_kinks: bool = False
) -> list[Mode]:
    """The distinct modes that the starts lead to, by falling mass.

    An end point over `reach` below the best in log density is listed with the best one's shape.
    """
    ends = [(start if (end := density.climb(start)) is None else end) for start in starts]
    heights = [density(end)[0] for end in ends]
    modes: list[Mode] = []
    for height, end in sorted(zip(heights, ends, strict=True), key=lambda pair: -pair[0]):
        proper = [mode for mode in modes if not mode.is_spike]
        if not np.isfinite(height) or any(mode.distance(end) < SAME_MODE for mode in modes if mode.is_maximum):
            continue
        if proper and height < proper[0].log_density - reach - len(axes):
            modes.append(Mode(end, height, axes, proper[0].factor, False))
            continue
        found = examine(density, end, axes, has_kinks)
        if not any(mode.distance(found.point) < SAME_MODE for mode in modes if mode.is_maximum):
            modes.append(found)
    highest = max((mode.log_density for mode in modes if mode.is_maximum), default=-np.inf)

    def precedence(mode: Mode) -> tuple[int, float]:
        """Flat directions would feign mass, so what is no maximum comes first only if it stands far above them all."""
        if mode.is_maximum:
            return 1, -mode.log_mass
        is_plateau = not mode.is_spike and mode.log_density > highest + CLEARLY_HIGHER + len(axes)
        return (0 if is_plateau else 2 + mode.is_spike), -mode.log_density

    return sorted(modes, key=precedence)
