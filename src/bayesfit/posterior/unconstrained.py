"""A whole model's unknowns as real numbers without bounds, with their prior density there."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.model.model import Model
from bayesfit.parameters.base import Latent, Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.unconstrained import Bijection


def is_allowed(model: Model, values: Values, scalars: Collection[Scalar]) -> Bools:
    """Whether these scalars lie above those before them, as groups' change points must, and all conditions hold."""
    centred = model.parameters.centred(values)
    checks = [centred[each.name] > centred[each.above.name] for each in scalars if each.above]
    checks += [holds(values) for holds in model.parameters.conditions]
    checks += [latent.keeps_order(values) for latent in model.parameters.latents if latent.is_confined]
    return np.asarray(np.all(checks, axis=0))


class Space:
    """Every unknown but the `omitted` arrays. Some draws of the posterior, `values`, tune it."""

    def __init__(self, model: Model, values: Values, omitted: Collection[Latent]) -> None:
        self.model, table = model, model.parameters
        centred, latents = table.centred(values), [latent for latent in table.latents if latent not in omitted]
        # Parameters are taken on the scale of their priors, and latent values follow from the results.
        self.parameters = [transform for each in table.in_order for transform in each.transforms(centred)]
        self.latents = [transform for each in latents for transform in each.transforms(values)]
        self.ends = np.cumsum([part.shape[1] for part in self._parts(values)])

    def _parts(self, values: Values) -> list[Floats]:
        centred = self.model.parameters.centred(values)
        return [*(each.free(centred) for each in self.parameters), *(each.free(values) for each in self.latents)]

    def free(self, values: Values) -> Floats:
        return np.hstack(self._parts(values))

    def bound(self, free: Floats) -> tuple[dict[str, Floats], Floats]:
        """The results at these points, and the points' log prior density, less the constant of `prior_mass`."""
        table, parts, total = self.model.parameters, iter(np.split(free, self.ends[:-1], axis=1)), np.zeros(len(free))

        def extended(values: dict[str, Floats], transforms: list[Bijection]) -> dict[str, Floats]:
            for transform in transforms:
                results, jacobian = transform.bound(next(parts), values)
                values = values | results
                total[:] += jacobian
            return values

        centred = extended({}, self.parameters)
        values = extended(table.uncentred(centred), self.latents)
        # A scalar's log_prior centres an intercept itself.
        given = centred | {name: values[name] for name, scalar in table.scalars.items() if scalar.centring}
        total += sum(parameter.log_prior(given) for parameter in table.parameters)
        is_inside = is_allowed(self.model, values, table.scalars.values())
        return values, np.where(is_inside, np.fmax(total, -np.inf), -np.inf)
