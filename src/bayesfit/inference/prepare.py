"""Tunes a model's program and finds where its chains should start."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats, Ints, triangle
from bayesfit.compiler.compiled import Written, write_program
from bayesfit.compiler.exact_fit import noiseless, refuse_if_improper
from bayesfit.compiler.not_finite import explain_not_finite
from bayesfit.engines.density import Density
from bayesfit.engines.interface import Reporter
from bayesfit.errors import InputError, suggest
from bayesfit.inference.modes import Mode, examine, find_modes
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.terms.curvature import row_curvature
from bayesfit.terms.node import Curvature, Node, Tuning
from bayesfit.terms.predictor import Predictor

DENSE_LIMIT = 80  # parameters; beyond it a dense metric costs more than it gives
FULL_HESSIAN_LIMIT = 400
GUIDED_PASSES = 2
STARTS = {True: 3, False: 24}  # by whether the model is regular
NEGLIGIBLE = 1e-4  # a mode's share of the mass
Guess = dict[str, float]  # some results, on the priors' scale


@dataclass(frozen=True)
class Prepared:
    written: Written
    density: Density
    modes: list[Mode]  # those that matter, the heaviest first
    discarded: list[Mode]
    is_at_mode: bool  # False where the joint mode is no guide, and a long warm-up must find the way

    def values_at(self, point: Floats) -> dict[str, Floats]:
        """Every result, as one draw."""
        variables = {name: np.asarray(value)[None] for name, value in self.density.constrain(point).items()}
        return {name: v[:, :] if len(v.shape) > 1 else v for name, v in self.written.results(variables, None).items()}

    def starts(self, chains: int, rng: np.random.Generator) -> Floats:
        """Dispersed about each mode in turn, so that R-hat can see a chain that stays apart."""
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


def _curvatures(model: Model, point: Values) -> dict[Node, Curvature]:
    guided = (n for n in model.nodes if isinstance(n, Predictor) and any(term.is_guided for term in n.terms))
    predictors = dict.fromkeys([*(term.predictor for term in model.group_terms), *guided])
    return {predictor: row_curvature(model, point, predictor) for predictor in predictors}


def _initial(model: Model) -> Guess:
    """The user's starting values, on the priors' scale."""
    document, table = model.document, model.parameters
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
    written: Written,
    density: Density,
    guesses: list[Guess],
    axes: Ints,
    count: int,
    rng: np.random.Generator,
) -> list[Floats]:
    """The guesses, the priors' centres, and points scattered about as widely as the priors."""
    program, scalars = written.program, written.model.parameters.scalars
    points = [density.unconstrain(program.start(guess)) for guess in guesses]
    first = points[0]
    if count > 1:
        centres = {name: scalar.typical()[0] for name, scalar in scalars.items()}
        points += [density.unconstrain(program.start(guess)) for guess in (centres, *program.other_starts)]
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
    model: Model, tuning: Tuning, guesses: list[Guess], count: int, rng: np.random.Generator
) -> tuple[Prepared, list[Floats]]:
    """The program at its first start, and all the starts."""
    written = write_program(model, tuning)
    density = Density(written.code, written.program.values)
    latent = _coordinates(density, written.program.start(guesses[0]), written.program.latent)
    population = np.setdiff1d(np.arange(density.size), latent)
    starts = _candidates(written, density, guesses, population, count, rng) if density.size else []
    if not starts:
        raise explain_not_finite(model, written, guesses[0])
    start = Mode(starts[0], density(starts[0])[0], population, 0.1 * np.eye(len(population)), False)
    return Prepared(written, density, [start], [], False), starts


def check_start(model: Model, tuning: Tuning) -> None:
    """Fails as a fit would if the model is finite nowhere, without the search for modes."""
    _started(model, tuning, [_initial(model)], 2, np.random.default_rng(0))


def _pass(
    model: Model, tuning: Tuning, guesses: list[Guess], count: int, rng: np.random.Generator, reporter: Reporter
) -> Prepared:
    unclimbed, starts = _started(model, tuning, guesses, count, rng)
    written, density, population = unclimbed.written, unclimbed.density, unclimbed.modes[0].axes
    # The joint mode of a plain multilevel program lies in the neck of its funnel.
    if written.program.mode_misleads or (len(population) < density.size and tuning.groups != "guided"):
        return unclimbed
    reported = reporter.steps("Searching for modes", starts)
    modes = find_modes(density, reported, population, has_kinks=written.program.has_kinks)
    likelihood = noiseless(model, unclimbed.values_at(modes[0].point))
    if likelihood:
        refuse_if_improper(model, likelihood, density.size)
    if likelihood or modes[0].is_spike:
        written.program.mode_misleads = True
        return unclimbed
    floor = modes[0].log_mass + np.log(NEGLIGIBLE) if modes[0].is_peak else np.inf
    kept = [m for m in modes[1:] if m.is_peak and m.log_mass > floor]
    discarded = [m for m in modes[1:] if not any(m is other for other in kept)]
    return Prepared(written, density, [modes[0], *kept], discarded, modes[0].is_peak)


def _with_latent_shape(prepared: Prepared) -> Prepared:
    """Curvature over every coordinate, if there are few enough, for the marginal scale of each."""
    size, mode = prepared.density.size, prepared.modes[0]
    if len(mode.axes) == size or size > FULL_HESSIAN_LIMIT or not prepared.is_at_mode:
        return prepared
    whole = examine(prepared.density, mode.point, np.arange(size), prepared.written.program.has_kinks)
    return replace(prepared, modes=[whole, *prepared.modes[1:]]) if whole.is_peak else prepared


def _bases(prepared: Prepared) -> dict[Node, Floats]:
    """For each vector of coefficients, the basis in which it would be a standard normal."""
    mode, bases = prepared.modes[0], {}
    start = prepared.written.program.start({})
    for node, whitening in prepared.written.writer.whitenings.items() if mode.is_peak else ():
        rows = np.searchsorted(mode.axes, _coordinates(prepared.density, start, [whitening.name]))
        bases[node] = whitening.basis @ triangle(mode.root[rows].T).T
    return bases


def _guesses(prepared: Prepared) -> list[Guess]:
    table = prepared.written.model.parameters
    points = (table.centred(prepared.values_at(mode.point)) for mode in prepared.modes)
    return [{name: float(point[name][0]) for name in table.names} for point in points]


def _further_passes(first: Prepared, tuning: Tuning) -> int:
    program, nodes = first.written.program, first.written.model.nodes
    if not tuning.enabled or program.mode_misleads:
        return 0
    if program.latent and tuning.groups == "guided":
        return GUIDED_PASSES
    return len(first.modes) == 1 and (first.density.size > DENSE_LIMIT or any(node.is_tuned for node in nodes))


def prepare(model: Model, tuning: Tuning, rng: np.random.Generator, reporter: Reporter = Reporter()) -> Prepared:
    """Each pass writes the program around what the one before it found, and climbs again from each of its modes.

    An unguided first pass may stop at many places on one ridge, which then turn out to be one mode.
    """
    known = _initial(model)
    prepared = _pass(model, tuning, [known], 1 if known else STARTS[model.is_regular], rng, reporter)
    discarded = prepared.discarded
    for remaining in reversed(range(_further_passes(prepared, tuning))):
        prepared = prepared if remaining else _with_latent_shape(prepared)
        point = prepared.values_at(prepared.modes[0].point)
        tuning = replace(tuning, point=point, curvatures=_curvatures(model, point), bases=_bases(prepared))
        prepared = _pass(model, tuning, _guesses(prepared), 1, rng, reporter)
        discarded = discarded + prepared.discarded
    return replace(_with_latent_shape(prepared), discarded=discarded)
