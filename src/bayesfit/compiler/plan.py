"""How a model is to be written in Stan, and the passes that decide it. No choice here changes the posterior."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from bayesfit.arrays import Ints
from bayesfit.compiler.pilot import Pilot
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Guess, Part

Parameterisation = Literal["partially non-centred", "non-centred", "centred"]


@dataclass(frozen=True)
class Tuning:
    """What the caller asks of a plan."""

    enabled: bool = True  # whether optimisations apply at all
    latents: Parameterisation = "partially non-centred"
    with_likelihood: bool = True
    threads: int = 1  # per chain


# The program that tests compare the others with.
PLAIN = Tuning(enabled=False, latents="non-centred")
PRIORS_ONLY = replace(PLAIN, with_likelihood=False)


@dataclass(frozen=True)
class Plan:
    tuning: Tuning
    # How parts of the model are written, in place of their own `stan`: reparameterised, or marginalised.
    forms: Mapping[Any, Part[Any]] = field(default_factory=dict)
    guesses: Guess = field(default_factory=dict)  # better starts than the model's own
    other_starts: tuple[Guess, ...] = ()  # guesses at other modes
    merged: tuple[Ints, Ints] | None = None  # the first of each set of identical rows, and their counts

    def with_forms(self, forms: Mapping[Any, Part[Any]]) -> Plan:
        return replace(self, forms={**self.forms, **forms})

    def with_guesses(self, guesses: Guess) -> Plan:
        return replace(self, guesses={**self.guesses, **guesses})


Pass = Callable[[Model, Pilot, Plan], Plan]
AnyPass = TypeVar("AnyPass", bound=Pass)


class Stage(enum.IntEnum):
    """Passes run in this order. Within a stage the compiler's own come first, and then the others by name."""

    STARTS = enum.auto()
    PARAMETERS = enum.auto()  # forms for parameters and latent values
    LIKELIHOODS = enum.auto()  # forms that go row by row
    MARGINALS = enum.auto()  # forms that sum over rows or integrate parameters out
    WRAPPERS = enum.auto()  # forms that wrap a likelihood's form, whatever that is
    ROWS = enum.auto()


_PASSES: list[tuple[Stage, bool, Pass]] = []


def planning(stage: Stage, is_optimisation: bool = False) -> Callable[[AnyPass], AnyPass]:
    """Registers a pass. It must leave the plan as it is for a model without the parts that it is for."""

    def register(function: AnyPass) -> AnyPass:
        _PASSES.append((stage, is_optimisation, function))
        # By name and not by import, so that a plan never depends on what the process did before.
        _PASSES.sort(key=lambda entry: (entry[0], not entry[2].__module__.startswith(__package__), entry[2].__module__))
        return function

    return register


def optimisation(stage: Stage) -> Callable[[AnyPass], AnyPass]:
    """Registers a pass that `sampler.tuning: off` leaves out."""
    return planning(stage, is_optimisation=True)


def plan_for(model: Model, tuning: Tuning, pilot: Pilot | None = None) -> Plan:
    plan, pilot = Plan(tuning), pilot or Pilot(model)
    for _, is_optimisation, improve in _PASSES:
        if tuning.enabled or not is_optimisation:
            plan = improve(model, pilot, plan)
    return plan
