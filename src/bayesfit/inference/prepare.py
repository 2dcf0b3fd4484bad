"""Compiles a model around its mode, and finds where its chains should start."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats, Ints, triangle
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.compiler.plan import Tuning
from bayesfit.engines.density import Density
from bayesfit.engines.interface import Reporter
from bayesfit.errors import InputError, suggest
from bayesfit.inference.modes import Mode, examine, find_modes
from bayesfit.stancode.writer import Geometry, Guess

DENSE_LIMIT = 80  # parameters; beyond it a dense metric costs more than it gives
FULL_HESSIAN_LIMIT = 400  # parameters; each costs two gradients
LATENT_PILOTS = 2  # the first is written around the raw response, so a second still gains
STARTS = {True: 3, False: 24}  # by whether the model is regular
NEGLIGIBLE = 1e-4  # a mode's share of the mass


@dataclass(frozen=True)
class Prepared:
    compiled: CompiledModel
    density: Density
    modes: list[Mode]  # those that matter, the heaviest first
    discarded: list[Mode]
    is_at_mode: bool  # False where the joint mode is no guide, and a long warm-up must find the way
    mode_misleads: bool = False

    def values_at(self, point: Floats) -> dict[str, Floats]:
        """Gives every result at an unconstrained point, as one draw."""
        return self.values_of(self.density.constrain(point))

    def values_of(self, draw: dict[str, Floats]) -> dict[str, Floats]:
        """Gives every result at one value of each of Stan's variables, as one draw."""
        variables = {name: np.asarray(value)[None] for name, value in draw.items()}
        return {name: v[:, :] if len(v.shape) > 1 else v for name, v in self.compiled.results(variables, None).items()}

    def stated_variances(self) -> Floats | None:
        """The variance of each coordinate, if the program states them all. It beats a noisy estimate of thousands."""
        stated = self.compiled.variances
        if not stated or (start := self.compiled.start({})).keys() - stated.keys():
            return None
        variances = np.ones(self.density.size)
        for name, variance in stated.items():
            variances[_coordinates(self.density, start, [name])] = variance
        return variances

    def starts(self, chains: int, rng: np.random.Generator) -> Floats:
        """Scatters starts about each mode in turn, so that R-hat can see a chain that stays apart."""
        starts = []
        for chain in range(chains):
            mode = self.modes[chain % len(self.modes)]
            candidates = (mode.point + 0.5**k * (mode.draw(rng, 1.5) - mode.point) for k in range(30))
            floor = mode.log_density - 10 - 3 * len(mode.point)
            starts.append(next((point for point in candidates if self.density(point)[0] > floor), mode.point))
        return np.array(starts)


def _coordinates(density: Density, start: dict[str, Floats], names: list[str]) -> Ints:
    """Where these unbounded parameters lie in the unconstrained vector."""
    moved = density.unconstrain(start | {name: start[name] + 1 for name in names})
    return np.flatnonzero(moved != density.unconstrain(start))


def _initial(compiled: CompiledModel) -> Guess:
    """The user's starting values, on the priors' scale."""
    document, table = compiled.document, compiled.parameters
    given = dict(document.spec.sampler.init)
    for name, value in given.items():
        where = document.key_at("sampler", "init", name)
        if name not in table.names:
            raise InputError(f'no parameter named "{name}"', where, suggest(name, table.names, "The parameters are"))
        scalar = table.scalars.get(name)
        if scalar and not (scalar.is_fixed or scalar.referents or scalar.centring):
            low, high = scalar.bounds({})
            if not low < value < high:
                raise InputError(f"{name} cannot start at {value:g}", where, f"It lies between {low:g} and {high:g}.")
    centred = table.centred(dict.fromkeys(table.names, 0.0) | given)
    return {name: float(centred[name]) for name in given}


def _candidates(
    compiled: CompiledModel,
    density: Density,
    guesses: list[Guess],
    axes: Ints,
    count: int,
    rng: np.random.Generator,
) -> list[Floats]:
    """The guesses, the priors' centres, and points scattered about as widely as the priors."""
    scalars = compiled.parameters.scalars
    points = [density.unconstrain(compiled.start(guess)) for guess in guesses]
    first = points[0]
    if count > 1:
        centres = {name: scalar.typical(compiled.plan.guesses)[0] for name, scalar in scalars.items()}
        points += [density.unconstrain(compiled.start(guess)) for guess in (centres, *compiled.other_starts)]
    points = [point for point in points if np.isfinite(density(point)[0])]
    for attempt in range(200):
        if len(points) >= count:
            break
        point = first.copy()
        point[axes] += rng.standard_normal(len(axes)) * (0.5, 1, 1, 2)[attempt % 4]
        if np.isfinite(density(point)[0]):
            points.append(point)
    return points


def _started(
    compiled: CompiledModel, guesses: list[Guess], count: int, rng: np.random.Generator
) -> tuple[Prepared, list[Floats]]:
    """The program at its first start, and all the starts."""
    density = Density(compiled.code, compiled.data)
    latent = _coordinates(density, compiled.start(guesses[0]), compiled.latent)
    population = np.setdiff1d(np.arange(density.size), latent)
    starts = _candidates(compiled, density, guesses, population, count, rng) if density.size else []
    if not starts:
        raise compiled.why_not_finite(guesses[0])
    start = Mode(starts[0], density(starts[0])[0], population, 0.1 * np.eye(len(population)), False)
    return Prepared(compiled, density, [start], [], False, Geometry.MISLEADING_MODE in compiled.geometry), starts


def check_start(compiled: CompiledModel) -> None:
    """Fails as a fit would if the model is finite nowhere, without the search for modes."""
    _started(compiled, [_initial(compiled)], 2, np.random.default_rng(0))


def _search(
    compiled: CompiledModel, guesses: list[Guess], count: int, rng: np.random.Generator, reporter: Reporter
) -> Prepared:
    at_start, starts = _started(compiled, guesses, count, rng)
    density, population = at_start.density, at_start.modes[0].axes
    # The joint mode of a plain multilevel program lies in the neck of its funnel.
    if at_start.mode_misleads or (
        len(population) < density.size and compiled.tuning.latents != "partially non-centred"
    ):
        return at_start
    reported = reporter.steps("Searching for modes", starts)
    modes = find_modes(density, reported, population, has_kinks=Geometry.KINKS in compiled.geometry)
    if compiled.is_noiseless(at_start.values_at(modes[0].point), density.size) or modes[0].is_spike:
        return replace(at_start, mode_misleads=True)
    floor = modes[0].log_mass + np.log(NEGLIGIBLE) if modes[0].is_maximum else np.inf
    kept = [m for m in modes[1:] if m.is_maximum and m.log_mass > floor]
    discarded = [m for m in modes[1:] if not any(m is other for other in kept)]
    return Prepared(compiled, density, [modes[0], *kept], discarded, modes[0].is_maximum)


def _with_latent_shape(prepared: Prepared) -> Prepared:
    """Curvature over every coordinate, if there are few enough, for the marginal scale of each."""
    size, mode = prepared.density.size, prepared.modes[0]
    if len(mode.axes) == size or size > FULL_HESSIAN_LIMIT or not prepared.is_at_mode:
        return prepared
    whole = examine(prepared.density, mode.point, np.arange(size), Geometry.KINKS in prepared.compiled.geometry)
    return replace(prepared, modes=[whole, *prepared.modes[1:]]) if whole.is_maximum else prepared


def _bases(prepared: Prepared) -> dict[Hashable, Floats]:
    """Gives each vector of coefficients the basis in which it would be a standard normal."""
    mode, bases = prepared.modes[0], {}
    start = prepared.compiled.start({})
    for part, (name, basis) in prepared.compiled.whitenings.items() if mode.is_maximum else ():
        rows = np.searchsorted(mode.axes, _coordinates(prepared.density, start, [name]))
        bases[part] = basis @ triangle(mode.factor[rows].T).T
    return bases


def _guess(compiled: CompiledModel, point: dict[str, Floats]) -> Guess:
    centred = compiled.parameters.centred(point)
    return {name: float(centred[name][0]) for name in compiled.parameters.names}


def _further_pilots(first: Prepared) -> int:
    compiled = first.compiled
    if not compiled.tuning.enabled or first.mode_misleads:
        return 0
    if compiled.latent and compiled.tuning.latents == "partially non-centred":
        return LATENT_PILOTS
    return len(first.modes) == 1 and (first.density.size > DENSE_LIMIT or Geometry.NEEDS_PILOT in compiled.geometry)


def prepare(compiled: CompiledModel, rng: np.random.Generator, reporter: Reporter = Reporter()) -> Prepared:
    """Each pilot writes the program around what the one before it found, and optimises again from each of its modes.

    The first, written around a guess, may stop at many places on one ridge, which then turn out to be one mode.
    """
    known = _initial(compiled)
    prepared = _search(compiled, [known], 1 if known else STARTS[compiled.is_regular], rng, reporter)
    discarded = prepared.discarded
    for remaining in reversed(range(_further_pilots(prepared))):
        prepared = prepared if remaining else _with_latent_shape(prepared)
        point = prepared.values_at(prepared.modes[0].point)
        compiled = compiled.recompiled(compiled.tuning, point, _bases(prepared))
        guesses = [_guess(compiled, prepared.values_at(mode.point)) for mode in prepared.modes]
        prepared = _search(compiled, guesses, 1, rng, reporter)
        discarded = discarded + prepared.discarded
    return replace(_with_latent_shape(prepared), discarded=discarded)


def prepare_around(
    compiled: CompiledModel, tuning: Tuning, draw: dict[str, Floats], rng: np.random.Generator, reporter: Reporter
) -> Prepared:
    """The program under another tuning, with a draw of the posterior as its pilot and its start."""
    return _with_latent_shape(_search(compiled.recompiled(tuning, draw), [_guess(compiled, draw)], 1, rng, reporter))
