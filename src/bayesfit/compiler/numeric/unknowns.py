"""A latent Gaussian model's parameters as real numbers without bounds, with their priors."""

from collections.abc import Callable, Sequence

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.numeric.closures import folded
from bayesfit.formula.tree import Call, Name, names_in
from bayesfit.parameters.base import Parameter
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.unconstrained import Interval
from bayesfit.priors.calls import DistributionEvaluator, spelled_out
from bayesfit.priors.prior import Prior


class Hyperparameters:
    """Parameters that are evaluated in large batches, through their own transforms and priors."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self.transforms = [transform for each in parameters for transform in each.transforms({})]
        typical = {name: np.zeros(1) for each in parameters for name in each.names}
        typical |= {each.name: np.array([each.typical()[0]]) for each in parameters if isinstance(each, Scalar)}
        parts = [transform.free(typical)[0] for transform in self.transforms]
        self.start, self.ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])

    def bound(self, free: Floats) -> tuple[dict[str, Floats], Floats]:
        """Gives the values at these points, on the scale of the priors, and the points' log prior density."""
        values, total = dict[str, Floats](), np.zeros(len(free))
        for transform, part in zip(self.transforms, np.split(free, self.ends[:-1], axis=1), strict=True):
            found, jacobian = transform.bound(part, values)
            values, total = values | found, total + jacobian
        return values, total + sum(parameter.log_prior(values) for parameter in self.parameters)


def _log_density(priors: list[Prior]) -> Callable[[Floats], Floats]:
    """For priors of one kind, gives their log densities as a function of an array with a column for each."""
    distribution, arguments = priors[0].distribution, np.array([prior.numbers for prior in priors]).T
    known = DistributionEvaluator(dict(zip(distribution.arguments, arguments, strict=True)))
    tree = spelled_out(Call(f"{distribution.name}_lpdf", tuple(map(Name, ["y", *distribution.arguments]))))
    density, data = folded(tree, lambda part: "y" not in names_in(part), known)
    return lambda y: density({**data, "y": y})


class CoefficientPriors:
    """Coefficients, thresholds and distributional parameters. Those with one kind of prior are evaluated together."""

    def __init__(self, scalars: Sequence[Scalar]) -> None:
        self.scalars = scalars
        ends = {i: scalar.bounds({}) for i, scalar in enumerate(scalars) if scalar.limits(0) or scalar.limits(1)}
        self.bounded = {i: Interval(scalars[i].name, lambda _, own=own: own) for i, own in ends.items()}  # type: ignore[misc]
        self.start, self.widths = np.array([scalar.typical() for scalar in scalars]).reshape(-1, 2).T
        for i, interval in self.bounded.items():
            self.start[i], self.widths[i] = interval.free({interval.name: self.start[[i]]})[0, 0], 1
        self.orders = [(scalars.index(scalar.above), i) for i, scalar in enumerate(scalars) if scalar.above]
        kinds: dict[str, list[int]] = {}
        for i, scalar in enumerate(scalars):
            kinds.setdefault(scalar.prior.kind, []).append(i)
        self._kinds = [
            (np.array(places), _log_density([scalars[i].prior for i in places])) for places in kinds.values()
        ]

    def bound(self, free: Floats) -> tuple[Floats, Floats]:
        """Gives the values at points of shape (points, coefficients), and each one's log prior density."""
        values, logs = free.copy(), np.zeros(free.shape)
        for i, interval in self.bounded.items():
            found, logs[:, i] = interval.bound(free[:, [i]], {})
            values[:, i] = found[interval.name]
        for places, log_density in self._kinds:
            logs[:, places] += log_density(values.take(places, axis=1))
        for lower, higher in self.orders:
            logs[values[:, lower] >= values[:, higher], higher] = -np.inf
        return values, logs
