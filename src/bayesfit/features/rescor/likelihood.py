"""The multivariate normal likelihood of several responses, as each one's density given those before it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import InputError, Location
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Tree
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.variant import Joint, Member, for_all_chunks
from bayesfit.notation.symbols import Line, Notation
from bayesfit.parameters.correlation import Correlation
from bayesfit.terms.context import Context
from bayesfit.terms.node import Scope

# So many have 435 correlations, and each response's density inverts their factor.
MAX_RESPONSES = 30


def standardised(normal: Likelihood) -> Tree:
    return template("(y - mu) / sigma", mu=normal.family.mean, sigma=normal.scale)


class JointNormal(Joint):
    def __init__(self, margins: Sequence[Likelihood], correlation: Correlation) -> None:
        super().__init__(margins)
        self.correlation = correlation

    def factor(self, scope: Scope) -> Floats:
        """Returns the correlations' Cholesky factor, which all responses and chunks of rows share."""
        return for_all_chunks(scope, self, lambda whole: self.correlation.factor(whole.values))


class Correlated(Member[JointNormal]):
    def log_density(self, scope: Scope) -> Floats:
        inverse = np.linalg.inv(self.joint.factor(scope))[:, self.index, :, None]
        margins = enumerate([*self.given, self.inner])
        shock = sum(inverse[:, k] * margin.full(scope, standardised(margin)) for k, margin in margins)
        given = np.log(inverse[:, self.index] / self.sd(scope) / np.sqrt(2 * np.pi)) - shock**2 / 2
        return given * self.full(scope, self.weights) if self.weights else given

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Draws jointly with the other responses on the same scope and chunk of rows."""
        shared, loadings = self.shared_stream(scope, rng), self.joint.factor(scope)[:, self.index, :, None]
        shock = sum(loadings[:, k] * shared.standard_normal(scope.shape) for k in range(self.index + 1))
        return self.mean(scope) + self.sd(scope) * shock

    def notation(self, notation: Notation) -> list[Line]:
        first, *others = self.inner.notation(notation)
        notes = filter(None, [first.note, "residuals correlated across responses"])
        return [replace(first, note=", ".join(notes)), *others]


def correlate(likelihoods: list[Likelihood], context: Context, where: Location | None) -> list[Likelihood]:
    """Returns the likelihoods with their residuals correlated. All must have the same weights, or none."""
    if not 2 <= len(likelihoods) <= MAX_RESPONSES:
        cause = f"rescor needs 2 to {MAX_RESPONSES} responses"
        raise InputError(cause, where, "List a formula for each, or remove it.")
    for each in likelihoods:
        # Of the families that cross-products can stand for, only the Gaussian takes se().
        if each.classes or not (each.family.is_normal and each.family.takes_se):
            cause = f"rescor is for gaussian responses, and {each.name} is {each.family.name}"
            raise InputError(cause, where, "Remove it. (1 | p | g) correlates responses of any family by group.")
        each.response.require_complete("rescor", where, "Filter out the other rows.")
        # Series with different lags have a stationary cross-covariance that only a filter over them all would give.
        if each.time_order:
            raise InputError("rescor cannot be combined with autocorrelation", where, "Remove one.")
    correlation = context.parameters.add(Correlation("rescor", [each.name for each in likelihoods], ["rescor"], 4))
    joint = JointNormal(likelihoods, correlation)
    return [Correlated(joint, index) for index in range(len(likelihoods))]
