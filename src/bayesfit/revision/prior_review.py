"""Widens the default priors that move a posterior, where the data can hold it without them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import BayesfitError, listing
from bayesfit.inference.result import Result
from bayesfit.model.model import Model
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.widening import (
    MOST_SHIFT,
    MOST_STRETCH,
    can_widen,
    centre_and_scale,
    penalty,
    standardised,
    widened,
    width_key,
)
from bayesfit.revision import prior_influence as influence
from bayesfit.terms.node import Value

# What a widened prior may do to the draws at hand, in sds. It is small, since the posterior will spread.
SLIGHT_SHIFT, MOST_POWER = 0.015, 12
# Under priors this much wider, the mode has an sd of over so many times its size if the likelihood rises for ever.
FLAT_WIDTH, RUNAWAY = 1e5, 3
FLAT_DRAWS = 1000  # from the normal approximation under those priors
FAR = 1e4  # times a parameter's size: where a plateau is sought, beyond any peak that a narrow prior hides
# A posterior whose sd is over this share of a widened prior's has only spread to fill it.
FILLS = 0.3
# A spread this many times the expected one comes from a tail that the data hardly hold.
HEAVY_TAIL = 4
HELD_BACK = 1  # sds between a posterior mean and the mode under flat priors, beyond what skew alone would explain
SHOWN = 6  # names in a message


def _defaults(model: Model) -> list[Scalar]:
    return [s for s in model.parameters.scalars.values() if s.key is None and can_widen(s.prior)]


def open_defaults(model: Model) -> list[Scalar]:
    """The parameters whose priors a fit may widen."""
    return [scalar for scalar in _defaults(model) if scalar not in model.parameters.never_widened]


def _is_location(scalar: Scalar) -> bool:
    return not scalar.limits(0) and not scalar.limits(1)


def _spread(scalar: Scalar, values: Floats) -> float:
    """The sd, or for a positive parameter its ratio to the median, which stays as it is if the parameter grows."""
    return float(values.std() / (1 if _is_location(scalar) else abs(np.median(values))))


def width_of(model: Model, parameter: Parameter) -> float:
    """Gives the factor by which a parameter's default prior was widened."""
    return float(model.steps.fitted_state.entries.get(width_key(parameter), 1))


def _factor(scalar: Scalar, samples: list[Floats]) -> float:
    """The least that frees these draws. It is a power of ten, so that the seed seldom changes it."""
    has_scale = standardised(scalar.prior, samples[0]) is not None  # others would soon reach absurd values
    for power in range(1, MOST_POWER if has_scale else 2):
        prior = widened(scalar.prior, 10.0**power)
        if all(penalty(prior, values).std() < SLIGHT_SHIFT for values in samples):
            break
    return 10.0**power


def _far_step(scalar: Scalar, values: Floats) -> float:
    """A step far out, on the side that the prior pushes back from."""
    middle = float(np.median(values))
    if not _is_location(scalar):
        return FAR * middle
    centre, scale = centre_and_scale(scalar.prior)
    return math.copysign(FAR * max(scale, abs(middle - centre)), middle - centre)


def _runs_away(scalar: Scalar, mode: float, sd: float) -> bool:
    """Whether a location's mode has run off under an all but flat prior."""
    centre, beside = np.ravel(standardised(scalar.prior, np.array([mode, mode + sd])))  # type: ignore[arg-type]
    return not beside - centre < RUNAWAY * max(1, abs(centre))


@dataclass
class PriorReview:
    """Each method gives entries for the model's `FittedState`. `build` makes the present model with some more."""

    build: Callable[[dict[str, Any]], Model]
    unbounded: set[str] = field(default_factory=set)  # the parameters that are known to need their default
    failed: set[str] = field(default_factory=set)  # those of them under whose wider prior a fit failed
    expected_spreads: dict[str, float] = field(default_factory=dict)  # roughly, under wider priors
    flat: dict[str, Floats] | None = None  # rough draws under flat priors, of the locations that the data bound

    def _open(self, model: Model) -> list[Scalar]:
        return [scalar for scalar in open_defaults(model) if scalar.name not in self.unbounded]

    def widenings(self, model: Model, result: Result) -> dict[str, float]:
        if not result.diagnostics.trustworthy:
            return {}
        self.unbounded |= {scalar.name for node in model.nodes for scalar in node.unbounded(result.values)}
        draws, scalars = model.parameters.centred(result.values), self._open(model)
        # One that is already wide has passed `retractions`, and only the stray draws of a heavy tail are left.
        scalars = [s for s in scalars if width_of(model, s) == 1 or influence.shift([s], draws) > MOST_SHIFT]
        found = influence.influential(scalars, draws)
        if self.flat is None and any(map(_is_location, found)):
            self.flat = self._under_flat_priors(model, result)
            self.expected_spreads |= {name: float(values.std()) for name, values in self.flat.items()}
            # These would show only in the next fit, as an intercept does once its slope is set free.
            found += influence.influential([s for s in scalars if s.name in self.flat], self.flat)
        read_directly = {node.scalar for node in model.nodes if isinstance(node, Value) and not node.scalar.centring}
        for scalar in (scalar for scalar in dict.fromkeys(found) if scalar.name not in self.unbounded):
            # The likelihood of a mixture, or of extra zeros, may have a peak and yet stay high beyond it.
            # That of a scale always falls, and an sd of deviations is no part of it.
            is_shape = scalar in read_directly and scalar.prior.kind != "student_t"
            step = _far_step(scalar, (self.flat or {}).get(scalar.name, draws[scalar.name]))
            if (is_shape or _is_location(scalar)) and influence.has_plateau(model, result, scalar, step):
                self.unbounded.add(scalar.name)
        widths: dict[str, float] = {}
        for scalar in (scalar for scalar in found if scalar.name not in self.unbounded):
            factor = _factor(scalar, [each[scalar.name] for each in (draws, self.flat or {}) if scalar.name in each])
            if not _is_location(scalar):
                self.expected_spreads[scalar.name] = _spread(scalar, draws[scalar.name])
            widths[width_key(scalar)] = max(widths.get(width_key(scalar), 1), width_of(model, scalar) * factor)
        return widths

    def _under_flat_priors(self, model: Model, result: Result) -> dict[str, Floats]:
        """Draws cannot tell a likelihood that peaks far out from one that rises for ever, as under separation.

        The mode under all but flat priors can, and costs far less than to sample there.
        """
        scalars = [scalar for scalar in self._open(model) if _is_location(scalar)]
        start = {name: float(np.median(result.values[name])) for name in model.parameters.names}
        try:
            flat = self.build(dict.fromkeys(map(width_key, scalars), FLAT_WIDTH))
            modes = influence.normal_approximation(flat, start)
        except BayesfitError:
            return {}
        normal = np.random.default_rng(0).standard_normal(FLAT_DRAWS)
        draws = {scalar.name: modes[scalar.name][0] + modes[scalar.name][1] * normal for scalar in scalars if modes}
        runaway = [scalar for scalar in scalars if modes and _runs_away(scalar, *modes[scalar.name])]
        slopes = [scalar for scalar in runaway if not scalar.centring]
        self.unbounded |= {scalar.name for scalar in slopes or runaway}
        if 0 < len(slopes) < len(runaway):
            # An intercept at the means runs away with any slope, and may be bounded once that is held.
            return self._under_flat_priors(model, result)
        return {name: values for name, values in draws.items() if name not in self.unbounded}

    def retractions(self, model: Model, result: Result) -> dict[str, float]:
        """Takes back the widening of priors that the posterior has merely followed."""
        scalars = [scalar for scalar in self._open(model) if width_of(model, scalar) > 1]
        if not scalars:
            return {}
        draws, flat = model.parameters.centred(result.values), self.flat or {}

        def has_followed(scalar: Scalar) -> bool:
            if _spread(scalar, draws[scalar.name]) > HEAVY_TAIL * self.expected_spreads.get(scalar.name, np.inf):
                return True
            if not result.diagnostics.trustworthy:
                return scalar.name not in flat
            is_shifted = influence.shift([scalar], draws) > MOST_SHIFT
            if (standard := standardised(scalar.prior, draws[scalar.name])) is None:
                # It is widened only once, and its tail may still cut off a plateau of the likelihood.
                return is_shifted or influence.stretch(scalar, draws) > MOST_STRETCH
            return is_shifted and not standard.std() < FILLS

        followed = list(filter(has_followed, scalars))
        needed = {width_key(scalar) for scalar in scalars if scalar.above and scalar not in followed}
        self.unbounded |= {scalar.name for scalar in followed}
        self.failed |= {scalar.name for scalar in followed if not result.diagnostics.trustworthy}
        return {key: 1 for key in map(width_key, followed) if key not in needed}

    def give_up(self, model: Model, keys: Iterable[str]) -> None:
        """These priors stay as they are, since no fit was to be had under wider ones."""
        self.failed |= {scalar.name for scalar in _defaults(model) if width_key(scalar) in keys}
        self.unbounded |= self.failed

    def problems(self, model: Model, result: Result) -> list[str]:
        """Where no wider fit was to be had, though the data put a parameter well away from its draws."""
        draws, flat = model.parameters.centred(result.values), self.flat or {}
        held = [s for s in _defaults(model) if s.name in self.failed and s.name in flat]
        held = [s for s in held if abs(flat[s.name].mean() - draws[s.name].mean()) > HELD_BACK * draws[s.name].std()]
        if not held:
            return []
        return [
            f"Default priors hold {listing((s.name for s in held), SHOWN)} away from where the data point, and the fit "
            f"under wider ones failed. Under priors, give {listing((s.own_key for s in held), SHOWN)} what you know."
        ]


def moved_by(model: Model, widths: dict[str, float]) -> str:
    return listing((scalar.name for scalar in _defaults(model) if width_key(scalar) in widths), SHOWN)


def widened_note(model: Model) -> list[str]:
    priors = [f"{scalar.own_key}: {scalar.prior}" for scalar in _defaults(model) if width_of(model, scalar) > 1]
    return [f"Default priors that moved the answer were widened, to {listing(priors, SHOWN)}."] if priors else []


def decided_warning(model: Model, result: Result, failed: set[str]) -> list[str]:
    """Names the results that a default prior still decides."""
    draws, narrow = model.parameters.centred(result.values), [s for s in _defaults(model) if width_of(model, s) == 1]
    deciding = [s for s in _defaults(model) if influence.shift([s], draws) > MOST_SHIFT]
    deciding += [s for s in narrow if s not in deciding and influence.stretch(s, draws) > MOST_STRETCH]
    if not deciding or not result.diagnostics.trustworthy:
        return []
    logs, own = influence.total_penalty(deciding, draws), [s.name for s in deciding if not s.centring]
    names = [name for name in model.parameters.names if name in own or influence.is_moved(result.values[name], logs)]
    names = names or [scalar.name for scalar in deciding]
    keys = listing((scalar.own_key for scalar in deciding), SHOWN)
    has_failed = any(scalar.name in failed for scalar in deciding)
    why = "could not be sampled under a wider one" if has_failed else "the data alone do not bound"
    return [
        f"A default prior decides {listing(names, SHOWN)}, which {why}. "
        f"Under priors, give {keys} what you know, or report that the result rests on the default."
    ]
