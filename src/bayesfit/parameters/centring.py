"""Correlated deviations whose priors hold with the predictors centred, while results hold at zero."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.parameters.base import Values
from bayesfit.parameters.correlation import Correlation
from bayesfit.parameters.scalar import Scalar

AT_MEANS = "with predictors at their means"
SLACK = 1e-3  # how much further than it must an invalid correlation matrix is shrunk


class GroupSd(Scalar):
    """The sd of a column of deviations."""

    @property
    def centred_key(self) -> str:
        return f"{self.name}_centred"

    def centre(self) -> None:
        self.keys.insert(-1, self.centred_key)
        self.is_centred = True

    def name_at_means(self, name: str) -> str | None:
        return name if self.is_centred else None

    def note(self) -> str:
        return ", ".join(filter(None, [AT_MEANS if self.is_centred else "", super().note()]))


@dataclass(frozen=True)
class CentredCovariance:
    sds: list[GroupSd]
    correlation: Correlation
    uncentring: Floats  # takes a group's centred deviations to those at zero

    @property
    def names(self) -> list[str]:
        return [*(sd.name for sd in self.sds), *self.correlation.names]

    def centred(self, values: Values) -> dict[str, Any]:
        return self._mapped(values, np.linalg.inv(self.uncentring))

    def uncentred(self, values: Values) -> dict[str, Any]:
        return self._mapped(values, self.uncentring)

    def log_jacobian(self, values: Values, centred: Values) -> Floats:
        """The log Jacobian of `centred`. From K sds and correlations to a covariance, it is K times the log sds."""
        return len(self.sds) * np.sum([np.log(values[sd.name] / centred[sd.name]) for sd in self.sds], axis=0)

    def _mapped(self, values: Values, change: Floats) -> dict[str, Any]:
        """The sds and correlations of `change` times the deviations. Values may be draws or single numbers."""
        names = self.names
        flat = {name: np.ravel(values[name]) for name in names}
        sds = np.column_stack([flat[sd.name] for sd in self.sds])
        scaled = change * sds[:, None, :]
        covariance = scaled @ self.correlation.matrix(flat) @ scaled.swapaxes(1, 2)
        sds = np.sqrt(np.abs(np.diagonal(covariance, axis1=1, axis2=2)))
        units = np.where(sds > 0, sds, 1)
        correlations = _valid(covariance / units[:, :, None] / units[:, None, :])
        found = [*sds.T, *(correlations[:, i, j] for i, j in self.correlation.pairs)]
        return {name: value.reshape(np.shape(values[name])) for name, value in zip(names, found, strict=True)}


def _valid(matrices: Floats) -> Floats:
    """Shrinks the matrices towards no correlation, by just enough to be positive definite."""
    identity = np.eye(matrices.shape[1], dtype=bool)
    matrices = np.where(identity, 1, matrices)
    least = np.linalg.eigvalsh(np.nan_to_num(matrices, posinf=0, neginf=0))[:, 0]
    return np.where(identity, 1, matrices / (1 - np.minimum(least, 0) * (1 + SLACK))[:, None, None])
