"""A mixture over several responses. A row is in one class, within which its responses are independent."""

from __future__ import annotations

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.compiler.row_sum import RowSum
from bayesfit.families.categories import log_sum
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name
from bayesfit.likelihoods.joint_draws import joint_draws
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node, Scope


class ClassDensity(Node):
    """The log density of all of a row's responses, were it in this class."""

    def __init__(self, parts: list[Likelihood]) -> None:
        self.parts = parts

    def value(self, scope: Scope) -> Numeric:
        return sum(part.full(scope, part.density) for part in self.parts)

    def stan(self, writer: Writer) -> Code:
        codes = [RowSum(writer, part.inputs).by_row(part.density, is_operand=True) for part in self.parts]
        return writer.local("in_class", Code(" + ".join(map(str, codes)), True))


class SharedClasses(Likelihood):
    """One of the responses. Its density is given those before it, so that the densities sum to the joint one."""

    def __init__(self, alone: Likelihood, members: list[SharedClasses]) -> None:
        """`alone` is the response's own mixture."""
        super().__init__(alone.response, alone.family, alone.link, alone.inputs, alone.quantities)
        self.classes, self.other_starts, self.repeats_classes = alone.classes, alone.other_starts, bool(members)
        self.parts = [Likelihood(self.response, part, self.link, self.inputs, {}) for part in self.family.parts]
        self.members, self.index = members, len(members)
        members.append(self)

    def _by_class(self, scope: Scope) -> Floats:
        return np.stack([part.full(scope, part.density) for part in self.parts], axis=-1)

    def log_density(self, scope: Scope) -> Floats:
        # The responses are mostly asked for in turn, so each leaves its sum for the next.
        before = scope.known.pop((self, "before"), None)
        if before is None:
            before = sum((each._by_class(scope) for each in self.members[: self.index]), self.class_log_weights(scope))
        after = before + self._by_class(scope)
        for following in self.members[self.index + 1 : self.index + 2]:
            scope.known[following, "before"] = after
        earlier, own = (np.logaddexp.reduce(logs, axis=-1) for logs in (before, after))
        given = own - np.where(np.isfinite(earlier), earlier, 0)
        return given * self.full(scope, self.weights) if self.weights else given

    def class_probabilities(self, scope: Scope) -> Floats:
        """Given all the responses that the rows have."""
        seen = (each._by_class(scope) for each in self.members if each.response.is_in(scope.rows))
        logs = sum(seen, self.class_log_weights(scope))
        return np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))

    def simulate(self, scope: Scope, rng: np.random.Generator) -> Floats:
        """In the same class as the other responses on the same scope and chunk of rows."""
        entropy = joint_draws(scope, self.members[0], self, lambda _: int(rng.integers(2**62)))
        share = np.random.default_rng([entropy, scope.first_position]).random((*scope.shape, 1))
        chosen = (share > np.exp(self.class_log_weights(scope)).cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        drawn = np.zeros(scope.shape)
        for number, part in enumerate(self.parts):
            drawn = np.where(chosen == number, part.simulate(scope, rng), drawn)
        return drawn

    def stan(self, writer: Writer) -> None:
        if self is not self.members[-1]:
            return  # the last writes them all
        inputs, logs = dict(self.inputs), []
        for number, weight in enumerate(self.family.log_weights):
            key = f"density in class {number}"
            inputs[key] = ClassDensity([member.parts[number] for member in self.members])
            logs.append(template("w + x", w=weight, x=Name(key)))
        RowSum(writer, inputs, self.weights).add(log_sum(logs))
