"""A mixture over several responses. A row is in one class, within which its responses are independent."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.features.mixture.likelihood import Mixture
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.variant import Joint, Member
from bayesfit.terms.node import Scope


class SharedClasses(Joint):
    role = ""  # it belongs to no one response

    def __init__(self, mixtures: list[Mixture]) -> None:
        super().__init__(mixtures)
        self.log_weights = mixtures[0].class_log_weights
        # For each response, its likelihood within each class.
        self.parts = [
            [Likelihood(each.response, part, each.link, each.inputs, {}) for part in each.family.parts]
            for each in mixtures
        ]

    def by_class(self, index: int, scope: Scope) -> Floats:
        """One response's log density in each class, along a last axis."""
        return np.stack([part.full(scope, part.density) for part in self.parts[index]], axis=-1)


class SharingResponse(Member[SharedClasses]):
    def log_density(self, scope: Scope) -> Floats:
        # The responses are mostly asked for in turn, so each leaves its sum for the next.
        joint = self.joint
        before = scope.known.pop((joint, self.index), None)
        if before is None:
            before = sum((joint.by_class(index, scope) for index in range(self.index)), joint.log_weights(scope))
        after = before + joint.by_class(self.index, scope)
        if self.index + 1 < len(joint.margins):
            scope.known[joint, self.index + 1] = after
        earlier, own = (np.logaddexp.reduce(logs, axis=-1) for logs in (before, after))
        given = own - np.where(np.isfinite(earlier), earlier, 0)
        return given * self.full(scope, self.weights) if self.weights else given

    def class_probabilities(self, scope: Scope) -> Floats:
        """The probability of each class, given all the responses that the rows have."""
        seen = (index for index, each in enumerate(self.joint.margins) if each.response.is_in(scope.rows))
        logs = sum((self.joint.by_class(index, scope) for index in seen), self.joint.log_weights(scope))
        return np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Draws in the same class as the other responses on the same scope and chunk of rows."""
        uniform = self.shared_stream(scope, rng).random((*scope.shape, 1))
        chosen = (uniform > np.exp(self.joint.log_weights(scope)).cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        drawn = np.zeros(scope.shape)
        for number, part in enumerate(self.joint.parts[self.index]):
            drawn = np.where(chosen == number, part.simulate(scope, rng), drawn)
        return drawn
