"""A Stan program with its data, evaluated in this process. Both engines start from here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic_core

from bayesfit.arrays import Floats
from bayesfit.engines.native import StanliModel
from bayesfit.errors import BayesfitError

LBFGS_ITERATIONS = 1000  # The sampler needs a point near the mode, so a slow search is cut short.


def stan_json(values: Mapping[str, Any]) -> str:
    """Write numbers and arrays in Stan's JSON format, at full precision. Booleans become integers."""

    def encoded(value: Any) -> bytes:
        array = np.asarray(value)
        plain = (array.astype(int) if array.dtype == bool else array).tolist()
        return pydantic_core.to_json(plain, inf_nan_mode="constants")  # Five times as quick as json.

    return "{" + ",".join(f'"{name}":{encoded(value).decode()}' for name, value in values.items()) + "}"


class Density:
    """The log density on Stan's unconstrained scale, Jacobian included."""

    def __init__(self, code: str, data: Mapping[str, Any]) -> None:
        self.code, self.data, self.json = code, data, stan_json(data)
        try:
            self.model = StanliModel(code, self.json)
            self.columns = self.model.columns
        except RuntimeError as error:
            raise BayesfitError(f"Stan could not build the model: {error}") from error
        self.size: int = self.model.n_unconstrained

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and gradient, or minus infinity and zeros where either is not finite."""
        try:
            value, gradient = self.model.log_prob_grad(point)
        except RuntimeError:
            return -np.inf, np.zeros(self.size)
        finite = np.isfinite(value) and np.isfinite(gradient).all()
        return (value, gradient) if finite else (-np.inf, np.zeros(self.size))

    def climb(self, start: Floats, iterations: int = LBFGS_ITERATIONS) -> Floats | None:
        """Return the best point that L-BFGS reaches, converged or not, or None if the start has no density."""
        if self(start)[0] == -np.inf:
            return None
        end = self.model.lbfgs(start, iterations) if self.size else start
        return end if np.isfinite(end).all() and self(end)[0] > -np.inf else np.array(start, dtype=float)

    def unconstrain(self, values: Mapping[str, Any]) -> Floats:
        return self.model.unconstrain(stan_json(values))

    def constrain(self, points: Floats) -> dict[str, Floats]:
        """Return the parameters, transformed parameters and generated quantities at one point, or at a row each.

        Variables of size zero are left out. All values are NaN where Stan rejects the point.
        """
        return self.columns.split(np.apply_along_axis(self.model.row, -1, points))
