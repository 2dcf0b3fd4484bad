"""Gaussian responses whose residuals are correlated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.reduced_residuals import reduced_residuals
from bayesfit.compiler.row_sum import RowSum
from bayesfit.errors import InputError, Location
from bayesfit.features.series.likelihood import Autocorrelated
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Call, names_in
from bayesfit.likelihoods.joint_draws import joint_draws
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.notation.symbols import Line, Notation
from bayesfit.parameters.correlation import Correlation
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Context
from bayesfit.terms.expression import rowwise_code
from bayesfit.terms.node import Scope

MAX_RESPONSES = 30


class Correlated(Likelihood):
    """One of the responses. Its density is given those before it, so that the densities sum to the joint one."""

    def __init__(self, plain: Likelihood, correlation: Correlation, members: list[Correlated]) -> None:
        super().__init__(plain.response, plain.family, plain.link, plain.inputs, plain.quantities)
        assert isinstance(self.family.density, Call)
        _, self.location, self.scale = self.family.density.arguments
        self.standardised = template("(y - mu) / sigma", mu=self.location, sigma=self.scale)
        self.plain, self.correlation, self.members, self.index = plain, correlation, members, len(members)
        members.append(self)

    def _factor(self, scope: Scope) -> Floats:
        known = scope.whole.known
        if self.correlation not in known:
            known[self.correlation] = self.correlation.factor(scope.values)
        return np.asarray(known[self.correlation])

    def log_density(self, scope: Scope) -> Floats:
        weights = np.linalg.inv(self._factor(scope))[:, self.index, :, None]
        earlier = enumerate(self.members[: self.index + 1])
        shock = sum(weights[:, k] * member.full(scope, member.standardised) for k, member in earlier)
        return np.log(weights[:, self.index] / self.full(scope, self.scale) / np.sqrt(2 * np.pi)) - shock**2 / 2

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """Jointly with the other responses on the same scope and chunk of rows."""
        entropy = joint_draws(scope, self.correlation, self, lambda _: int(rng.integers(2**62)))
        shared = np.random.default_rng([entropy, scope.first_position])
        weights = self._factor(scope)[:, self.index, :, None]
        shock = sum(weights[:, k] * shared.standard_normal(scope.shape) for k in range(self.index + 1))
        return self.full(scope, self.location) + self.full(scope, self.scale) * shock

    is_independent = False

    def stan(self, writer: Writer) -> None:
        if self.index:
            return  # the first writes them all
        program, counts = writer.program, writer.counts
        sums = [found for member in self.members if writer.tuning.enabled and (found := NormalSums.of(member.plain))]
        rows = np.arange(len(writer.all_rows))
        residuals = reduced_residuals(writer, [(s, rows) for s in sums]) if len(sums) == len(self.members) else None
        count = program.size("n_joint", len(rows), "rows")
        if residuals:
            columns = [f"{vector} / {writer.of(s.sigma)}" for s, vector in zip(sums, residuals, strict=True)]
            program.add("model", f"target += -{count} * ({' + '.join(f'log({writer.of(s.sigma)})' for s in sums)});")
        else:
            times = "" if counts is None else f"{writer.column('root_count', np.sqrt(counts))} .* "
            columns = [times + member._standardised(writer) for member in self.members]
        factor, stacked = program.of(self.correlation), ", ".join(f"({column})'" for column in columns)
        program.add(
            "model",
            f"target += -0.5 * dot_self(to_vector(mdivide_left_tri_low({factor}, [{stacked}])))\n"
            f"          - {count} * sum(log(diagonal({factor})));",
            "Correlated residuals",
        )

    def _standardised(self, writer: Writer) -> str:
        """Also adds the Jacobian."""
        codes = {name: writer.of(self.inputs[name]) for name in names_in(self.standardised)}
        RowSum(writer, self.inputs).add(Call("log", (self.scale,)), sign="-")
        return str(rowwise_code(self.standardised, codes, writer, "standardised", self.name))

    def notation(self, notation: Notation) -> list[Line]:
        first, *others = super().notation(notation)
        return [replace(first, note="residuals correlated across responses"), *others]


def correlate(likelihoods: list[Likelihood], context: Context, where: Location | None) -> list[Likelihood]:
    if not 2 <= len(likelihoods) <= MAX_RESPONSES:
        raise InputError(
            f"rescor needs 2 to {MAX_RESPONSES} responses", where, "List a formula for each, or remove it."
        )
    for each in likelihoods:
        # Of the families that cross-products can stand for, only the Gaussian takes se().
        if each.classes or not (each.family.is_normal and each.family.takes_se):
            cause = f"rescor is for gaussian responses, and {each.name} is {each.family.name}"
            raise InputError(cause, where, "Remove it. (1 | p | g) correlates responses of any family by group.")
        for name, arguments in each.response.additions.calls.items():
            raise InputError(f"rescor cannot be combined with {name}()", arguments.call.where, "Remove one.")
        if isinstance(each, Autocorrelated):
            raise InputError("rescor cannot be combined with autocorrelation", where, "Remove one.")
        if each.response.is_measured and np.isnan(each.response.observed(context.rows)).any():
            raise InputError(f"rescor needs {each.name} on every row", where, "Filter out the other rows.")
    correlation = context.parameters.add(Correlation("rescor", [each.name for each in likelihoods], ["rescor"], 4))
    members: list[Correlated] = []
    return [Correlated(each, correlation, members) for each in likelihoods]
