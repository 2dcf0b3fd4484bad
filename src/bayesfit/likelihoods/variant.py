"""Likelihoods that wrap another, and so stack: autocorrelation, correlated residuals and shared classes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NoReturn, TypeVar

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.notation.symbols import Line, Notation
from bayesfit.stancode.writer import Planned, Writer
from bayesfit.terms.node import Node, Scope

T = TypeVar("T")


def for_all_chunks(scope: Scope, key: Hashable, make: Callable[[Scope], T]) -> T:
    """Returns what `make` gives for the whole scope, which is worked out for the first chunk of rows that asks."""
    if key not in (known := scope.whole.known):
        known[key] = make(scope.whole)
    return known[key]


def joint_draws(scope: Scope, key: Hashable, user: Hashable, draw: Callable[[Scope], T]) -> T:
    """Returns draws that chunks or responses share. They are made afresh once a `user` asks for a row again."""
    drawn, served = for_all_chunks(scope, (key, "draws"), lambda whole: (draw(whole), dict[Hashable, Bools]()))
    if user not in served:
        served[user] = np.zeros(len(scope.whole.rows), dtype=bool)
    if served[user][scope.positions].any():
        del scope.whole.known[key, "draws"]
        return joint_draws(scope, key, user, draw)
    served[user][scope.positions] = True
    return drawn


class Variant(Likelihood):
    """Is the `inner` likelihood in all that a subclass does not override. A pass of its feature gives it a form."""

    is_independent = False

    def __init__(self, inner: Likelihood) -> None:
        self.inner, self.response, self.family, self.link = inner, inner.response, inner.family, inner.link
        self.inputs, self.quantities, self.density = inner.inputs, inner.quantities, inner.density
        self.weights, self.is_normal, self.is_truncated = inner.weights, inner.is_normal, inner.is_truncated
        self.classes, self.given, self.time_order = inner.classes, inner.given, inner.time_order

    def replaced(self, **changes: object) -> NoReturn:
        raise TypeError("the inner likelihood would keep the old fields: replace them there, and wrap it again")

    @property
    def nodes(self) -> list[Node]:
        return self.inner.nodes

    def log_density(self, scope: Scope) -> Floats:
        return self.inner.log_density(scope)

    def mean(self, scope: Scope) -> Floats:
        return self.inner.mean(scope)

    def sd(self, scope: Scope) -> Numeric:
        return self.inner.sd(scope)

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        return self.inner.simulate(scope, rng)

    def class_probabilities(self, scope: Scope) -> Floats:
        return self.inner.class_probabilities(scope)

    def notation(self, notation: Notation) -> list[Line]:
        return self.inner.notation(notation)


class Joint(Frozen, Planned[None]):
    """Several responses with one density, which Stan is given as a whole. `margins` are their own likelihoods."""

    role = ""

    def __init__(self, margins: Sequence[Likelihood]) -> None:
        self.margins = tuple(margins)


AnyJoint = TypeVar("AnyJoint", bound=Joint)


class Member(Variant, Generic[AnyJoint]):
    """One response of a joint likelihood. Its density is given those before it, so that all sum to the joint one."""

    def __init__(self, joint: AnyJoint, index: int) -> None:
        super().__init__(joint.margins[index])
        self.joint, self.index, self.given = joint, index, joint.margins[:index]

    def shared_stream(self, scope: Scope, rng: np.random.Generator) -> np.random.Generator:
        """Returns a generator that gives every member the same numbers, on the same scope and chunk of rows."""
        entropy = joint_draws(scope, self.joint, self, lambda _: int(rng.integers(2**62)))
        return np.random.default_rng([entropy, scope.first_position])

    def stan(self, writer: Writer) -> None:
        writer.of(self.joint)
